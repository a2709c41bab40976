"""JSON Schema 2020-12: resolving references, seeing what a schema declares, and validating whole columns."""

from typing import Any

Schema = Any
"""A JSON Schema: an object, or `true` or `false`."""

DIALECT = "https://json-schema.org/draft/2020-12/schema"
