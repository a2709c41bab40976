"""All input and output: source files, the warehouse, and the files that Rowcall writes."""

PRIVATE_FOLDER = ".rowcall"
