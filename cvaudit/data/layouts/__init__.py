"""One module for each way in which files or objects make up a dataset. Each gives a `Source`."""
