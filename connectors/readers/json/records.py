"""Decides which of a JSON document's arrays holds its records."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from rowcall.connectors.readers.block import HeaderMatch, ReadOptions
from rowcall.connectors.readers.refusals import refusal
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.errors import json_pointer, pointer_parts
from rowcall.contracts.parsing.column_names import is_name

_MOST_LISTED = 5
_is_an_aside = re.compile("(?i)errors|failures|warnings|links").fullmatch
_is_often_empty = re.compile("(?i)messages|notices|included|includes|meta|metadata|facets|filters|deleted").fullmatch
_is_usual_for_records = re.compile("(?i)data|results?|records|rows|items").fullmatch


@dataclass
class Arrays:
    """The arrays met so far in a document, by JSON pointer."""

    met: list[str] = field(default_factory=list)
    empty: set[str] = field(default_factory=set)
    full: dict[str, HeaderMatch] = field(default_factory=dict)
    """The arrays that hold objects, and how well their keys match the mappings."""
    orders: set[str] = field(default_factory=set)
    """Those of `full` that look like a sort order, `[["name", "desc"]]`, as well as like a header."""
    passed_over: dict[str, int] = field(default_factory=dict)
    """The arrays that were not read, and how many objects each holds."""

    def chosen(self, source: Source) -> str | None:
        """The array of records: the only one, or the only one that has the mapped columns. None if all are empty.

        An empty array is a candidate too: it may be the records, and the full one beside it a list of errors.
        """
        candidates = [path for path in dict.fromkeys(self.met) if path in self.full or path in self.empty]
        if not self.met:
            raise self.not_found(None)
        if not self.full:
            return None
        fitting = [pointer for pointer, fit in self.full.items() if fit.found or fit.is_whole]
        if any(self.full[pointer].is_whole for pointer in fitting):
            fitting = [pointer for pointer in fitting if self.full[pointer].is_whole or pointer not in self.orders]
        fitting = candidates if len(candidates) == 1 else fitting
        if len(fitting) == 1:
            is_clear = self.full[fitting[0]].is_whole or len(candidates) == 1
            if is_clear and not self._may_be_errors(fitting[0], source):
                return fitting[0]
        message = f"It is unclear which array holds the records{_listed(candidates)}. Name one with `records_at`."
        raise refusal("records_ambiguous", message)

    def _may_be_errors(self, pointer: str, source: Source) -> bool:
        """Whether an array with mapped keys may list errors: it has a name like `errors`, or a rival array is empty."""
        *parent, name = pointer_parts(pointer) or [""]
        own_names = _own_names(source)
        empty = (parts for parts in map(pointer_parts, self.empty) if not _is_an_aside(parts[-1]))
        has_rival = any(
            parts[-1] in own_names or (parts[:-1] == parent and not _is_often_empty(parts[-1])) for parts in empty
        )
        return (has_rival or bool(_is_an_aside(name))) and self.full[pointer].found > 0 and name not in own_names

    def not_found(self, target: str | None) -> Exception:
        where = f"at `{target}`" if target else "of records"
        others = f" It has others{_listed(self.met)}." if self.met else ""
        return refusal("records_not_found", f"The file has no array {where}.{others} Check `records_at`.")


def _own_names(source: Source) -> list[str]:
    return [source.id, *source.mappings]


def is_a_row(first: dict[str, Any], options: ReadOptions) -> bool:
    """Whether a top-level object is itself a record, rather than a wrapper around an array of them."""
    if isinstance(first.get("columns"), list) and isinstance(first.get("data"), list):
        return False
    arrays = _arrays(first).values()
    inner = [options.fit(list(array[0])).found if array else 0 for array in arrays]
    # If all its arrays are empty, the object counts as a record only if it has two of the mapped columns.
    return not inner or options.fit(list(first)).found >= (max(*inner, 1) if any(arrays) else 2)


def rivals_of_lone_row(row: dict[str, Any], options: ReadOptions) -> dict[str, int]:
    """The lengths, by pointer, of the unread arrays in a file's one object that fit the mappings as well as it does.

    If one is named like the records, the object may as well be their wrapper, and the file is refused.
    """
    found, own_names = options.fit(list(row)).found, _own_names(options.source)
    unread = _arrays({key: value for key, value in row.items() if not options.fit([key]).found})
    rivals = {path: array for path, array in unread.items() if array and options.fit(list(array[0])).found == found > 0}
    if any(_is_usual_for_records(path[-1]) or path[-1] in own_names for path in rivals):
        raise refusal(
            "records_ambiguous",
            "It is unclear whether the file's one object is a record, or an array in it holds the records. Name that"
            ' array with `records_at`, or the object itself with `records_at: ""`.',
        )
    return {json_pointer(*path): len(array) for path, array in rivals.items()}


def is_record(first: Any) -> bool:
    """Whether an array with this first element may hold the rows: it is an object, or a list of column names."""
    is_names = isinstance(first, list) and all(isinstance(name, str) and is_name(name) for name in first)
    return isinstance(first, dict) or (is_names and len(first) > 1)


def _arrays(value: dict[str, Any]) -> dict[tuple[str, ...], list[Any]]:
    """By path, the arrays in an object, at any depth of objects, that are empty or may hold records."""
    arrays: dict[tuple[str, ...], list[Any]] = {}
    for key, item in value.items():
        if isinstance(item, dict):
            arrays |= {(key, *path): array for path, array in _arrays(item).items()}
        elif isinstance(item, list) and (not item or is_record(item[0])):
            arrays[key,] = item
    return arrays


def _listed(pointers: Iterable[str]) -> str:
    """List a few pointers for a message. Any whose keys look like data rather than names are left out."""
    named = [path for path in dict.fromkeys(pointers) if all(map(is_name, pointer_parts(path)))]
    return f" ({', '.join(f'`{path}`' for path in named[:_MOST_LISTED])})" if named else ""
