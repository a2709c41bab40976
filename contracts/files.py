"""Changing a file in one step."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.draft")


def sync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Readers see the old file or the new one, whole. The draft's name is fixed, so a killed run leaves no litter."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = draft_of(path)
    leftovers = (draft, draft.with_name(f"{draft.name}.wal"))
    for each in leftovers:
        each.unlink(missing_ok=True)
    try:
        yield draft
        sync(draft)
        draft.replace(path)
    finally:
        for each in leftovers:
            each.unlink(missing_ok=True)
