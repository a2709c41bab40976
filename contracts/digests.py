"""Digests of definitions."""

import hashlib
import json
from decimal import Decimal
from typing import Any

from rowcall.contracts.columns.values import dump_json


def digest(content: object) -> str:
    """SHA-256 of the content as JSON with sorted keys. Numbers are hashed as text, since a float would lose digits."""
    canonical = json.loads(dump_json(content), parse_float=str)
    return bytes_digest(json.dumps(canonical, sort_keys=True).encode())


def bytes_digest(content: bytes) -> str:
    return "sha256:" + hashlib.sha256(content).hexdigest()


def portable_digest(content: object) -> str:
    """SHA-256 of the content's RFC 8785 form, which other tools reproduce. Raises ValueError if it has none."""
    import rfc8785

    return bytes_digest(rfc8785.dumps(_with_doubles(content)))


def _with_doubles(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_doubles(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_doubles, value))
    return float(Decimal(value)) if isinstance(value, int | Decimal) and not isinstance(value, bool) else value
