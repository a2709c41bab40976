"""A pack's manifest, and the lock that says which packs a workspace has."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Annotated, Literal

import pydantic

from rowcall.contracts.definitions.adapters import Webhook
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.document import Document, Parsed
from rowcall.contracts.definitions.implements import Id, Version, matching, namespaced
from rowcall.contracts.definitions.model import Mistake, Mistakes
from rowcall.contracts.digests import bytes_digest, portable_digest
from rowcall.contracts.errors import DefinitionError
from rowcall.contracts.interfaces.portable import NonEmpty, Portable, has_digest, with_code
from rowcall.contracts.packs import INVALID, LOCK_FILE, MANIFEST_FILE, MOST_BYTES, MOST_RESOURCES
from rowcall.contracts.packs.paths import PLACES, PORTABLE_KINDS, is_safe, kind_of
from rowcall.contracts.packs.yaml_text import document_of, dumped

MANAGED, SEED = "managed", "seed"


def _safe(path: str) -> str:
    if not is_safe(path):
        raise ValueError("this must be a relative path with forward slashes, and no `..`")
    return path


Digest = Annotated[str, matching("sha256:[0-9a-f]{64}", "`sha256:` and 64 lower-case hexadecimal digits")]
Installer = Annotated[str, namespaced(150)]
SafePath = Annotated[str, pydantic.AfterValidator(_safe)]


class Resource(Portable):
    """One file of a pack. Upgrades replace a `managed` file; a `seed` is written once and then belongs to the user."""

    kind: Literal["contract", "type", "schema", "dataset", "mapping", "template"]
    mode: Literal["managed", "seed"]
    source: SafePath
    target: SafePath
    digest: Digest


class Manifest(Portable):
    takes_extensions = True

    kind: Literal["mdbase.type-pack"]
    id: Id
    version: Version
    name: NonEmpty | None = None
    description: str | None = None
    resources: list[Resource] = pydantic.Field(min_length=1, max_length=MOST_RESOURCES)


class Receipt(Portable):
    """The lock's entry for one installed pack."""

    id: Installer
    version: Version
    digest: Digest
    installed_by: Installer
    resources: list[Resource]

    @property
    def identity(self) -> dict[str, str]:
        return self.model_dump(include={"id", "version", "digest"})


class Lock(Portable):
    kind: Literal["mdbase.type-pack-lock"]
    lock_version: Literal[1]
    packs: list[Receipt]

    @classmethod
    def of(cls, receipts: Sequence[Receipt]) -> "Lock":
        return cls(kind="mdbase.type-pack-lock", lock_version=1, packs=sorted(receipts, key=lambda receipt: receipt.id))

    @classmethod
    def read(cls, content: bytes | None) -> "Lock":
        return cls.of([]) if content is None else checked(document_of(content, LOCK_FILE), cls, _check_lock)

    def receipt(self, pack: str) -> Receipt | None:
        return next((receipt for receipt in self.packs if receipt.id == pack), None)

    @property
    def owners(self) -> dict[str, str]:
        """The pack that manages each target."""
        return {
            resource.target: pack.id for pack in self.packs for resource in pack.resources if resource.mode == MANAGED
        }

    def bytes_with(self, pack: str, receipt: Receipt | None) -> bytes:
        """The lock file with this pack's receipt replaced, or removed if it is None."""
        others = [other for other in self.packs if other.id != pack]
        return dumped(Lock.of([*others, receipt] if receipt else others).model_dump()).encode()


@dataclass(frozen=True)
class Pack:
    """A pack whose manifest and digests are checked, with the content of each file by its path in the pack."""

    manifest: Manifest
    digest: str
    contents: Mapping[str, bytes]
    """Each file's bytes, by its `source` path in the pack."""

    @classmethod
    def read(cls, content: bytes, source: Callable[[str], bytes]) -> "Pack":
        """Check a manifest and read its files. `source` gives a file's bytes, or raises ValueError with the reason."""
        document, contents = document_of(content, MANIFEST_FILE), dict[str, bytes]()

        def check(manifest: Manifest) -> Mistakes:
            has_digest(document.content, document)
            for index, reason in misplaced(manifest.resources):
                yield Mistake(("resources", index, "target"), INVALID, reason)
            yield from _read_sources(manifest, source, contents)

        return cls(checked(document, Manifest, check), portable_digest(document.content), contents)


def checked(document: Document, model: type[Parsed], check: Callable[[Parsed], Mistakes]) -> Parsed:
    """Parse a document and run `check` on it. Any mistake raises DefinitionError, as an invalid pack."""
    if parsed := document.parse(model):
        document.report(*check(parsed))
    if parsed is None or document.problems:
        raise DefinitionError(*with_code(document.problems, INVALID))
    return parsed


def _read_sources(manifest: Manifest, source: Callable[[str], bytes], contents: dict[str, bytes]) -> Mistakes:
    for index, resource in enumerate(manifest.resources):
        try:
            contents[resource.source] = source(resource.source)
        except ValueError as error:
            yield Mistake(("resources", index, "source"), INVALID, f"`{resource.source}` {error}.")
            continue
        if bytes_digest(contents[resource.source]) != resource.digest:
            message = (
                f"`{resource.source}` does not have this digest: it was edited, or its line ends were changed. Get the"
                " pack again, or if it is yours, run `rowcall pack build`."
            )
            yield Mistake(("resources", index, "digest"), INVALID, message)
        if sum(map(len, contents.values())) > MOST_BYTES:
            yield Mistake(("resources",), INVALID, f"A pack may hold {MOST_BYTES // 2**20} MiB. Split it.")
            return


def misplaced(resources: Sequence[Resource]) -> Iterator[tuple[int, str]]:
    """Yield (index, reason) for each resource with a wrong or taken target. Case is ignored, as on some disks."""
    folders = {str(folder).lower() for resource in resources for folder in PurePosixPath(resource.target).parents}
    seen: set[str] = set()
    for index, resource in enumerate(resources):
        target, there = resource.target, kind_of(resource.target)
        if there is None or resource.kind not in (there, PORTABLE_KINDS.get(there)):
            yield index, f"A {resource.kind} cannot go to `{target}`. It goes to {PLACES[resource.kind]}."
        elif target.lower() in seen or target.lower() in folders:
            yield index, f"Another resource goes to `{target}`, or into it. Give each its own target."
        seen.add(target.lower())


def _check_lock(lock: Lock) -> Mistakes:
    advice = "Restore the lock from version control."
    ids, targets = set[str](), set[str]()
    for index, pack in enumerate(lock.packs):
        managed = [resource.target for resource in pack.resources if resource.mode == MANAGED]
        if pack.id in ids or targets.intersection(managed):
            yield Mistake(("packs", index), INVALID, f"This pack, or one of its files, is listed twice. {advice}")
        for number, reason in misplaced(pack.resources):
            yield Mistake(("packs", index, "resources", number, "target"), INVALID, f"{reason} {advice}")
        ids.add(pack.id)
        targets.update(managed)


def webhooks_in(content: bytes, name: str) -> list[Webhook]:
    """The webhooks of a dataset's file, read alone since the workspace around it may not load.

    A pack may hold none: a webhook would send records away, and has secrets in it.
    """
    if kind_of(name) != "dataset":
        return []
    dataset = document_of(content, name).parse(Dataset, PurePosixPath(name).stem)
    return dataset.webhooks if dataset else []
