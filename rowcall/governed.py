"""The Python twins of the commands that change, publish and read contracts. `Workspace` inherits them."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rowcall.arguments import checking_arguments
from rowcall.portable import AnyPath

if TYPE_CHECKING:
    import polars as pl


@checking_arguments
class GovernedCommands:
    path: Path

    def plan(self) -> dict[str, Any]:
        """The changes from the registered definitions to the declared ones, with their DDL. Writes nothing."""
        from rowcall.flows.admin import plan as planning

        return planning.plan(self.path)

    def apply(self) -> dict[str, Any]:
        """Make those changes, in one transaction."""
        from rowcall.flows.admin import contracts

        return contracts.apply(self.path)

    def registry(self, name: str | None = None) -> list[dict[str, Any]]:
        """Every registered version of each dataset, mapping and adapter."""
        from rowcall.flows.admin import contracts

        return contracts.versions(self.path, name)

    def publish(
        self, dataset: str, key: Sequence[str] = (), *, anchored: bool = False, minimum_days: int | None = None
    ) -> dict[str, Any]:
        """Freeze a dataset's shape and record identity, and return the read contract's document."""
        from rowcall.flows.admin import read_contracts

        return read_contracts.publish(self.path, dataset, key, anchored, minimum_days)

    def unpublish(self, dataset: str) -> dict[str, Any]:
        """Withdraw every version of a read contract. The records stay."""
        from rowcall.flows.admin import read_contracts

        return read_contracts.unpublish(self.path, dataset)

    def read_contract(self, dataset: str, version: int | None = None) -> dict[str, Any]:
        """A version's document; by default, the active one's."""
        from rowcall.flows.admin import read_contracts

        return read_contracts.document(self.path, dataset, version)

    def read(
        self, dataset: str, version: int | None = None, *, allow_stale: bool = False, as_of: date | str | None = None
    ) -> pl.DataFrame:
        """The records in a version's shape, sorted by its key. `as_of` is a batch's id or a time."""
        from rowcall.flows.admin import read_contracts
        from rowcall.tasks.read_contracts.reading import Request

        return read_contracts.read(self.path, Request(dataset, version, allow_stale, as_of))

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
        """`read`, into a csv, parquet, json or jsonl file."""
        from rowcall.flows.admin import read_contracts
        from rowcall.tasks.read_contracts.reading import Request

        return read_contracts.export(
            self.path, Path(path), format, escape_formulas, Request(dataset, version, allow_stale, as_of)
        )

    def hold(self, dataset: str, reason: str | None = None) -> dict[str, Any]:
        """Keep all of a dataset from being pruned, until the hold is released."""
        from rowcall.flows.admin import retention

        return retention.place_hold(self.path, dataset, reason)

    def holds(self) -> list[dict[str, Any]]:
        from rowcall.flows.admin import retention

        return retention.holds(self.path)

    def release_hold(self, hold: int) -> dict[str, Any]:
        from rowcall.flows.admin import retention

        return retention.release_hold(self.path, hold)

    def prune(self, *datasets: str, older_than: str, dry_run: bool = False) -> dict[str, Any]:
        """Delete history, logs and closed rejections older than a duration such as `90d`."""
        from rowcall.flows.admin import retention

        return retention.prune(self.path, datasets, older_than, dry_run)
