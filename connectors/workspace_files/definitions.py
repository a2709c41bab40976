"""Opens a workspace's definitions. A pack's change that was interrupted is first undone."""

from pathlib import Path

from rowcall.connectors.workspace_files import pack_journal
from rowcall.contracts.definitions.settings import Settings
from rowcall.contracts.workspace.loading import Definitions, read_definitions, read_settings


def load_definitions(root: Path) -> Definitions:
    return pack_journal.between_changes(root, read_definitions)


def load_settings(root: Path) -> Settings:
    pack_journal.recover(root)
    return read_settings(root)
