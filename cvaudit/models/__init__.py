"""Loading the user's model and calling it on complex samples."""
