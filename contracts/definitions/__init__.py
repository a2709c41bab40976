"""The model of each kind of definition file, and the YAML reader that gives every mistake its line."""
