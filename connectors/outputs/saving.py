"""Writing a file at a path that the user named."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rowcall.connectors.workspace_files.replacing import replacing
from rowcall.contracts.errors import RowcallError


@contextmanager
def saving(path: Path, make_private: bool = False) -> Iterator[Path]:
    """Give a draft that will replace the path. A failure to write is reported by the path's name, not the draft's."""
    try:
        with replacing(path, make_private) as draft:
            yield draft
    except OSError as error:
        raise RowcallError.of("file_unwritable", f"Cannot write {path}: {error.strerror or error}.") from error
