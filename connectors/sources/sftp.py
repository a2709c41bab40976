"""Connects over SFTP, adding what fsspec lacks: checking the host's key, time limits, and closing the connection."""

import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import fsspec
import paramiko

from rowcall.connectors import PRIVATE_FOLDER

_SILENCE_SECONDS = 60


def connect(url: str, options: dict[str, Any], root: Path, connections: ExitStack) -> tuple[Any, str]:
    """Return the SFTP file system and the URL's path. `connections` closes the connection, even if its login fails."""

    def transport(*arguments: Any, **keywords: Any) -> Any:
        return connections.enter_context(paramiko.Transport(*arguments, **keywords))

    seconds = float(options.get("timeout") or _SILENCE_SECONDS)
    settings = {
        "host_key_policy": _TrustOnFirstUse(root / PRIVATE_FOLDER / "known_hosts"),
        "transport_factory": transport,
        **options,
        "timeout": seconds,
    }
    # The path is kept from fsspec, which would take a `?` in it for a query.
    address = f"{urlsplit(url).scheme}://{urlsplit(url).netloc}"
    # Paramiko has no time limit for the start of SFTP after the login.
    hang_up = threading.Timer(seconds, connections.close)
    hang_up.start()
    try:
        files, _ = fsspec.url_to_fs(address, skip_instance_cache=True, **settings)
    finally:
        hang_up.cancel()
    files.ftp.get_channel().settimeout(seconds)
    return files, url[len(address) :]


class _TrustOnFirstUse(paramiko.MissingHostKeyPolicy):  # type: ignore[misc]
    """Remembers a host's first key and refuses any other, like OpenSSH's `accept-new`."""

    def __init__(self, remembered: Path) -> None:
        self.remembered = remembered

    def missing_host_key(self, client: Any, hostname: str, key: Any) -> None:
        files = [path for path in (self.remembered, Path("~/.ssh/known_hosts").expanduser()) if path.exists()]
        entries = (paramiko.HostKeys(str(path)).lookup(hostname) or {} for path in files)
        known = [host_key for entry in entries for host_key in entry.values()]
        if known and key not in known:
            raise paramiko.BadHostKeyException(hostname, key, known[0])
        if not known:
            self.remembered.parent.mkdir(mode=0o700, exist_ok=True)
            with self.remembered.open("a", encoding="ascii") as file:
                file.write(f"{hostname} {key.get_name()} {key.get_base64()}\n")
