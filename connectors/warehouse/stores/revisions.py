"""Stores the revisions of source files. A revision is one content that a path has had."""

from dataclasses import asdict, dataclass
from datetime import UTC, date, datetime, time, timedelta

import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import metadata
from rowcall.connectors.warehouse.tables import REVISIONS
from rowcall.contracts.parsing.path_dates import PathDate
from rowcall.contracts.parsing.zones import zone_named

NEW, LOADED, DISMISSED = "new", "loaded", "dismissed"
REVERTED, CORRECTED = "reverted", "corrected"
SET_ASIDE = (REVERTED, CORRECTED)
"""The states of a revision that was loaded but no longer stands. Its entries stay, and count for nothing."""

CLOSING = "closing"
"""Stands for the digest of a revision that is no file, but says that the parts of a snapshot are all there."""


@dataclass(frozen=True)
class Revision:
    revision: int
    source: str
    file: str
    digest: str
    fingerprint: str | None
    arrived_at: datetime
    occurred_at: datetime
    """The start of the date in its path, or else its arrival."""
    state: str = NEW

    @property
    def is_set_aside(self) -> bool:
        return self.state in SET_ASIDE

    @property
    def is_closing(self) -> bool:
        return self.digest == CLOSING

    @property
    def has_dated_path(self) -> bool:
        return self.occurred_at != self.arrived_at

    def is_of_format_1(self, warehouse: Warehouse) -> bool:
        """Whether it came before the warehouse was upgraded from format 1."""
        return self.revision <= metadata.LAST_FORMAT_1_REVISION.read(warehouse)


class Revisions:
    def __init__(self, warehouse: Warehouse) -> None:
        self.warehouse = warehouse
        self._newest = 0, datetime.fromtimestamp(0, UTC)
        self._read()

    def _read(self) -> None:
        rows = self.warehouse.rows(sa.select(REVISIONS).order_by(REVISIONS.c.revision))
        self._by_number = {row["revision"]: Revision(**row) for row in rows}
        self._last = {(revision.source, revision.file): revision.revision for revision in self._by_number.values()}
        self._newest = max([self._newest, *((row["revision"], row["arrived_at"]) for row in rows[-1:])])
        self._times_overtaken = self.warehouse.times_overtaken

    @property
    def by_number(self) -> dict[int, Revision]:
        if self._times_overtaken != self.warehouse.times_overtaken:
            self._read()
        return self._by_number

    def last(self, source: str, file: str) -> Revision | None:
        return self.by_number.get(self._last.get((source, file), 0))

    def of(self, source: str, file: str | None = None) -> list[Revision]:
        of_source = (revision for revision in self.by_number.values() if revision.source == source)
        return [revision for revision in of_source if file in (None, revision.file)]

    def closing_of(self, source: str, time: datetime) -> Revision | None:
        """The last revision that closed the snapshot of this date, or tried to."""
        closings = (other for other in self.of(source) if other.is_closing and other.occurred_at == time)
        return max(closings, key=lambda closing: closing.revision, default=None)

    def parts_of(self, source: str, time: datetime) -> list[Revision]:
        """The loaded files of this date."""
        loaded = (other for other in self.of(source) if other.state == LOADED and not other.is_closing)
        return [other for other in loaded if other.occurred_at == time]

    def has_later(self, revision: Revision, is_part: bool) -> bool:
        """Whether a file of its source with a later date is loaded, or unless it is a part, one that came after it."""
        loaded = (other for other in self.of(revision.source) if other.state == LOADED)
        loaded = (other for other in loaded if not (is_part and other.occurred_at == revision.occurred_at))
        return any((other.occurred_at, other.revision) > (revision.occurred_at, revision.revision) for other in loaded)

    def arrive(self, source: str, file: str, digest: str, day: PathDate | None, timezone: str) -> Revision:
        """Makes the next revision, not yet saved. Arrivals keep their order even if the clock is set back."""
        taken = metadata.LAST_REVISION.read(self.warehouse)
        # Numbers that only dead runs took are given again, so that a kill changes no id.
        if taken and taken[0] > self._newest[0] and self.warehouse.has_other_loads():
            self._newest = max(self._newest, (taken[0], datetime.fromisoformat(taken[1])))
        number, newest = self._newest[0] + 1, self._newest[1]
        arrived_at = max(datetime.now(UTC), newest + timedelta(microseconds=1))
        self._newest = number, arrived_at
        if self.warehouse.takes_turns:
            metadata.LAST_REVISION.write(self.warehouse, [number, arrived_at.isoformat()])
        return Revision(number, source, file, digest, None, arrived_at, day.instant(timezone) if day else arrived_at)

    def save(self, revision: Revision) -> None:
        if revision.revision in self.by_number:
            self.warehouse.execute(REVISIONS.delete().where(REVISIONS.c.revision == revision.revision))
        else:
            self._last[revision.source, revision.file] = revision.revision
        self.warehouse.execute(REVISIONS.insert().values(asdict(revision)))
        self.by_number[revision.revision] = revision


def midnight(day: date, timezone: str) -> datetime:
    return datetime.combine(day, time(), zone_named(timezone)).astimezone(UTC)
