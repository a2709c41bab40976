"""How the portable formats spell ids, versions and references to fields."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Annotated, Any

from pydantic import AfterValidator

from rowcall.contracts.errors import pointer_parts

EACH = None
"""The step `[]` of a field path: every element of an array."""
Steps = tuple[str | None, ...]
DATASET, RECORD_ID, NATURAL_KEY = IDENTITY = ("_dataset", "_record_id", "_natural_key")
"""The columns of a view that say which record a row is."""
RECORD_INVALID = "data_contract_record_invalid"

_NUMBER, _TAG = "(?:0|[1-9][0-9]{0,99})", r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*"
_VERSION = rf"({_NUMBER})\.({_NUMBER})\.({_NUMBER})(?:-({_TAG}))?(?:\+{_TAG})?"
_SEGMENT = r"[A-Za-z_][A-Za-z0-9_:-]*(?:\[\])?"
_REFERENCE = rf"{_SEGMENT}(?:\.{_SEGMENT})*|(?:/(?:[^/~]|~[01])*)+"


def spelled(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"this must be {expected}")
        return text

    return AfterValidator(check)


def namespaced(longest: int) -> AfterValidator:
    pattern = rf"(?=.{{3,{longest}}}\Z)[a-z][a-z0-9]*(?:[._-][a-z0-9]+)+"
    return spelled(
        pattern, f"a lower-case name of several parts, such as example.task, of at most {longest} characters"
    )


Id = Annotated[str, namespaced(128)]
Version = Annotated[str, spelled(f"(?=.{{1,256}}\\Z){_VERSION}", "an exact version, such as 1.0.0")]
Reference = Annotated[
    str, spelled(_REFERENCE, "a field path, such as address.city, or a JSON Pointer, such as /First Name")
]


@lru_cache(maxsize=4096)
def steps_of(reference: str) -> Steps:
    """`tags[]` is all of `tags`, so a last `[]` adds no step."""
    if reference.startswith("/"):
        return tuple(pointer_parts(reference))
    return tuple(EACH if part == "[]" else part for part in re.findall(r"\[\]|[^.\[]+", reference.removesuffix("[]")))


def index_of(step: str) -> int | None:
    return int(step) if re.fullmatch("0|[1-9][0-9]{0,8}", step) else None


def precedence(version: str) -> tuple[Any, ...]:
    """Sorts versions as Semantic Versioning does."""
    match = re.fullmatch(_VERSION, version)
    assert match
    tags = [(0, int(tag), "") if tag.isdigit() else (1, 0, tag) for tag in match[4].split(".")] if match[4] else []
    return tuple(map(int, match.groups()[:3])), not tags, tags


def compatible(requirement: str, versions: Iterable[str]) -> list[str]:
    """Those that are the required version, or that `^1.2.0` allows; lowest first."""
    least = requirement.removeprefix("^")
    if least == requirement or not re.fullmatch(_VERSION, least):
        return [version for version in versions if version == requirement]
    numbers = precedence(least)[0]
    fixed = next((index for index, number in enumerate(numbers) if number), 2) + 1

    def is_allowed(version: str) -> bool:
        given, is_release, _ = precedence(version)
        is_in_range = given[:fixed] == numbers[:fixed] and precedence(version) >= precedence(least)
        return is_in_range and (is_release or given == numbers)

    return sorted(filter(is_allowed, versions), key=precedence)


def label_of(interface: str, version: str) -> str:
    return f"{interface}@{version}"
