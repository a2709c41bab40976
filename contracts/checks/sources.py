"""Finds the mistakes in a source's mappings, paths and schedule."""

import re

from rowcall.contracts.definitions.model import Mistake, Mistakes
from rowcall.contracts.definitions.source import DATE, Source
from rowcall.contracts.errors import suggestion


def check_source(source: Source, mapping_ids: list[str]) -> Mistakes:
    for index, name in enumerate(source.mappings):
        if name not in mapping_ids:
            message = f"There is no mapping `{name}`. {suggestion(name, mapping_ids)}"
            yield Mistake(("mappings", index), "unknown_mapping", message)
        elif name in source.mappings[:index]:
            yield Mistake(("mappings", index), "invalid_value", f"`{name}` is listed twice.")
    if not source.path or not all(source.path):
        yield Mistake(("path",), "invalid_value", "Write where the files arrive, such as inbox/*.csv.")
    for path in source.path:
        if unknown := re.search(r"\{[\w%:,. -]*\}", re.sub(r"\$\{\w+\}|\{date\}|\[\{\]", "", path)):
            advice = "Only {date} is, for a whole day. For a month or a counter write `*`, and for a brace `[{]`."
            yield Mistake(("path",), "invalid_value", f"`{unknown[0]}` is not a placeholder. {advice}")
    if len({DATE in path for path in source.path}) > 1:
        yield Mistake(("path",), "invalid_value", "Either every path has {date} or none has.")
    cron_field = r"[\w*/,?#-]+"
    if source.schedule and not re.fullmatch(rf"@\w+|{cron_field}(?: +{cron_field}){{4}}", source.schedule.strip()):
        yield Mistake(("schedule",), "invalid_value", 'Write five cron fields, such as "0 2 * * *".')
