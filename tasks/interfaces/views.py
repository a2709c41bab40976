"""The view of each approved interface: in the analytics file, and in Postgres' `analytics` schema."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.outputs.analytics import adding_to
from rowcall.connectors.scratch import Scratch
from rowcall.connectors.warehouse.engines.base import Warehouse
from rowcall.connectors.warehouse.schema import interface_views
from rowcall.connectors.warehouse.schema.interface_views import PROBLEMS, table_of
from rowcall.connectors.warehouse.schema.tables import ANALYTICS
from rowcall.connectors.warehouse.stores import approvals, metadata
from rowcall.contracts import limits
from rowcall.contracts.definitions.loading import Definitions
from rowcall.contracts.digests import digest
from rowcall.contracts.errors import UsageError
from rowcall.contracts.interfaces.approval import Approval, Standing

log = logging.getLogger("rowcall")

_COMMENT = "The valid records of the interface's approved implementations; interface_problems lists the rest."


class InterfaceViews:
    """With no approval, none of this does or imports anything."""

    def __init__(self, warehouse: Warehouse, definitions: Definitions, facts: Mapping[str, str]) -> None:
        self.warehouse, self.facts, self.timezone = warehouse, facts, definitions.settings.timezone
        self.standings = [Standing.of(each, definitions.interfaces) for each in approvals.among(facts).values()]

    @property
    def stamp(self) -> str:
        """An interface's file can change while the warehouse does not."""
        return "".join(map(self._stamp, self.standings))

    def _stamp(self, standing: Standing) -> str:
        clocks = {each.dataset.id: self.facts.get(metadata.changed_at(each.dataset.id)) for each in standing.included}
        return digest([standing.approval.model_dump(), clocks, [each.problem.message for each in standing.left_out()]])

    def add_to(self, path: Path) -> None:
        if not self.standings:
            return
        with adding_to(path) as writer:
            writer.create(PROBLEMS)
            for standing in self.standings:
                interface_views.create(writer, table_of(standing.approval), None, _COMMENT)
                for table, rows in self._rows(standing):
                    writer.append(table, rows)
                _warn(writer, standing)

    def refresh_warehouse(self, everything: bool) -> None:
        for standing in self.standings if self.warehouse.serves_analysts else ():
            label, stamp = standing.approval.label, self._stamp(standing)
            if everything or self.facts.get(_refreshed(label)) != stamp:
                self._refill(standing)
                metadata.write(self.warehouse, {_refreshed(label): stamp})

    def _refill(self, standing: Standing) -> None:
        """By way of files, since the one connection cannot write while it reads."""
        with Scratch() as folder, self.warehouse.transaction():
            parts = []
            for index, (table, rows) in enumerate(self._rows(standing)):
                parts.append((table, Path(folder, str(index))))
                rows.write_ipc(parts[-1][1])
            self.warehouse.execute(table_of(standing.approval).delete())
            self.warehouse.execute(PROBLEMS.delete().where(PROBLEMS.c.interface == standing.approval.label))
            for table, path in parts:
                self.warehouse.append(table, pl.read_ipc(path.read_bytes()))

    def _rows(self, standing: Standing) -> Iterator[tuple[sa.Table, pl.DataFrame]]:
        from rowcall.tasks.interfaces.reading import viewed

        approval, table = standing.approval, table_of(standing.approval)
        for dataset, problem in standing.left_out():
            notice = {"interface": approval.label, "dataset": dataset, "code": problem.code, "message": problem.message}
            yield PROBLEMS, pl.DataFrame([notice])
        for implementation in standing.included:
            assert standing.interface
            blocks = viewed(self.warehouse, standing.interface, implementation, approval.columns, self.timezone)
            for records, invalid in blocks:
                yield table, records
                yield PROBLEMS, invalid.with_columns(interface=pl.lit(approval.label))


def _refreshed(label: str) -> str:
    return f"refreshed interface {label}"


def _warn(writer: Warehouse, standing: Standing) -> None:
    label = standing.approval.label
    for notice in standing.left_out():
        log.warning("%s", notice.problem)
    invalid = sa.select(sa.func.count(PROBLEMS.c.record_id).label("records")).where(PROBLEMS.c.interface == label)
    if count := writer.value(invalid):
        log.warning(
            "The view of %s leaves out invalid records (%s); see rowcall.interface_problems", label, f"{count:,}"
        )


def reshape(warehouse: Warehouse, before: Approval | None, after: Approval | None) -> None:
    """Postgres' view is made when an approval is, and kept with its grants for as long as its columns stay."""
    if not warehouse.serves_analysts or (before and after and before.columns == after.columns):
        return
    if not warehouse.has_table(PROBLEMS):
        interface_views.create(warehouse, PROBLEMS, ANALYTICS, "What the interfaces' views leave out, and why.")
    if before:
        interface_views.drop(warehouse, table_of(before), ANALYTICS)
        warehouse.execute(PROBLEMS.delete().where(PROBLEMS.c.interface == before.label))
        metadata.write(warehouse, {_refreshed(before.label): ""})
    if after:
        for name in (after.label, *(each.name for each in after.columns)):
            if len(name.encode()) > limits.NAME_BYTES:
                message = (
                    f"Postgres cuts names at {limits.NAME_BYTES} bytes, so `{name}` cannot be in a view. Shorten it."
                )
                raise UsageError.of("name_too_long", message)
        interface_views.create(warehouse, table_of(after), ANALYTICS, _COMMENT)
    if before and after:
        log.warning("The columns of %s changed, so its view in `analytics` is new. Grant it again", after.label)
