"""The guard that keeps a renamed column from blanking a field."""

import re
from collections.abc import Container, Iterable, Sequence
from functools import cached_property

from rowcall.connectors.readers.block import HeaderMatch
from rowcall.contracts.definitions.builtin import BUILT_IN
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.errors import FileRefusedError, pointer_parts
from rowcall.contracts.liquid.analysis import ITEM, Path
from rowcall.contracts.liquid.message import MESSAGE, folded
from rowcall.contracts.mappings.mapping import Mapping
from rowcall.contracts.mappings.renderers import Identity
from rowcall.contracts.parsing.column_names import is_name
from rowcall.tasks.checks.seen_keys import SeenKeys

_MOST_COLUMNS_NOTED = 20
# How alike two names are: enough to suggest one for the other, as `Lat` and `Latitude`, and as a slip of the pen.
_ALIKE, _SHORTENED, _MISSPELLED = 0.55, 0.75, 0.8


class ExpectedColumns:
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

    def score(self, names: Sequence[str]) -> HeaderMatch:
        found = self.spellings.intersection(map(folded, names))
        return HeaderMatch(len(found), bool(found) and not any(map(found.isdisjoint, self._usual)))

    @cached_property
    def _usual(self) -> list[list[str]]:
        """The accepted spellings of each column that a mapping reads and that is not in `optional_columns`."""
        names = ((mapping, name) for mapping in self.mappings for name in mapping.columns())
        return [self.namings[each.id].spellings(name) for each, name in names if not self.is_optional(each, name)]

    def is_optional(self, mapping: Mapping, name: str) -> bool:
        return not set(self.namings[mapping.id].spellings(name)).isdisjoint(map(folded, self.source.optional_columns))

    def check_header(self, header: Sequence[str]) -> None:
        """Refuses a file whose header lacks a column that is read."""
        found = self.score(header).found
        missing = {
            folded(name): (mapping, name)
            for mapping, name in self.required
            if not self.namings[mapping.id].matches(name, header) and not self.is_optional(mapping, name)
        }
        names = [name for _, name in missing.values()]
        if not found and (missing or (self._usual and not self.reads_whole_row)):
            raise _no_header(names or [spellings[0] for spellings in self._usual])
        if missing:
            # The row that was taken for the header may be a record, whose cells no message may quote.
            is_sure = found > 1 or (found == 1 and all(map(is_name, filter(None, header))))
            shown = {name: f"`{name}`" if is_sure else f"column {number}" for number, name in enumerate(header, 1)}
            raise self._missing([mapping for mapping, _ in missing.values()], names, shown)

    def check_keys(self, mapping: Mapping, lost: Iterable[Path], seen_keys: SeenKeys) -> None:
        """Refuses a file that has lost keys which every row of the last batch had, or lacks a `for_each` array."""
        names = [".".join(path[1:]) for path in sorted(lost)]
        detail = " Every row of the last batch had it." if names else " It is its `for_each`."
        # With no array in any row nothing would be read, and so nothing rejected either.
        array = (MESSAGE, *pointer_parts(mapping.declared.for_each or ""))
        if seen_keys.has_array == {False} and array not in seen_keys.seen and not self._may_lack(mapping, array):
            names = list(dict.fromkeys([*names, ".".join(array[1:])]))
        if names:
            raise self._missing([mapping], names, {key: f"`{key}`" for key in seen_keys.names}, detail)

    def lost_keys(self, mapping: Mapping, steady: Iterable[Path], seen_keys: SeenKeys) -> list[Path]:
        """Returns the key paths in `steady`, which every upserted row of the last batch had, that no row has now."""
        return [
            path
            for path in steady
            if path in mapping.paths() and path not in seen_keys.seen and path[:-1] in seen_keys.objects
            if not self._may_lack(mapping, path)
        ]

    def _may_lack(self, mapping: Mapping, path: Path) -> bool:
        return any(self.is_optional(mapping, name) for name in (path[1], ".".join(path[1:])))

    def unfed_fields(self, mapping: Mapping, columns: Iterable[str], seen_keys: SeenKeys) -> list[str]:
        """Lists the fields an identity mapping finds no column for. Empty for built-in types, which few files fill."""
        if not isinstance(mapping.transform, Identity) or mapping.dataset.id in BUILT_IN:
            return []
        return [
            field.name
            for field in mapping.dataset.fields
            if not (field.deprecated or self.is_optional(mapping, field.name) or (ITEM, field.name) in seen_keys.seen)
            and not self.namings[mapping.id].matches(field.name, columns)
        ]

    def check_spelling(self, mapping: Mapping, unfed: Sequence[str], new_columns: Iterable[str]) -> None:
        """Refuses a file if a new column that no mapping reads looks like a misspelling of a field in `unfed`."""
        shown = {name: f"`{name}`" for name in new_columns if not self.is_read(name)}
        pairs = _paired(unfed, shown, _MISSPELLED).items()
        # `address1` is no slip for `address2`.
        if slips := [name for name, column in pairs if re.findall(r"\d+", name) == re.findall(r"\d+", column)]:
            raise self._missing([mapping], slips, shown)

    def _missing(
        self, mappings: Sequence[Mapping], names: Sequence[str], shown: dict[str, str], detail: str = ""
    ) -> FileRefusedError:
        """Builds one error for all the missing columns. `shown` has the label to print for each column of the file."""
        nearest = _paired(names, [name for name in shown if name and folded(name) not in self.spellings], _ALIKE)
        readers = sorted({mapping.id for mapping in mappings})
        message = (
            f"The file has no column {_listed(names, 'or')}, which {_listed(readers, 'and')}"
            f" read{'s' * (len(readers) == 1)}.{detail}"
        )
        if nearest:
            columns = ", ".join(shown[column] for column in nearest.values())
            aliases = (f"{name}: {close if close in shown[close] else 'its name'}" for name, close in nearest.items())
            likely = f"is {columns}; if it was" if len(nearest) == 1 else f"are {columns}; if they were"
            message += f" The nearest {likely} renamed, add `aliases: {{{', '.join(aliases)}}}` to the source."
        message += f" If {'it' if len(names) == 1 else 'one'} may be absent, list it in `optional_columns`."
        return FileRefusedError.of("missing_column", message)

    def unread_note(self, names: Iterable[str], before: Sequence[str], quotable: Container[str]) -> str | None:
        """Names the new columns that no mapping reads. JSON keys that may be data are counted, not quoted."""
        new = [name for name in names if name and not self.is_read(name) and name not in before]
        listed = [name for name in new if name in quotable][:_MOST_COLUMNS_NOTED]
        if others := len(new) - len(listed):
            listed.append(f"{others:,} not named here")
        return f"{'New columns' if before else 'Columns'} that no mapping reads: {', '.join(listed)}." if new else None


def _paired(names: Sequence[str], columns: Iterable[str], least: float) -> dict[str, str]:
    """Pairs each name with its most similar column, if that scores `least` or more. Best pairs claim columns first."""
    columns = sorted(columns)
    scores = [(_likeness(name.rpartition(".")[2], column), name, column) for name in names for column in columns]
    pairs: dict[str, str] = {}
    for score, name, column in sorted(scores, key=lambda scored: -scored[0]):
        if score >= least and name not in pairs and column not in pairs.values():
            pairs[name] = column
    return {name: pairs[name] for name in names if name in pairs}


def _likeness(one: str, other: str) -> float:
    """Scores two names' similarity from 0 to 1, by letters and digits. A prefix (`Lat`, `Latitude`) scores high."""
    from rapidfuzz.distance import Indel

    short, long = sorted((re.sub(r"[\W_]", "", name).casefold() for name in (one, other)), key=len)
    is_shortened = len(short) > 2 and long.startswith(short)
    return max(Indel.normalized_similarity(short, long), _SHORTENED * is_shortened)


def _listed(names: Sequence[str], joiner: str) -> str:
    *first, last = (f"`{name}`" for name in names)
    return f"{', '.join(first)} {joiner} {last}" if first else last


def _no_header(names: Sequence[str]) -> FileRefusedError:
    listed = ", ".join(f"`{name}`" for name in sorted(names)[:8])
    return FileRefusedError.of(
        "missing_column",
        f"No row names the columns that are read: {listed}. If they were renamed, add `aliases` to the source; if the"
        " file has no header, list its `columns`; else check `header_row`, `delimiter` and `encoding`.",
    )
