"""Where a dataset's records go besides the warehouse."""

from datetime import timedelta
from typing import Annotated, Any, Literal

import pydantic

from rowcall.contracts.data.values import Kind, kind_of, to_text
from rowcall.contracts.definitions.model import Model, OneOrMore, Text
from rowcall.contracts.definitions.source import duration

LONGEST_WAIT = timedelta(days=1)


def _wait(value: object) -> timedelta:
    is_number = kind_of(value) == Kind.NUMBER
    seconds = float(to_text(value)) if is_number else duration(value).total_seconds()
    if not 0 <= seconds <= LONGEST_WAIT.total_seconds():
        raise ValueError("write a duration of at most a day, such as 0.5, 30s or 5m")
    return timedelta(seconds=seconds)


Wait = Annotated[
    timedelta, pydantic.PlainValidator(_wait), pydantic.PlainSerializer(lambda wait: f"{wait.total_seconds():g}")
]


class _Adapter(Model):
    type: Literal["csv", "webhook"]
    columns: list[Text | dict[Text, Text]] | dict[Text, Text] | None = None
    enabled: bool = True

    @property
    def headings(self) -> list[tuple[str, str]] | None:
        """Each output column's heading, and the field or envelope field that it holds."""
        if self.columns is None:
            return None
        entries = [self.columns] if isinstance(self.columns, dict) else self.columns
        return [pair for entry in entries for pair in (entry.items() if isinstance(entry, dict) else [(entry, entry)])]


class CsvFile(_Adapter):
    path: Text | None = None
    escape_formulas: bool = True

    def name(self, dataset: str) -> str:
        return self.path or f"{dataset}.csv"


class Webhook(_Adapter):
    label: Text = pydantic.Field("webhook", alias="name")
    # Any of these three may hold a credential, so no dump or repr has them.
    url: Text = pydantic.Field(exclude=True, repr=False)
    headers: dict[Text, Text] = pydantic.Field(default_factory=dict, exclude=True, repr=False)
    secret: OneOrMore[Text] = pydantic.Field(default_factory=list, exclude=True, repr=False)
    batch_size: int | None = pydantic.Field(None, ge=1, le=10_000)
    timeout: Wait = timedelta(seconds=15)
    max_attempts: int = pydantic.Field(12, ge=1, le=1_000)
    backoff: Wait = timedelta(seconds=5)
    after_load: bool = True

    def name(self, dataset: str) -> str:
        return self.label

    def id(self, dataset: str) -> str:
        """What its waiting changes are kept under, so that they follow an edit of its URL."""
        return f"{dataset}/{self.label}"


# Spelled like pydantic's own names for the arms of a union, which are left out of an error's pointer.
_CSV, _WEBHOOK = "dict[csv]", "dict[webhook]"


def _arm(given: Any) -> str:
    if isinstance(given, dict):
        is_webhook = given.get("type") == "webhook" or (given.get("type") != "csv" and "url" in given)
        return _WEBHOOK if is_webhook else _CSV
    return _WEBHOOK if isinstance(given, Webhook) else _CSV


Adapter = Annotated[
    Annotated[CsvFile, pydantic.Tag(_CSV)] | Annotated[Webhook, pydantic.Tag(_WEBHOOK)], pydantic.Discriminator(_arm)
]
