"""Telling that a disk is full, whichever library found it out."""

import errno
import os

from rowcall.contracts.errors import RowcallError

_REASONS = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT))


def full_disk_reason(error: BaseException | None) -> str | None:
    """The system's words for a full disk or quota, if the error holds them. Polars and DuckDB give no error number."""
    return next((reason for reason in _REASONS if reason in str(error)), None)


def disk_full(folder: str, remedy: str) -> RowcallError:
    return RowcallError.of("disk_full", f"The disk that holds {folder} is full. {remedy}")
