"""`Workspace`, with a method for every command. Each imports what it needs when called, so that `--help` is quick."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from datetime import date, datetime
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from rowcall.arguments import AnyPath, Names, checking_arguments
from rowcall.contracts.errors import UsageError, suggestion
from rowcall.contracts.reports import BatchReport, RunReport, Status, WrittenReport
from rowcall.flows import admin
from rowcall.flows.options import (
    BackfillOptions,
    DeliverOptions,
    IngestOptions,
    Options,
    RebuildOptions,
    ReloadOptions,
    ReplayOptions,
    RevertOptions,
)
from rowcall.flows.prefect import connection

if TYPE_CHECKING:
    import polars as pl

    from rowcall.tasks.interfaces.reading import InterfaceRecords

Report = TypeVar("Report")

_FILTERS = ("source", "mapping", "batch", "stage", "code")
_READING_FILTERS = (*_FILTERS, "status")


@checking_arguments
class Workspace:
    """A folder of definitions. Methods return what their command prints under `--json`, and raise `RowcallError`."""

    def __init__(self, path: AnyPath = ".") -> None:
        self.path = Path(path).resolve()

    def __repr__(self) -> str:
        return f"Workspace({str(self.path)!r})"

    # Definitions

    @classmethod
    def init(cls, path: AnyPath = ".", from_file: AnyPath | None = None, **options: Any) -> Workspace:
        """Write a working example, or definitions drafted from a file, read with `options` such as `sheet`."""
        from rowcall.connectors.workspace_files.pack_journal import recover

        root = Path(path).resolve()
        recover(root)
        for guess in admin.init.init(root, None if from_file is None else Path(from_file), **options)["guesses"]:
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
        if file is None:
            return self._queries.try_row(mapping, row)
        return self._queries.try_file(mapping, self._file(file), _limit(limit) or 0)

    def catalog(self) -> str:
        """Every definition as Markdown."""
        return self._queries.catalog()

    def schemas(self, *, check: bool = False) -> dict[str, Any]:
        """Write the JSON Schemas that editors complete the YAML files from. With `check`, only say which are stale."""
        return admin.editor_schemas.write_schemas(self.path, check)

    # Loading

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
        """Load the files that are new or changed. With `settle`, wait for those that may still be arriving."""
        from rowcall.flows.ingest import ingest

        path = None if file is None else str(self._file(file))
        options = IngestOptions(list(sources), path, dataset, dry_run, force, again, settle)
        return self._start(lambda: ingest(self.path, options), options)

    def backfill(
        self, source: str, start: date | str, end: date | str, *, dry_run: bool = False, force: bool = False
    ) -> RunReport:
        """Load a range of dates again with today's definitions."""
        from rowcall.flows.backfill import backfill

        options = BackfillOptions(source, as_day(start), as_day(end), dry_run, force)
        return self._start(lambda: backfill(self.path, options), options)

    def replay(self, *ids: str, dry_run: bool = False, **filters: str | None) -> RunReport:
        """Run open rejections through today's definitions. Filters: source, mapping, batch, stage, code."""
        from rowcall.flows.replay import replay

        options = ReplayOptions(list(ids), dry_run, **_checked_filters(filters, _FILTERS))
        return self._start(lambda: replay(self.path, options), options)

    def deliver(self, *, wait: str | int | None = None, now: bool = False) -> RunReport:
        """Send the changes that wait for webhooks. `wait` stays for retries, and `now` sends before they are due."""
        from rowcall.flows.deliver import deliver

        options = DeliverOptions(None if wait is None else str(wait), now)
        return self._start(lambda: deliver(self.path, options), options)

    def rebuild(self) -> dict[str, Any]:
        """Write all outputs again."""
        from rowcall.flows.rebuild import rebuild

        return self._start(lambda: rebuild(self.path), RebuildOptions())

    def up(self, port: int | None = None, on_ready: Callable[[dict[str, Any]], object] = print) -> None:
        """Serve the flows and their schedules until interrupted, starting a Prefect server unless one is configured."""
        connection.silence_telemetry()
        from rowcall.flows.prefect.up import up

        up(self.path, port, on_ready)

    def batches(self, limit: int | None = None, source: str | None = None) -> list[BatchReport]:
        """The log of batches, oldest first; with a limit, its newest entries."""
        return self._queries.batches(_limit(limit), source)

    def batch(self, batch_id: str) -> BatchReport:
        return self._queries.batch(batch_id)

    def dismiss(self, batch_id: str) -> dict[str, Any]:
        """Stop trying a refused file until its content changes."""
        return admin.rejections.dismiss(self.path, batch_id)

    # Watching

    def status(self, source: str | None = None) -> Status:
        """What needs attention now, such as overdue sources, refused files and open rejections."""
        from rowcall.flows.report import status

        return status(self.path, source)

    def report(self, source: str | None = None, since: str | None = None, out: AnyPath | None = None) -> WrittenReport:
        """Write one HTML page on how the loads have gone, over the last year or `since` a duration such as `30d`."""
        from rowcall.flows.report import report

        return report(self.path, source, since, None if out is None else Path(out))

    # Taking back

    def revert(self, *batch_ids: str, dry_run: bool = False) -> RunReport:
        """Take the batches' files back, as if they had never come. All that was loaded since stays."""
        return self._turn(RevertOptions(list(batch_ids), False, dry_run))

    def restore(self, *batch_ids: str, dry_run: bool = False) -> RunReport:
        """Undo the revert of the batches' files."""
        return self._turn(RevertOptions(list(batch_ids), True, dry_run))

    def _turn(self, options: RevertOptions) -> RunReport:
        from rowcall.flows.revert import revert

        return self._start(lambda: revert(self.path, options), options)

    def reload(self, *datasets: str, dry_run: bool = False, force: bool = False) -> RunReport:
        """Make datasets afresh from their files with today's definitions, which may have a new key, type or storage."""
        from rowcall.flows.reload import reload

        options = ReloadOptions(list(datasets), dry_run, force)
        return self._start(lambda: reload(self.path, options), options)

    # Rejections

    def rejections(self, limit: int | None = None, **filters: str | None) -> list[dict[str, Any]]:
        """Open rejections, without their values. Filters: source, mapping, batch, stage, code, status."""
        return self._queries.rejections(_limit(limit), _checked_filters(filters, _READING_FILTERS))

    def rejection_reasons(self, **filters: str | None) -> list[dict[str, Any]]:
        """Rejections grouped by message, commonest first."""
        return self._queries.rejection_reasons(_checked_filters(filters, _READING_FILTERS))

    def rejection(self, rejection_id: str) -> dict[str, Any]:
        """One rejection whole, with its original text."""
        return admin.rejections.with_keys_named(self.path, self._queries.rejection(rejection_id))

    def export_rejections(self, path: AnyPath, **filters: str | None) -> dict[str, Any]:
        """Write rejected rows, with what is wrong with each, to a CSV file."""
        return self._queries.export_rejections(Path(path), _checked_filters(filters, _READING_FILTERS))

    def discard(self, *ids: str, **filters: str | None) -> dict[str, Any]:
        """Close open rejections without loading them. They are kept for audit."""
        return admin.rejections.discard(self.path, ids, _checked_filters(filters, _FILTERS))

    # Records and entities

    def why(self, dataset: str, *key: str) -> dict[str, Any]:
        """Each version of a record with where it came from, its entity, and the rejections of its key."""
        return self._queries.why(dataset, list(key))

    def document(self, reference: str) -> bytes:
        """A document's content, by its id or digest."""
        return self._queries.document(reference)

    def entity(self, reference: str) -> dict[str, Any]:
        """An entity and the evidence for it, by its id or an identifier (`VALUE`, `TYPE:VALUE` or `URI:TYPE:VALUE`)."""
        return self._queries.entity(reference)

    def verify_entity(self, reference: str, **claims: Any) -> dict[str, Any]:
        """Check claimed details: first_name, last_name, date_of_birth, identifiers."""
        return self._queries.verify_entity(reference, claims)

    def entity_conflicts(self) -> dict[str, Any]:
        """The identifiers marked as shared and the links that were refused, which join no entities."""
        return self._queries.entity_conflicts()

    def merge_entities(self, one: str, other: str, reason: str | None = None) -> dict[str, Any]:
        """Make two entities one, now and in later loads. The older id survives."""
        return admin.entities.merge_entities(self.path, one, other, reason)

    def split_entity(self, entity: str, *identifiers: str, reason: str | None = None) -> dict[str, Any]:
        """Keep some identifiers apart from the rest of their entity, now and in later loads."""
        return admin.entities.split_entity(self.path, entity, identifiers, reason)

    def suggest_entities(
        self,
        out: AnyPath | None = None,
        *,
        accept_above: float | None = None,
        restricted: bool = False,
        limit: int | None = None,
        reason: str | None = None,
    ) -> dict[str, Any]:
        """Pairs of entities that are probably one, best first. Merges only those of `accept_above` or more."""
        options = admin.suggestions.Listing(None if out is None else Path(out), limit, restricted)
        return admin.suggestions.suggest(self.path, options, accept_above, reason)

    def review_entities(self, file: AnyPath, reason: str | None = None) -> dict[str, Any]:
        """Apply the decisions in a file that `suggest_entities` wrote, as one set of rules."""
        return admin.suggestions.apply_review(self.path, Path(file), reason)

    def entity_rules(self, rule_or_set: int | str | None = None, limit: int | None = None) -> dict[str, Any]:
        """The rules that merge entities or keep them apart, and their sets, newest first."""
        return admin.suggestions.list_rules(self.path, None if rule_or_set is None else str(rule_or_set), limit)

    def undo_entity_rules(self, rule_or_set: int | str) -> dict[str, Any]:
        """Lift a rule, or a set such as `set-2`. The entities that it merged come back, with their ids."""
        return admin.suggestions.undo(self.path, str(rule_or_set))

    def erase(
        self, dataset: str | None = None, *key: str, entity: str | None = None, dry_run: bool = False
    ) -> dict[str, Any]:
        """Purge a record or an entity from all that is stored and written, and filter its later rows. Asks nothing."""
        from rowcall.flows.erase import erase

        return erase(self.path, dataset, list(key), entity, dry_run)

    def sql(self, query: str) -> pl.DataFrame:
        """Query the analytics file."""
        return self._queries.sql(query)

    # Changing and publishing

    def plan(self) -> dict[str, Any]:
        """The changes from the registered definitions to the declared ones, with their DDL. Writes nothing."""
        return admin.contracts.plan(self.path)

    def apply(self) -> dict[str, Any]:
        """Make the changes that `plan` shows, in one transaction."""
        return admin.contracts.apply(self.path)

    def registry(self, name: str | None = None) -> list[dict[str, Any]]:
        """Every registered version of each dataset, mapping and adapter."""
        return admin.contracts.versions(self.path, name)

    def publish(
        self, dataset: str, key: Names = (), *, anchored: bool = False, minimum_days: int | None = None
    ) -> dict[str, Any]:
        """Freeze a dataset's shape and record identity, and return the read contract's document."""
        return admin.read_contracts.publish(self.path, dataset, key, anchored, minimum_days)

    def unpublish(self, dataset: str) -> dict[str, Any]:
        """Withdraw every version of a read contract. The records stay."""
        return admin.read_contracts.unpublish(self.path, dataset)

    def read_contract(self, dataset: str, version: int | None = None) -> dict[str, Any]:
        """The document of one version of a dataset's read contract; by default, the active version."""
        return admin.read_contracts.document(self.path, dataset, version)

    def read(
        self, dataset: str, version: int | None = None, *, allow_stale: bool = False, as_of: date | str | None = None
    ) -> pl.DataFrame:
        """A dataset's records as a version of its read contract has them. `as_of` is a batch's id or a time."""
        from rowcall.tasks.read_contracts.reading import Request

        return admin.read_contracts.read(self.path, Request(dataset, version, allow_stale, as_of))

    def export(
        self,
        dataset: str,
        path: AnyPath,
        version: int | None = None,
        *,
        allow_stale: bool = False,
        as_of: date | str | None = None,
        format: str | None = None,
        escape_formulas: bool = True,
    ) -> dict[str, Any]:
        """Write what `read` returns to a csv, parquet, json or jsonl file."""
        from rowcall.tasks.read_contracts.reading import Request

        request = Request(dataset, version, allow_stale, as_of)
        return admin.read_contracts.export(self.path, Path(path), format, escape_formulas, request)

    def hold(self, dataset: str, reason: str | None = None) -> dict[str, Any]:
        """Keep all of a dataset from being pruned, until the hold is released."""
        return admin.retention.place_hold(self.path, dataset, reason)

    def holds(self) -> list[dict[str, Any]]:
        return admin.retention.holds(self.path)

    def release_hold(self, hold: int) -> dict[str, Any]:
        return admin.retention.release_hold(self.path, hold)

    def prune(self, *datasets: str, older_than: str, dry_run: bool = False) -> dict[str, Any]:
        """Delete history, logs and closed rejections older than a duration such as `90d`."""
        return admin.retention.prune(self.path, datasets, older_than, dry_run)

    def copy(self, to: str, *, dry_run: bool = False) -> dict[str, Any]:
        """Copy the whole warehouse, with every id, into the empty one at a URL, and check the copy."""
        return admin.copying.copy(self.path, to, dry_run)

    # Interfaces, each named as `id`, `id@1.0.0` or `id@^1.0.0`, and packs

    def interfaces(self) -> list[dict[str, Any]]:
        """Every interface, with its digest and its implementations."""
        return admin.interfaces.listed(self.path)

    def interface(self, interface: str) -> dict[str, Any]:
        """One interface, with its schemas too; without a version, the highest."""
        return admin.interfaces.show(self.path, interface)

    def approve_interface(self, interface: str, *datasets: str) -> dict[str, Any]:
        """Approve the named datasets, or all, as they implement the interface today, in place of any approval."""
        return admin.interfaces.approve(self.path, interface, datasets)

    def revoke_interface(self, interface: str) -> dict[str, Any]:
        return admin.interfaces.revoke(self.path, interface)

    def read_interface(self, interface: str, *datasets: str, out: AnyPath | None = None) -> InterfaceRecords:
        """The records of the approved datasets, or of the named ones. `out` is a file to write them to as well."""
        return admin.interfaces.read(self.path, interface, datasets, None if out is None else Path(out))

    def try_interface(self, interface: str, dataset: str, row: Mapping[str, Any] | str) -> dict[str, Any]:
        """Show one of a dataset's records as the interface presents it, with its errors. Writes nothing."""
        from rowcall.contracts.columns.values import dump_json

        text = row if isinstance(row, str) else dump_json(dict(row))
        return admin.interfaces.try_record(self.path, interface, dataset, text)

    def packs(self) -> list[dict[str, Any]]:
        """The installed packs, as the lock file lists them."""
        return admin.packs.installed(self.path)

    def build_pack(
        self, path: AnyPath = ".", *, id: str | None = None, version: str | None = None, out: AnyPath | None = None
    ) -> dict[str, Any]:
        """Write a folder's manifest with its files' digests. `out` is an archive to write as well."""
        folder = self._file(path).resolve()
        return admin.pack_build.build(folder, {"id": id, "version": version}, None if out is None else Path(out))

    def assess_pack(self, path: AnyPath, **choices: Any) -> dict[str, Any]:
        """What applying a pack would do. Choices: overrides, adopt, preserve_seeds, setups, installed_by."""
        return admin.packs.assess(self.path, self._file(path), self._choices(choices))

    def apply_pack(
        self, path: AnyPath, assessment: str, *, allow_downgrade: bool = False, **choices: Any
    ) -> dict[str, Any]:
        """Make the assessed change, whole or not at all. The choices must be those of the assessment."""
        return admin.packs.apply(self.path, self._file(path), assessment, allow_downgrade, self._choices(choices))

    def uninstall_pack(
        self, pack: str, *, keep_modified: bool = False, leave_records: bool = False, dry_run: bool = False
    ) -> dict[str, Any]:
        """Remove a pack's managed files. Its seeds and all records stay."""
        return admin.packs.uninstall(self.path, pack, keep_modified, leave_records, dry_run)

    def _choices(self, choices: dict[str, Any]) -> dict[str, Any]:
        """A pack's choices, in which `setups` is found as a file if it is a path rather than a list."""
        setups = choices.get("setups")
        return choices | {"setups": self._file(setups)} if isinstance(setups, str | PathLike) else choices

    def _file(self, file: AnyPath) -> Path:
        """Find a file that the caller names: in the workspace if it is there, else from the current folder."""
        return self.path / file if (self.path / file).exists() else Path(file).absolute()

    @property
    def _queries(self) -> admin.queries.Queries:
        return admin.queries.Queries(self.path)

    def _start(self, run: Callable[[], Report], options: Options) -> Report:
        """Do a run: as the Prefect flow that takes these options if a server answers, and otherwise directly."""
        with connection.tracking(self.path) as is_tracked:
            if is_tracked:
                from rowcall.flows.tracked import run_as_flow

                return run_as_flow(self.path, options)  # type: ignore[no-any-return]
        from rowcall.flows.follow_up import run_and_follow_up

        return run_and_follow_up(run, self.path, options)


def _checked_filters(filters: dict[str, str | None], known: tuple[str, ...]) -> dict[str, str | None]:
    if unknown := sorted(filters.keys() - known):
        raise UsageError.of("invalid_usage", f"There is no argument `{unknown[0]}`. {suggestion(unknown[0], known)}")
    return filters


def _limit(limit: int | None) -> int | None:
    if limit is not None and limit < 0:
        raise UsageError.of("invalid_usage", "A limit cannot be negative.")
    return limit


def as_day(day: date | str) -> date:
    """The date of a `date`, a `datetime` or ISO text."""
    if isinstance(day, datetime):
        return day.date()
    try:
        return date.fromisoformat(day) if isinstance(day, str) else day
    except ValueError:
        raise UsageError.of("invalid_dates", f"`{day}` is not a date such as 2026-03-01.") from None
