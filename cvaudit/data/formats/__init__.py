"""One module for each file format. Each opens a file as named arrays, and loads its library only then."""
