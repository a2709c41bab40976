"""Tells another machine where a file is, without telling it any secret."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rowcall.connectors.sources.arrival import Arrival, Location
from rowcall.connectors.sources.files import LocalFile
from rowcall.contracts.definitions.settings import from_environment
from rowcall.contracts.definitions.source import Source

_PUBLIC_OPTIONS = ("endpoint_url", "region_name")
_is_variable = re.compile(r"(?:Bearer |Basic )?\$\{\w+\}").fullmatch


@dataclass(frozen=True)
class Address:
    path: str
    url: str | None = None
    """None for a file on a disk."""
    options: dict[str, Any] = field(default_factory=dict)
    """The `storage_options` as declared, so that the other machine fills in its own variables."""

    def location(self) -> Location:
        if self.url is None:
            return LocalFile(Path(self.path))
        from rowcall.connectors.sources.remote import RemoteFile, Server

        return RemoteFile(Server(Path(), self.url, from_environment(self.options)), self.path)


def address_of(arrival: Arrival, source: Source) -> Address | None:
    """None if reaching the file takes what only this machine may have: a written-out secret, or a known host key."""
    if isinstance(location := arrival.location, LocalFile):
        return Address(str(location.path.absolute()))
    from rowcall.connectors.sources.remote import RemoteFile

    if not isinstance(location, RemoteFile) or location.server.kind == "sftp":
        return None
    # A name leaves out the URL's login and query, and has `${NAME}` in the place of any other secret.
    has_secret = re.search("[@?]", location.server.url + location.path) or "${" in arrival.name
    if has_secret or not _is_public(source.storage_options):
        return None
    return Address(location.path, arrival.name, source.storage_options)


def _is_public(value: object, name: str = "") -> bool:
    if isinstance(value, dict):
        return all(_is_public(item, key) for key, item in value.items())
    if isinstance(value, str):
        return bool(_is_variable(value)) or (name in _PUBLIC_OPTIONS and not re.search("[@?]", value))
    return isinstance(value, bool | None) or name == "timeout"
