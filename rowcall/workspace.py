"""The Python twin of every command. Each imports what it needs when called, so that `--help` is quick."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from rowcall.arguments import checking_arguments, known_names
from rowcall.contracts.errors import UsageError
from rowcall.contracts.reports import BatchReport, RunReport
from rowcall.flows.prefect import connection
from rowcall.governed import GovernedCommands
from rowcall.portable import AnyPath, PortableCommands

if TYPE_CHECKING:
    import polars as pl

    from rowcall.flows.admin.queries import Queries

_FILTERS = ("source", "mapping", "batch", "stage", "code")
_READING_FILTERS = (*_FILTERS, "status")


@checking_arguments
class Workspace(GovernedCommands, PortableCommands):
    """A folder of definitions. Methods return what their command prints under `--json`, and raise `RowcallError`."""

    def __init__(self, path: AnyPath = ".") -> None:
        self.path = Path(path).resolve()

    def __repr__(self) -> str:
        return f"Workspace({str(self.path)!r})"

    @classmethod
    def init(cls, path: AnyPath = ".", from_file: AnyPath | None = None, **options: Any) -> Workspace:
        """Write a working example, or definitions drafted from a file, read with `options` such as `sheet`."""
        from rowcall.connectors.workspace_files.journal import recover
        from rowcall.flows.admin.init import init

        recover(Path(path).resolve())
        for guess in init(Path(path).resolve(), None if from_file is None else Path(from_file), **options)["guesses"]:
            logging.getLogger("rowcall").info("%s", guess)
        return cls(path)

    def check(self, against: AnyPath | None = None) -> dict[str, Any]:
        """Validate the definitions, run the mapping tests and compare the datasets with the warehouse or a copy."""
        return self._queries.check(None if against is None else Path(against).resolve())

    def try_mapping(
        self, mapping: str, row: Mapping[str, Any] | str | None = None, file: AnyPath | None = None, limit: int = 1000
    ) -> dict[str, Any]:
        """Run one row, or a file's first rows, through a mapping. Writes nothing."""
        if (row is None) == (file is None):
            raise UsageError.of("invalid_usage", "Give either a row or a file.")
        return (
            self._queries.try_file(mapping, self._file(file), _limit(limit) or 0)
            if file is not None
            else self._queries.try_row(mapping, row)
        )

    def catalog(self) -> str:
        """Every definition as Markdown."""
        return self._queries.catalog()

    def schemas(self, *, check: bool = False) -> dict[str, Any]:
        """Write the JSON Schemas that editors complete the YAML files from. With `check`, only say which are stale."""
        from rowcall.flows.admin.editor_schemas import write_schemas

        return write_schemas(self.path, check)

    def ingest(
        self,
        *sources: str,
        file: AnyPath | None = None,
        dataset: str | None = None,
        dry_run: bool = False,
        force: bool = False,
        again: bool = False,
        settle: bool = False,
    ) -> RunReport:
        """Load the files that are new or changed. With `settle`, leave those younger than their source's `settle`."""
        named = None if file is None else str(self._file(file))
        return self._run(
            "ingest",
            sources=list(sources),
            file=named,
            dataset=dataset,
            dry_run=dry_run,
            force=force,
            again=again,
            settle=settle,
        )

    def backfill(
        self, source: str, start: date | str, end: date | str, *, dry_run: bool = False, force: bool = False
    ) -> RunReport:
        """Load a range of dates again with today's definitions."""
        return self._run("backfill", source=source, start=_day(start), end=_day(end), dry_run=dry_run, force=force)

    def replay(self, *ids: str, dry_run: bool = False, **filters: str | None) -> RunReport:
        """Run open rejections through today's definitions. Filters: source, mapping, batch, stage, code."""
        return self._run("replay", ids=list(ids), dry_run=dry_run, **known_names(filters, _FILTERS))

    def deliver(self, *, wait: str | int | None = None, now: bool = False) -> RunReport:
        """Send the changes that wait for webhooks. `wait` stays for retries, and `now` sends before they are due."""
        return self._run("deliver", wait=None if wait is None else str(wait), now=now)

    def rebuild(self) -> dict[str, Any]:
        """Write all outputs again."""
        return dict(self._run("rebuild"))

    def up(self, port: int | None = None, on_ready: Callable[[dict[str, Any]], object] = print) -> None:
        """Serve the flows and their schedules until interrupted, starting a Prefect server unless one is configured."""
        connection.silence_telemetry()
        from rowcall.flows.prefect.up import up

        up(self.path, port, on_ready)

    def batches(self, limit: int | None = None, source: str | None = None) -> list[BatchReport]:
        """The log, oldest first; with a limit, its newest entries."""
        return self._queries.batches(_limit(limit), source)

    def batch(self, batch_id: str) -> BatchReport:
        return self._queries.batch(batch_id)

    def dismiss(self, batch_id: str) -> dict[str, Any]:
        """Stop trying a refused file until its content changes."""
        from rowcall.flows.admin import entities

        return entities.dismiss(self.path, batch_id)

    def rejections(self, limit: int | None = None, **filters: str | None) -> list[dict[str, Any]]:
        """Open rejections, without their values. Filters: source, mapping, batch, stage, code, status."""
        return self._queries.rejections(_limit(limit), known_names(filters, _READING_FILTERS))

    def rejection_reasons(self, **filters: str | None) -> list[dict[str, Any]]:
        """Rejections grouped by message, commonest first."""
        return self._queries.rejection_reasons(known_names(filters, _READING_FILTERS))

    def rejection(self, rejection_id: str) -> dict[str, Any]:
        """One rejection whole, with its original text."""
        from rowcall.flows.admin.undeclared_keys import with_keys_named

        return with_keys_named(self.path, self._queries.rejection(rejection_id))

    def export_rejections(self, path: AnyPath, **filters: str | None) -> dict[str, Any]:
        """Write rejected rows, with what is wrong with each, to a CSV file."""
        return self._queries.export_rejections(Path(path), known_names(filters, _READING_FILTERS))

    def discard(self, *ids: str, **filters: str | None) -> dict[str, Any]:
        """Close open rejections without loading them. They are kept for audit."""
        from rowcall.flows.admin import entities

        return entities.discard(self.path, ids, dict(known_names(filters, _FILTERS)))

    def why(self, dataset: str, *key: str) -> dict[str, Any]:
        """Each version of a record with where it came from, its entity, and the rejections of its key."""
        return self._queries.why(dataset, list(map(str, key)))

    def document(self, reference: str) -> bytes:
        """A document's content, by its id or digest."""
        return self._queries.document(reference)

    def entity(self, reference: str) -> dict[str, Any]:
        """An entity and the evidence for it, by its id or an identifier (`VALUE`, `TYPE:VALUE` or `URI:TYPE:VALUE`)."""
        return self._queries.entity(str(reference))

    def verify_entity(self, reference: str, **claims: Any) -> dict[str, Any]:
        """Check claimed details: first_name, last_name, date_of_birth, identifiers."""
        return self._queries.verify_entity(str(reference), claims)

    def entity_conflicts(self) -> dict[str, Any]:
        return self._queries.entity_conflicts()

    def merge_entities(self, one: str, other: str, reason: str | None = None) -> dict[str, Any]:
        from rowcall.flows.admin import entities

        return entities.merge_entities(self.path, str(one), str(other), reason)

    def split_entity(self, entity: str, *identifiers: str, reason: str | None = None) -> dict[str, Any]:
        """Keep some identifiers apart from the rest of their entity, now and in later loads."""
        from rowcall.flows.admin import entities

        return entities.split_entity(self.path, str(entity), identifiers, reason)

    def erase(
        self, dataset: str | None = None, *key: str, entity: str | None = None, dry_run: bool = False
    ) -> dict[str, Any]:
        """Purge a record or an entity from all that is stored and written, and filter its later rows. Asks nothing."""
        from rowcall.flows.erase import erase

        return erase(self.path, dataset, list(map(str, key)), entity, dry_run)

    def sql(self, query: str) -> pl.DataFrame:
        """Query the analytics file."""
        return self._queries.sql(query)

    @property
    def _queries(self) -> Queries:
        from rowcall.flows.admin.queries import Queries

        return Queries(self.path)

    def _run(self, name: str, **parameters: Any) -> RunReport:
        return cast(RunReport, connection.run(name, self.path, parameters))


def _limit(limit: int | None) -> int | None:
    if limit is not None and limit < 0:
        raise UsageError.of("invalid_usage", "A limit cannot be negative.")
    return limit


def _day(day: date | str) -> date:
    if isinstance(day, datetime):
        return day.date()
    try:
        return date.fromisoformat(day) if isinstance(day, str) else day
    except ValueError:
        raise UsageError.of("invalid_dates", f"`{day}` is not a date such as 2026-03-01.") from None
