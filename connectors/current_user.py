"""The name of the system's user, which is recorded with a correction, an erasure or a hold."""

import getpass


def user_name() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return None
