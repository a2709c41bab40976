"""A key's history, and the outcomes of a file's rows, worked out afresh from the rows that stand."""

from collections import Counter
from datetime import datetime
from typing import NamedTuple

from tests.support.model.definitions import SOURCES
from tests.support.model.files import ACCEPTED, FILTERED, Position


class Event(NamedTuple):
    """An accepted row or a removal."""

    position: Position
    time: datetime
    content: tuple | None = None
    record_type: str = "deleted"
    line: int | None = None
    """None for a removal."""


class Timelines:
    """The events of each key of one mapping. `rows` are those of the `files` that are not erased."""

    def __init__(self, mapping, files, rows, complete):
        self.mapping, self.complete = mapping, complete
        self.files = [file for file in files if mapping in SOURCES[file.source].mappings]
        self.rows = [row for row in rows if row.mapping == mapping]

    def keys(self):
        return sorted({row.key for row in self.rows if row.status == ACCEPTED})

    def accepted(self, key):
        return [row for row in self.rows if row.key == key and row.status == ACCEPTED]

    def events(self, key):
        rows = self.accepted(key)
        events = [
            Event(row.position, row.position.time, row.content, row.record_type, row.position.line) for row in rows
        ]
        removals = [*self.removals_by_snapshot(key), *self.removals_by_parent(key)]
        return sorted(events + removals, key=lambda event: event.position)

    def versions(self, key):
        """The events that change the key's content."""
        versions = []
        for event in self.events(key):
            if event.content != (versions[-1].content if versions else None):
                versions.append(event)
        return versions

    def content(self, key, as_of=datetime.max):
        """None if the key is not live."""
        versions = [version for version in self.versions(key) if version.time <= as_of]
        return versions[-1].content if versions else None

    def removals_by_snapshot(self, key):
        """A removal comes straight after the row that it ends, so a key may come back with the time that it had."""
        for file in self.files:
            is_snapshot = self.mapping == "visit" and SOURCES[file.source].mode == "snapshot"
            if not is_snapshot or (SOURCES[file.source].marker and file.date not in self.complete):
                continue
            if _keeps(
                key, [row for row in self.rows if (row.source, row.position.file_date) == (file.source, file.date)]
            ):
                continue
            earlier = [row for row in self.accepted(key) if _is_before_snapshot(row, file)]
            last = max(earlier, key=lambda row: row.position, default=None)
            if last and last.source == file.source:
                yield Event(file.position._replace(time=last.position.time), max(file.date, last.position.time))

    def removals_by_parent(self, key):
        for file in self.files if self.mapping == "item" else ():
            for line, cells in file.numbered_lines():
                is_parent = key.startswith(cells["id"] + "|")
                if is_parent and not _keeps(key, [row for row in self.rows if row.position[:4] == line[:4]]):
                    yield Event(line, line.time)

    def last_position(self, key):
        """The position behind which a row of a `changes` source is stale."""
        positions = [held.position for held in (*self.accepted(key), *self.removals_by_parent(key))]
        return max(positions, default=Position(datetime.min, datetime.min, 0))


def _keeps(key, rows):
    """Whether a snapshot's or a parent's rows have the key, or have a rejected row that may be the key's."""
    return any(row.status != FILTERED and row.key in (key, None) for row in rows)


def _is_before_snapshot(row, file):
    if row.source == file.source:
        return row.position.file_date < file.date
    return row.position < file.position


def outcomes(file, before, after):
    """Counts the outcomes of one mapping's rows in a new file of a `changes` source, given the timelines around it."""
    rows = [row for row in after.rows if row.position.arrival == file.arrival]
    read = sum(row.mapping == after.mapping for row in file.rows.values())
    counts = Counter(
        row.status if row.position in file.rejected else FILTERED for row in rows if row.status != ACCEPTED
    )
    counts += Counter(read=read, filtered=read - len(rows))
    for key in {row.key for row in rows if row.status == ACCEPTED}:
        content, held = before.content(key), before.last_position(key)
        for event in after.events(key):
            if event.position.arrival != file.arrival:
                continue
            if event.line is not None:
                counts["stale" if event.position < held else _outcome(content, event.content)] += 1
            if event.position > held:
                content = event.content
    return dict(counts)


def _outcome(old, new):
    if old == new:
        return "unchanged"
    return "created" if old is None else "deleted" if new is None else "updated"
