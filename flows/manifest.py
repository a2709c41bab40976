"""Fetches the manifest of a file that is about to be loaded."""

from rowcall.connectors.readers.block import UnfinishedFileError
from rowcall.connectors.readers.figures import Figures, manifest_figures
from rowcall.connectors.scratch import Scratch
from rowcall.connectors.sources.arrival import Arrival
from rowcall.connectors.sources.companions import Companions
from rowcall.connectors.warehouse.stores.revisions import LOADED
from rowcall.contracts.definitions.check import MANIFEST
from rowcall.contracts.parsing.path_dates import path_pattern
from rowcall.tasks.batch import Batch


def read_manifest(batch: Batch, file: Arrival, manifests: Companions | None) -> Figures | None:
    """The figures of a file's manifest, or None if no check can use any. Raises if the file must wait for it.

    A file that was loaded before needs none: its manifest may be gone, or under a fixed name be a later file's.
    """
    if manifests is None:
        return None
    was_loaded, pattern = batch.revision.state == LOADED, path_pattern(manifests.pattern)
    if was_loaded and not pattern.is_dated and "*" not in pattern.text:
        return None
    if (manifest := manifests.of(file)) is None:
        if was_loaded or batch.force:
            return None
        message = "No file at the source's `manifest` goes with this one, so it may not be whole."
        raise UnfinishedFileError.of("manifest_missing", f"{message} Have it sent, or load this one with `--force`.")
    bounds = (bound for check in batch.source.checks for bound in check.bounds.values())
    if not (wanted := [bound.name for bound in bounds if bound.origin == MANIFEST]):
        return None
    with (folder := Scratch()):
        return manifest_figures(manifest.location.fetch(folder.path), manifest.name, batch.source, wanted)
