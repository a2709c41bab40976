"""The output folder: whose it is, what each file was made from, and replacing a file in one step."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Any

from rowcall.contracts.definitions.settings import Settings, from_environment
from rowcall.contracts.errors import UsageError
from rowcall.contracts.files import replacing

ANALYTICS_FILE = "analytics.duckdb"
_MARKER = ".rowcall-output.json"


class OutputFolder:
    def __init__(self, root: Path, settings: Settings) -> None:
        self.path = root / Path(from_environment(os.environ.get("ROWCALL_OUTPUT") or settings.output)).expanduser()
        self.owner: str | None = None
        self.files: dict[str, dict[str, Any]] = {}
        """Of each: the `stamp` of what it was made from, its `state` on disk, and what its writer noted."""
        self._lock = Lock()

    def claim(self, warehouse_id: str) -> None:
        marker = self.path / _MARKER
        try:
            recorded: Any = (
                json.loads(marker.read_bytes()) if marker.exists() else {"warehouse": warehouse_id, "files": {}}
            )
            self.owner, self.files = (
                recorded["warehouse"],
                {name: dict(each) for name, each in recorded["files"].items()},
            )
        except (ValueError, LookupError, TypeError, AttributeError):
            self.owner = None
        if self.owner != warehouse_id:
            message = (
                f"Another warehouse wrote {self.path}. Set `output` or ROWCALL_OUTPUT to another folder, or delete"
                " that one."
            )
            raise UsageError.of("output_folder_taken", message)

    def is_current(self, name: str, stamp: str) -> bool:
        return self.files.get(name, {}).get("stamp") == stamp and (self.path / name).exists()

    def is_as_written(self, name: str) -> bool:
        """Anyone may have opened it to write."""
        return (self.path / name).exists() and self.files.get(name, {}).get("state") == self._state(name)

    def _state(self, name: str) -> str:
        stat = (self.path / name).stat()
        return f"{stat.st_size}:{stat.st_mtime_ns}"

    def keep_only(self, names: set[str]) -> None:
        """A file that is no longer declared would go stale, and might hold values that are now restricted."""
        for name in self.files.keys() - names:
            if (self.path / name).resolve().is_relative_to(self.path.resolve()):
                (self.path / name).unlink(missing_ok=True)
            del self.files[name]
            self._save()

    @contextmanager
    def replacing(self, name: str, stamp: str) -> Iterator[tuple[Path, dict[str, Any]]]:
        """Gives the draft, and the facts to keep with the file."""
        facts: dict[str, Any] = {"stamp": stamp}
        with self._lock:
            if not (self.path / _MARKER).exists():
                self._save()
        with replacing(self.path / name) as draft:
            yield draft, facts
        with self._lock:
            self.files[name] = facts | {"state": self._state(name)}
            self._save()

    def _save(self) -> None:
        with replacing(self.path / _MARKER) as draft:
            draft.write_text(
                json.dumps({"warehouse": self.owner, "files": self.files}),
                encoding="utf-8",
            )
