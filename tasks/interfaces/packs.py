"""Checks a pack's change against the warehouse: whether the stored records fit the new definitions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import polars as pl

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.schema import migration
from rowcall.connectors.warehouse.stores import approvals, registry
from rowcall.connectors.warehouse.stores.records import KEY
from rowcall.contracts import packs
from rowcall.contracts.datasets.evolution import evolve
from rowcall.contracts.definitions.adapters import Webhook
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.definitions.model import Mistake
from rowcall.contracts.errors import DefinitionError, Problem, json_pointer
from rowcall.contracts.interfaces.approval import ApprovalState, Pin
from rowcall.contracts.interfaces.type_dataset import SchemaDataset
from rowcall.contracts.interfaces.viewing import INVALID, identity_of, invalid_records, summarize_invalid
from rowcall.contracts.packs.manifest import webhooks_in
from rowcall.contracts.workspace.loading import Definitions
from rowcall.tasks.interfaces.reading import stored_records, viewed


def as_forecast(problem: Problem) -> Problem:
    return replace(problem, message=f"Were this change made: {problem.message}")


@dataclass(frozen=True)
class Impact:
    """Finds the errors and warnings that changing the definitions from `before` to `after` gives on stored records."""

    warehouse: Warehouse
    before: Definitions | None
    """The current definitions. None if they do not load, in which case everything counts as changed."""
    after: Definitions

    def errors(self) -> list[Problem]:
        try:
            migration.plan(self.warehouse, self.after)
        except DefinitionError as error:
            return list(error.problems)
        return [*self._new_webhooks(), *self._against_types(), *self._against_interfaces()]

    def warnings(self) -> list[Problem]:
        return [*self._left_behind(), *self._exposed(), *self._lapsed_approvals()]

    @property
    def _timezone(self) -> str:
        return self.after.settings.timezone

    def _new_webhooks(self) -> Iterator[Problem]:
        for name, dataset in self.after.datasets.items():
            if any(webhook not in self._todays_webhooks(name) for webhook in dataset.webhooks):
                message = "A pack may not add or change a webhook, which could send records and secrets away."
                yield self.after.problem(name, Mistake(("adapters",), packs.INVALID, message))

    def _todays_webhooks(self, dataset: str) -> list[Webhook]:
        name = self.after.documents[f"datasets/{dataset}"].name
        path = self.after.root / name
        return webhooks_in(path.read_bytes(), name) if path.is_file() else []

    def _against_types(self) -> Iterator[Problem]:
        for name, dataset in self.after.datasets.items():
            if isinstance(dataset, SchemaDataset) and not (self.before and self.before.datasets.get(name) == dataset):
                invalid = pl.concat([pl.DataFrame(schema=INVALID), *self._breaking(dataset)])
                file = self.after.documents[f"datasets/{name}"].name
                yield from (replace(problem, file=file) for problem in summarize_invalid(invalid, None))

    def _breaking(self, dataset: Dataset) -> Iterator[pl.DataFrame]:
        for block in stored_records(self.warehouse, dataset, dataset.fields, self._timezone):
            reasons = [
                (rows, json_pointer(name) if name else "", text) for rows, name, text in dataset.violations(block)
            ]
            if reasons:
                yield invalid_records(identity_of(dataset.id, block), "schema_mismatch", reasons)[1]

    def _against_interfaces(self) -> Iterator[Problem]:
        known = self.before.interfaces.all if self.before else []
        pins = [Pin.of(implementation) for interface in known for implementation in interface.implementations.values()]
        for interface in self.after.interfaces.all:
            for candidate in interface.implementations.values():
                if Pin.of(candidate) not in pins:
                    blocks = viewed(self.warehouse, interface, candidate, [], self._timezone)
                    invalid = pl.concat([pl.DataFrame(schema=INVALID), *(block.invalid for block in blocks)])
                    for problem in summarize_invalid(invalid, interface):
                        yield replace(problem, file=candidate.file)

    def _left_behind(self) -> Iterator[Problem]:
        """Warn of each dataset that would be removed while the warehouse holds records of it."""
        for name, dataset in self.before.datasets.items() if self.before else ():
            blocks = stored_records(self.warehouse, dataset, [], self._timezone)
            if name not in self.after.datasets and sum(map(len, blocks)) > 0:
                message = (
                    f"`{name}` would no longer be defined. Its records stay in the warehouse, but leave the outputs."
                )
                yield Problem("records_left_behind", message, details={"type": name})

    def _exposed(self) -> Iterator[Problem]:
        """Warn of each restricted field whose values would begin to reach the outputs."""
        for name, known in registry.registered(self.warehouse).items():
            kept = evolve(known, self.after.datasets[name], self._timezone).kept if name in self.after.datasets else []
            for old, new in kept:
                if _is_hidden(known, old) and not _is_hidden(self.after.datasets[name], new):
                    message = f"`{new.name}` of `{name}` is restricted today, and its values would reach the outputs."
                    yield Problem("restricted_field_exposed", message, details={"type": name, "field": new.name})

    def _lapsed_approvals(self) -> Iterator[Problem]:
        for approval in approvals.read_all(self.warehouse).values():
            for lapsed in ApprovalState.of(approval, self.after.interfaces).left_out():
                yield as_forecast(lapsed.problem)


def _is_hidden(dataset: Dataset, field: Field) -> bool:
    enabled = [adapter for adapter in dataset.adapters if adapter.enabled]
    named = {dataset.stored_column(name) for adapter in enabled for _, name in adapter.headings or ()}
    is_in_named_key = KEY in named and field in dataset.key_fields
    return field.is_restricted and field.column not in named and not is_in_named_key
