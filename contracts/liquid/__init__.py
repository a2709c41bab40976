"""Liquid templates, run on whole columns where possible, and row by row otherwise. Start at `template`.

Parsing: `engine` runs python-liquid's parser, and `convert` turns its tree into Rowcall's, defined in `syntax`.
On columns: `json_structure` finds the JSON in that tree, and `execute` and `evaluate` run it on Polars.
Row by row: `engine` renders, and `fragments`, `tracing` and `recording` keep data apart from the template's JSON.
Without a row: `analysis`, `assignments` and `inlining` tell what a template may read and write.
With values missing: `unknowns` tells whether a template needs them.
"""
