"""A pack may bring no webhook, which would send records and secrets away; and none may be packed, secrets and all."""

from pathlib import PurePosixPath

from rowcall.contracts.definitions.adapters import Webhook
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.packs.paths import kind_of
from rowcall.contracts.packs.yaml_text import document_of


def webhooks_in(content: bytes, name: str) -> list[Webhook]:
    """From the one file, since the workspace around it may not load."""
    if kind_of(name) != "dataset":
        return []
    dataset = document_of(content, name).parse(Dataset, PurePosixPath(name).stem)
    return dataset.webhooks if dataset else []
