"""Holds a file that has been read against its definitions and the source's last file."""

from functools import cached_property
from zlib import crc32

from rowcall.connectors.warehouse.stores.batch_log import FileShape, LastLoad
from rowcall.contracts import limits
from rowcall.contracts.liquid.analysis import Path
from rowcall.contracts.liquid.message import MESSAGE
from rowcall.contracts.mapping import Mapping
from rowcall.contracts.reports import BatchWarning
from rowcall.tasks.checks import warnings as remarks
from rowcall.tasks.checks.columns import ExpectedColumns
from rowcall.tasks.checks.warnings import Remark
from rowcall.tasks.mapped.file import MappedFile

# That fewer rows than this all had a key does not show that every row must.
_TELLING_ROWS = 10


class Comparison:
    def __init__(self, gathered: MappedFile, last: LastLoad | None) -> None:
        self.gathered, self.is_first = gathered, last is None
        self.last = last or LastLoad([], [], [], {}, {})
        self.expected = ExpectedColumns(gathered.batch.source, gathered.batch.mappings)
        self.sightings = {name: tally.sightings for name, tally in gathered.tallies.items()}
        self.has_header = gathered.layout.columns is not None
        # The lines that were passed over have the last file's keys.
        self.names = list(gathered.names | dict.fromkeys(self.last.names if gathered.repeated else ()))
        self.upserting = [mapping for mapping in gathered.batch.mappings if not self._needs_only_keys(mapping)]

    def check(self) -> None:
        """Refuses a file in which a column that is read was renamed, dropped or misspelled."""
        new_names = [name for name in self._quotable if name not in self.last.names]
        for mapping in self.upserting:
            renamed = [path for path in self._lost(mapping) if not self._may_be_optional(mapping, path)]
            self.expected.check_keys(mapping, renamed, self.sightings[mapping.id])
            self.expected.check_spelling(mapping, self._unfed(mapping), new_names)

    def steady_keys(self) -> dict[str, list[Path]]:
        """For each mapping, the places that every upserted row has."""
        return {
            name: self.last.steady_keys.get(name, []) if seen.steady is None else sorted(seen.steady)
            for name, seen in self.sightings.items()
        }

    def shape(self) -> FileShape:
        nested = {_checksum(path) for seen in self.sightings.values() for path in seen.nested_keys}
        nested.update(self.last.nested_keys if self.gathered.repeated else ())
        keys = [remark.key for remark in self._remarks]
        return FileShape(self.gathered.layout, self.names, sorted(nested)[: limits.COLUMNS], keys)

    def warnings(self) -> list[BatchWarning]:
        return [remark.as_warning() for remark in self._remarks if remark.key not in self.last.remarks]

    def notes(self) -> list[str]:
        outline = self.gathered.outline
        named = [name for name in self.names if name not in outline.unnamed]
        notes = [self.expected.unread_note(named, self.last.names, self._quotable)]
        notes += (remark.message for remark in self._remarks if remark.key in self.last.remarks)
        if outline.trailer_lines:
            notes.append(f"The trailer has {remarks.counted(outline.trailer_lines, 'line')}.")
        for mapping in self.upserting:
            notes += (f"No row has `{'.'.join(path[1:])}`, which `{mapping.id}` reads." for path in self._lost(mapping))
        return list(filter(None, notes))

    @cached_property
    def _remarks(self) -> list[Remark]:
        found = list(remarks.on_outline(self.gathered.outline, self.expected))
        # Which optional keys a JSON file has changes from night to night.
        for mapping in self.upserting if self.has_header or self.is_first else ():
            found += remarks.on_unfed_fields(mapping.id, self._unfed(mapping))
        return found

    @cached_property
    def _quotable(self) -> set[str]:
        """The file's columns, less any JSON keys that may be data."""
        sure = set().union(*(seen.names for seen in self.sightings.values()))
        return {name for name in self.names if name and (self.has_header or name in sure)}

    def _unfed(self, mapping: Mapping) -> list[str]:
        seen = self.sightings[mapping.id]
        return self.expected.unfed_fields(mapping, self.names, seen) if seen.objects else []

    def _lost(self, mapping: Mapping) -> list[Path]:
        return self.expected.lost_keys(mapping, self.last.steady_keys.get(mapping.id, []), self.sightings[mapping.id])

    def _may_be_optional(self, mapping: Mapping, path: Path) -> bool:
        """Whether a lost key was in only a few JSON rows, and no new key beside it may have taken its place."""
        if self.has_header or self.last.upserted_rows.get(mapping.id, 0) >= _TELLING_ROWS:
            return False
        siblings = {key for key in self.sightings[mapping.id].nested_keys if key[:-1] == path[:-1]} - mapping.paths()
        unread = {key for key in siblings if key[:-1] != (MESSAGE,) or not self.expected.is_read(key[-1])}
        return set(map(_checksum, unread)) <= set(self.last.nested_keys)

    def _needs_only_keys(self, mapping: Mapping) -> bool:
        """A file of tombstones cannot show that a column is gone, to a mapping that upserts nothing from it."""
        mappings = self.gathered.batch.mappings
        deleting = [other for other in mappings if self.sightings[other.id].bare_rows == self.gathered.rows]
        if mapping.declared.parent_key:
            # A missing array removes children, which only their own parent's deletion excuses.
            deleting = [other for other in deleting if other is mapping or other.is_parent_of(mapping)]
        return bool(deleting) and self.sightings[mapping.id].steady is None


def _checksum(path: Path) -> int:
    return crc32(repr(path).encode())
