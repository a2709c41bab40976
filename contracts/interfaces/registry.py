"""A workspace's interfaces by id and exact version, each with all its implementations."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.errors import Problem, UsageError, suggestion
from rowcall.contracts.interfaces.claim import Claim
from rowcall.contracts.interfaces.names import compatible, label_of, precedence
from rowcall.contracts.schemas import Schema


@dataclass(frozen=True)
class Implementation:
    dataset: Dataset
    claim: Claim
    digest: str
    file: str


@dataclass
class Interface:
    id: str
    version: str
    contract_type: str
    name: str | None
    description: str | None
    subject: dict[str, Any]
    """Its resolved schemas, and an action's behavior."""
    digest: str
    files: list[str]
    implementations: dict[str, Implementation] = field(default_factory=dict)
    """By dataset, in name order."""

    @property
    def label(self) -> str:
        return label_of(self.id, self.version)

    @property
    def record_schema(self) -> Schema:
        return self.subject["record_schema"]

    def details(self, dataset: str | None = None, **more: object) -> dict[str, Any]:
        return {"contract": self.id, "version": self.version} | ({"type": dataset} if dataset else {}) | more

    def implementation(self, dataset: str) -> Implementation:
        if dataset not in self.implementations:
            message = (
                f"`{dataset}` needs exactly one implementation of {self.label} under `implements`, and has none."
                f" {suggestion(dataset, self.implementations)}"
            )
            raise UsageError(Problem("implementation_not_found", message, details=self.details(dataset)))
        return self.implementations[dataset]


@dataclass
class Registry:
    by_label: dict[str, Interface] = field(default_factory=dict)

    @property
    def all(self) -> list[Interface]:
        return sorted(self.by_label.values(), key=lambda each: (each.id, precedence(each.version), each.version))

    def versions(self, interface: str) -> list[str]:
        return [each.version for each in self.all if each.id == interface]

    def find(self, reference: str, among: Iterable[str] | None = None) -> Interface:
        """`id`, `id@1.0.0` or `id@^1.0.0`. The versions in `among` are preferred, where it has any that fit."""
        interface, _, requirement = reference.partition("@")
        if not (versions := self.versions(interface)):
            close = suggestion(interface, {each.id for each in self.all})
            message = f"There is no interface `{interface}` in _contracts/. {close}"
            raise UsageError(Problem("data_contract_not_found", message, details={"contract": interface}))
        fitting = compatible(requirement, versions) if requirement else versions
        fitting = [each for each in fitting if label_of(interface, each) in (among or ())] or fitting
        if fitting and (requirement or len(fitting) == 1):
            return self.by_label[label_of(interface, fitting[-1])]
        fault = f"No version of `{interface}` fits `{requirement}`" if requirement else "There are several versions"
        message = f"{fault}. Name one of: {', '.join(label_of(interface, each) for each in versions)}."
        details = {"contract": interface, "version": requirement or None}
        raise UsageError(Problem("data_contract_version_mismatch", message, details=details))
