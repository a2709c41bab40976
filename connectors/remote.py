"""Files on S3, SFTP, HTTP and whatever else fsspec reaches."""

import re
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import fsspec
import tenacity

from rowcall.connectors import web
from rowcall.connectors.files import Arrival, Stat, as_glob, date_in
from rowcall.contracts.definitions.settings import from_environment
from rowcall.contracts.definitions.source import DATE, Source
from rowcall.contracts.errors import FileRefusedError

Result = TypeVar("Result")

ATTEMPTS = 4
_EXTRAS = {"s3": "s3", "s3a": "s3", "sftp": "sftp", "ssh": "sftp", "http": "http", "https": "http"}
_CONTENT_MARKS = ("ETag", "etag", "Digest", "Content-MD5", "md5Hash")
_TIME_MARKS = ("LastModified", "Last-Modified", "last_modified", "mtime", "updated")


def remote_arrivals(root: Path, declared: str, source: Source) -> Iterator[Arrival]:
    url = from_environment(declared)
    scheme, host = urlsplit(url).scheme, urlsplit(url).netloc.rpartition("@")[2]
    server = Server(root, url, from_environment(source.storage_options))
    is_web = _EXTRAS.get(scheme) == "http"
    pattern = server.call(lambda _: server.path)
    if re.search(r"[*\[]" if is_web else r"[*?\[]", pattern) or DATE in pattern:
        found = server.call(lambda files: files.glob(as_glob(pattern), detail=True))
        paths = [path for path, details in found.items() if details.get("type") != "directory"]
    else:
        paths = [pattern] if server.call(lambda files: _exists(files, pattern)) else []
    for path in paths:
        inside = urlsplit(path).path if is_web else path.removeprefix(host)
        yield Arrival(
            _without_secrets(f"{scheme}://{host}{inside}", declared), date_in(pattern, path), RemoteFile(server, path)
        )


def _exists(files: Any, path: str) -> bool:
    """fsspec's own `exists` answers no to every error, which would pass off an outage as an empty inbox."""
    try:
        return bool(files.info(path).get("type") != "directory")
    except FileNotFoundError as error:
        if error.__cause__ is None or getattr(error.__cause__, "status", None) == 404:
            return False
        raise


def _without_secrets(name: str, declared: str) -> str:
    for reference in re.findall(r"\$\{\w+\}", declared):
        value = from_environment(reference)
        if value and "://" not in value and re.search(r"(?i)token|secret|key|pass|sig", reference):
            name = name.replace(value, reference)
    return name


class Server:
    """Stays connected for as long as one of its files is held."""

    def __init__(self, root: Path, url: str, options: dict[str, Any]) -> None:
        self.root, self.url, self.options = root, url, options
        self.files: Any = None
        self.path = ""
        self._connections = ExitStack()
        weakref.finalize(self, self._connections.close)

    def call(self, work: Callable[[Any], Result]) -> Result:
        """Tries again after faults that may pass. No message quotes the error, which may hold a secret."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=tenacity.wait_exponential(multiplier=0.25),
            reraise=True,
        )
        try:
            # Not `retrying(work)`, whose reference cycle would keep the connection open until a garbage collection.
            for attempt in retrying:
                with attempt:
                    result = self._attempt(work)
            return result
        except ImportError as error:
            extra = _EXTRAS.get(urlsplit(self.url).scheme)
            advice = f"Install Rowcall with its `{extra}` extra." if extra else "Install its fsspec package."
            raise FileRefusedError.of(
                "source_unreachable", f"This kind of URL needs another package. {advice}"
            ) from error
        except Exception as error:
            cause = error.__cause__ or error
            status = f" {status}" if (status := getattr(cause, "status", None)) else ""
            advice = "A later run may work." if _may_pass(error) else "Check the source's `path` and `storage_options`."
            message = f"Cannot reach the source's files ({type(cause).__name__}{status}). {advice}"
            raise FileRefusedError.of("source_unreachable", message) from None

    def _options(self) -> dict[str, Any]:
        if _EXTRAS.get(urlsplit(self.url).scheme) != "sftp":
            return self.options
        from rowcall.connectors.sftp import sftp_options

        return sftp_options(self.root, self._connections) | self.options

    def _attempt(self, work: Callable[[Any], Result]) -> Result:
        try:
            if self.files is None:
                self.files, self.path = fsspec.core.url_to_fs(self.url, skip_instance_cache=True, **self._options())
            return work(self.files)
        except Exception:
            self.files = None
            self._connections.close()
            raise


def _may_pass(error: BaseException) -> bool:
    cause = error.__cause__ or error
    if status := getattr(cause, "status", None):
        return bool(status in (408, 429) or status >= 500)
    names = " ".join(kind.__name__ for each in (error, cause) for kind in type(each).__mro__)
    if re.search("Permission|Authentication|Credentials|HostKey|SSL|Certificate|Value|Type|Import", names):
        return False
    return bool(re.search("Connection|Timeout|Disconnected|Payload|EOF|SSHException", names))


@dataclass(frozen=True)
class RemoteFile:
    server: Server
    path: str

    def stat(self) -> Stat:
        details = self.server.call(self._details)
        marks = [str(details[key]) for key in (*_CONTENT_MARKS, *_TIME_MARKS) if details.get(key)]
        moment = next((details[key] for key in _TIME_MARKS if details.get(key)), None)
        return Stat(":".join([str(details.get("size")), *marks]) if marks else None, _seconds(moment))

    def _details(self, files: Any) -> dict[str, Any]:
        files.invalidate_cache()
        return dict(files.info(self.path))

    def fetch(self, folder: Path) -> Path:
        copy = folder / "download"
        self.server.call(lambda files: files.get_file(self.path, str(copy)))
        return copy


def _seconds(moment: object) -> float | None:
    if isinstance(moment, str):
        return web.timestamp_of(moment)
    return moment.timestamp() if isinstance(moment, datetime) else moment if isinstance(moment, float | int) else None
