"""Fills the view of each approved interface: in the analytics file, and in Postgres' `analytics` schema."""

import logging
from pathlib import Path

from rowcall.connectors.outputs.analytics import adding_to
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import approvals, metadata
from rowcall.contracts.digests import digest
from rowcall.contracts.interfaces.approval import ApprovalState
from rowcall.contracts.workspace.loading import Definitions

log = logging.getLogger("rowcall")


class InterfaceViews:
    """The views of a workspace's approved interfaces. With no approval, it writes and imports nothing."""

    def __init__(self, warehouse: Warehouse, definitions: Definitions, tokens: dict[str, str]) -> None:
        """`tokens` has each dataset's last token in the change log."""
        self.warehouse, self.timezone, self.tokens = warehouse, definitions.settings.timezone, tokens
        approved = approvals.read_all(warehouse).values()
        self.approval_states = [ApprovalState.of(approval, definitions.interfaces) for approval in approved]

    @property
    def stamp(self) -> str:
        """A digest of what the views are made from, their interfaces' files included. Empty if there are no views."""
        return "".join(map(self._stamp, self.approval_states))

    def _stamp(self, approval_state: ApprovalState) -> str:
        datasets = [implementation.dataset.id for implementation in approval_state.included]
        marks = {name: self.tokens.get(name) for name in datasets}
        left_out = [notice.problem.message for notice in approval_state.left_out()]
        return digest([approval_state.approval.model_dump(), marks, left_out])

    def add_to(self, path: Path) -> None:
        """Adds the views to a new analytics file, and warns of what they leave out."""
        if not self.approval_states:
            return
        with adding_to(path) as analytics:
            approvals.create_problems_table(analytics)
            for approval_state in self.approval_states:
                invalid = approvals.add_view(analytics, approval_state, self._blocks(approval_state))
                for notice in approval_state.left_out():
                    log.warning("%s", notice.problem)
                if invalid:
                    message = "The view of %s leaves out invalid records (%s); see rowcall.interface_problems"
                    log.warning(message, approval_state.approval.label, f"{invalid:,}")

    def refresh_warehouse(self, everything: bool) -> None:
        """Refills the views on Postgres that are out of date, or with `everything` all of them."""
        if not self.warehouse.serves_analysts:
            return
        for approval_state in self.approval_states:
            stamp = self._stamp(approval_state)
            refreshed = metadata.REFRESHED_INTERFACE.of(approval_state.approval.label)
            if everything or refreshed.find(self.warehouse) != stamp:
                approvals.refill_view(self.warehouse, approval_state, self._blocks(approval_state), stamp)

    def _blocks(self, approval_state: ApprovalState) -> approvals.Blocks:
        from rowcall.tasks.interfaces.reading import viewed

        columns = approval_state.approval.columns
        for implementation in approval_state.included:
            assert approval_state.interface
            yield from viewed(self.warehouse, approval_state.interface, implementation, columns, self.timezone)
