"""`init --from FILE`: definitions that load a user's file as it is."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl
import yaml

from rowcall.connectors.readers import open_rows
from rowcall.connectors.readers.block import FAULT, Hints
from rowcall.connectors.readers.parse import parse
from rowcall.contracts import limits
from rowcall.contracts.data.column import Column
from rowcall.contracts.data.series import is_blank, where
from rowcall.contracts.data.values import CONTAINERS
from rowcall.contracts.definitions.builtin import BUILT_IN, GOVERNMENT_IDENTIFIERS, OWN_TABLES
from rowcall.contracts.definitions.dataset_checks import is_reserved
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.definitions.model import snake_case
from rowcall.contracts.definitions.source import upload_source
from rowcall.contracts.errors import FileRefusedError
from rowcall.contracts.liquid.message import INJECTED, ROW, folded
from rowcall.contracts.spelling import Spelling, numbers
from rowcall.contracts.types import conversion

_TYPES = ("long", "decimal", "boolean", "date", "timestamp", "time", "uuid", "email", "json")
_CODES = re.compile(r"(^|_)(id|code|zip|postal|postcode|phone|fax|mobile|ssn|sku|no|number|ref|key|sex|gender)$")
_KEYS = re.compile(r"(^|_)(id|key|uuid|sku|code|no|number|ref)$")
_SUBJECTS = re.compile(
    r"^(patient|customer|client|member|user|person|employee|contact|student|donor|vendor|supplier)(_(id|no|number))?$"
)
_SECRETS = re.compile(
    "|".join((*GOVERNMENT_IDENTIFIERS, "social_security", "drivers", "password", "iban", "card_number"))
)
_MOST_KEY_CANDIDATES = 5
_LIQUID_WORDS = re.compile(
    "true|false|nil|null|empty|blank|and|or|contains|not|in|offset|limit|reversed|cols|continue|with|for|as|if|else|required"
)


@dataclass
class Guess:
    """The readings that every value of one column has allowed so far."""

    header: str
    name: str
    readings: list[tuple[str, Spelling]]
    values: int = 0
    scale: int = 0
    has_structure: bool = False
    hashes: list[pl.Series] = field(default_factory=list)

    def see(self, column: Column, may_be_key: bool) -> None:
        text = where(~is_blank(column.text), column.text)
        self.values += text.count()
        self.has_structure |= column.holds(*CONTAINERS)
        self.hashes += [text.hash()] * may_be_key
        is_code = _CODES.search(self.name) or text.str.contains(r"^\s*(0[0-9]+|\+[0-9]+)\s*$").any()
        self.readings = [
            (kind, spelling)
            for kind, spelling in self.readings
            if self._fits(column, text, kind, spelling, bool(is_code))
        ]

    def _fits(self, column: Column, text: pl.Series, kind: str, spelling: Spelling, is_code: bool) -> bool:
        if (is_code and kind in ("long", "decimal", "boolean", "date", "timestamp")) or (
            kind == "json" and not text.str.contains(r"^\s*[\[{]").all()
        ):
            return False
        each = Field(name=self.name, type=kind, scale=18)
        if any(
            conversion.convert(part, each, spelling).misfits
            for part in (column.take(text.is_not_null().arg_true().head(20)), column)
        ):
            return False
        if kind in ("long", "decimal"):
            places = numbers.plain_digits(text.str.strip_chars(), spelling).str.extract(r"\.([0-9]+)$").str.len_bytes()
            self.scale = max(
                self.scale,
                18 if text.str.contains("[eE]").any() else int(places.fill_null(0).to_numpy().max(initial=0)),
            )
            return kind == "decimal" or not self.scale
        return True


def draft(path: Path) -> dict[str, str]:
    """The text of each file of a workspace, but for the data itself, which goes into `inbox/`."""
    guesses, rows = _survey(path)
    if not guesses:
        raise FileRefusedError.of("file_empty", f"{path.name} has no columns to draft definitions from.")
    stem = re.sub(r"[-_ .]*(19|20)[0-9]{2}-?[0-9]{2}-?[0-9]{2}", "", path.name.split(".")[0])
    name = _cut(snake_case(stem).strip("_"), 40) or "rows"
    name += "_data" * (name in (*OWN_TABLES, *BUILT_IN) or name.endswith("_history"))
    options = _options(guesses)
    key = next((each for each in guesses if _is_key(each, rows)), None)
    dataset = {
        "natural_key": {"strategy": "field", "fields": [key.name]} if key else {"strategy": "row"},
        "fields": [_field(each, options, each is key) for each in guesses],
        "adapters": [{"type": "csv"}],
    }
    mapping = {
        "name": f"{path.name} to {name}",
        "resource_type": "generic_table",
        "generic_table_id": name,
        "template_config": {"type": "fields", "fields": {each.name: _output(each) for each in guesses}},
    }
    if identifiers := list(_identifiers(guesses)):
        mapping["mdm_input_config"] = {"type": "fields", "required": False, "fields": {"identifiers": identifiers}}
    source = {"path": f"inbox/{_pattern(path.name)}", "mappings": [f"load_{name}"], **options}
    note = "# Drafted from a sample. Check the key and the types before the first load; later they may only widen.\n"
    return {
        "rowcall.yaml": "timezone: UTC\n",
        f"datasets/{name}.yaml": note + _yaml(dataset),
        f"mappings/load_{name}.yaml": _yaml(mapping, flow=False),
        f"sources/{name}.yaml": _yaml(source),
    }


def _survey(path: Path) -> tuple[list[Guess], int]:
    source, guesses, rows = upload_source("draft"), dict[str, Guess](), 0
    with open_rows(path, path.name, Hints(source, lambda _: 0)) as reading:
        names = [name for name in reading.layout.columns or () if name]
        if len(set(map(folded, names))) < len(names):
            raise FileRefusedError.of("duplicate_column", "Two of the file's columns have the same name. Rename one.")
        plain = Spelling(doubtful_dot=reading.layout.doubtful_dot)
        others = {
            "date": [replace(plain, dates="dmy"), replace(plain, dates="mdy")],
            "long": [replace(plain, decimal_mark="."), replace(plain, decimal_mark=",")],
        }
        others |= {"timestamp": others["date"], "decimal": others["long"]}
        readings = [(kind, spelling) for kind in _TYPES for spelling in (plain, *others.get(kind, ()))]

        def guess(header: str) -> Guess:
            if header not in guesses:
                guesses[header] = Guess(header, _field_name(header, [each.name for each in guesses.values()]), readings)
            return guesses[header]

        list(map(guess, names))
        for block in reading.blocks:
            chunk = parse(block, reading.layout, source, lambda _: True)
            rows += chunk.origin[FAULT].null_count()
            candidates = [
                each for index, each in enumerate(map(guess, chunk.row.keys())) if not index or _KEYS.search(each.name)
            ]
            for header in chunk.row.keys():
                column = chunk.row.member(header).take(chunk.origin[FAULT].is_null().arg_true())
                guesses[header].see(column, any(each is guesses[header] for each in candidates[:_MOST_KEY_CANDIDATES]))
    return list(guesses.values())[: limits.DATASET_FIELDS], rows


def _cut(name: str, size: int) -> str:
    return name.encode()[:size].decode(errors="ignore")


def _field_name(header: str, taken: list[str]) -> str:
    name = _cut(snake_case(header).strip("_"), 50) or "column"
    name = f"source_{name}" if is_reserved(name) else name
    return next(
        each for each in (name, *(f"{name}_{count}" for count in range(2, len(taken) + 3))) if each not in taken
    )


def _options(guesses: list[Guess]) -> dict[str, str]:
    """The reading options that some column proves, and none disproves."""
    options = {}
    for option in ("dates", "decimal_mark"):
        allowed = ({getattr(spelling, option) for _, spelling in each.readings} - {None} for each in guesses)
        proven = {choice for choices in allowed if len(choices) == 1 for choice in choices}
        if len(proven) == 1:
            options[option] = proven.pop()
    return options


def _type(guess: Guess, options: dict[str, str]) -> str:
    kinds = [
        kind
        for kind, spelling in guess.readings
        if all(getattr(spelling, name) in (None, options.get(name)) for name in ("dates", "decimal_mark"))
    ]
    return "json" if guess.has_structure else kinds[0] if kinds and guess.values else "string"


def _is_key(guess: Guess, rows: int) -> bool:
    is_whole = guess.hashes and guess.values == rows > 0 and _type(guess, {}) in ("string", "long", "uuid", "email")
    is_named = _KEYS.search(guess.name) or _type(guess, {}) in ("uuid", "email")
    return bool(is_whole and is_named and pl.concat(guess.hashes).n_unique() == rows)


def _field(guess: Guess, options: dict[str, str], is_key: bool) -> dict[str, Any]:
    kind = _type(guess, options)
    digits = {"precision": 38, "scale": max(guess.scale, 2)} if kind == "decimal" else {}
    secret = {"sensitivity": "restricted"} if _SECRETS.search(guess.name) else {}
    return {"name": guess.name, "type": kind, **digits, **({"required": True} if is_key else {}), **secret}


def _output(guess: Guess) -> str:
    root = f"msg.{ROW}" if guess.header in (ROW, *INJECTED) else "msg"
    is_word = re.fullmatch(r"[A-Za-z]\w*", guess.header) and not _LIQUID_WORDS.fullmatch(guess.header)
    quote = "'" if '"' in guess.header else '"'
    path = f"{root}.{guess.header}" if is_word else f"{root}[{quote}{' '.join(guess.header.split())}{quote}]"
    return f"{{{{ {path}{' | to_json' * guess.has_structure} }}}}"


def _identifiers(guesses: list[Guess]) -> Iterator[dict[str, str]]:
    """One subject's own id first; with none, a government number or an email address stands in."""
    own = [
        each
        for each in guesses
        if _SUBJECTS.search(each.name) and (_KEYS.search(each.name) or _type(each, {}) == "uuid")
    ][:1]
    for each in own:
        yield {"uri": "{{ msg.source_uri }}", "type": each.name, "value": _output(each)}
    for each in (
        each for each in guesses if each.name in (*GOVERNMENT_IDENTIFIERS, "email", "e_mail", "email_address")
    ):
        kind = each.name if each.name in GOVERNMENT_IDENTIFIERS else "email"
        yield {"uri": "mailto" if kind == "email" else "{{ msg.source_uri }}", "type": kind, "value": _output(each)}


def _pattern(name: str) -> str:
    escaped = re.sub(r"([*?\[])", r"[\1]", name)
    return re.sub(
        r"(?<![0-9])(19|20)[0-9]{2}(-?)(0[1-9]|1[0-2])\2(0[1-9]|[12][0-9]|3[01])(?![0-9])", "{date}", escaped, count=1
    )


def _yaml(content: dict[str, Any], flow: bool | None = None) -> str:
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True, default_flow_style=flow, width=200)
