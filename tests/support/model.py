"""What a warehouse should hold, worked out row by row in plain Python."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple


class Row(NamedTuple):
    key: str
    value: str
    op: str


@dataclass
class Rules:
    """Today's definitions."""

    maximum: int = 5
    shift: int = 0
    skipped: str = "none"


@dataclass
class File:
    source: str
    day: int
    revision: int
    rows: list[Row]
    rejected: dict[int, Row] = field(default_factory=dict)


@dataclass
class Model:
    rules: Rules = field(default_factory=Rules)
    files: dict[tuple[str, int], File] = field(default_factory=dict)
    live: dict[str, int] = field(default_factory=dict)
    positions: dict[str, tuple[int, int, int]] = field(default_factory=dict)
    sources: list[str] = field(default_factory=list)
    """The source of each revision."""
    versions: int = 0

    def deliver(self, source, day, rows):
        """None if the file is skipped."""
        if (source, day) in self.files and self.files[source, day].rows == rows:
            return None
        self.files[source, day] = File(source, day, len(self.sources), rows)
        self.sources.append(source)
        return self.load(self.files[source, day])

    def replay(self):
        files = sorted((file for file in self.files.values() if file.rejected), key=lambda file: file.revision)
        return [self.load(file, dict(file.rejected)) for file in files]

    def load(self, file, only=None):
        rows = only or dict(enumerate(file.rows, 2))
        counts, file.rejected = Counter(read=len(rows)), {}
        others = ((each.day, each.revision) for each in self.files.values() if each.source == "snapshot")
        is_superseded = file.source == "snapshot" and max(others) > (file.day, file.revision)
        running, winners = dict(self.live), {}
        for line, row in rows.items():
            position, value = (file.day, file.revision, line), self._value(row)
            stored = self.positions.get(row.key, (0,))
            is_late = is_superseded or position < stored
            is_duplicate = (
                row.op == "created" and not is_late and position != stored and running.get(row.key, value) != value
            )
            if row.key == self.rules.skipped:
                counts["filtered"] += 1
            elif value == "bad" or is_duplicate:
                file.rejected[line] = row
            elif is_late:
                counts["stale"] += 1
            else:
                counts["stale"] += row.key in winners
                winners[row.key] = position, value
                running.pop(row.key, None) if value is None else running.update({row.key: value})
        counts["rejected"] = len(file.rejected)
        if file.source == "snapshot" and not only and not is_superseded:
            present = {row.key for row in rows.values() if row.key != self.rules.skipped}
            for key in [
                key for key in self.live if key not in present and self.sources[self.positions[key][1]] == "snapshot"
            ]:
                self._apply(key, (file.day, file.revision, 0), None)
                counts["removed"] += 1
        counts.update(self._apply(key, *winner) for key, winner in winners.items())
        return dict(+counts)

    def _value(self, row):
        if row.op == "deleted":
            return None
        fits = row.value.isdigit() and int(row.value) + self.rules.shift <= self.rules.maximum
        return int(row.value) + self.rules.shift if fits else "bad"

    def _apply(self, key, position, value):
        self.positions[key], before = position, self.live.pop(key, None)
        if value is not None:
            self.live[key] = value
        self.versions += value != before
        return (
            "unchanged"
            if value == before
            else "deleted"
            if value is None
            else "created"
            if before is None
            else "updated"
        )
