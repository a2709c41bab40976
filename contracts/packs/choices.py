"""What the person who installs a pack decides, and where its resources therefore go."""

from collections.abc import Iterator

import pydantic

from rowcall.contracts.definitions.model import Model, OneOrMore, Text
from rowcall.contracts.errors import Problem, UsageError, suggestion
from rowcall.contracts.interfaces.claim import Claim
from rowcall.contracts.interfaces.names import Version
from rowcall.contracts.packs import INVALID
from rowcall.contracts.packs.manifest import MANAGED, SEED, Digest, Installer, Manifest, Resource, misplaced


class Setup(Claim):
    """An entry of `implements`, to be written into a dataset that the workspace already has."""

    dataset: Text
    replaces: Version | None = None
    revision: Digest | None = None


class Choices(Model):
    installed_by: Installer = "rowcall.cli"
    overrides: dict[str, str] = pydantic.Field(default_factory=dict)
    adopt: dict[str, Digest] = pydantic.Field(default_factory=dict)
    preserve_seeds: OneOrMore[str] = pydantic.Field(default_factory=list)
    setups: OneOrMore[Setup] = pydantic.Field(default_factory=list)

    def resolve(self, manifest: Manifest) -> list[Resource]:
        """The resources at their targets in this workspace."""
        resolved = [
            each.model_copy(update={"target": self.overrides.get(each.target, each.target)})
            for each in manifest.resources
        ]
        if faults := list(self._faults(manifest, resolved)):
            raise UsageError(*(Problem(INVALID, message, f"/{key}") for key, message in faults))
        return resolved

    def _faults(self, manifest: Manifest, resolved: list[Resource]) -> Iterator[tuple[str, str]]:
        yield from (("overrides", fault) for _, fault in misplaced(resolved))
        for key, what, known in (
            ("overrides", "a target in the manifest", [each.target for each in manifest.resources]),
            ("adopt", "a managed resource's target", [each.target for each in resolved if each.mode == MANAGED]),
            ("preserve_seeds", "a seed's target", [each.target for each in resolved if each.mode == SEED]),
        ):
            for target in getattr(self, key):
                if target not in known:
                    yield key, f"`{target}` is not {what}. {suggestion(target, known)}"
