"""A workspace's interfaces by id and exact version, each with all its implementations."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.implements import VERSION, ImplementsEntry, label_of
from rowcall.contracts.errors import Problem, UsageError, suggestion
from rowcall.contracts.schemas import Schema


@dataclass(frozen=True)
class Implementation:
    """A dataset with one checked entry of its `implements`."""

    dataset: Dataset
    entry: ImplementsEntry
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
    """The implementations by dataset id, sorted by id."""

    @property
    def label(self) -> str:
        return label_of(self.id, self.version)

    @property
    def record_schema(self) -> Schema:
        return self.subject["record_schema"]

    def details(self, dataset: str | None = None, **more: object) -> dict[str, Any]:
        """The `details` of a problem with this interface."""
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
        return sorted(self.by_label.values(), key=lambda known: (known.id, precedence(known.version), known.version))

    def versions(self, interface: str) -> list[str]:
        return [known.version for known in self.all if known.id == interface]

    def find(self, reference: str, among: Iterable[str] | None = None) -> Interface:
        """Look up `id`, `id@1.0.0` or `id@^1.0.0`. The versions in `among` are preferred, if any of them fits."""
        interface, _, requirement = reference.partition("@")
        if not (versions := self.versions(interface)):
            close = suggestion(interface, {interface.id for interface in self.all})
            message = f"There is no interface `{interface}` in _contracts/. {close}"
            raise UsageError(Problem("data_contract_not_found", message, details={"contract": interface}))
        fitting = compatible(requirement, versions) if requirement else versions
        fitting = [version for version in fitting if label_of(interface, version) in (among or ())] or fitting
        if fitting and (requirement or len(fitting) == 1):
            return self.by_label[label_of(interface, fitting[-1])]
        reason = f"No version of `{interface}` fits `{requirement}`" if requirement else "There are several versions"
        message = f"{reason}. Name one of: {', '.join(label_of(interface, version) for version in versions)}."
        details = {"contract": interface, "version": requirement or None}
        raise UsageError(Problem("data_contract_version_mismatch", message, details=details))


def precedence(version: str) -> tuple[Any, ...]:
    """The key that sorts versions as Semantic Versioning does."""
    match = re.fullmatch(VERSION, version)
    assert match
    tags = [(0, int(tag), "") if tag.isdigit() else (1, 0, tag) for tag in match[4].split(".")] if match[4] else []
    return tuple(map(int, match.groups()[:3])), not tags, tags


def compatible(requirement: str, versions: Iterable[str]) -> list[str]:
    """The versions that meet a requirement such as `1.2.0` or `^1.2.0`, lowest first."""
    least = requirement.removeprefix("^")
    if least == requirement or not re.fullmatch(VERSION, least):
        return [version for version in versions if version == requirement]
    numbers = precedence(least)[0]
    fixed = next((index for index, number in enumerate(numbers) if number), 2) + 1

    def is_allowed(version: str) -> bool:
        given, is_release, _ = precedence(version)
        is_in_range = given[:fixed] == numbers[:fixed] and precedence(version) >= precedence(least)
        return is_in_range and (is_release or given == numbers)

    return sorted(filter(is_allowed, versions), key=precedence)
