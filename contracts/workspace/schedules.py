"""Checks the sources' cron schedules as Prefect would, without its slow import."""

import re

from rowcall.contracts.definitions.model import Mistake
from rowcall.contracts.errors import Problem
from rowcall.contracts.workspace.loading import Definitions

# Prefect has its own copy of croniter, which takes no random or hashed field and no nearest weekday.
_NOT_IN_PREFECT = re.compile(r"(?i)(^| )[RH]( |$)|[0-9L]W|W[0-9]")
_ADVICE = (
    "Prefect cannot use this. Write the minute (0-59), hour (0-23), day (1-31), month (1-12) and weekday (0-7),"
    ' such as "0 2 * * *".'
)


def schedule_problems(definitions: Definitions) -> list[Problem]:
    return [
        definitions.documents[f"sources/{name}"].problem(Mistake(("schedule",), "invalid_value", _ADVICE))
        for name, source in definitions.sources.items()
        if source.schedule and not _is_usable(source.schedule)
    ]


def _is_usable(schedule: str) -> bool:
    from croniter import croniter

    return bool(croniter.is_valid(schedule)) and not _NOT_IN_PREFECT.search(schedule)
