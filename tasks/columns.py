"""The guard that keeps a renamed column from blanking a field."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import polars as pl

from rowcall.contracts.data.column import Column
from rowcall.contracts.data.values import Kind
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.errors import FileRefusedError, Problem, nearest
from rowcall.contracts.liquid.analysis import MESSAGE, Path
from rowcall.contracts.liquid.message import ROW, Message, folded
from rowcall.contracts.mapping import Mapping
from rowcall.tasks.rows import Rows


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

    def score(self, names: Sequence[str]) -> int:
        return len(self.spellings.intersection(map(folded, names)))

    def is_optional(self, mapping: Mapping, name: str) -> bool:
        return not set(self.namings[mapping.id].spellings(name)).isdisjoint(map(folded, self.source.optional_columns))

    def check_header(self, header: Sequence[str]) -> None:
        problems = []
        for name, count in Counter(map(folded, header)).items():
            if count > 1 and name and (name in self.spellings or self.reads_whole_row):
                twins = " and ".join(f"`{each}`" for each in header if folded(each) == name)
                problems.append(Problem("duplicate_column", f"The columns {twins} have the same name. Rename one."))
        missing = {
            folded(name): (mapping, name)
            for mapping, name in self.required
            if not self.namings[mapping.id].matches(name, header) and not self.is_optional(mapping, name)
        }
        if missing and not self.score(header) and not any(nearest(name, header) for _, name in missing.values()):
            names = ", ".join(f"`{name}`" for _, name in list(missing.values())[:8])
            advice = (
                "If the file has no header, list its `columns` on the source; else check `delimiter`, `encoding` and"
                " `aliases`."
            )
            problems.append(Problem("missing_column", f"No row names the columns that are read: {names}. {advice}"))
        else:
            problems += [self._missing(mapping, name, header, "") for mapping, name in missing.values()]
        if problems:
            raise FileRefusedError(*problems)

    def check_keys(self, mapping: Mapping, steady: Iterable[Path], sightings: "Sightings") -> None:
        """`steady` is what every upserted row of the source's last batch had."""
        lost = [
            path
            for path in steady
            if path in mapping.paths() and path not in sightings.seen and path[:-1] in sightings.objects
        ]
        problems = [
            self._missing(mapping, ".".join(path[1:]), sightings.keys, " Every row of the last batch had it.")
            for path in sorted(lost)
            if not any(self.is_optional(mapping, name) for name in (path[1], ".".join(path[1:])))
        ]
        if problems:
            raise FileRefusedError(*problems)

    def _missing(self, mapping: Mapping, name: str, present: Iterable[str], detail: str) -> Problem:
        close = nearest(name.rpartition(".")[2], [each for each in present if folded(each) not in self.spellings])
        advice = (
            f"The nearest is `{close}`; if that is its new name, add `aliases: {{{name}: {close}}}` to the source."
            if close
            else ""
        )
        advice += " If it may be absent, list it in `optional_columns`."
        return Problem(
            "missing_column", f"The file has no column `{name}`, which `{mapping.id}` reads.{detail} {advice.strip()}"
        )

    def unread(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name and not self.is_read(name)]


@dataclass
class Sightings:
    """Which of the places that one mapping reads occur in a file."""

    seen: set[Path] = field(default_factory=set)
    objects: set[Path] = field(default_factory=set)
    """The places that hold an object in some row, so that a key could be missing from it."""
    steady: set[Path] | None = None
    """The places that every upserted row has; None while there is no such row."""
    keys: set[str] = field(default_factory=set)

    def add(self, other: "Sightings") -> None:
        self.seen |= other.seen
        self.objects |= other.objects
        self.keys |= other.keys
        self.steady = (
            other.steady
            if self.steady is None
            else self.steady & (self.steady if other.steady is None else other.steady)
        )


def sight(rows: Rows, is_upserted: pl.Series | None = None) -> Sightings:
    """With `is_upserted`, these rows also say which keys are steady."""
    sightings = Sightings(steady=set() if is_upserted is not None and is_upserted.any() else None)
    for path in rows.mapping.paths() if rows.height else ():
        parent: Column | None = rows.variables.get(path[0])
        if parent is None or not path[1:]:
            continue
        parent = parent.member(ROW) if path[0] == MESSAGE else parent
        for key in path[1:-1]:
            parent = parent.member(key)
        has = parent.has_column(path[-1]) if isinstance(parent, Message) else parent.has(path[-1])
        if has.any():
            sightings.seen.add(path)
        elif parent.is_kind(Kind.OBJECT).any():
            sightings.keys.update(parent.keys())
        else:
            continue
        sightings.objects.add(path[:-1])
        if sightings.steady is not None and is_upserted is not None and has.filter(is_upserted).all():
            sightings.steady.add(path)
    return sightings
