"""The guard that keeps a renamed column from blanking a field."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from rowcall.connectors.readers.block import Fit
from rowcall.contracts.definitions.names import is_name
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.errors import FileRefusedError, Problem, nearest, pointer_parts
from rowcall.contracts.liquid.analysis import Path
from rowcall.contracts.liquid.message import MESSAGE, folded
from rowcall.contracts.mapping import Mapping
from rowcall.tasks.sightings import Sightings

_MOST_COLUMNS_NOTED = 20


class Expectations:
    """The columns that a source's mappings read."""

    def __init__(self, source: Source, mappings: Sequence[Mapping]) -> None:
        self.source, self.mappings = source, mappings
        self.namings = {mapping.id: mapping.naming(source) for mapping in mappings}
        self.reads_whole_row = any((MESSAGE,) in mapping.paths() for mapping in mappings)
        own = [source.occurred_at] if source.occurred_at else []
        names = [(mapping, name) for mapping in mappings for name in (*mapping.columns(), *own)]
        self.spellings = {each for mapping, name in names for each in self.namings[mapping.id].spellings(name)}
        self.required = [
            (mapping, name) for mapping in mappings for name in (*sorted(mapping.required_columns()), *own)
        ]

    def is_read(self, name: str) -> bool:
        return self.reads_whole_row or folded(name) in self.spellings or folded(name) == "timezone"

    def score(self, names: Sequence[str]) -> Fit:
        found = self.spellings.intersection(map(folded, names))
        return Fit(len(found), bool(found) and not any(map(found.isdisjoint, self._usual)))

    @cached_property
    def _usual(self) -> list[list[str]]:
        """The spellings of each column that is read and not optional."""
        names = ((mapping, name) for mapping in self.mappings for name in mapping.columns())
        return [self.namings[each.id].spellings(name) for each, name in names if not self.is_optional(each, name)]

    def is_optional(self, mapping: Mapping, name: str) -> bool:
        return not set(self.namings[mapping.id].spellings(name)).isdisjoint(map(folded, self.source.optional_columns))

    def check_header(self, header: Sequence[str]) -> None:
        found = self.score(header).found
        missing = {
            folded(name): (mapping, name)
            for mapping, name in self.required
            if not self.namings[mapping.id].matches(name, header) and not self.is_optional(mapping, name)
        }
        # The row that was taken for the header may be a record, whose cells no message may quote.
        is_sure = found > 1 or (found == 1 and all(map(is_name, filter(None, header))))
        shown = {name: f"`{name}`" if is_sure else f"column {number}" for number, name in enumerate(header, 1)}
        problems = list(self._twins(header, is_sure))
        if not found and (missing or (self._usual and not self.reads_whole_row)):
            problems.append(_no_header([name for _, name in missing.values()] or [each[0] for each in self._usual]))
        else:
            problems += [self._missing(mapping, name, shown, "") for mapping, name in missing.values()]
        if problems:
            raise FileRefusedError(*problems)

    def _twins(self, header: Sequence[str], is_sure: bool) -> Iterator[Problem]:
        for numbers in twin_columns(header):
            is_known = folded(header[numbers[0] - 1]) in self.spellings
            if is_known or self.reads_whole_row:
                yield duplicate_column(numbers, header if is_known or is_sure else None)

    def check_keys(self, mapping: Mapping, steady: Iterable[Path], sightings: Sightings) -> None:
        """`steady` is what every upserted row of the source's last batch had."""
        shown = {key: f"`{key}`" for key in sightings.names}
        lost = [
            path
            for path in steady
            if path in mapping.paths() and path not in sightings.seen and path[:-1] in sightings.objects
        ]
        details = dict.fromkeys(lost, " Every row of the last batch had it.")
        # With no array in any row nothing would be read, and so nothing rejected either.
        array = (MESSAGE, *pointer_parts(mapping.declared.for_each or ""))
        if sightings.has_array == {False} and array not in sightings.seen:
            details.setdefault(array, " It is its `for_each`.")
        problems = [
            self._missing(mapping, ".".join(path[1:]), shown, detail)
            for path, detail in sorted(details.items())
            if not any(self.is_optional(mapping, name) for name in (path[1], ".".join(path[1:])))
        ]
        if problems:
            raise FileRefusedError(*problems)

    def _missing(self, mapping: Mapping, name: str, shown: dict[str, str], detail: str) -> Problem:
        """`shown` is how a message may refer to each of the file's columns."""
        close = nearest(name.rpartition(".")[2], [each for each in shown if folded(each) not in self.spellings])
        alias = close if close and close in shown[close] else "its name"
        advice = (
            f"The nearest is {shown[close]}; if it was renamed, add `aliases: {{{name}: {alias}}}` to the source."
            if close
            else ""
        )
        advice += " If it may be absent, list it in `optional_columns`."
        return Problem(
            "missing_column", f"The file has no column `{name}`, which `{mapping.id}` reads.{detail} {advice.strip()}"
        )

    def unread_note(
        self, names: Iterable[str], before: Sequence[str], sightings: Iterable[Sightings] | None
    ) -> str | None:
        """`sightings` is None for a file with a header. JSON keys that may be data are counted, not quoted."""
        new = [name for name in names if name and not self.is_read(name) and name not in before]
        sure = set(new) if sightings is None else set().union(*(each.names for each in sightings))
        listed = [name for name in new if name in sure][:_MOST_COLUMNS_NOTED]
        if others := len(new) - len(listed):
            listed.append(f"{others:,} not named here")
        return f"{'New columns' if before else 'Columns'} that no mapping reads: {', '.join(listed)}." if new else None


def twin_columns(header: Sequence[str]) -> list[list[int]]:
    """The numbers of each group of columns that have one name."""
    groups: dict[str, list[int]] = {}
    for number, name in enumerate(header, 1):
        groups.setdefault(folded(name), []).append(number)
    return [numbers for name, numbers in groups.items() if name and numbers[1:]]


def duplicate_column(numbers: Sequence[int], header: Sequence[str] | None) -> Problem:
    names = f" ({' and '.join(f'`{header[number - 1]}`' for number in numbers)})" if header else ""
    return Problem(
        "duplicate_column", f"Columns {' and '.join(map(str, numbers))}{names} have the same name. Rename one."
    )


def _no_header(names: Sequence[str]) -> Problem:
    listed = ", ".join(f"`{name}`" for name in sorted(names)[:8])
    return Problem(
        "missing_column",
        f"No row names the columns that are read: {listed}. If they were renamed, add `aliases` to the source; if the"
        " file has no header, list its `columns`; else check `delimiter` and `encoding`.",
    )
