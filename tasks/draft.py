"""`init --from FILE`: definitions that load a user's file as it is."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
import yaml

from rowcall.contracts.definitions.builtin import BUILT_IN, GOVERNMENT_IDENTIFIERS, OWN_TABLES
from rowcall.contracts.definitions.source import READING_OPTIONS, Source
from rowcall.contracts.liquid.message import INJECTED, ROW, folded
from rowcall.tasks.draft_names import series_name, series_pattern
from rowcall.tasks.draft_survey import KEYS, short_name, survey, unused
from rowcall.tasks.draft_types import Guess, proven_options

_SUBJECTS = re.compile(
    r"^(patient|customer|client|member|user|person|employee|contact|student|donor|vendor|supplier)(_(id|no|number))?$"
)
_SECRETS = re.compile(
    "|".join((*GOVERNMENT_IDENTIFIERS, "social_security", "drivers", "password", "iban", "card_number"))
)
_EMAILS = ("email", "e_mail", "email_address")
_LIQUID_WORDS = re.compile(
    "true|false|nil|null|empty|blank|and|or|contains|not|in|offset|limit|reversed|cols|continue|with|for|as|if|else|required"
)


def draft(path: Path, source: Source) -> dict[str, str]:
    """The text of each file of a workspace, but for the data itself. `source` holds the user's reading options."""
    found, name = survey(path, source), _dataset_name(path)
    given = source.model_dump(include=set(READING_OPTIONS), exclude_defaults=True)
    options = found.choices | proven_options(found.guesses) | given
    aliases = _aliases(found.guesses)
    outputs = {each.name: _output(aliases.get(each.header, each.header), each) for each in found.guesses}
    mapping = {
        "name": f"Load {name}",
        "resource_type": "generic_table",
        "generic_table_id": name,
        "template_config": {"type": "fields", "fields": outputs},
    }
    if identifiers := list(_identifiers(found.guesses, outputs)):
        mapping["mdm_input_config"] = {"type": "fields", "required": False, "fields": {"identifiers": identifiers}}
    if aliases:
        options["aliases"] = {alias: header for header, alias in aliases.items()}
    note = "# Drafted from a sample. Check the key and the types before the first load; later they may only widen.\n"
    arrival = {"path": f"inbox/{series_pattern(path.name)}", "mappings": [f"load_{name}"]}
    return {
        "rowcall.yaml": "timezone: UTC\n",
        f"datasets/{name}.yaml": note
        + _nesting_note(found.guesses, name)
        + _yaml(_dataset(found.guesses, found.rows, options)),
        f"mappings/load_{name}.yaml": _yaml(mapping, flow=False),
        f"sources/{name}.yaml": _yaml(arrival | options),
    }


def _dataset_name(path: Path) -> str:
    name = short_name(series_name(path.name), 40) or "rows"
    return name + "_data" * (name in (*OWN_TABLES, *BUILT_IN) or name.endswith("_history"))


def _dataset(guesses: list[Guess], rows: int, options: dict[str, Any]) -> dict[str, Any]:
    key = next((each for each in guesses if _is_key(each, rows, each.type(options))), None)
    return {
        "natural_key": {"strategy": "field", "fields": [key.name]} if key else {"strategy": "row"},
        "fields": [_field(each, options, each is key) for each in guesses],
        "adapters": [{"type": "csv"}],
    }


def _is_key(guess: Guess, rows: int, kind: str) -> bool:
    is_whole = guess.hashes and guess.values == rows > 0 and kind in ("string", "long", "uuid", "email")
    is_named = KEYS.search(guess.name) or kind in ("uuid", "email")
    return bool(is_whole and is_named and pl.concat(guess.hashes).n_unique() == rows)


def _field(guess: Guess, options: dict[str, Any], is_key: bool) -> dict[str, Any]:
    kind = guess.type(options)
    digits = {"precision": 38, "scale": max(guess.scale, 2)} if kind == "decimal" else {}
    money = {"currency": min(guess.currencies)} if kind == "decimal" and guess.currencies else {}
    secret = {"sensitivity": "restricted"} if _SECRETS.search(guess.name) else {}
    return {"name": guess.name, "type": kind, **digits, **money, **({"required": True} if is_key else {}), **secret}


def _aliases(guesses: list[Guess]) -> dict[str, str]:
    """Another name for each header that a Liquid string cannot hold, as it has no escapes."""
    taken, aliases = {folded(each.header) for each in guesses}, {}
    for each in guesses:
        if re.search("[{}]", each.header) or {"'", '"'} <= set(each.header):
            aliases[each.header] = unused(each.name, taken)
            taken.add(aliases[each.header])
    return aliases


def _output(header: str, guess: Guess) -> str:
    root = f"msg.{ROW}" if header in (ROW, *INJECTED) else "msg"
    is_word = re.fullmatch(r"[A-Za-z]\w*", header) and not _LIQUID_WORDS.fullmatch(header)
    quote = "'" if '"' in header else '"'
    header = " ".join(header.splitlines())
    path = f"{root}.{header}" if is_word else f"{root}[{quote}{header}{quote}]"
    return f"{{{{ {path}{' | to_json' * guess.has_structure} }}}}"


def _identifiers(guesses: list[Guess], outputs: dict[str, str]) -> Iterator[dict[str, str]]:
    """One subject's own id first; with none, a government number or an email address stands in."""
    subjects = (each for each in guesses if _SUBJECTS.search(each.name))
    own = [each.name for each in subjects if KEYS.search(each.name) or each.type({}) == "uuid"][:1]
    for name in (*own, *(name for name in outputs if name in (*GOVERNMENT_IDENTIFIERS, *_EMAILS))):
        uri, kind = ("mailto", "email") if name in _EMAILS else ("{{ msg.source_uri }}", name)
        yield {"uri": uri, "type": kind, "value": outputs[name]}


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
