"""`init --from FILE`: definitions that load a user's file as it is."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import yaml

from rowcall.connectors.readers.encoding import UTF8
from rowcall.contracts.definitions.builtin import BUILT_IN, OWN_TABLES
from rowcall.contracts.definitions.source import READING_OPTIONS, Source
from rowcall.contracts.liquid.message import INJECTED, ROW, folded
from rowcall.tasks.checks.warnings import counted, holds_a_table, lines_of
from rowcall.tasks.draft.dialect import with_dialect
from rowcall.tasks.draft.identifiers import Identifier, identifiers, is_secret, names_another_party
from rowcall.tasks.draft.names import series_name, series_pattern
from rowcall.tasks.draft.skips import filter_template, find_skips
from rowcall.tasks.draft.survey import Survey, short_name, survey, unused
from rowcall.tasks.draft.types import KEYS, Guess, proven_options

_NOTE = "# Drafted from a sample. Check the key and the types before the first load; later they may only widen.\n"
_LIQUID_WORDS = re.compile(
    "true|false|nil|null|empty|blank|and|or|contains|not|in|offset|limit|reversed|cols|continue|with|for|as|if|else|required"
)


class Draft(NamedTuple):
    files: dict[str, str]
    """The text of each file of a workspace, but for the data itself."""
    guesses: list[str]
    """What was decided for the user, each as a sentence."""


def draft(path: Path, given: Source, known: Sequence[Identifier]) -> Draft:
    """`given` holds the user's reading options, and `known` the identifiers that the workspace writes already."""
    source, name = with_dialect(path, given), _dataset_name(path)
    skips = find_skips(path, source)
    found = survey(path, source, skips)
    columns, options = list(found.guesses.values()), _options(found, source)
    aliases = _aliases(columns)
    paths = {column.header: _path(aliases.get(column.header, column.header)) for column in columns}
    outputs = {
        column.name: f"{{{{ {paths[column.header]}{' | to_json' * column.has_structure} }}}}" for column in columns
    }
    key, subject = _key(found, name, options), list(identifiers(columns, name, known))
    mapping: dict[str, Any] = {"name": f"Load {name}", "resource_type": "generic_table", "generic_table_id": name}
    if skips:
        mapping["filter_template"] = filter_template(skips, paths.__getitem__)
    mapping["template_config"] = {"type": "fields", "fields": outputs}
    if subject:
        listed = [{"uri": each.uri, "type": each.type, "value": outputs[each.field]} for each in subject]
        mapping["mdm_input_config"] = {"type": "fields", "required": False, "fields": {"identifiers": listed}}
    arrival: dict[str, Any] = {"path": f"inbox/{series_pattern(path.name)}", "mappings": [f"load_{name}"], **options}
    if aliases:
        arrival["aliases"] = {alias: header for header, alias in aliases.items()}
    if spare := list(filter(None, (found.layout.columns or ())[found.layout.needed_cells :])):
        arrival["optional_columns"] = spare
    dataset = {
        "natural_key": {"strategy": "field", "fields": [key.name]} if key else {"strategy": "row"},
        "fields": [_field(column, options, column is key) for column in columns],
        "adapters": [{"type": "csv"}],
    }
    files = {
        "rowcall.yaml": "timezone: UTC\n",
        f"datasets/{name}.yaml": _NOTE + _nesting_note(columns, name) + _yaml(dataset),
        f"mappings/load_{name}.yaml": _yaml(mapping, flow=False),
        f"sources/{name}.yaml": _yaml(arrival),
    }
    guessed = {option: value for option, value in options.items() if option not in given.model_fields_set}
    return Draft(files, [*_on_reading(found, guessed), *_on_records(found, key, subject, known)])


def _options(found: Survey, source: Source) -> dict[str, Any]:
    columns = list(found.guesses.values())
    options = found.outline.choices | proven_options(columns)
    options |= source.model_dump(include=set(READING_OPTIONS), exclude_defaults=True)
    if any(column.has_fine_seconds and column.type(options) in ("timestamp", "time") for column in columns):
        options["fine_seconds"] = "cut"
    return options


def _on_reading(found: Survey, options: dict[str, Any]) -> Iterator[str]:
    outline = found.outline
    if outline.encoding not in (None, UTF8):
        yield f"Encoding: {outline.encoding}."
    if outline.header_line:
        yield f"Header: line {outline.header_line}."
    if above := outline.above_header:
        advice = " They may be another table; `--header-row` names the one to read." * holds_a_table(above)
        yield f"Skipped above the header: {lines_of(above)}.{advice}"
    if outline.under_header:
        yield f"Skipped as more of the header: {lines_of(outline.under_header)}."
    for reason, count in found.skipped.items():
        yield f"Skipped by the filter, as {reason}: {counted(count, 'row')}, from line {found.first_skipped[reason]}."
    if found.second_table:
        yield f"Line {found.second_table} seems to start another table. Rows that do not fit will be rejected."
    if outline.other_arrays:
        yield f"Skipped: {counted(sum(outline.other_arrays.values()), 'object')} in other arrays than the records'."
    if outline.unnamed:
        yield f"Names for columns that have none of their own: {', '.join(outline.unnamed)}."
    if options:
        yield f"Options: {_yaml(options, flow=True).strip()[1:-1]}."


def _on_records(
    found: Survey, key: Guess | None, subject: list[Identifier], known: Sequence[Identifier]
) -> Iterator[str]:
    if key:
        yield f"Key: {key.name}, which is unique in this file. A later row with the same one replaces the record."
    else:
        yield "Key: none, so each line of each file is a record of its own."
    for identifier in subject:
        others = sorted({other.dataset for other in known if other[:2] == identifier[:2]})
        shared = f", shared with {', '.join(others)}" * bool(others)
        yield f"Identifier: {identifier.field}, as {identifier.type} of {identifier.uri}{shared}."
    if hidden := [column.name for column in found.guesses.values() if is_secret(column)]:
        yield f"Restricted, and so hidden from the outputs: {', '.join(hidden)}."


def _dataset_name(path: Path) -> str:
    name = short_name(series_name(path.name), 40) or "rows"
    return name + "_data" * (name in (*OWN_TABLES, *BUILT_IN) or name.endswith("_history"))


def _key(found: Survey, dataset: str, options: dict[str, Any]) -> Guess | None:
    """Rows with a day and an amount are payments or the like, in which a party's id is unique only by chance."""
    kinds = {column.name: column.type(options) for column in found.guesses.values()}
    are_events = "decimal" in kinds.values() and not {"date", "timestamp"}.isdisjoint(kinds.values())
    for column in found.guesses.values():
        if _is_key(column, found.rows, kinds[column.name]) and not (
            are_events and names_another_party(column, dataset)
        ):
            return column
    return None


def _is_key(guess: Guess, rows: int, kind: str) -> bool:
    is_whole = guess.hashes and guess.values == rows > 0 and kind in ("string", "long", "uuid", "email")
    is_named = KEYS.search(guess.name) or kind in ("uuid", "email")
    return bool(is_whole and is_named and pl.concat(guess.hashes).n_unique() == rows)


def _field(guess: Guess, options: dict[str, Any], is_key: bool) -> dict[str, Any]:
    kind = guess.type(options)
    field: dict[str, Any] = {"name": guess.name, "type": kind}
    if kind == "decimal":
        field |= {"precision": 38, "scale": guess.roomy_scale}
        field |= {"currency": min(guess.currencies)} if guess.currencies else {}
    if kind in ("long", "decimal"):
        field["leading_zeros"] = "reject"
    return field | ({"required": True} if is_key else {}) | ({"sensitivity": "restricted"} if is_secret(guess) else {})


def _aliases(guesses: list[Guess]) -> dict[str, str]:
    """Another name for each header that a Liquid string cannot hold, as it has no escapes."""
    taken, aliases = {folded(each.header) for each in guesses}, {}
    for each in guesses:
        if re.search("[{}]", each.header) or {"'", '"'} <= set(each.header):
            aliases[each.header] = unused(each.name, taken)
            taken.add(aliases[each.header])
    return aliases


def _path(header: str) -> str:
    root = f"msg.{ROW}" if header in (ROW, *INJECTED) else "msg"
    is_word = re.fullmatch(r"[A-Za-z]\w*", header) and not _LIQUID_WORDS.fullmatch(header)
    quote = "'" if '"' in header else '"'
    header = " ".join(header.splitlines())
    return f"{root}.{header}" if is_word else f"{root}[{quote}{header}{quote}]"


def _nesting_note(guesses: list[Guess], name: str) -> str:
    nested = ", ".join(each.name for each in guesses if each.has_structure)
    return bool(nested) * (
        f"# Nested values are kept whole, as json: {nested}. In mappings/load_{name}.yaml, a path such as\n"
        "# {{ msg.customer.name }} fills a field of its own, and `mdm_input_config` links a nested id to an entity.\n"
        "# For a record from each item of an array, add a dataset and a mapping with `for_each`.\n"
        "# See Nested rows in Rowcall's docs/records.md, and docs/entities.md.\n"
    )


def _yaml(content: dict[str, Any], flow: bool | None = None) -> str:
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True, default_flow_style=flow, width=200)
