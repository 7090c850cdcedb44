"""The options of `cvaudit.config.data`."""

from cvaudit.cli.options.group import Group, Option

DATA = Group(
    "Data",
    [
        Option("data", "Complex samples and their labels: HDF5 or .npz.", "PATH"),
        Option("data_key", "The array of samples, if there are several.", "NAME"),
        Option("labels_key", "The array of labels, if it is not found.", "NAME"),
    ],
)
