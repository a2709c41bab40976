"""Fetches the manifest of a file that is about to be loaded, or of a snapshot that is about to be closed."""

from collections.abc import Callable

from rowcall.connectors.readers.block import UnfinishedFileError
from rowcall.connectors.readers.figures import Figures, manifest_figures
from rowcall.connectors.scratch import Scratch
from rowcall.connectors.sources.arrival import Arrival
from rowcall.connectors.sources.companions import Companions, companion_at
from rowcall.connectors.warehouse.stores.revisions import LOADED
from rowcall.contracts.definitions.check import MANIFEST
from rowcall.contracts.parsing.path_dates import path_pattern
from rowcall.flows.run import Run
from rowcall.tasks.batch import Batch, Reload, Turn


def read_manifest(batch: Batch, file: Arrival, manifests: Companions | None) -> Figures | None:
    """The figures of a file's manifest, or None if no check can use any. Raises if the file must wait for it."""
    return None if manifests is None else _read(batch, manifests.pattern, lambda: manifests.of(file))


def read_shared_manifest(run: Run, closing: Batch) -> Figures | None:
    """The figures of the one manifest that the parts of a snapshot share, if they do."""
    source, pattern = closing.source, closing.source.manifest
    if pattern is None or not source.parts_share_manifest or isinstance(closing.mode, Reload | Turn):
        return None
    time, timezone = closing.revision.occurred_at, closing.settings.timezone
    return _read(closing, pattern, lambda: companion_at(run.definitions.root, source, pattern, time, timezone))


def _read(batch: Batch, pattern: str, find: Callable[[], Arrival | None]) -> Figures | None:
    """A file that was loaded before needs no manifest: it may be gone, or under a fixed name be a later file's."""
    was_loaded = batch.revision.state == LOADED
    if was_loaded and not path_pattern(pattern).is_dated and "*" not in pattern:
        return None
    if (manifest := find()) is None:
        if was_loaded or batch.force:
            return None
        message = "No file at the source's `manifest` goes with this one, so it may not be whole."
        raise UnfinishedFileError.of("manifest_missing", f"{message} Have it sent, or load this one with `--force`.")
    bounds = (bound for check in batch.source.checks for bound in check.bounds.values())
    if not (wanted := [bound.name for bound in bounds if bound.origin == MANIFEST]):
        return None
    with (folder := Scratch()):
        return manifest_figures(manifest.location.fetch(folder.path), manifest.name, batch.source, wanted)
