"""The model of an entry in a dataset's `implements`, and the syntax of interface ids, versions and field paths."""

import re
from functools import lru_cache
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from rowcall.contracts.definitions.model import Model
from rowcall.contracts.errors import pointer_parts

EACH = None
"""The step `[]` of a field path: every element of an array."""
Steps = tuple[str | None, ...]

_NUMBER, _TAG = "(?:0|[1-9][0-9]{0,99})", r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*"
VERSION = rf"({_NUMBER})\.({_NUMBER})\.({_NUMBER})(?:-({_TAG}))?(?:\+{_TAG})?"
_SEGMENT = r"[A-Za-z_][A-Za-z0-9_:-]*(?:\[\])?"
_REFERENCE = rf"{_SEGMENT}(?:\.{_SEGMENT})*|(?:/(?:[^/~]|~[01])*)+"


def matching(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"this must be {expected}")
        return text

    return AfterValidator(check)


def namespaced(longest: int) -> AfterValidator:
    expected = f"a lower-case name of several parts, such as example.task, of at most {longest} characters"
    return matching(rf"(?=.{{3,{longest}}}\Z)[a-z][a-z0-9]*(?:[._-][a-z0-9]+)+", expected)


Id = Annotated[str, namespaced(128)]
Version = Annotated[str, matching(f"(?=.{{1,256}}\\Z){VERSION}", "an exact version, such as 1.0.0")]
Reference = Annotated[
    str, matching(_REFERENCE, "a field path, such as address.city, or a JSON Pointer, such as /First Name")
]


@lru_cache(maxsize=4096)
def steps_of(reference: str) -> Steps:
    """Split a field path or a JSON Pointer into steps. A final `[]` is dropped, since `tags[]` means all of `tags`."""
    if reference.startswith("/"):
        return tuple(pointer_parts(reference))
    return tuple(EACH if part == "[]" else part for part in re.findall(r"\[\]|[^.\[]+", reference.removesuffix("[]")))


def index_of(step: str) -> int | None:
    return int(step) if re.fullmatch("0|[1-9][0-9]{0,8}", step) else None


def label_of(interface: str, version: str) -> str:
    return f"{interface}@{version}"


class ImplementsEntry(Model):
    contract: Id
    """The interface's id, such as example.task."""
    version: Version
    """The interface's exact version, such as 1.0.0."""
    fields: dict[Reference, Reference]
    """For each of the interface's fields, the dataset's field that holds it."""
    binding: dict[str, Any] = Field(default_factory=dict)
    """Values for the interface's `binding_schema`, if it has one."""

    @property
    def label(self) -> str:
        return label_of(self.contract, self.version)

    @property
    def record_fields(self) -> list[str]:
        """The names of the dataset's fields that this entry maps."""
        return list(dict.fromkeys(str(steps_of(source)[0]) for source in self.fields.values()))
