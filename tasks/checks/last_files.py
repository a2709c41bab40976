"""The checks that need no declaring: a new file is held to its source's last files. `usual.py` does the judging."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import cached_property

import polars as pl

from rowcall.connectors.sources.arrival import source_stars
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import profiles
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY
from rowcall.contracts.definitions.check import BLANKS, ROWS
from rowcall.contracts.liquid.message import folded
from rowcall.contracts.mappings import mapping as mappings
from rowcall.contracts.outcomes import FAILED, WARNED
from rowcall.contracts.reports import CheckResult
from rowcall.tasks.checks import usual
from rowcall.tasks.checks.warnings import counted
from rowcall.tasks.mapped.file import MappedFile


class LastFiles:
    """Compares a mapped file with the loaded files of its source before it. Only findings give a result."""

    def __init__(self, warehouse: Warehouse, mapped: MappedFile) -> None:
        self.warehouse, self.mapped, self.batch = warehouse, mapped, mapped.batch

    @cached_property
    def _counts(self) -> pl.DataFrame:
        counts = profiles.last_counts(self.warehouse, self.batch.revision)
        if not self.batch.source.has_dated_paths:
            # Files that waited for one run together say nothing of what a night brings.
            counts = counts.filter(pl.col("run_id") != self.batch.run_id)
        if any("*" in path for path in self.batch.source.path):
            counts = counts.filter(pl.col("file").is_in(self._own_series(counts.unique("revision")["file"].to_list())))
        if counts["occurred_at"].n_unique() < usual.FEWEST_FILES:
            return counts.clear()
        return counts.with_columns(pl.col("occurred_at").dt.convert_time_zone(self.batch.settings.timezone))

    @cached_property
    def _snapshots(self) -> pl.DataFrame:
        counts = profiles.snapshot_counts(self.warehouse, self.batch.revision)
        return counts.with_columns(pl.col("occurred_at").dt.convert_time_zone(self.batch.settings.timezone))

    def _rows(self, mapping: str) -> tuple[list[tuple[datetime, int]], int]:
        """The rows that a mapping read in the last files, and in this one. A snapshot's parts are added up."""
        if not self.batch.revision.is_closing:
            earlier = self._counts.filter(mapping=mapping).select("occurred_at", "read").rows()
            return earlier, self.mapped.tallies[mapping].read
        counts = dict(self._snapshots.filter(mapping=mapping).select("occurred_at", "read").rows())
        own = counts.pop(self.batch.revision.occurred_at, 0)
        return list(counts.items()), own

    def _own_series(self, files: list[str]) -> list[str]:
        """The files to compare with. Where a `*` stands for the same few words, such as regions, each is a series."""
        source = self.batch.source
        own, series = source_stars(source, self.batch.revision.file), [source_stars(source, file) for file in files]
        if own not in series and len(set(series)) * 2 > len(series):
            return files
        return [file for file, stars in zip(files, series, strict=True) if stars == own]

    def row_counts(self) -> Iterator[CheckResult]:
        """A result if the file has far more or fewer rows than usual, unless the source sets bounds of its own."""
        source = self.batch.source
        if any(check.measure == ROWS and (check.min or check.max) for check in source.checks):
            return
        revision = self.batch.revision
        if (
            source.parts
            and not revision.is_closing
            and re.search("[0-9]", "".join(source_stars(source, revision.file)))
        ):
            # A sender may split the same rows into any number of numbered parts.
            return
        time = pl.Series([self.batch.revision.occurred_at]).dt.convert_time_zone(self.batch.settings.timezone).item()
        # All the mappings with no `for_each` read the same rows.
        for mapping in {mapping.declared.for_each: mapping for mapping in reversed(self.batch.mappings)}.values():
            earlier, rows = self._rows(mapping.id)
            expected = usual.expected_rows([usual.Count(*count) for count in earlier], time, source.mode == "snapshot")
            if expected and not expected.allows(rows):
                subject = mapping.dataset.id if mapping.declared.for_each else None
                what = "snapshot" if revision.is_closing else "file"
                has = f"The {what} has {counted(rows, 'row')}{f' for `{subject}`' if subject else ''}"
                advice = "If its size may vary so, give the source a check of `rows` with a `min`."
                message = f"{has}, where the source's last {what}s suggest about {expected.rows:,}. {advice}"
                yield _result("unusual_rows", ROWS, subject, rows, message)

    def blank_fields(self) -> Iterator[CheckResult]:
        """A result for each field that is blank throughout, though the last files filled it."""
        declared = {check.of for check in self.batch.source.checks if check.measure == BLANKS}
        for mapping in self.batch.mappings:
            profile = self.mapped.tallies[mapping.id].profile
            for field in mapping.dataset.fields if profile.records >= usual.SMALL else ():
                subject = f"{mapping.dataset.id}.{field.name}"
                if profile.blanks[field.name] < profile.records or field.deprecated or subject in declared:
                    continue
                earlier = [usual.Blanks(*file) for file in self._blanks.get((mapping.id, field.name), ())]
                if filled := usual.was_filled(earlier, usual.Blanks(profile.records, profile.records)):
                    message = (
                        f"`{subject}` is blank in all {profile.records:,} rows, though the source's last files {filled}"
                        " filled it. If it may be blank, give the source a check of its `blanks` with `max: 100%`."
                    )
                    result = FAILED if filled == "always" and not self._may_be_meant(mapping) else WARNED
                    yield _result("blank_field", BLANKS, subject, profile.records, message, result)

    @cached_property
    def _blanks(self) -> dict[tuple[str, str], list[tuple[int, int]]]:
        revisions = self._counts["revision"].unique(maintain_order=True).tail(usual.FILES_FOR_BLANKS)
        return profiles.blanks_in(self.warehouse, revisions.to_list())

    def _may_be_meant(self, mapping: mappings.Mapping) -> bool:
        """Whether the mapping has changed since the last file, or this one lacks a column that it is allowed to."""
        naming, names = mapping.naming(self.batch.source), set(map(folded, self.mapped.columns))
        lacks_one = any(names.isdisjoint(naming.spellings(name)) for name in self.batch.source.optional_columns)
        return lacks_one or mapping.checksum not in self._counts.filter(mapping=mapping.id)["mapping_checksum"].tail(1)

    def removals(self, counts: Mapping[str, Mapping[str, int]]) -> Iterator[CheckResult]:
        """A result for each mapping that removed far more records than usual. `counts` are the batch's outcomes."""
        for mapping in self.batch.mappings:
            if removed := counts[mapping.id]["removed"]:
                earlier = self._counts.filter(mapping=mapping.id)["removed"].to_list()
                if (most := usual.usual_removals(earlier, removed, self._rows(mapping.id)[1])) is not None:
                    message = (
                        f"The file removed {removed:,} records from `{mapping.dataset.id}`, where the source's last"
                        f" files removed up to {most:,}. If it was cut short, run"
                        f" `rowcall batches revert {self.batch.id[:8]}`."
                    )
                    yield _result("unusual_removals", "removals", mapping.dataset.id, removed, message)

    def staleness(self, counts: Mapping[str, Mapping[str, int]]) -> Iterator[CheckResult]:
        """A result if every row that landed is stale because of a later file, whose date may be a slip."""
        datasets = [dataset.id for dataset in self.batch.datasets] or [LEGAL_ENTITY]
        own = [counts[mapping.id] for mapping in self.batch.mappings if mapping.dataset.id in datasets]
        stale = sum(outcomes["stale"] for outcomes in own)
        if not stale or stale < sum(outcomes["read"] - outcomes["filtered"] - outcomes["rejected"] for outcomes in own):
            return
        if later := profiles.latest_after(self.warehouse, self.batch.revision, datasets):
            # A snapshot that keeps only some of its parts would remove the records of the others.
            ids, file = [load["batch_id"][:8] for load in later], later[0]["file"]
            message = (
                f"Every row is stale, because {file} (batch {ids[0]}) has a later date. If that date is wrong, run"
                f" `rowcall batches revert {' '.join(ids)}`."
            )
            yield _result("all_stale", "stale", None, stale, message)


def _result(
    code: str, measure: str, subject: str | None, count: int, message: str, result: str = WARNED
) -> CheckResult:
    return CheckResult(
        code=code, measure=measure, subject=subject, measured=count, exact=str(count), result=result, message=message
    )
