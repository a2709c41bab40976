"""A source: where files arrive, how they are read, and the mappings they go through."""

import codecs
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal

import pydantic
from pydantic import AfterValidator, PlainValidator

from rowcall.contracts import limits
from rowcall.contracts.definitions.check import Check
from rowcall.contracts.definitions.model import Model, OneOrMore, Text
from rowcall.contracts.parsing import Locale
from rowcall.contracts.parsing.path_dates import path_pattern

UPLOAD = "upload:"
READING_OPTIONS = (
    *("format", "member", "encoding", "delimiter", "quoting", "short_rows", "header_row", "header_height"),
    *("extra_header_rows", "columns", "sheet", "records_at", "null_values", "dates", "decimal_mark", "fine_seconds"),
)
"""The source options that `init --from` accepts as flags."""
_LONGEST_DELIMITER = 16
_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
_UNIT = r"([0-9]{1,9}) *(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?)?|d(?:ays?)?|w(?:eeks?)?) *"
DURATION = f"(?:{_UNIT})+"
ALLOWANCE = r"([0-9]+)|([0-9]+(?:\.[0-9]+)?) ?%"


@dataclass(frozen=True)
class Allowance:
    """A limit, such as `max_rejected`: a count, or a percentage of some total."""

    amount: Decimal
    is_percentage: bool

    def is_passed(self, count: int, total: int) -> bool:
        return count * 100 > self.amount * total if self.is_percentage else count > self.amount

    def __str__(self) -> str:
        return f"{self.amount}%" if self.is_percentage else str(self.amount)


def allowance(value: object) -> Allowance:
    if not (match := re.fullmatch(ALLOWANCE, str(value))):
        raise ValueError("write a count, such as 100, or a percentage, such as 5%")
    return Allowance(Decimal(match[1] or match[2]), match[1] is None)


def duration(value: object) -> timedelta:
    text = f"{value}s" if str(value).isdigit() else str(value)
    if not re.fullmatch(DURATION, text):
        raise ValueError("write a duration, such as 90s, 30m, 26h or 2d")
    seconds = sum(int(count) * _SECONDS[unit[0]] for count, unit in re.findall(_UNIT, text))
    return timedelta(seconds=min(seconds, 10**10))


def _encoding(name: str) -> str:
    try:
        b"a\0\0\0".decode(name, "replace")
    except (LookupError, UnicodeError):
        raise ValueError("this is not an encoding; try utf-8, utf-16 or windows-1252") from None
    return codecs.lookup(name).name


def _delimiter(text: str) -> str:
    delimiter = "\t" if text in ("tab", r"\t") else text
    if not 0 < len(delimiter) <= _LONGEST_DELIMITER or not set(delimiter).isdisjoint('"\r\n'):
        raise ValueError(f"write `tab`, or up to {_LONGEST_DELIMITER} characters with no quote or line end among them")
    return delimiter


def _line_pattern(text: str) -> str:
    import polars as pl

    try:
        matches_everything = pl.Series([""]).str.contains(text).item()
    except pl.exceptions.ComputeError:
        raise ValueError("this is not a regular expression; look-around and back-references are not allowed") from None
    if matches_everything:
        raise ValueError("this matches an empty line too; write what a trailer holds, such as ^TRL")
    return text


def pointer(text: str) -> str:
    if text and not text.startswith("/"):
        raise ValueError(f"a JSON pointer starts with a slash, as in /{text}")
    return text


Pointer = Annotated[Text, AfterValidator(pointer)]
Duration = Annotated[timedelta, PlainValidator(duration)]
Limit = Annotated[Allowance, PlainValidator(allowance)]


class Trailer(Model):
    match: Annotated[Text, AfterValidator(_line_pattern)]
    """A regular expression that finds the trailer's lines, such as ^TRL."""
    columns: list[Text] | None = pydantic.Field(None, min_length=1)
    """The names of the trailer's cells. A trailer with fewer cells is cut off."""


class Parts(Model):
    complete_when: Text = pydantic.Field(min_length=1)
    """The file that says that a date's parts are all there, such as inbox/{date}/_SUCCESS."""


class Source(Model):
    id: Text = pydantic.Field(alias="contract_id")
    """If given, it must equal the file's name without its suffix."""
    description: Text | None = None
    """What its files are."""
    path: OneOrMore[Text]
    """Where files arrive: a glob or URL, or a list. `{date}` matches 2026-03-01, `{date:%m-%Y}` a strftime form."""
    storage_options: dict[str, Any] = pydantic.Field(default_factory=dict)
    """For a URL: options for fsspec, such as credentials. `${NAME}` reads the environment."""
    mappings: OneOrMore[Text] = pydantic.Field(min_length=1)
    """The mappings that each row goes through. A dataset's id names its identity mapping."""
    declared_uri: Text | None = pydantic.Field(None, alias="uri")
    """`msg.source_uri` in templates; by default, the source's id."""
    schedule: Text | None = None
    """Five cron fields in the workspace's time zone, for `rowcall up`."""
    expect_every: Duration | None = None
    """Fail a run when nothing has arrived for this long, such as 26h."""
    settle: Duration = timedelta(seconds=60)
    """Scheduled runs, and `ingest --settle`, wait until a file has not changed for this long."""
    mode: Literal["changes", "snapshot", "replace"] = "changes"
    """`snapshot` removes the records that the newest file lacks; `replace` does so within one path."""
    parts: bool | Parts = False
    """Whether the files of one date are one snapshot. With `true`, it is complete once those that are there load."""
    resent: Literal["corrects", "adds"] | None = None
    """Whether a path's new content replaces its earlier one. By default it does where the path holds a date."""
    archive: Text | None = None
    """A folder or URL that keeps a compressed copy of each loaded file, for `backfill` and `reload`."""
    archive_options: dict[str, Any] = pydantic.Field(default_factory=dict)
    """For an archive on another server than the files: its options for fsspec, as in `storage_options`."""
    occurred_at: Text | None = None
    """The column that holds each row's time."""
    max_rejected: Limit | None = None
    """Refuse a file with more rejected rows than this count or percentage."""
    max_deleted: Limit = Allowance(Decimal(20), is_percentage=True)
    """Refuse a snapshot that would remove more than this count or percentage, and over 10 records."""
    manifest: Text | None = pydantic.Field(None, min_length=1)
    """Where each file's manifest arrives: one row of control figures, found by the file's date."""
    checks: list[Check] = pydantic.Field(default_factory=list)
    """Bounds for figures of a whole file, such as its rows or a field's sum. A file that fails one is refused."""
    aliases: dict[Text, OneOrMore[Text]] = pydantic.Field(default_factory=dict)
    """For a column that mappings read, the other names that files give it."""
    optional_columns: OneOrMore[Text] = pydantic.Field(default_factory=list)
    """Columns that a file may lack."""

    format: Literal["csv", "tsv", "json", "jsonl", "ndjson", "parquet", "xlsx", "xls", "ods"] | None = None
    """The files' format, where their names mislead."""
    member: Text | None = None
    """The file to read from a zip of several: its name, or a glob."""
    encoding: Annotated[Text, AfterValidator(_encoding)] | None = None
    """The text's encoding, such as shift_jis, where it cannot be detected."""
    delimiter: Annotated[Text, AfterValidator(_delimiter)] | None = None
    """The separator: one or more characters, or `tab`."""
    quoting: Literal["standard", "backslash", "none"] = "standard"
    """How a quote inside a cell is written: doubled, after a backslash, or as it is, in a file with no quoted cells."""
    short_rows: Literal["reject", "load"] = "reject"
    """What to do with a row that leaves out its last cells. With `load` they are empty."""
    header_row: pydantic.PositiveInt | None = None
    """The header's line. The lines above it are no rows, whatever they look like."""
    header_height: int | None = pydantic.Field(None, ge=1, le=limits.HEADER_SEARCH_ROWS)
    """How many rows the header takes. A column's name is its cells in them, joined by spaces."""
    extra_header_rows: int = pydantic.Field(0, ge=0, le=limits.HEADER_SEARCH_ROWS)
    """How many rows under the header belong to it, such as a row of units."""
    columns: list[Text] | None = pydantic.Field(None, min_length=1)
    """The column names of a file with no header. With `header_row`, they replace that row's."""
    trailer: Trailer | None = None
    """The closing lines that each file must have, which are no rows."""
    sheet: Text | None = None
    """The workbook's sheet, where several fit."""
    records_at: Pointer | None = None
    """A JSON pointer to the array of records, where several could be it."""
    null_values: OneOrMore[Text] = pydantic.Field(default_factory=list)
    """Cells to read as empty, such as NULL or NA."""
    totals_row: Literal["reject", "load"] = "reject"
    """What to do with a row that looks like totals, or like a note below the table."""
    cut_off_row: Literal["reject", "load"] = "reject"
    """What to do with a last row that has no line end, where the source's earlier files had one."""
    doubtful_quotes: Literal["reject", "load"] = "reject"
    """What to do with a quoted cell whose lines look like rows."""
    dates: Literal["dmy", "mdy"] | None = None
    """Whether the day or the month comes first in 03/02/2026."""
    decimal_mark: Literal[".", ","] | None = None
    """The decimal mark of the files' numbers."""
    fine_seconds: Literal["reject", "cut"] = "reject"
    """What to do with a time that is finer than a microsecond, as those of SQL Server and .NET are."""

    @property
    def uri(self) -> str:
        return self.declared_uri or self.id

    def locale(self, timezone: str, doubtful_dot: bool) -> Locale:
        """How one of this source's files writes its numbers, dates and times."""
        cuts = self.fine_seconds == "cut"
        return Locale(timezone, self.dates, self.decimal_mark, doubtful_dot, cuts_fine_seconds=cuts)

    def is_overdue(self, last_arrival: datetime | None) -> bool:
        """Whether nothing has arrived within its `expect_every`."""
        if self.expect_every is None:
            return False
        return last_arrival is None or datetime.now(UTC) - last_arrival > self.expect_every

    @property
    def has_dated_paths(self) -> bool:
        return any(path_pattern(path).is_dated for path in self.path)

    @property
    def companion_paths(self) -> list[str]:
        """The patterns of the files that go with its files. They are never loaded, even if `path` matches them."""
        return list(filter(None, [self.manifest, self.marker]))

    @property
    def marker(self) -> str | None:
        """The pattern of the files that say that a snapshot is complete."""
        return self.parts.complete_when if isinstance(self.parts, Parts) else None

    @property
    def parts_share_manifest(self) -> bool:
        """Whether one manifest has the figures of all parts of a snapshot together."""
        return bool(self.parts and self.manifest and "*" not in self.manifest.removesuffix(".*"))


def upload_source(dataset: str, **options: Any) -> Source:
    """Build a source for loading one file straight into a dataset, as `ingest --dataset` does."""
    declared = {"contract_id": UPLOAD + dataset, "path": [], "mappings": [dataset], "uri": dataset}
    return Source.model_validate(declared | options)
