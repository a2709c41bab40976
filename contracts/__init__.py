"""The definitions that users write, with their checks, types and templates. Its only I/O is reading their files."""
