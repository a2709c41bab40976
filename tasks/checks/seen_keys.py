"""Finds which of the key paths that a mapping reads occur in a file, and which keys are safe to quote in messages."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from zlib import crc32

import polars as pl

from rowcall.connectors.readers.block import PLACE
from rowcall.contracts.columns.column import Column
from rowcall.contracts.columns.values import Kind
from rowcall.contracts.liquid.analysis import Path
from rowcall.contracts.liquid.message import MESSAGE, ROW, Message
from rowcall.contracts.parsing.column_names import is_name
from rowcall.tasks.rows import Rows


@dataclass
class SeenKeys:
    """Which of the key paths that one mapping reads, such as `msg.customer.id`, occur in a file."""

    seen: set[Path] = field(default_factory=set)
    objects: set[Path] = field(default_factory=set)
    """The paths that hold an object in some row. Only under these can a key count as missing."""
    steady: set[Path] | None = None
    """The paths that every upserted row has. None until a row is upserted."""
    names: set[str] = field(default_factory=set)
    """The keys that are names rather than data, and so are safe to quote in an error message."""
    nested_keys: set[Path] = field(default_factory=set)
    """Every key of the objects that the mapping looks into."""
    has_array: set[bool] = field(default_factory=set)
    """With `for_each`: holds True if some readable row has the pointer's keys, and False if some row lacks them."""
    bare_rows: int = 0
    """The number of rows in the blocks that hold only tombstones and unreadable rows."""

    def add(self, other: "SeenKeys") -> None:
        self.seen |= other.seen
        self.objects |= other.objects
        self.names |= other.names
        self.nested_keys |= other.nested_keys
        self.has_array |= other.has_array
        self.bare_rows += other.bare_rows
        if other.steady is not None:
            self.steady = other.steady if self.steady is None else self.steady & other.steady


def keys_in(rows: Rows, is_upserted: pl.Series | None = None) -> SeenKeys:
    """Finds which paths read by the mapping occur in these rows and, given `is_upserted`, in every upserted row."""
    seen_keys = SeenKeys(steady=set() if is_upserted is not None and is_upserted.any() else None)
    lacking: dict[Path, Column] = {}
    for path, parent, has in _presence(rows):
        if is_upserted is None:
            seen_keys.nested_keys.update((*path[:-1], key) for key in parent.keys())
        if has.any():
            seen_keys.seen.add(path)
        elif parent.is_kind(Kind.OBJECT).any():
            lacking[path[:-1]] = parent
        else:
            continue
        seen_keys.objects.add(path[:-1])
        if seen_keys.steady is not None and is_upserted is not None and has.filter(is_upserted).all():
            seen_keys.steady.add(path)
    if is_upserted is None:
        if seen_keys.seen:
            lacking[MESSAGE,] = rows.variables[MESSAGE].member(ROW)
        seen_keys.names = {name for objects in lacking.values() for name in _names_in(objects, rows.origin[PLACE])}
    return seen_keys


def key_patterns(rows: Rows) -> pl.Series | None:
    """For each row, a number that stands for the keys that it lacks. None if no row lacks any."""
    lacking = [(~has).cast(pl.UInt64) * crc32(repr(path).encode()) for path, _, has in _presence(rows) if not has.all()]
    return reduce(add, lacking) if lacking else None


def _presence(rows: Rows) -> Iterator[tuple[Path, Column, pl.Series]]:
    """Yields each path that the mapping reads, the objects that should hold its last key, and a mask of which do."""
    for path in rows.mapping.paths() if rows.height else ():
        parent: Column | None = rows.variables.get(path[0])
        if parent is None or not path[1:]:
            continue
        parent = parent.member(ROW) if path[0] == MESSAGE else parent
        for key in path[1:-1]:
            parent = parent.member(key)
        yield path, parent, parent.has_column(path[-1]) if isinstance(parent, Message) else parent.has(path[-1])


def _names_in(objects: Column, places: pl.Series) -> Iterator[str]:
    """Yields the keys safe to quote. A key that is not name-like, or is in one row only, may be data, like an email."""
    objects = objects.row if isinstance(objects, Message) else objects
    for key in filter(is_name, objects.keys()):
        holders = places.filter(objects.has(key))
        if holders.len() == places.len() or holders.min() != holders.max():
            yield key
