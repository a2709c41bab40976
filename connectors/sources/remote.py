"""A connection to a remote source through fsspec (S3, SFTP, HTTP and others), and a file on such a server."""

import re
import threading
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies

import fsspec
import tenacity

from rowcall.connectors.disks import full_disk_reason
from rowcall.connectors.http.client import timestamp_of
from rowcall.connectors.sources.arrival import Stat, UnreachableError
from rowcall.contracts.errors import FileRefusedError, Problem

Result = TypeVar("Result")

ATTEMPTS = 4
# A server may say nothing for minutes while it makes a report.
_HTTP_SILENCE_SECONDS, _HTTP_CONNECT_SECONDS = 300, 30
_EXTRAS = {"s3": "s3", "s3a": "s3", "sftp": "sftp", "ssh": "sftp", "http": "http", "https": "http"}
_CONTENT_MARKS = ("ETag", "etag", "Digest", "Content-MD5", "md5Hash")
_TIME_MARKS = ("LastModified", "Last-Modified", "last_modified", "mtime", "updated")


class Server:
    """A connection to a source's server. It opens on first use, and closes once nothing refers to this object."""

    def __init__(self, root: Path, url: str, options: dict[str, Any]) -> None:
        self.root, self.url, self.options = root, url, options
        self.kind = _EXTRAS.get(urlsplit(url).scheme)
        """`s3`, `sftp` or `http`, which is also the name of the package extra to install. None for other schemes."""
        self.files: Any = None
        self.path = ""
        self._connections = ExitStack()
        # One call at a time: threads that share an SFTP connection would receive each other's responses.
        self._turn = threading.Lock()
        weakref.finalize(self, self._connections.close)

    def call(self, work: Callable[[Any], Result]) -> Result:
        """Call `work` with the file system, retrying temporary errors. No error is quoted, as it may hold a secret."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=tenacity.wait_exponential(multiplier=0.25),
            reraise=True,
        )
        try:
            # Not `retrying(work)`, whose reference cycle would keep the connection open until a garbage collection.
            for attempt in retrying:
                with attempt, self._turn:
                    result = self._attempt(work)
            return result
        except ImportError as error:
            advice = f"Install Rowcall with its `{self.kind}` extra." if self.kind else "Install its fsspec package."
            message = f"This kind of URL needs another package. {advice}"
            raise FileRefusedError.of("source_unreachable", message) from error
        except Exception as error:
            if full_disk_reason(error):
                raise
            raise unreachable(_reason(error), _may_pass(error)) from None

    def _attempt(self, work: Callable[[Any], Result]) -> Result:
        try:
            if self.files is None:
                self.files, self.path = self._connect()
            return work(self.files)
        except Exception:
            self.files = None
            self._connections.close()
            raise

    def _connect(self) -> tuple[Any, str]:
        url, options = self.url, self.options
        if self.kind == "http":
            options = _http_options(options)
        elif (parts := urlsplit(url)).password or (self.kind == "sftp" and parts.username):
            # fsspec would pass on the URL's login without decoding it.
            login = {"username": parts.username, "password": parts.password}
            options = {name: unquote(value) for name, value in login.items() if value} | options
            url = url.replace(parts.netloc, parts.netloc.rpartition("@")[2], 1)
        if self.kind == "sftp":
            from rowcall.connectors.sources import sftp

            return sftp.connect(url, options, self.root, self._connections)
        files, path = fsspec.url_to_fs(url, skip_instance_cache=True, **options)
        return files, path


def _http_options(given: dict[str, Any]) -> dict[str, Any]:
    """Add timeouts and proxy settings. Left alone, aiohttp ignores proxies and ends a download after five minutes."""
    import aiohttp

    options = dict(given)
    seconds = float(options.pop("timeout", None) or _HTTP_SILENCE_SECONDS)
    client = {
        "timeout": aiohttp.ClientTimeout(total=None, sock_connect=_HTTP_CONNECT_SECONDS, sock_read=seconds),
        # Set only with a proxy: it also sends ~/.netrc's passwords, which clash with an Authorization header.
        "trust_env": bool({"http", "https"} & getproxies().keys()),
    }
    return options | {"client_kwargs": client | options.get("client_kwargs", {})}


def unreachable(reason: str, may_pass: bool = False) -> FileRefusedError:
    advice = "A later run may work." if may_pass else "Check the source's `path` and `storage_options`."
    error = UnreachableError(Problem("source_unreachable", f"Cannot reach the source's files ({reason}). {advice}"))
    error.reason = reason
    return error


def http_status(error: BaseException) -> int | None:
    return getattr(error.__cause__ or error, "status", None)


def _reason(error: BaseException) -> str:
    if status := http_status(error):
        return f"it answered HTTP {status}"
    # fsspec reports every HTTP failure as a missing file, with the real error as its cause.
    cause = error.__cause__ or error
    if isinstance(error, TimeoutError) or isinstance(cause, TimeoutError):
        return "it was silent for too long"
    if isinstance(error, PermissionError):
        return "permission is denied"
    return "the folder or file is not there" if isinstance(cause, FileNotFoundError) else type(cause).__name__


def _may_pass(error: BaseException) -> bool:
    """Whether an error may be temporary, so that another try is worth it."""
    if status := http_status(error):
        return status in (408, 429) or status >= 500
    cause = error.__cause__ or error
    names = " ".join(kind.__name__ for raised in (error, cause) for kind in type(raised).__mro__)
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
        fingerprint = ":".join([str(details.get("size")), *marks]) if marks else None
        return Stat(fingerprint, _seconds(moment), details.get("size"), is_from_web=self.server.kind == "http")

    def _details(self, files: Any) -> dict[str, Any]:
        files.invalidate_cache()
        return dict(files.info(self.path))

    def fetch(self, folder: Path) -> Path:
        copy = folder / "download"
        self.server.call(lambda files: files.get_file(self.path, str(copy)))
        return copy


def _seconds(moment: object) -> float | None:
    if isinstance(moment, str):
        return timestamp_of(moment)
    return moment.timestamp() if isinstance(moment, datetime) else moment if isinstance(moment, float | int) else None
