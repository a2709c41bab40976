"""Backfill: load a source's files for a range of dates again, with today's definitions."""

import logging
from datetime import date, timedelta
from pathlib import Path

from rowcall.connectors.warehouse.stores.revisions import midnight
from rowcall.connectors.workspace_files.definitions import load_definitions
from rowcall.contracts.errors import UsageError
from rowcall.contracts.reports import RunReport
from rowcall.flows.fetch import LoadRequest
from rowcall.flows.ingest import days_between, list_files, load_files, load_looked_up, today
from rowcall.flows.options import BackfillOptions
from rowcall.flows.run import finish, open_run
from rowcall.tasks.batch import Backfill

log = logging.getLogger("rowcall")


def backfill(root: Path, options: BackfillOptions) -> RunReport:
    definitions, start, end = load_definitions(root), options.start, options.end
    source, zone = definitions.source(options.source), definitions.settings.timezone
    if not (source.has_dated_paths or source.occurred_at):
        message = f"`{options.source}` has no {{date}} in its path and no `occurred_at` column."
        raise UsageError.of("source_not_dated", f"{message} To load its files again, use `ingest --again`.")
    if not date(1, 1, 2) < start <= end < date(9999, 12, 30):
        raise UsageError.of("invalid_dates", "The first date must not be after the last.")
    # Where the paths have no dates, every file is read, and the range picks rows.
    window = None if source.has_dated_paths else (midnight(start, zone), midnight(end + timedelta(days=1), zone))
    with open_run(definitions, options.dry_run, maps_rows=True, loads=[source]) as run:
        run.check_relations([source])
        load_looked_up(run, source)
        listed = list_files(run, source, days_between(start, min(end, today(run)))) or []
        wanted = [arrival for arrival in listed if arrival.date is None or arrival.date.touches(start, end)]
        load_files(run, source, wanted, listed, LoadRequest(Backfill(window), options.force, days=(start, end)))
        if not (run.has_waiting_files(source) or any(batch["source"] == source.id for batch in run.batches)):
            log.warning("%s has nothing from %s to %s", options.source, start, end)
        finish(run)
    return run.report()
