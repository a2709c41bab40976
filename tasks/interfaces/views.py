"""Fills the view of each approved interface: in the analytics file, and in Postgres' `analytics` schema."""

import logging
from pathlib import Path

from rowcall.connectors.outputs.analytics import adding_to
from rowcall.connectors.warehouse.engines.base import Warehouse
from rowcall.connectors.warehouse.stores import approvals, metadata
from rowcall.contracts.definitions.loading import Definitions
from rowcall.contracts.digests import digest
from rowcall.contracts.interfaces.approval import Standing

log = logging.getLogger("rowcall")


class InterfaceViews:
    """The views of a workspace's approved interfaces. With no approval, it writes and imports nothing."""

    def __init__(self, warehouse: Warehouse, definitions: Definitions) -> None:
        self.warehouse, self.timezone = warehouse, definitions.settings.timezone
        approved = approvals.read_all(warehouse).values()
        self.standings = [Standing.of(approval, definitions.interfaces) for approval in approved]

    @property
    def stamp(self) -> str:
        """A digest of what the views are made from, their interfaces' files included. Empty if there are no views."""
        return "".join(map(self._stamp, self.standings))

    def _stamp(self, standing: Standing) -> str:
        datasets = [implementation.dataset.id for implementation in standing.included]
        marks = {name: metadata.CHANGE_MARK.of(name).find(self.warehouse) for name in datasets}
        left_out = [notice.problem.message for notice in standing.left_out()]
        return digest([standing.approval.model_dump(), marks, left_out])

    def add_to(self, path: Path) -> None:
        """Adds the views to a new analytics file, and warns of what they leave out."""
        if not self.standings:
            return
        with adding_to(path) as analytics:
            approvals.create_problems_table(analytics)
            for standing in self.standings:
                invalid = approvals.add_view(analytics, standing, self._blocks(standing))
                for notice in standing.left_out():
                    log.warning("%s", notice.problem)
                if invalid:
                    message = "The view of %s leaves out invalid records (%s); see rowcall.interface_problems"
                    log.warning(message, standing.approval.label, f"{invalid:,}")

    def refresh_warehouse(self, everything: bool) -> None:
        """Refills the views on Postgres that are out of date, or with `everything` all of them."""
        if not self.warehouse.serves_analysts:
            return
        for standing in self.standings:
            stamp = self._stamp(standing)
            if everything or metadata.REFRESHED_INTERFACE.of(standing.approval.label).find(self.warehouse) != stamp:
                approvals.refill_view(self.warehouse, standing, self._blocks(standing), stamp)

    def _blocks(self, standing: Standing) -> approvals.Blocks:
        from rowcall.tasks.interfaces.reading import viewed

        columns = standing.approval.columns
        for implementation in standing.included:
            assert standing.interface
            yield from viewed(self.warehouse, standing.interface, implementation, columns, self.timezone)
