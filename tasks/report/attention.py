"""Finds what needs someone's attention now. Each item goes away once it is dealt with."""

import shlex
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import polars as pl

from rowcall.connectors.warehouse.stores import activity, outbox
from rowcall.connectors.warehouse.stores.revisions import NEW
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.outcomes import DELIVER
from rowcall.contracts.reports import Attention
from rowcall.contracts.workspace.loading import Definitions
from rowcall.tasks.checks.warnings import counted
from rowcall.tasks.report import wording
from rowcall.tasks.report.files import FileLog

NEWS = timedelta(days=7)
"""How long a warning or a conflict is listed. Either may be as it should be, and then nothing else would end it."""


def needing_attention(log: FileLog, definitions: Definitions, now: datetime) -> list[Attention]:
    """The items, the gravest kinds first. Times are given in the zone of `now`."""
    sources = [source for name, source in sorted(definitions.sources.items()) if log.source in (None, name)]
    news = now.astimezone(UTC) - NEWS
    return [
        *_overdue(log, sources, now),
        *_refused(log),
        *_warnings(log, sources, news),
        *_rejections(log),
        *_webhooks(log),
        *_conflicts(log, definitions.settings.identity.blocked, news),
    ]


def _item(code: str, source: str | None, count: int, message: str, *command: str) -> Attention:
    return Attention(code=code, source=source, count=count, message=message, next=shlex.join(["rowcall", *command]))


def _overdue(log: FileLog, sources: list[Source], now: datetime) -> Iterator[Attention]:
    arrivals = dict(log.revisions.group_by("source").agg(pl.col("arrived_at").max()).rows())
    for source in sources:
        last = arrivals.get(source.id)
        if source.expect_every and source.is_overdue(last):
            since = f"since {wording.moment(last.astimezone(now.tzinfo))}" if last else "yet"
            message = f"No file has arrived {since}. One is expected every {wording.duration(source.expect_every)}."
            yield _item("source_overdue", source.id, 1, message, "ingest", source.id)


def _files(rows: pl.DataFrame) -> str:
    """Names the newest of some files."""
    newest = rows["file"][-1]
    return newest if rows.height == 1 else f"{counted(rows.height, 'file')}, the last being {newest},"


def _by_code(rows: pl.DataFrame) -> list[tuple[str, str, pl.DataFrame]]:
    groups = rows.sort("source", "code", "day", "number").partition_by("source", "code")
    return [(group["source"][0], group["code"][0], group) for group in groups]


def _refused(log: FileLog) -> Iterator[Attention]:
    """The files that are still tried again. A refused backfill is not among them, since its file stands as loaded."""
    refused = log.last_tries.filter(~pl.col("is_committed"), "is_newest", pl.col("state") == NEW)
    for source, code, files in _by_code(refused.with_columns(code=pl.col("errors").list.first())):
        verb = "was" if files.height == 1 else "were"
        message = f"{_files(files)} {verb} not loaded. {wording.refusal(code)} Mend that, or dismiss the file."
        yield _item("file_refused", source, files.height, message, "batches", files["batch_id"][-1][:8])


def _warnings(log: FileLog, sources: list[Source], since: datetime) -> Iterator[Attention]:
    """Those of each source's last new files, and of any that were loaded again since."""
    loads = log.loads.with_columns(first_run=pl.col("run_id").first().over("revision"))
    last_runs = loads.group_by("source").agg(
        last_run=pl.col("run_id").last(), last_new=pl.col("first_run").sort_by("revision").last()
    )
    files = log.last_loads.join(loads.select("number", "first_run"), on="number").join(last_runs, on="source")
    is_last = (pl.col("first_run") == pl.col("last_new")) | (pl.col("run_id") == pl.col("last_run"))
    files = files.filter(is_last, pl.col("finished_at") > since, pl.col("warnings").list.len() > 0)
    warned = files.with_columns(code=pl.col("warnings").list.unique()).explode("code")
    for reload in activity.reloads(log.warehouse) if warned.height else ():
        # A reload has read the file again, so only what it warned of too still holds.
        names = [source.id for source in sources if reload["mapping"] in source.mappings]
        again = [f"{warning['code']} {warning['message'].partition(': ')[0]}" for warning in reload["warnings"]]
        is_reloaded = pl.col("source").is_in(names) & (pl.col("number") < reload["number"])
        warned = warned.filter(~is_reloaded | pl.format("{} {}", "code", "file").is_in(again))
    for source, code, files in _by_code(warned):
        message = f"{_files(files)} loaded with a warning. {wording.warning(code)}"
        yield _item("warning", source, files.height, message, "batches", files["batch_id"][-1][:8])


def _rejections(log: FileLog) -> Iterator[Attention]:
    for source, count in activity.open_counts(log.warehouse, log.source).items():
        verb, only = "waits" if count == 1 else "wait", ("--source", source) if source else ("--stage", DELIVER)
        message = f"{counted(count, 'rejection')} {verb} to be corrected, replayed or discarded."
        yield _item("open_rejections", source or None, count, message, "rejects", "list", *only)


def _webhooks(log: FileLog) -> Iterator[Attention]:
    backlogs = outbox.backlogs(log.warehouse)
    for name, count in activity.waiting_changes(log.warehouse, log.source).items():
        failure, verb = backlogs[name].failure, "waits" if count == 1 else "wait"
        why = f" At the last try, {failure.reason}." if failure else ""
        message = f"{counted(count, 'change')} {verb} to be sent to the webhook {name}.{why}"
        yield _item("webhook_waiting", log.source, count, message, "deliver", "--now")


def _conflicts(log: FileLog, blocked: list[str], since: datetime) -> Iterator[Attention]:
    recent = log.batches.filter("is_committed", pl.col("finished_at") > since)
    links = activity.open_conflicts(log.warehouse, blocked).join(recent, on="revision", how="semi")
    if count := links["conflict"].n_unique():
        verb = "points" if count == 1 else "point"
        message = f"{counted(count, 'identifier')} {verb} to more than one person or business. They were kept apart."
        yield _item("entity_conflicts", log.source, count, message, "entity", "conflicts")
