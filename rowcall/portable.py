"""The Python twins of the `interface` and `pack` commands. `Workspace` inherits them."""

from __future__ import annotations

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rowcall.arguments import checking_arguments

if TYPE_CHECKING:
    from rowcall.tasks.interfaces.reading import InterfaceRecords

AnyPath = str | PathLike[str]


@checking_arguments
class PortableCommands:
    """An interface is named as `id`, `id@1.0.0` or `id@^1.0.0`."""

    path: Path

    def interfaces(self) -> list[dict[str, Any]]:
        """Every interface, with its digest and its implementations."""
        from rowcall.flows.admin import interfaces

        return interfaces.listed(self.path)

    def interface(self, interface: str) -> dict[str, Any]:
        """One interface, with its schemas too; without a version, the highest."""
        from rowcall.flows.admin import interfaces

        return interfaces.show(self.path, interface)

    def approve_interface(self, interface: str, *datasets: str) -> dict[str, Any]:
        """Pin the named implementations, or all of today's, in place of any earlier approval."""
        from rowcall.flows.admin import interfaces

        return interfaces.approve(self.path, interface, datasets)

    def revoke_interface(self, interface: str) -> dict[str, Any]:
        from rowcall.flows.admin import interfaces

        return interfaces.revoke(self.path, interface)

    def read_interface(self, interface: str, *datasets: str, out: AnyPath | None = None) -> InterfaceRecords:
        """The union of the approved implementations, or of the named ones. `out` is a file to write it to as well."""
        from rowcall.flows.admin import interfaces

        return interfaces.read(self.path, interface, datasets, None if out is None else Path(out))

    def try_interface(self, interface: str, dataset: str, row: Mapping[str, Any] | str) -> dict[str, Any]:
        """One record's view, and what is wrong with it. Writes nothing."""
        from rowcall.contracts.columns.values import dump_json
        from rowcall.flows.admin import interfaces

        return interfaces.try_record(
            self.path, interface, dataset, row if isinstance(row, str) else dump_json(dict(row))
        )

    def packs(self) -> list[dict[str, Any]]:
        """The installed packs, as the lock has them."""
        from rowcall.flows.admin import packs

        return packs.installed(self.path)

    def build_pack(
        self, path: AnyPath = ".", *, id: str | None = None, version: str | None = None, out: AnyPath | None = None
    ) -> dict[str, Any]:
        """Write a folder's manifest with its files' digests. `out` is an archive to write as well."""
        from rowcall.flows.admin.pack_build import build

        return build(self._file(path).resolve(), {"id": id, "version": version}, None if out is None else Path(out))

    def assess_pack(self, path: AnyPath, **choices: Any) -> dict[str, Any]:
        """What applying a pack would do. Choices: overrides, adopt, preserve_seeds, setups, installed_by."""
        from rowcall.flows.admin import packs

        return packs.assess(self.path, self._file(path), self._choices(choices))

    def apply_pack(
        self, path: AnyPath, assessment: str, *, allow_downgrade: bool = False, **choices: Any
    ) -> dict[str, Any]:
        """Make the assessed change, whole or not at all. The choices must be those of the assessment."""
        from rowcall.flows.admin import packs

        return packs.apply(self.path, self._file(path), assessment, allow_downgrade, self._choices(choices))

    def uninstall_pack(
        self, pack: str, *, keep_modified: bool = False, leave_records: bool = False, dry_run: bool = False
    ) -> dict[str, Any]:
        """Remove a pack's managed files. Its seeds and all records stay."""
        from rowcall.flows.admin import packs

        return packs.uninstall(self.path, pack, keep_modified, leave_records, dry_run)

    def _choices(self, choices: dict[str, Any]) -> dict[str, Any]:
        """`setups` is a list, or a YAML file that holds one."""
        setups = choices.get("setups")
        return choices | {"setups": self._file(setups)} if isinstance(setups, str | PathLike) else choices

    def _file(self, file: AnyPath) -> Path:
        """Relative to the workspace if it is there, else to the current folder."""
        return self.path / file if (self.path / file).exists() else Path(file).absolute()
