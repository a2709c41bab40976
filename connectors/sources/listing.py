"""Finding a source's files on a server.

fsspec's `glob` and `exists` are avoided: they treat any error as "no such file", which would hide an outage.
"""

import logging
import posixpath
import re
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from fsspec.utils import glob_translate

from rowcall.connectors.sources.arrival import WILDCARD, Arrival
from rowcall.connectors.sources.remote import RemoteFile, Server, http_status, unreachable
from rowcall.contracts.definitions.settings import from_environment
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.digests import digest
from rowcall.contracts.parsing.path_dates import PLACEHOLDER, PathDate, path_pattern

log = logging.getLogger("rowcall")

# Object stores are not listed: they have no real folders, so a "folder" disappears when it holds no file.
_SCHEMES_WITH_FOLDERS = ("sftp", "ssh", "ftp", "smb", "http", "https")
_DAY_WITH_NO_FILE = date(1900, 1, 1)
_FOUND, _MISSING, _GONE = 200, 404, 410
_ABOUT_THE_REQUEST = (400, 401, 403, 404, 405, 410, 422)


def remote_arrivals(root: Path, declared: str, source: Source, days: Sequence[date]) -> Iterator[Arrival]:
    url = from_environment(declared)
    scheme, host = urlsplit(url).scheme, urlsplit(url).netloc.rpartition("@")[2]
    server = Server(root, url, from_environment(source.storage_options))
    dates = _on_web(server, days) if server.kind == "http" else server.call(partial(_in_folders, server))
    for path, day in dates.items():
        if server.kind == "http":
            inside = urlsplit(path).path + _query_label(declared, source, day)
        else:
            inside = path.removeprefix(host)
        yield Arrival(_without_secrets(f"{scheme}://{host}{inside}", declared), day, RemoteFile(server, path))


def _query_label(declared: str, source: Source, day: PathDate | None) -> str:
    """A suffix that tells apart files whose URLs differ only in their queries, which may hold secrets."""
    url = from_environment(declared)
    others = (from_environment(other) for other in source.path if other != declared)
    has_twin = any(other.partition("?")[0] == url.partition("?")[0] for other in others)
    return (f"#{day}" if PLACEHOLDER.search(urlsplit(url).query) else "") + (
        f"#{digest(declared)[:8]}" if has_twin else ""
    )


def _without_secrets(name: str, declared: str) -> str:
    for reference in re.findall(r"\$\{\w+\}", declared):
        value = from_environment(reference)
        if value and "://" not in value and re.search(r"(?i)token|secret|key|pass|sig", reference):
            name = name.replace(value, reference)
    return name


def _in_folders(server: Server, files: Any) -> dict[str, PathDate | None]:
    """The files that fit the server's path, each with its date."""
    pattern = path_pattern(server.path)
    if WILDCARD.search(pattern.glob):
        return {path: pattern.date_in(path) for path in _matching(server, pattern.glob)}
    try:
        return {} if files.info(server.path).get("type") == "directory" else {server.path: None}
    except FileNotFoundError as error:
        if error.__cause__:
            raise
    if _has_folders(server):
        # The file may not have arrived yet, but its folder must exist. This call raises if it does not.
        files.info(posixpath.dirname(server.path))
    return {}


def _has_folders(server: Server) -> bool:
    return urlsplit(server.url).scheme in _SCHEMES_WITH_FOLDERS


def _matching(server: Server, pattern: str) -> Iterator[str]:
    """Yield the files that match the pattern. Only folders that can match are listed, as others may be forbidden."""
    # An IPv6 host's brackets are no wildcard.
    wildcard = WILDCARD.search(pattern, pattern.index("/", len("https://")) if server.kind == "http" else 0)
    assert wildcard is not None
    top = pattern[: pattern.rfind("/", 0, wildcard.start()) + 1]
    parts = pattern.removeprefix(top).split("/")
    deepest = parts.index("**") + 1 if "**" in parts else len(parts) - 1

    def fits(path: list[str], pattern_parts: list[str]) -> bool:
        return bool(re.match(glob_translate("/".join(pattern_parts)), "/".join(path)))

    folders = [top]
    while folders:
        folder = folders.pop()
        for entry in _entries(server, folder, stem=pattern[len(top) : wildcard.start()] if folder == top else ""):
            name = entry["name"].partition("?")[0] if server.kind == "http" else entry["name"]
            path = name.removeprefix(top).rstrip("/").split("/")
            # An index page also links to itself and to its parents.
            if not name.startswith(folder) or name == folder or {"", ".", ".."} & set(path):
                continue
            if entry["type"] != "directory":
                if fits(path, parts):
                    yield entry["name"]
            elif fits(path, parts[: min(len(path), deepest)]):
                folders.append(f"{name.rstrip('/')}/")


def _entries(server: Server, folder: str, stem: str) -> list[dict[str, Any]]:
    try:
        if server.kind == "s3" and stem:
            # Have S3 filter by prefix, since the credentials may not allow listing the whole folder.
            return list(server.files.find(folder, maxdepth=1, withdirs=True, detail=True, prefix=stem).values())
        return list(server.files.ls(folder, detail=True))
    except FileNotFoundError as error:
        # An error with a `__cause__` means that the bucket itself is missing.
        if _has_folders(server) or error.__cause__:
            raise
        return []


def _on_web(server: Server, days: Sequence[date]) -> dict[str, PathDate | None]:
    """The URLs that match the source's URL, each with its date. Wildcards count in the path, but not in the query."""
    url, parts = server.url, urlsplit(server.url)
    if WILDCARD.search(parts.path) or path_pattern(url).has_time:
        return server.call(partial(_linked, server))
    if not PLACEHOLDER.search(url):
        return {url: None} if server.call(partial(_status, url, (_MISSING,))) == _FOUND else {}
    is_indexable = not PLACEHOLDER.search(parts.query)
    return (is_indexable and server.call(partial(_linked_if_indexed, server))) or _by_date(server, days)


def _linked(server: Server, _files: Any) -> dict[str, PathDate | None]:
    """The files that the index pages link to. A link with no query of its own gets that of the source's URL."""
    address, mark, query = server.url.partition("?")
    pattern = path_pattern(address)
    return {
        link if "?" in link else link + mark + query: pattern.date_in(link.partition("?")[0])
        for link in _matching(server, pattern.glob)
    }


def _linked_if_indexed(server: Server, files: Any) -> dict[str, PathDate | None]:
    try:
        return _linked(server, files)
    except Exception as error:
        if _status_of(error) not in _ABOUT_THE_REQUEST:
            raise
        return {}


def _by_date(server: Server, days: Sequence[date]) -> dict[str, PathDate | None]:
    """Ask for each day's file, or each month's, in each spelling of its date."""
    pattern = path_pattern(server.url)
    wanted = list(dict.fromkeys(map(pattern.date_of, days)))
    if wanted and wanted[0].days > 1:
        # A month's file may come long after the month has ended.
        wanted.insert(0, pattern.date_of(wanted[0].start.date() - timedelta(days=1)))

    def ask(url: str) -> int:
        return server.call(partial(_status, url, _ABOUT_THE_REQUEST))

    dates: dict[str, PathDate | None] = {}
    refusals: list[tuple[PathDate, int, str, int]] = []
    for day in wanted:
        for spelling, url in enumerate(pattern.spellings(day.start.date())):
            if (status := ask(url)) == _FOUND:
                dates[url] = day
                break
            if status not in (_MISSING, _GONE):
                refusals.append((day, spelling, url, status))
    if refusals and not dates:
        raise unreachable(f"it answered HTTP {refusals[0][-1]}")
    # S3 and others refuse a missing file. A status unlike that of a surely missing day means a real, unreadable file.
    usual = [ask(url) for url in pattern.spellings(_DAY_WITH_NO_FILE) if refusals]
    for day, spelling, url, status in refusals:
        if status != usual[spelling] and day not in dates.values():
            dates[url] = day
    if days and not dates:
        log.info("No index page names a file, and the server has none for %s to %s", days[0], days[-1])
    return dates


def _status(url: str, expected: Sequence[int], files: Any) -> int:
    """Ask for a URL, and return 200 or one of the expected statuses. Any other answer is raised."""
    try:
        files.info(url)
    except FileNotFoundError as error:
        if (status := _status_of(error)) not in expected:
            raise
        return status
    return _FOUND


def _status_of(error: Exception) -> int:
    """The HTTP status behind an error, or 0 where there was no answer."""
    is_plain_absence = isinstance(error, FileNotFoundError) and error.__cause__ is None
    return _MISSING if is_plain_absence else http_status(error) or 0
