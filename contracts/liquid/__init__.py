"""Liquid templates, run a column at a time.

`engine` parses with python-liquid and renders single rows. `convert` turns its tree into the `syntax` form,
`shape` finds the JSON structure in that, and `execute` runs it on Polars. `template` ties them together.

JSON that a template builds in a variable is found by `pasting`, and followed row by row by `fragments` and `tracing`.
`analysis`, `reach` and `commas` tell what can be known without a row.
"""
