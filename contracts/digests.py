"""Digests of definitions."""

import hashlib
import json

from rowcall.contracts.data.values import dump_json


def digest(content: object) -> str:
    """SHA-256 of the content as JSON with sorted keys. Numbers count by their digits, which a float would lose."""
    canonical = json.loads(dump_json(content), parse_float=str)
    return "sha256:" + hashlib.sha256(json.dumps(canonical, sort_keys=True).encode()).hexdigest()
