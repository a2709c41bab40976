"""Reading the options that several commands share."""

from datetime import timedelta

from rowcall.contracts.definitions.source import duration
from rowcall.contracts.errors import UsageError


def duration_option(flag: str, given: object) -> timedelta:
    """Parse an option such as `10m`, or raise a usage error that names its flag."""
    try:
        return duration(given)
    except ValueError as error:
        raise UsageError.of("invalid_usage", f"For `{flag}`, {error}.") from None
