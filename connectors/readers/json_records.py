"""Which of a JSON document's arrays holds its records."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from rowcall.connectors.readers.block import Fit, Hints, refusal
from rowcall.contracts.definitions.names import is_name
from rowcall.contracts.errors import pointer_parts

_MOST_LISTED = 5


@dataclass
class Arrays:
    """The arrays met so far, by pointer."""

    met: list[str] = field(default_factory=list)
    empty: set[str] = field(default_factory=set)
    full: dict[str, Fit] = field(default_factory=dict)
    """Those that hold objects."""

    def chosen(self) -> str | None:
        """Among several, the one with every column that is read, if no other has any. None if there are no records.

        An empty array counts: it may be the records, and the full one beside it a list of errors.
        """
        candidates = [each for each in dict.fromkeys(self.met) if each in self.full or each in self.empty]
        if not self.met:
            raise self.not_found(None)
        if not self.full or len(candidates) == 1:
            return next(iter(self.full), None)
        fitting = [pointer for pointer, fit in self.full.items() if fit.found or fit.is_whole]
        if len(fitting) == 1 and self.full[fitting[0]].is_whole and not self._follows_an_empty_one(fitting[0]):
            return fitting[0]
        raise refusal(
            "records_ambiguous",
            f"Several arrays could hold the records{_listed(candidates)}. Name one with `records_at`.",
        )

    def _follows_an_empty_one(self, pointer: str) -> bool:
        """Errors may echo a record's keys, and then only their place after the records sets them apart."""
        earlier = self.empty.intersection(self.met[: self.met.index(pointer)])
        siblings = [each for each in earlier if pointer_parts(each)[:-1] == pointer_parts(pointer)[:-1]]
        return bool(siblings and self.full[pointer].found)

    def not_found(self, target: str | None) -> Exception:
        where = f"at `{target}`" if target else "of records"
        others = f" It has others{_listed(self.met)}." if self.met else ""
        return refusal("records_not_found", f"The file has no array {where}.{others} Check `records_at`.")


def is_a_row(first: dict[str, Any], hints: Hints) -> bool:
    """Whether an object looks more like a record than what its arrays hold does."""
    arrays = _arrays(first)
    inner = [hints.fit(list(array[0])).found if array else 0 for array in arrays]
    return not inner or hints.fit(list(first)).found >= max(*inner, 1) + (not any(arrays))


def _arrays(value: dict[str, Any]) -> list[list[Any]]:
    """The arrays under an object that hold records, or nothing."""
    found = [item for item in value.values() if isinstance(item, list) and (not item or isinstance(item[0], dict))]
    return found + [array for item in value.values() if isinstance(item, dict) for array in _arrays(item)]


def _listed(pointers: Iterable[str]) -> str:
    """Keys that are data are left out."""
    named = [each for each in dict.fromkeys(pointers) if all(map(is_name, pointer_parts(each)))]
    return f" ({', '.join(f'`{each}`' for each in named[:_MOST_LISTED])})" if named else ""
