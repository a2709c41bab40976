"""Validates one value at a time, with the jsonschema library. Numbers are exact: none passes through a float."""

import decimal
import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import jsonschema
import referencing

from rowcall.contracts import limits
from rowcall.contracts.columns.values import load_json
from rowcall.contracts.schemas import Schema
from rowcall.contracts.schemas.formats import FORMATS
from rowcall.contracts.schemas.graph import SchemaError

# Enough for the remainder of any two numbers whose exponents have four digits.
_EXACT = decimal.Context(prec=30_000)
_PATTERNS = jsonschema.FormatChecker(["regex"])


def _has_format(pattern: str, value: object) -> bool:
    return not isinstance(value, str) or bool(re.fullmatch(pattern, value))


_FORMATS = jsonschema.FormatChecker(())
for _name, _pattern in FORMATS.items():
    _FORMATS.checks(_name)(partial(_has_format, _pattern))


def plain(value: Any) -> Any:
    """Convert whole Decimals to ints, at any depth. JSON Schema counts `2.0` as an integer; jsonschema would not."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(plain, value))
    is_whole = isinstance(value, decimal.Decimal) and value == value.to_integral_value()
    return int(value) if is_whole and value.adjusted() <= limits.NUMBER_DIGITS else value


# Cached, since it is slow and changing a pack loads the definitions three times.
@lru_cache(maxsize=256)
def check_against_metaschema(schema_json: str) -> None:
    try:
        jsonschema.Draft202012Validator.check_schema(plain(load_json(schema_json)), format_checker=_PATTERNS)
    except jsonschema.SchemaError as error:
        raise SchemaError(f"This is not JSON Schema 2020-12: {error.message}.", *error.absolute_path) from None
    except (OverflowError, RecursionError):
        raise SchemaError("A `pattern` repeats or nests too far; simplify it.") from None


class ValueValidator:
    def __init__(self, root: Schema) -> None:
        # An empty registry cannot fetch anything, so `$ref` never reaches the network.
        self._validator = jsonschema.Draft202012Validator(
            plain(root), registry=referencing.Registry(), format_checker=_FORMATS
        )

    def errors(self, value: object) -> list[jsonschema.ValidationError]:
        """Every error in a value. Their messages quote it, so this is for definitions and never for records."""
        with decimal.localcontext(_EXACT):
            return list(self._validator.iter_errors(plain(value)))

    def predicate(self, part: Schema) -> Callable[[str], bool]:
        """A function that says whether a JSON text meets this part of the schema."""
        validator = self._validator.evolve(schema=plain(part))

        def is_valid(text: str) -> bool:
            with decimal.localcontext(_EXACT):
                try:
                    return validator.is_valid(plain(load_json(text)))
                except (RecursionError, decimal.InvalidOperation):
                    return False

        return is_valid
