"""The files that Rowcall writes for people: the analytics file and the CSV projections."""
