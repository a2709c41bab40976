"""Which of a JSON document's arrays holds its records."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from rowcall.connectors.readers.block import Fit, Hints, refusal
from rowcall.contracts.definitions.names import is_name
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.errors import pointer_parts

_MOST_LISTED = 5
_is_an_aside = re.compile("(?i)errors|failures|warnings|links").fullmatch


@dataclass
class Arrays:
    """The arrays met so far, by pointer."""

    met: list[str] = field(default_factory=list)
    empty: set[str] = field(default_factory=set)
    full: dict[str, Fit] = field(default_factory=dict)
    """Those that hold objects."""
    passed_over: dict[str, int] = field(default_factory=dict)
    """How many objects each holds, of those that were not read."""

    def chosen(self, source: Source) -> str | None:
        """Among several, the one with every column that is read, if no other has any. None if there are no records.

        An empty array counts: it may be the records, and the full one beside it a list of errors.
        """
        candidates = [each for each in dict.fromkeys(self.met) if each in self.full or each in self.empty]
        if not self.met:
            raise self.not_found(None)
        if not self.full:
            return None
        fitting = [pointer for pointer, fit in self.full.items() if fit.found or fit.is_whole]
        fitting = candidates if len(candidates) == 1 else fitting
        if (
            len(fitting) == 1
            and (self.full[fitting[0]].is_whole or len(candidates) == 1)
            and not self._may_be_errors(fitting[0], source)
        ):
            return fitting[0]
        raise refusal(
            "records_ambiguous",
            f"It is unclear which array holds the records{_listed(candidates)}. Name one with `records_at`.",
        )

    def _may_be_errors(self, pointer: str, source: Source) -> bool:
        """Errors may echo a record's keys. So an array is in doubt if it is named like them, or an empty one is not."""
        *parent, name = pointer_parts(pointer) or [""]
        own_names = (source.id, *source.mappings)
        empty = (parts for parts in map(pointer_parts, self.empty) if not _is_an_aside(parts[-1]))
        has_rival = any(parts[:-1] == parent or parts[-1] in own_names for parts in empty)
        return (has_rival or bool(_is_an_aside(name))) and self.full[pointer].found > 0 and name not in own_names

    def not_found(self, target: str | None) -> Exception:
        where = f"at `{target}`" if target else "of records"
        others = f" It has others{_listed(self.met)}." if self.met else ""
        return refusal("records_not_found", f"The file has no array {where}.{others} Check `records_at`.")


def is_a_row(first: dict[str, Any], hints: Hints) -> bool:
    """Whether an object looks more like a record than what its arrays hold does."""
    if isinstance(first.get("columns"), list) and isinstance(first.get("data"), list):
        return False
    arrays = _arrays(first)
    inner = [hints.fit(list(array[0])).found if array else 0 for array in arrays]
    return not inner or hints.fit(list(first)).found >= max(*inner, 1) + (not any(arrays))


def is_record(first: Any) -> bool:
    """Whether an array that starts with this may hold the rows: as objects, or as arrays under a header."""
    return isinstance(first, dict) or (
        isinstance(first, list) and len(first) > 1 and all(isinstance(name, str) and is_name(name) for name in first)
    )


def _arrays(value: dict[str, Any]) -> list[list[Any]]:
    """The arrays under an object that hold records, or nothing."""
    found = [item for item in value.values() if isinstance(item, list) and (not item or is_record(item[0]))]
    return found + [array for item in value.values() if isinstance(item, dict) for array in _arrays(item)]


def _listed(pointers: Iterable[str]) -> str:
    """Keys that are data are left out."""
    named = [each for each in dict.fromkeys(pointers) if all(map(is_name, pointer_parts(each)))]
    return f" ({', '.join(f'`{each}`' for each in named[:_MOST_LISTED])})" if named else ""
