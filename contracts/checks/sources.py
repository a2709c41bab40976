"""Finds the mistakes in a source's mappings, paths, checks and schedule."""

import re
from collections.abc import Iterator

from rowcall.contracts.checks.file_checks import check_file_checks
from rowcall.contracts.definitions.model import Mistake, Mistakes
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.errors import suggestion
from rowcall.contracts.mappings.mapping import Mapping
from rowcall.contracts.parsing.path_dates import PLACEHOLDER, path_pattern


def check_source(source: Source, mapping_ids: list[str], mappings: dict[str, Mapping]) -> Mistakes:
    """`mapping_ids` names all the mappings, and `mappings` has those with no mistakes."""
    for index, name in enumerate(source.mappings):
        if name not in mapping_ids:
            message = f"There is no mapping `{name}`. {suggestion(name, mapping_ids)}"
            yield Mistake(("mappings", index), "unknown_mapping", message)
        elif name in source.mappings[:index]:
            yield Mistake(("mappings", index), "invalid_value", f"`{name}` is listed twice.")
    if not source.path or not all(source.path):
        yield Mistake(("path",), "invalid_value", "Write where the files arrive, such as inbox/*.csv.")
    for path in source.path:
        yield from (Mistake(("path",), "invalid_value", message) for message in path_mistakes(path))
    if len({path_pattern(path).is_dated for path in source.path}) > 1:
        yield Mistake(("path",), "invalid_value", "Either every path has {date} or none has.")
    yield from (
        Mistake(("manifest",), "invalid_value", message)
        for message in _companion_mistakes(source, source.manifest, "manifest")
    )
    yield from (Mistake(("parts",), "invalid_value", message) for message in _parts_mistakes(source))
    if mappings.keys() >= set(source.mappings):
        datasets = [mappings[name].dataset for name in source.mappings]
        yield from check_file_checks(source, {dataset.id: dataset for dataset in datasets})
    cron_field = r"[\w*/,?#-]+"
    if source.schedule and not re.fullmatch(rf"@\w+|{cron_field}(?: +{cron_field}){{4}}", source.schedule.strip()):
        yield Mistake(("schedule",), "invalid_value", 'Write five cron fields, such as "0 2 * * *".')


def _parts_mistakes(source: Source) -> Iterator[str]:
    if source.parts and source.mode != "snapshot":
        yield "Only a snapshot has parts. Set `mode: snapshot`, or leave `parts` out."
    elif source.parts and not source.has_dated_paths:
        yield "The parts of a snapshot are known by their date, and the source's `path` has none. Put {date} in it."
    elif source.marker and not path_pattern(source.marker).is_dated:
        yield "`complete_when` needs a {date}, or one file would say that every snapshot is complete."
    else:
        yield from _companion_mistakes(source, source.marker, "marker")


def _companion_mistakes(source: Source, path: str | None, noun: str) -> Iterator[str]:
    if path is None:
        return
    yield from path_mistakes(path)
    pattern = path_pattern(path)
    if path in source.path:
        yield f"This is the source's `path`. A {noun} is another file."
    elif pattern.is_dated and not source.has_dated_paths:
        yield f"A {noun} is found by its file's date, and the source's `path` has none."
    elif pattern.has_time and not all(path_pattern(path).has_time for path in source.path):
        yield "This has a time of day, which the source's `path` lacks. Write `*` for it."


def path_mistakes(path: str) -> Iterator[str]:
    """What is wrong with the placeholders of a path, or of a companion's."""
    if unknown := re.search(r"\{[\w%:,. -]*\}", PLACEHOLDER.sub("", re.sub(r"\$\{\w+\}|\[\{\]", "", path))):
        advice = "Write {date}, or a form such as {date:%Y-%m}. For a counter write `*`, and for a brace `[{]`."
        yield f"`{unknown[0]}` is not a placeholder. {advice}"
    yield from path_pattern(path).mistakes()
    if path.startswith("http") and path_pattern(path).has_time and PLACEHOLDER.search(path.partition("?")[2]):
        yield "A time of day can only be found on an index page, so the date cannot be in the URL's query."
