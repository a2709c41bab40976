"""Approvals: stored permissions to read datasets through an interface. A dataset drops out if its digests change."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from rowcall.contracts.definitions.field import Field
from rowcall.contracts.definitions.implements import label_of
from rowcall.contracts.definitions.model import Model
from rowcall.contracts.digests import digest
from rowcall.contracts.errors import Problem
from rowcall.contracts.interfaces.dataset_schema import portable_type
from rowcall.contracts.interfaces.registry import Implementation, Interface, Registry

APPROVED, CHANGED, NOT_APPROVED = "approved", "changed", "not_approved"


class Pin(Model):
    """The digests of one dataset's implementation when it was approved."""

    dataset: str
    digest: str
    dataset_digest: str
    """A digest of the dataset's fields and key. `digest` omits a type's `x-rowcall`, which can change values too."""

    @classmethod
    def of(cls, implementation: Implementation) -> "Pin":
        dataset = implementation.dataset
        return cls(dataset=dataset.id, digest=implementation.digest, dataset_digest=digest(portable_type(dataset)))


class Approval(Model):
    """A stored permission to read an interface: its digest, a pin for each dataset, and the view's columns."""

    contract: str
    version: str
    digest: str
    pins: list[Pin]
    columns: list[Field]
    """The view's columns. They are fixed at approval, so that the view keeps its shape when the datasets change."""
    approved_at: str

    @classmethod
    def of(cls, interface: Interface, implementations: Sequence[Implementation], columns: list[Field]) -> "Approval":
        return cls(
            contract=interface.id,
            version=interface.version,
            digest=interface.digest,
            pins=list(map(Pin.of, implementations)),
            columns=columns,
            approved_at=datetime.now(UTC).isoformat(timespec="seconds"),
        )

    @property
    def label(self) -> str:
        return label_of(self.contract, self.version)

    def status_of(self, implementation: Implementation) -> str:
        pin = next((pin for pin in self.pins if pin.dataset == implementation.dataset.id), None)
        return NOT_APPROVED if pin is None else APPROVED if pin == Pin.of(implementation) else CHANGED


class LeftOutDataset(NamedTuple):
    dataset: str
    problem: Problem


@dataclass(frozen=True)
class ApprovalState:
    """An approval compared with today's definitions: which datasets it still covers, and which it does not."""

    approval: Approval
    interface: Interface | None

    @classmethod
    def of(cls, approval: Approval, registry: Registry) -> "ApprovalState":
        return cls(approval, registry.by_label.get(approval.label))

    def _having(self, status: str) -> list[Implementation]:
        implementations = self.interface.implementations.values() if self.interface else ()
        return [candidate for candidate in implementations if self.approval.status_of(candidate) == status]

    @property
    def included(self) -> list[Implementation]:
        return self._having(APPROVED)

    def left_out(self) -> Iterator[LeftOutDataset]:
        """A warning for each approved dataset whose interface or implementation has changed or gone since."""
        label, included = self.approval.label, {implementation.dataset.id for implementation in self.included}
        for name in (pin.dataset for pin in self.approval.pins if pin.dataset not in included):
            advice = f"Review `rowcall interface show {label}`, and approve it again."
            if self.interface is None:
                cause, advice = "the interface is gone", f"Put it back, or run `rowcall interface revoke {label}`."
            elif self.interface.digest != self.approval.digest:
                cause = "the interface changed"
            else:
                cause = f"its implementation {'changed' if name in self.interface.implementations else 'is gone'}"
            yield self._left_out(name, "implementation_changed", f"since it was approved, {cause}. {advice}")

    def newcomers(self) -> Iterator[LeftOutDataset]:
        """A warning for each dataset that implements the interface but is not in the approval."""
        for implementation in self._having(NOT_APPROVED):
            reason = f"it is not in the approval. To take it in, run `rowcall interface approve {self.approval.label}`."
            yield self._left_out(implementation.dataset.id, "implementation_not_approved", reason)

    def _left_out(self, dataset: str, code: str, reason: str) -> LeftOutDataset:
        details = {"contract": self.approval.contract, "version": self.approval.version, "type": dataset}
        message = f"`{dataset}` is left out of {self.approval.label}: {reason}"
        return LeftOutDataset(dataset, Problem(code, message, details=details))
