"""What fsspec's SFTP lacks: it would trust any host key, and it never closes a connection."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import paramiko

from rowcall.connectors import PRIVATE_FOLDER

_CONNECT_SECONDS = 30


def sftp_options(root: Path, connections: ExitStack) -> dict[str, Any]:
    """Each connection is entered into `connections`, even one whose login then fails."""

    def transport(*arguments: Any, **options: Any) -> Any:
        return connections.enter_context(paramiko.Transport(*arguments, **options))

    policy = _TrustOnFirstUse(root / PRIVATE_FOLDER / "known_hosts")
    return {"host_key_policy": policy, "timeout": _CONNECT_SECONDS, "transport_factory": transport}


class _TrustOnFirstUse(paramiko.MissingHostKeyPolicy):  # type: ignore[misc]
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
