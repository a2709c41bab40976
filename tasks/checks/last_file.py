"""Compares a mapped file with its definitions and with the source's last file."""

from functools import cached_property
from zlib import crc32

from rowcall.connectors.warehouse.stores.batch_log import FileShape, LastLoad
from rowcall.contracts import limits
from rowcall.contracts.liquid.analysis import Path
from rowcall.contracts.liquid.message import MESSAGE
from rowcall.contracts.mappings.mapping import Mapping
from rowcall.contracts.reports import BatchWarning
from rowcall.tasks.checks.warnings import Remark, counted, on_date, on_outline, on_unfed_fields
from rowcall.tasks.mapped.file import MappedFile

# That fewer rows than this all had a key does not show that every row must.
_TELLING_ROWS = 10


class Comparison:
    """Compares a mapped file with the source's last file, to find reasons to refuse it, warnings and notes."""

    def __init__(self, mapped: MappedFile, last: LastLoad | None) -> None:
        self.mapped, self.is_first = mapped, last is None
        self.last = last or LastLoad([], [], [], {}, {})
        self.expected = mapped.batch.expected_columns
        self.seen_keys = {name: tally.seen_keys for name, tally in mapped.tallies.items()}
        self.has_header = mapped.layout.columns is not None
        # The lines that were passed over have the last file's keys.
        self.names = list(mapped.columns | dict.fromkeys(self.last.names if mapped.repeated else ()))
        self.upserting = [mapping for mapping in mapped.batch.mappings if not self._needs_only_keys(mapping)]

    def check(self) -> None:
        """Refuses a file in which a column that is read was renamed, dropped or misspelled."""
        new_names = [name for name in self._quotable if name not in self.last.names]
        for mapping in self.upserting:
            renamed = [path for path in self._lost(mapping) if not self._may_be_optional(mapping, path)]
            self.expected.check_keys(mapping, renamed, self.seen_keys[mapping.id])
            self.expected.check_spelling(mapping, self._unfed(mapping), new_names)

    def steady_keys(self) -> dict[str, list[Path]]:
        """For each mapping, the key paths that every upserted row has. With no such row, the last file's paths."""
        return {
            name: self.last.steady_keys.get(name, []) if seen.steady is None else sorted(seen.steady)
            for name, seen in self.seen_keys.items()
        }

    def shape(self) -> FileShape:
        nested = {_checksum(path) for seen in self.seen_keys.values() for path in seen.nested_keys}
        nested.update(self.last.nested_keys if self.mapped.repeated else ())
        keys = [remark.key for remark in self._remarks]
        return FileShape(self.mapped.layout, self.names, sorted(nested)[: limits.COLUMNS], keys)

    def warnings(self) -> list[BatchWarning]:
        new = (remark for remark in self._remarks if remark.key not in self.last.remarks)
        return [BatchWarning(code=remark.code, message=remark.message, count=remark.cells) for remark in new]

    def notes(self) -> list[str]:
        outline = self.mapped.outline
        named = [name for name in self.names if name not in outline.unnamed]
        notes = [self.expected.unread_note(named, self.last.names, self._quotable)]
        notes += (remark.message for remark in self._remarks if remark.key in self.last.remarks)
        if outline.trailer_lines:
            notes.append(f"The trailer has {counted(outline.trailer_lines, 'line')}.")
        for mapping in self.upserting:
            notes += (f"No row has `{'.'.join(path[1:])}`, which `{mapping.id}` reads." for path in self._lost(mapping))
        return list(filter(None, notes))

    @cached_property
    def _remarks(self) -> list[Remark]:
        remarks = list(on_outline(self.mapped.outline, self.expected))
        remarks += on_date(self.mapped.batch.revision)
        # Which optional keys a JSON file has changes from night to night.
        for mapping in self.upserting if self.has_header or self.is_first else ():
            remarks += on_unfed_fields(mapping.id, self._unfed(mapping))
        return remarks

    @cached_property
    def _quotable(self) -> set[str]:
        """The file's columns, less any JSON keys that may be data."""
        sure = set().union(*(seen.names for seen in self.seen_keys.values()))
        return {name for name in self.names if name and (self.has_header or name in sure)}

    def _unfed(self, mapping: Mapping) -> list[str]:
        seen = self.seen_keys[mapping.id]
        return self.expected.unfed_fields(mapping, self.names, seen) if seen.objects else []

    def _lost(self, mapping: Mapping) -> list[Path]:
        return self.expected.lost_keys(mapping, self.last.steady_keys.get(mapping.id, []), self.seen_keys[mapping.id])

    def _may_be_optional(self, mapping: Mapping, path: Path) -> bool:
        """Whether a missing JSON key may just be optional: the last file had few rows, and no sibling key is new."""
        if self.has_header or self.last.upserted_rows.get(mapping.id, 0) >= _TELLING_ROWS:
            return False
        siblings = {key for key in self.seen_keys[mapping.id].nested_keys if key[:-1] == path[:-1]} - mapping.paths()
        unread = {key for key in siblings if key[:-1] != (MESSAGE,) or not self.expected.is_read(key[-1])}
        return set(map(_checksum, unread)) <= set(self.last.nested_keys)

    def _needs_only_keys(self, mapping: Mapping) -> bool:
        """Whether the file holds only tombstones for this mapping, and so cannot show that a column is gone."""
        mappings = self.mapped.batch.mappings
        deleting = [other for other in mappings if self.seen_keys[other.id].bare_rows == self.mapped.rows]
        if mapping.declared.parent_key:
            # A missing array removes children, which only their own parent's deletion excuses.
            deleting = [other for other in deleting if other is mapping or other.is_parent_of(mapping)]
        return bool(deleting) and self.seen_keys[mapping.id].steady is None


def _checksum(path: Path) -> int:
    return crc32(repr(path).encode())
