"""The options for installing a pack: other target paths, files to adopt or keep, and datasets to map to interfaces."""

from collections.abc import Iterator

import pydantic

from rowcall.contracts.definitions.implements import ImplementsEntry, Version
from rowcall.contracts.definitions.model import Model, OneOrMore, Text
from rowcall.contracts.errors import Problem, UsageError, suggestion
from rowcall.contracts.packs import INVALID
from rowcall.contracts.packs.manifest import MANAGED, SEED, Digest, Installer, Manifest, Resource, misplaced


class Setup(ImplementsEntry):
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
        """The manifest's resources, with the overridden targets. Raises UsageError for a choice that fits none."""
        resolved = [
            resource.model_copy(update={"target": self.overrides.get(resource.target, resource.target)})
            for resource in manifest.resources
        ]
        if reasons := list(self._reasons(manifest, resolved)):
            raise UsageError(*(Problem(INVALID, message, f"/{key}") for key, message in reasons))
        return resolved

    def _reasons(self, manifest: Manifest, resolved: list[Resource]) -> Iterator[tuple[str, str]]:
        yield from (("overrides", reason) for _, reason in misplaced(resolved))
        managed = [resource.target for resource in resolved if resource.mode == MANAGED]
        for key, what, known in (
            ("overrides", "a target in the manifest", [resource.target for resource in manifest.resources]),
            ("adopt", "a managed resource's target", managed),
            ("preserve_seeds", "a seed's target", [resource.target for resource in resolved if resource.mode == SEED]),
        ):
            for target in getattr(self, key):
                if target not in known:
                    yield key, f"`{target}` is not {what}. {suggestion(target, known)}"
