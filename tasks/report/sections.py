"""The figures of the report's sections: one for each source, and one for the entities."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import polars as pl

from rowcall.connectors.warehouse.stores import activity
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.outcomes import FAILED, FORCED, PASSED, STAGES, WARNED
from rowcall.contracts.workspace.loading import Definitions
from rowcall.tasks.report import days, wording
from rowcall.tasks.report.files import AT_STAGES, FileLog
from rowcall.tasks.report.period import Period

OUTCOMES = {"rejected": "Rejected", "new": "New", "changed": "Changed", "same": "No change", "filtered": "Skipped"}
"""In the order of the chart's layers. The rejected rows lie on the axis, where a few can still be seen."""
ENTITY_COUNTS = {"created": "Created", "merged": "Merged into another", "without": "Records linked to no one"}
_MOST_PLACES = 3
_REASON = ("source", "mapping", "stage", "code", "field")

Bars = dict[str, list[int]]


class Rows(NamedTuple):
    """What became of the rows that went through one mapping."""

    mapping: str
    bars: Bars
    totals: dict[str, int]
    by_stage: dict[str, int]


class Reason(NamedTuple):
    """One thing that was wrong with rows. Its figures are those of each of its mappings."""

    mappings: list[str]
    code: str
    words: wording.Explained
    bars: list[int]
    open: int
    places: list[tuple[str, int]]
    """The first line in each of the last files that have it."""


class Blanks(NamedTuple):
    mapping: str
    field: str
    blanks: int
    records: int
    shares: list[float]


class Check(NamedTuple):
    name: str
    bars: Bars


@dataclass(frozen=True)
class SourceSection:
    name: str
    description: str | None
    calendar: days.Calendar
    last_file: date | None
    files: int
    rows_read: int
    mappings: list[Rows]
    reasons: list[Reason]
    blanks: list[Blanks]
    checks: list[Check]
    pruned: int
    """How many of its files have lost their figures."""


class Sections:
    """Reads each log once, and divides it among the sources."""

    def __init__(self, log: FileLog, definitions: Definitions, period: Period) -> None:
        self.log, self.definitions, self.period = log, definitions, period
        warehouse, source = log.warehouse, log.source
        self._files, self._rows = days.file_statuses(log), period.within(log.rows)
        loads = period.within(log.last_loads).select("number", "batch_id", "source", "bar")
        self._blanks = loads.join(activity.blanks(warehouse, source), on="number")
        refusals = period.within(log.last_tries.filter(~pl.col("is_committed")))
        refusals = refusals.join(self._files, on="revision", how="semi").join(log.loads, on="revision", how="anti")
        checked = pl.concat([loads, refusals.select(loads.columns)])
        self._checks = checked.join(activity.check_results(warehouse, source), on="number")
        # A replay may store a rejection too, for an element of a line that could not be read before.
        speaking = pl.concat([log.last_loads["batch_id"], log.later_replays["batch_id"]])
        lines = activity.rejected_lines(warehouse, source).filter(pl.col("batch_id").is_in(speaking.implode()))
        files = log.revisions.select("revision", "file", "day")
        self._lines = period.within(lines.join(files, on="revision"))
        self._open = activity.open_rejections(warehouse, source).join(files, on="revision", how="left")

    def sources(self) -> list[SourceSection]:
        """Those that are defined, and any other that has a file in the period."""
        names = {*self.definitions.sources, *self.period.within(self._files)["source"], *self._open["source"]}
        return [self._source(name) for name in ([self.log.source] if self.log.source else sorted(filter(None, names)))]

    def entities(self) -> Bars | None:
        """None if no mapping of these sources says whom its rows are about."""
        bars = self.period.sums(self.period.within(self.log.entities), *ENTITY_COUNTS)
        sources = (source for name, source in self.definitions.sources.items() if self.log.source in (None, name))
        mappings = (self.definitions.mappings[name] for source in sources for name in source.mappings)
        return bars if any(map(any, bars.values())) or any(mapping.has_subject for mapping in mappings) else None

    def _source(self, name: str) -> SourceSection:
        source = self.definitions.sources.get(name)
        files, rows = self._files.filter(source=name), self._rows.filter(source=name)
        loaded = self.period.within(files).filter(~pl.col("is_closing"), pl.col("heir").is_not_null())
        return SourceSection(
            name=name,
            description=source.description if source else None,
            calendar=days.calendar_of(files, source, self.period, self.log.today),
            last_file=max(files["day"], default=None),
            files=loaded.height,
            rows_read=self._rows_read(rows),
            mappings=list(self._mappings(rows, source)),
            reasons=self._reasons(name),
            blanks=list(self._blank_shares(name)),
            checks=list(self._check_results(name)),
            pruned=loaded.join(rows, on="revision", how="anti").height,
        )

    def _rows_read(self, rows: pl.DataFrame) -> int:
        """Each mapping reads the same rows, except one that reads the elements of an array in them."""
        nested = [name for name, mapping in self.definitions.mappings.items() if mapping.declared.for_each]
        plain = pl.col("read").filter(~pl.col("mapping").is_in(nested))
        return int(rows.group_by("revision").agg(plain.max().fill_null(pl.col("read").max()))["read"].sum())

    def _mappings(self, rows: pl.DataFrame, source: Source | None) -> Iterator[Rows]:
        for mapping in dict.fromkeys([*(source.mappings if source else ()), *rows["mapping"].unique().sort()]):
            own = rows.filter(mapping=mapping)
            totals = own.select(pl.col("read", "mended", *OUTCOMES, *AT_STAGES).sum()).row(0, named=True)
            if totals["read"]:
                by_stage = {stage: totals.pop(name) for stage, name in zip(STAGES, AT_STAGES, strict=True)}
                yield Rows(mapping, self.period.sums(own, *OUTCOMES), totals, by_stage)

    def _reasons(self, name: str) -> list[Reason]:
        """Those with the most open rejections first, and then the commonest."""
        lines = self._lines.filter(source=name).partition_by(_REASON, as_dict=True)
        still_open = self._open.filter(source=name).partition_by(_REASON, as_dict=True)
        reasons: dict[str, Reason] = {}
        for key in sorted({*lines, *still_open}, key=str):
            _, mapping, stage, code, field = key
            seen, waiting = lines.get(key, self._lines.clear()), still_open.get(key, self._open.clear())
            newest = (waiting if waiting.height else seen).sort(
                "day", "revision", "line", descending=[True, True, False]
            )
            places = newest.drop_nulls(["file", "line"]).unique("file", keep="first", maintain_order=True)
            words = wording.rejection(stage, code, field, newest["message"][0])
            bars, listed = self.period.sums(seen, "count")["count"], places.select("file", "line").head(_MOST_PLACES)
            reason = Reason([], code, words, bars, int(waiting["count"].sum()), listed.rows())
            # A line that cannot be read is rejected by every mapping alike.
            reasons.setdefault(repr(reason), reason).mappings.append(mapping)
        return sorted(reasons.values(), key=lambda reason: (-reason.open, -sum(reason.bars)))

    def _blank_shares(self, name: str) -> Iterator[Blanks]:
        """The fields that were blank in some records, those whose share moved most coming first."""
        bars = self._blanks.filter(pl.col("records") > 0, source=name).group_by("mapping", "field", "bar")
        shares = bars.agg(pl.col("blanks", "records").sum()).with_columns(share=pl.col("blanks") / pl.col("records"))
        fields = shares.group_by("mapping", "field").agg(
            pl.col("blanks", "records").sum(), "bar", "share", swing=pl.col("share").max() - pl.col("share").min()
        )
        fields = fields.filter(pl.col("blanks") > 0)
        count = len(self.period.starts)
        for field in fields.sort("swing", "mapping", "field", descending=[True, False, False]).to_dicts():
            by_bar = dict(zip(field["bar"], field["share"], strict=True))
            every = [by_bar.get(bar, 0.0) for bar in range(count)]
            yield Blanks(field["mapping"], field["field"], field["blanks"], field["records"], every)

    def _check_results(self, name: str) -> Iterator[Check]:
        """For each figure that is checked, how many files passed and failed."""
        results = self._checks.filter(pl.col("result").is_in([PASSED, FAILED, WARNED, FORCED]), source=name)
        files = results.group_by("measure", "subject", "number", "bar").agg(passed=(pl.col("result") == PASSED).all())
        files = files.with_columns(failed=~pl.col("passed")).sort("measure", "subject")
        for (measure, subject), own in files.partition_by("measure", "subject", as_dict=True).items():
            yield Check(wording.check(measure, subject), self.period.sums(own, "failed", "passed"))
