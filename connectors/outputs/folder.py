"""The output folder: whose it is, what each file was made from, and replacing a file in one step."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Any

from rowcall.connectors import scratch
from rowcall.connectors.disks import disk_full, full_disk_reason
from rowcall.connectors.workspace_files.replacing import replacing
from rowcall.contracts.definitions.settings import Settings, from_environment
from rowcall.contracts.errors import UsageError

ANALYTICS_FILE = "analytics.duckdb"
_MARKER = ".rowcall-output.json"
_LOG_SUFFIXES = (".wal", ".wal.checkpoint", ".wal.recovery")

Copies = Sequence[tuple[str, int]]
"""The copies that led to a warehouse, oldest first: each one's id, and the number of its source's last change."""


class OutputFolder:
    def __init__(self, root: Path, settings: Settings) -> None:
        self.path = root / Path(from_environment(os.environ.get("ROWCALL_OUTPUT") or settings.output)).expanduser()
        self.owner: str | None = None
        self.files: dict[str, dict[str, Any]] = {}
        """For each file: the `stamp` of what it was made from, its `state` on disk, and what its writer noted."""
        self.copies: list[str] = []
        """The copies that led to the owner. They tell it from its source, whose id it keeps."""
        self.last_change = 0
        """The number, in the change log, of the last change that a file here may show."""
        self._lock = Lock()

    def claim(self, warehouse_id: str, copies: Copies, is_dry: bool) -> None:
        """Read the folder's record of its files, and refuse a folder that another warehouse wrote."""
        self.follow_copies(warehouse_id, copies, is_dry)
        if self.owner != warehouse_id:
            raise self._taken("Another warehouse")

    def follow_copies(self, warehouse_id: str, copies: Copies, is_dry: bool) -> None:
        """Hand the folder over to a copy of its warehouse. Of a warehouse and its copies, only one may use it."""
        ids = [copy_id for copy_id, _ in copies]
        self._read_marker(warehouse_id, ids)
        if self.owner != warehouse_id or self.copies == ids:
            return
        if self.copies != ids[: len(self.copies)]:
            raise self._taken("A copy of this warehouse", "Have `warehouse` and ROWCALL_WAREHOUSE name the copy.")
        if self.last_change > copies[len(self.copies)][1]:
            remedy = "This copy lacks what was done since: run `rowcall copy` again, into an empty database."
            raise self._taken("After this copy was made, its source changed and", remedy)
        self.copies = ids
        if not is_dry:
            self._save()

    def _read_marker(self, warehouse_id: str, copies: list[str]) -> None:
        marker = self.path / _MARKER
        unclaimed: Any = {"warehouse": warehouse_id, "copies": copies, "files": {}}
        try:
            recorded = json.loads(marker.read_bytes()) if marker.exists() else unclaimed
            self.files = {name: dict(details) for name, details in recorded["files"].items()}
            self.copies, self.last_change = list(recorded.get("copies", [])), int(recorded.get("last_change", 0))
            self.owner = recorded["warehouse"]
        except (ValueError, LookupError, TypeError, AttributeError):
            self.owner = None

    def _taken(self, writer: str, remedy: str = "") -> UsageError:
        lead = f"{remedy} To go on with this one all the same, set" if remedy else "Set"
        message = (
            f"{writer} wrote {self.path}. {lead} `output` or ROWCALL_OUTPUT to another folder, or delete that one."
        )
        return UsageError.of("output_folder_taken", message)

    def is_current(self, name: str, stamp: str) -> bool:
        return self.is_as_written(name) and self.files[name].get("stamp") == stamp

    def is_as_written(self, name: str) -> bool:
        """Whether nobody has removed, emptied or edited the file since Rowcall wrote it."""
        path = self.path / name
        return path.exists() and self.files.get(name, {}).get("state") == self._state(name) and not stray_logs(path)

    def _state(self, name: str) -> str:
        stat = (self.path / name).stat()
        return f"{stat.st_size}:{stat.st_mtime_ns}"

    def keep_only(self, names: set[str]) -> None:
        """Delete Rowcall's other files. They would go stale, and might hold values that are now restricted."""
        for name in self.files.keys() - names:
            if (self.path / name).resolve().is_relative_to(self.path.resolve()):
                (self.path / name).unlink(missing_ok=True)
            del self.files[name]
            self._save()

    @contextmanager
    def replacing(self, name: str, stamp: str, restricted: Sequence[str] = ()) -> Iterator[tuple[Path, dict[str, Any]]]:
        """Give a draft that will replace the named file, and a dict of details to record with it.

        A file keeps its permissions, but is made private when it gains a `restricted` column, since those who could
        read it were let in without that.
        """
        path, details = self.path / name, dict[str, Any](stamp=stamp, restricted=list(restricted))
        with self._lock:
            if not (self.path / _MARKER).exists():
                self._save()
            shared = self.files.get(name, {}).get("restricted", []) if path.exists() else []
        with self._replacing(path, make_private=not set(restricted) <= set(shared)) as draft:
            yield draft, details
            for log in stray_logs(path):
                log.unlink(missing_ok=True)
        with self._lock:
            self.files[name] = details | {"state": self._state(name)}
            self._save()

    def _save(self) -> None:
        record = {"warehouse": self.owner, "copies": self.copies, "last_change": self.last_change, "files": self.files}
        with self._replacing(self.path / _MARKER) as draft:
            draft.write_text(json.dumps(record), encoding="utf-8")

    @contextmanager
    def _replacing(self, path: Path, make_private: bool = False) -> Iterator[Path]:
        try:
            with replacing(path, make_private) as draft:
                yield draft
        except Exception as error:
            # Sorting an output may also fill the temporary disk, and DuckDB then names its file there.
            if full_disk_reason(error) and scratch.PREFIX not in str(error):
                remedy = "What was loaded is kept. Free some space, and the next run writes the outputs."
                raise disk_full(f"the output folder, {self.path},", remedy) from error
            raise


def stray_logs(path: Path) -> list[Path]:
    """The write-ahead logs left by a program that opened the file to write.

    DuckDB replays them onto whichever file has that name, for every reader.
    """
    return [log for suffix in _LOG_SUFFIXES if (log := path.with_name(path.name + suffix)).exists()]
