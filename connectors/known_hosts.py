"""SFTP host keys. fsspec would trust any key on every connection."""

from pathlib import Path
from typing import Any

import paramiko


class TrustOnFirstUse(paramiko.MissingHostKeyPolicy):  # type: ignore[misc]
    """Like OpenSSH's `accept-new`: a host's first key is remembered, and any other is refused."""

    def __init__(self, remembered: Path) -> None:
        self.remembered = remembered

    def missing_host_key(self, client: Any, hostname: str, key: Any) -> None:
        files = [path for path in (self.remembered, Path("~/.ssh/known_hosts").expanduser()) if path.exists()]
        known = [each for path in files for each in (paramiko.HostKeys(str(path)).lookup(hostname) or {}).values()]
        if known and key not in known:
            raise paramiko.BadHostKeyException(hostname, key, known[0])
        if not known:
            self.remembered.parent.mkdir(mode=0o700, exist_ok=True)
            with self.remembered.open("a", encoding="ascii") as file:
                file.write(f"{hostname} {key.get_name()} {key.get_base64()}\n")
