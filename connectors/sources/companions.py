"""Finds the file that goes with one of a source's files, such as its manifest."""

import operator
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path

from rowcall.connectors.sources.arrival import Arrival, source_stars, stars_in
from rowcall.connectors.sources.files import matching
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.parsing.path_dates import path_pattern
from rowcall.contracts.parsing.zones import zone_named


class Companions:
    """The files that fit `pattern`, to be paired with some `files` of a source. They are listed once, when needed."""

    def __init__(self, root: Path, source: Source, pattern: str, files: Sequence[Arrival]) -> None:
        self.root, self.source, self.pattern = root, source, pattern
        self.days = sorted({file.date.start.date() for file in files if file.date})

    def of(self, file: Arrival) -> Arrival | None:
        """The companion whose date covers the file's, or the last by name of several. None if there is none yet.

        Each `*` of the pattern must stand for the same text as the one in that place of the source's path, if it has
        one. Raises `FileRefusedError` if the companions cannot be listed.
        """
        own = source_stars(self.source, file.name)
        is_dated = path_pattern(self.pattern).is_dated
        for other, stars in reversed(self._listed):
            is_of_date = not is_dated or (other.date and file.date and other.date.covers(file.date))
            if is_of_date and all(map(operator.eq, stars, own)):
                return other
        return None

    @cached_property
    def _listed(self) -> list[tuple[Arrival, tuple[str, ...]]]:
        listed = matching(self.root, self.source, [self.pattern], self.days)
        return [(other, stars_in(self.pattern, other.name) or ()) for other in listed]


def companion_at(root: Path, source: Source, pattern: str, time: datetime, timezone: str) -> Arrival | None:
    """The file that fits `pattern` and goes with all of a source's files of this time. None if there is none yet."""
    day = time.astimezone(zone_named(timezone)).date()
    for other in reversed(matching(root, source, [pattern], [day])):
        if not path_pattern(pattern).is_dated:
            return other
        if other.date and (other.date.touches(day, day) if other.date.days else other.date.instant(timezone) == time):
            return other
    return None
