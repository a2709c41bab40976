"""A source's archive: a folder or URL with a compressed, private copy of each content that was loaded."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from rowcall.connectors.disks import full_disk_reason
from rowcall.connectors.sources.arrival import Arrival, Stat, UnreachableError
from rowcall.connectors.workspace_files.replacing import replacing
from rowcall.contracts.definitions.settings import from_environment
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.errors import FileRefusedError

_CHUNK_BYTES = 2**20
_MOST_NAME_CHARACTERS = 100


def copy_name(file: str, digest: str) -> str:
    """The name of a content's copy: the start of its digest, and as much of its file's name as is safe anywhere."""
    name = re.sub(r"[^A-Za-z0-9._-]+", "_", PurePosixPath(file).name)
    return f"{digest[:16]}-{name[-_MOST_NAME_CHARACTERS:]}.zst"


class Archive:
    """The copies of one source, in a folder of its name."""

    def __init__(self, root: Path, source: Source) -> None:
        self.root, self.source = root, source
        self.shown = f"{str(source.archive).rstrip('/')}/{source.id}"
        place = from_environment(self.shown)
        self.folder = root / Path(place).expanduser()
        self.server: Any = self._server(place) if "://" in place else None
        if self.server:
            self.shown = re.sub("://[^/]*@", "://", self.shown)

    def _server(self, url: str) -> Any:
        from rowcall.connectors.sources.remote import Server

        # The source's credentials are for its own server alone.
        is_same = urlsplit(url)[:2] in (urlsplit(from_environment(path))[:2] for path in self.source.path)
        options = self.source.archive_options or (self.source.storage_options if is_same else {})
        return Server(self.root, url, from_environment(options))

    @cached_property
    def names(self) -> set[str]:
        """The copies that it holds."""
        with self._explained():
            if self.server is None:
                return {path.name for path in self.folder.iterdir()} if self.folder.exists() else set()
            return {PurePosixPath(path).name for path in self.server.call(self._listed)}

    def without_copies(self, arrivals: list[Arrival]) -> list[Arrival]:
        """Leaves out the copies, which the source's path may match too. Raises if the archive cannot be listed."""
        copies = {(self.source.id, name) for name in self.names}
        return [arrival for arrival in arrivals if PurePosixPath(arrival.name).parts[-2:] not in copies]

    def _listed(self, files: Any) -> list[str]:
        with suppress(FileNotFoundError):
            return list(files.ls(self.server.path, detail=False))
        return []

    def keep(self, path: Path, file: str, digest: str, scratch: Path) -> None:
        """Stores a copy of the content at `path`, unless there is one."""
        if (name := copy_name(file, digest)) in self.names:
            return
        folder = scratch if self.server else self.folder
        with self._explained():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with replacing(folder / name, make_private=True) as draft:
                if _copied(path, draft, compresses=True) != digest:
                    raise FileRefusedError.of(
                        "file_changed", "The file changed while it was read. The next run loads it."
                    )
            if self.server:
                self.server.call(partial(self._upload, folder / name))
        self.names.add(name)

    def _upload(self, copy: Path, files: Any) -> None:
        target = f"{self.server.path}/{copy.name}"
        if self.server.kind == "s3":
            # An object appears whole, and is private unless its bucket says otherwise.
            files.put_file(str(copy), target)
            return
        files.makedirs(self.server.path, exist_ok=True)
        if self.server.kind == "sftp":
            files.ftp.chmod(self.server.path, 0o700)
        files.put_file(str(copy), f"{target}.part")
        files.mv(f"{target}.part", target)

    def fetch(self, name: str, scratch: Path) -> Path:
        """Unpacks a copy into the scratch folder."""
        packed, unpacked = (scratch if self.server else self.folder) / name, scratch / "archived"
        with self._explained(f"the copy {name} is damaged"):
            if self.server:
                self.server.call(lambda files: files.get_file(f"{self.server.path}/{name}", str(packed)))
            if not packed.stat().st_size:
                # It would unpack as a file with no rows.
                raise OSError
            _copied(packed, unpacked, compresses=False)
        return unpacked

    @contextmanager
    def _explained(self, otherwise: str = "no reason was given") -> Iterator[None]:
        try:
            yield
        except (OSError, UnreachableError) as error:
            if full_disk_reason(error):
                raise
            reason = error.reason if isinstance(error, UnreachableError) else error.strerror or otherwise
            message = f"Cannot use the archive {self.shown} ({reason}). Check the source's `archive`."
            raise FileRefusedError.of("archive_unusable", message) from None


@dataclass(frozen=True)
class ArchivedFile:
    archive: Archive
    name: str

    def stat(self) -> Stat:
        return Stat(None, None, None)

    def fetch(self, folder: Path) -> Path:
        return self.archive.fetch(self.name, folder)


def _copied(source: Path, target: Path, compresses: bool) -> str:
    """Compresses a file or unpacks one. Returns the digest of its plain content."""
    import pyarrow as pa

    digest = hashlib.sha256()
    with (
        pa.input_stream(source, compression=None if compresses else "zstd") as reader,
        pa.output_stream(target, compression="zstd" if compresses else None) as writer,
    ):
        while chunk := reader.read(_CHUNK_BYTES):
            digest.update(chunk)
            writer.write(chunk)
    return digest.hexdigest()
