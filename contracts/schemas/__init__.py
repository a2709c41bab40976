"""JSON Schema 2020-12: resolving references, reading a schema's shape, and validating whole columns."""

from typing import Any

Schema = Any
"""An object, or `true` or `false`."""

DIALECT = "https://json-schema.org/draft/2020-12/schema"
