"""A source: where files arrive, how they are read, and the mappings they go through."""

import codecs
import re
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal

import pydantic
from pydantic import AfterValidator, PlainValidator

from rowcall.contracts.definitions.model import Model, OneOrMore, Text

DATE = "{date}"
UPLOAD = "upload:"
READING_OPTIONS = (
    *("format", "encoding", "delimiter", "header_row", "columns", "sheet", "records_at"),
    *("null_values", "dates", "decimal_mark"),
)
"""Those that `init --from` takes."""
_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
_UNIT = r"([0-9]{1,9}) *(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?)?|d(?:ays?)?|w(?:eeks?)?) *"


@dataclass(frozen=True)
class Allowance:
    """A count, or a percentage of some total."""

    amount: Decimal
    is_percentage: bool

    def is_passed(self, count: int, total: int) -> bool:
        return count * 100 > self.amount * total if self.is_percentage else count > self.amount

    def __str__(self) -> str:
        return f"{self.amount}{'%' * self.is_percentage}"


def _allowance(value: object) -> Allowance:
    if not (match := re.fullmatch(r"([0-9]+)|([0-9]+(?:\.[0-9]+)?) ?%", str(value))):
        raise ValueError("write a count, such as 100, or a percentage, such as 5%")
    return Allowance(Decimal(match[1] or match[2]), match[1] is None)


def duration(value: object) -> timedelta:
    text = f"{value}s" if str(value).isdigit() else str(value)
    if not re.fullmatch(f"(?:{_UNIT})+", text):
        raise ValueError("write a duration, such as 90s, 30m, 26h or 2d")
    return timedelta(
        seconds=min(sum(int(count) * _SECONDS[unit[0]] for count, unit in re.findall(_UNIT, text)), 10**10)
    )


def _encoding(name: str) -> str:
    try:
        b"a\0\0\0".decode(name, "replace")
    except (LookupError, UnicodeError):
        raise ValueError("this is not an encoding; try utf-8, utf-16 or windows-1252") from None
    return codecs.lookup(name).name


def _delimiter(text: str) -> str:
    delimiter = "\t" if text in ("tab", r"\t") else text
    if len(delimiter.encode()) != 1 or delimiter in '"\r\n':
        raise ValueError("write one ASCII character, or `tab`")
    return delimiter


def _pointer(text: str) -> str:
    if text and not text.startswith("/"):
        raise ValueError(f"a JSON pointer starts with a slash, as in /{text}")
    return text


Pointer = Annotated[Text, AfterValidator(_pointer)]
Duration = Annotated[timedelta, PlainValidator(duration)]
Limit = Annotated[Allowance, PlainValidator(_allowance)]


class Source(Model):
    id: Text = pydantic.Field(alias="contract_id")
    description: Text | None = None
    path: OneOrMore[Text]
    storage_options: dict[str, Any] = pydantic.Field(default_factory=dict)
    mappings: OneOrMore[Text] = pydantic.Field(min_length=1)
    declared_uri: Text | None = pydantic.Field(None, alias="uri")
    schedule: Text | None = None
    expect_every: Duration | None = None
    settle: Duration = timedelta(seconds=60)
    mode: Literal["changes", "snapshot", "replace"] = "changes"
    occurred_at: Text | None = None
    max_rejected: Limit | None = None
    max_deleted: Limit = Allowance(Decimal(20), is_percentage=True)
    aliases: dict[Text, OneOrMore[Text]] = pydantic.Field(default_factory=dict)
    optional_columns: OneOrMore[Text] = pydantic.Field(default_factory=list)

    format: Literal["csv", "tsv", "json", "jsonl", "ndjson", "parquet", "xlsx"] | None = None
    encoding: Annotated[Text, AfterValidator(_encoding)] | None = None
    delimiter: Annotated[Text, AfterValidator(_delimiter)] | None = None
    header_row: pydantic.PositiveInt | None = None
    columns: list[Text] | None = pydantic.Field(None, min_length=1)
    sheet: Text | None = None
    records_at: Pointer | None = None
    null_values: OneOrMore[Text] = pydantic.Field(default_factory=list)
    totals_row: Literal["reject", "load"] = "reject"
    doubtful_quotes: Literal["reject", "load"] = "reject"
    dates: Literal["dmy", "mdy"] | None = None
    decimal_mark: Literal[".", ","] | None = None

    @property
    def uri(self) -> str:
        return self.declared_uri or self.id

    @property
    def has_dated_paths(self) -> bool:
        return any(DATE in path for path in self.path)


def upload_source(dataset: str, **options: Any) -> Source:
    """The source behind `ingest --dataset`."""
    return Source.model_validate(
        {"contract_id": UPLOAD + dataset, "path": [], "mappings": [dataset], "uri": dataset, **options}
    )
