"""Liquid templates, run a column at a time.

`engine` parses with python-liquid and renders single rows. `convert` turns its tree into the `syntax` form,
`shape` finds the JSON structure in that, and `execute` runs it on Polars. `template` ties them together.
"""
