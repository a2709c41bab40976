"""Who made a correction or placed a hold."""

import getpass


def user_name() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return None
