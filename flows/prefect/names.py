"""The names of a workspace's deployments, for `rowcall up` and for prefect.yaml alike."""

import re
from collections.abc import Iterable

OTHER_FLOWS = ("backfill", "replay", "revert", "reload", "rebuild", "report", "deliver")
"""The flows that have one deployment, under their own name. Ingest has one for each source."""


def allowed(name: str) -> str:
    """The name without what Prefect refuses in one, or cuts off."""
    return re.sub(r"[/%&<>]|\.(?=py$)", "-", name)


def source_deployments(sources: Iterable[str]) -> dict[str, str]:
    """Each source's deployment. It has the source's name, or `ingest-` before that where the name is taken."""
    names = {source: source if source == allowed(source) and source not in OTHER_FLOWS else "" for source in sources}
    for source in [source for source, name in names.items() if not name]:
        name = allowed(source)
        while name in OTHER_FLOWS or name in names.values():
            name = f"ingest-{name}"
        names[source] = name
    return names
