"""Drafts a dataset, a mapping and a source that load a sample file as it is, for `init --from FILE`."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl
import yaml

from rowcall.connectors.readers.encoding import UTF8
from rowcall.contracts.definitions.builtin import BUILT_IN, OWN_TABLES
from rowcall.contracts.definitions.check import CONFLICTING_KEYS
from rowcall.contracts.definitions.source import READING_OPTIONS, Source
from rowcall.contracts.liquid.message import INJECTED, ROW, folded
from rowcall.tasks.checks.warnings import counted, holds_a_table, line_range, lines_of
from rowcall.tasks.draft.dialect import with_dialect
from rowcall.tasks.draft.file_dates import FileDate, inbox_name, sample_date
from rowcall.tasks.draft.identifiers import Identifier, identifiers, is_secret, names_another_party
from rowcall.tasks.draft.names import series_name, series_pattern
from rowcall.tasks.draft.skips import Skip, filter_template, find_skips
from rowcall.tasks.draft.survey import Survey, short_name, survey_sample, unused
from rowcall.tasks.draft.types import KEYS, Guess, proven_options

_NOTE = "# Drafted from a sample. Check the key and the types before the first load; later they may only widen.\n"
_LIQUID_WORDS = re.compile(
    "true|false|nil|null|empty|blank|and|or|contains|not|in|offset|limit|reversed|cols|continue|with|for|as|if|else|required"
)
_ARCHIVE_NOTE = "Archive: the name has no date, so a file may be overwritten. archive/ keeps a copy of each."


def draft(path: Path, given: Source, known: Sequence[Identifier]) -> tuple[dict[str, str], list[str]]:
    """Draft a workspace from a sample: the text of each definition file, and a sentence for each guess.

    `given` has the user's reading options, and `known` the identifiers in use.
    """
    source, name = with_dialect(path, given), _dataset_name(path)
    skips = find_skips(path, source)
    survey = survey_sample(path, source, skips)
    columns, options = list(survey.guesses.values()), _options(survey, source)
    aliases = _aliases(columns)
    paths = {column.header: _path(aliases.get(column.header, column.header)) for column in columns}
    key, subject = _key(survey, name, options), list(identifiers(columns, name, known))
    date = sample_date(path, options.get("dates"))
    pattern = f"inbox/{series_pattern(inbox_name(path), date)}"
    source_file: dict[str, Any] = {"path": pattern, "mappings": [f"load_{name}"], **options}
    if date is None:
        source_file["archive"] = "archive"
    if aliases:
        source_file["aliases"] = {alias: header for header, alias in aliases.items()}
    if spare := list(filter(None, (survey.layout.columns or ())[survey.layout.needed_cells :])):
        source_file["optional_columns"] = spare
    if key:
        # One sample cannot prove a key, so the first file that disproves it is refused.
        source_file["checks"] = [{"measure": CONFLICTING_KEYS, "of": name, "max": 0}]
    dataset = {
        "natural_key": {"strategy": "field", "fields": [key.name]} if key else {"strategy": "row"},
        "fields": [_field(column, options, column is key) for column in columns],
        "adapters": [{"type": "csv"}],
    }
    files = {
        "rowcall.yaml": "timezone: UTC\n",
        f"datasets/{name}.yaml": _NOTE + _nesting_note(columns, name) + _yaml(dataset),
        f"mappings/load_{name}.yaml": _yaml(_mapping(name, columns, paths, skips, subject), flow=False),
        f"sources/{name}.yaml": _yaml(source_file),
    }
    guessed = {option: value for option, value in options.items() if option not in given.model_fields_set}
    notes = [*_date_notes(date), *_reading_notes(survey, guessed), *_record_notes(survey, key, subject, known)]
    return files, notes if date else [*notes, _ARCHIVE_NOTE]


def _mapping(
    name: str, columns: list[Guess], paths: dict[str, str], skips: list[Skip], subject: list[Identifier]
) -> dict[str, Any]:
    outputs = {
        column.name: "{{ " + paths[column.header] + (" | to_json }}" if column.has_structure else " }}")
        for column in columns
    }
    mapping: dict[str, Any] = {"name": f"Load {name}", "resource_type": "generic_table", "generic_table_id": name}
    if skips:
        mapping["filter_template"] = filter_template(skips, paths)
    mapping["template_config"] = {"type": "fields", "fields": outputs}
    if subject:
        listed = [{"uri": uri, "type": kind, "value": outputs[field]} for uri, kind, _, field in subject]
        mapping["mdm_input_config"] = {"type": "fields", "required": False, "fields": {"identifiers": listed}}
    return mapping


def _options(survey: Survey, source: Source) -> dict[str, Any]:
    columns = list(survey.guesses.values())
    options = survey.outline.choices | proven_options(columns)
    options |= source.model_dump(include=set(READING_OPTIONS), exclude_defaults=True)
    if any(column.has_fine_seconds and column.type(options) in ("timestamp", "time") for column in columns):
        options["fine_seconds"] = "cut"
    return options


def _date_notes(date: FileDate | None) -> Iterator[str]:
    if date and date.other_form:
        first, other = ("day", "month") if date.form.lstrip("%-")[0] == "d" else ("month", "day")
        remedy = f"If the {other} is, write {{date:{date.other_form}}} in the source's `path`."
        yield f"Date in the path: {date.placeholder}, with the {first} first. {remedy}"
    elif date and ":" in date.placeholder:
        yield f"Date in the path: {date.placeholder}."


def _reading_notes(survey: Survey, options: dict[str, Any]) -> Iterator[str]:
    outline = survey.outline
    if outline.encoding not in (None, UTF8):
        yield f"Encoding: {outline.encoding}."
    if outline.header_line and outline.header_end:
        yield f"Header: {line_range(outline.header_line, outline.header_end)}."
    if above := outline.above_header:
        advice = " They may be another table; `--header-row` names the one to read." if holds_a_table(above) else ""
        yield f"Skipped above the header: {lines_of(above)}.{advice}"
    if outline.under_header:
        yield f"Skipped as more of the header: {lines_of(outline.under_header)}."
    for reason, count in survey.skipped.items():
        yield f"Skipped by the filter, as {reason}: {counted(count, 'row')}, from line {survey.first_skipped[reason]}."
    if survey.second_table:
        yield f"Line {survey.second_table} seems to start another table. Rows that do not fit will be rejected."
    if outline.other_arrays:
        yield f"Skipped: {counted(sum(outline.other_arrays.values()), 'object')} in other arrays than the records'."
    if outline.unnamed:
        yield f"Names for columns that have none of their own: {', '.join(outline.unnamed)}."
    if options:
        yield f"Options: {_yaml(options, flow=True).strip()[1:-1]}."


def _record_notes(
    survey: Survey, key: Guess | None, subject: list[Identifier], known: Sequence[Identifier]
) -> Iterator[str]:
    if key:
        yield f"Key: {key.name}, which is unique in this file. A later row with the same one replaces the record."
        yield "Check: a file that has one key twice with different values is refused, as the key may be wrong."
    else:
        yield "Key: none, so each line of each file is a record of its own."
    for identifier in subject:
        others = sorted({other.dataset for other in known if other[:2] == identifier[:2]})
        shared = f", shared with {', '.join(others)}" if others else ""
        yield f"Identifier: {identifier.field}, as {identifier.type} of {identifier.uri}{shared}."
    if hidden := [column.name for column in survey.guesses.values() if is_secret(column)]:
        yield f"Restricted, and so hidden from the outputs: {', '.join(hidden)}."


def _dataset_name(path: Path) -> str:
    name = short_name(series_name(path.name), 40) or "rows"
    return f"{name}_data" if name in (*OWN_TABLES, *BUILT_IN) or name.endswith("_history") else name


def _key(survey: Survey, dataset: str, options: dict[str, Any]) -> Guess | None:
    """Picks the first column fit to be the key, or None. Skips ids like `customer_id` in payments: unique by chance."""
    kinds = {column.name: column.type(options) for column in survey.guesses.values()}
    are_events = "decimal" in kinds.values() and not {"date", "timestamp"}.isdisjoint(kinds.values())
    for column in survey.guesses.values():
        is_foreign = are_events and names_another_party(column, dataset)
        kind = kinds[column.name]
        is_whole = column.hashes and column.values == survey.rows > 0 and kind in ("string", "long", "uuid", "email")
        is_named = KEYS.search(column.name) or kind in ("uuid", "email")
        if not is_foreign and is_whole and is_named and pl.concat(column.hashes).n_unique() == survey.rows:
            return column
    return None


def _field(guess: Guess, options: dict[str, Any], is_key: bool) -> dict[str, Any]:
    kind = guess.type(options)
    field: dict[str, Any] = {"name": guess.name, "type": kind}
    if kind == "decimal":
        field |= {"precision": 38, "scale": guess.roomy_scale}
        field |= {"currency": min(guess.currencies)} if guess.currencies else {}
    if kind in ("long", "decimal"):
        field["leading_zeros"] = "reject"
    if is_key:
        field["required"] = True
    return field | ({"sensitivity": "restricted"} if is_secret(guess) else {})


def _aliases(guesses: list[Guess]) -> dict[str, str]:
    """Make up a name for each header that a Liquid string cannot hold, as it has no escapes."""
    taken, aliases = {folded(guess.header) for guess in guesses}, {}
    for guess in guesses:
        if re.search("[{}]", guess.header) or {"'", '"'} <= set(guess.header):
            aliases[guess.header] = unused(guess.name, taken)
            taken.add(aliases[guess.header])
    return aliases


def _path(header: str) -> str:
    root = f"msg.{ROW}" if header in (ROW, *INJECTED) else "msg"
    is_word = re.fullmatch(r"[A-Za-z]\w*", header) and not _LIQUID_WORDS.fullmatch(header)
    quote = "'" if '"' in header else '"'
    header = " ".join(header.splitlines())
    return f"{root}.{header}" if is_word else f"{root}[{quote}{header}{quote}]"


def _nesting_note(guesses: list[Guess], name: str) -> str:
    nested = ", ".join(guess.name for guess in guesses if guess.has_structure)
    note = (
        f"# Nested values are kept whole, as json: {nested}. In mappings/load_{name}.yaml, a path such as\n"
        "# {{ msg.customer.name }} fills a field of its own, and `mdm_input_config` links a nested id to an entity.\n"
        "# For a record from each item of an array, add a dataset and a mapping with `for_each`.\n"
        "# See Nested rows in Rowcall's docs/records.md, and docs/entities.md.\n"
    )
    return note if nested else ""


def _yaml(content: dict[str, Any], flow: bool | None = None) -> str:
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True, default_flow_style=flow, width=200)
