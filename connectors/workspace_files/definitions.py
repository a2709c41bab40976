"""Opens a workspace's definitions. A pack's change that was interrupted is first undone."""

from pathlib import Path

from rowcall.connectors.workspace_files import journal
from rowcall.contracts.definitions.loading import Definitions, read_definitions, read_settings
from rowcall.contracts.definitions.settings import Settings


def load_definitions(root: Path) -> Definitions:
    return journal.between_changes(root, read_definitions)


def load_settings(root: Path) -> Settings:
    journal.recover(root)
    return read_settings(root)
