"""Adapters: the CSV files and webhooks that a dataset's records go to besides the warehouse."""

from datetime import timedelta
from typing import Annotated, Any, Literal

import pydantic

from rowcall.contracts.columns.values import Kind, kind_of, to_text
from rowcall.contracts.definitions.model import Model, OneOrMore, Text
from rowcall.contracts.definitions.source import duration

LONGEST_WAIT = timedelta(days=1)


def wait(value: object) -> timedelta:
    """Parse a webhook's timeout or backoff: seconds, or a duration such as 5m."""
    is_number = kind_of(value) == Kind.NUMBER
    seconds = float(to_text(value)) if is_number else duration(value).total_seconds()
    if not 0 <= seconds <= LONGEST_WAIT.total_seconds():
        raise ValueError("write a duration of at most a day, such as 0.5, 30s or 5m")
    return timedelta(seconds=seconds)


Wait = Annotated[
    timedelta, pydantic.PlainValidator(wait), pydantic.PlainSerializer(lambda time: f"{time.total_seconds():g}")
]


class _Adapter(Model):
    type: Literal["csv", "webhook"]
    """`csv` writes a file of the live records; `webhook` posts each change."""
    columns: list[Text | dict[Text, Text]] | dict[Text, Text] | None = None
    """What to write: names, or `{heading: name}`. By default, the fields that are not restricted."""
    enabled: bool = True
    """`false` switches it off."""

    @property
    def headings(self) -> list[tuple[str, str]] | None:
        """Each output column's heading, and the field or envelope field that it holds."""
        if self.columns is None:
            return None
        entries = [self.columns] if isinstance(self.columns, dict) else self.columns
        return [pair for entry in entries for pair in (entry.items() if isinstance(entry, dict) else [(entry, entry)])]


class CsvFile(_Adapter):
    path: Text | None = None
    """The file, inside the output folder; by default `<dataset>.csv`."""
    escape_formulas: bool = True
    """Put `'` before text that a spreadsheet would run as a formula."""

    def name(self, dataset: str) -> str:
        return self.path or f"{dataset}.csv"


class Webhook(_Adapter):
    label: Text = pydantic.Field("webhook", alias="name")
    """Tells this dataset's webhooks apart."""
    # Any of these three may hold a credential, so no dump or repr has them.
    url: Text = pydantic.Field(exclude=True, repr=False)
    """Where to post. `${NAME}` reads the environment."""
    headers: dict[Text, Text] = pydantic.Field(default_factory=dict, exclude=True, repr=False)
    """Sent with each request. `${NAME}` reads the environment."""
    secret: OneOrMore[Text] = pydantic.Field(default_factory=list, exclude=True, repr=False)
    """Signs each request: `whsec_` and base64, best given as `${NAME}`. With a list, each one signs."""
    batch_size: int | None = pydantic.Field(None, ge=1, le=10_000)
    """Send arrays of up to this many changes, not one change a request."""
    timeout: Wait = timedelta(seconds=15)
    """How long a whole request may take."""
    max_attempts: int = pydantic.Field(12, ge=1, le=1_000)
    """How often a change is tried before it is rejected."""
    backoff: Wait = timedelta(seconds=5)
    """The wait before the first retry. Each later one is three times the last."""
    after_load: bool = True
    """With `false`, only `rowcall deliver` sends."""

    def name(self, dataset: str) -> str:
        return self.label

    def id(self, dataset: str) -> str:
        """The id that its queued changes are stored under. It omits the URL, so they survive an edit of the URL."""
        return f"{dataset}/{self.label}"


# Union tags that look like pydantic's own, so that `_UNION_ARM` in document.py drops them from an error's pointer.
CSV_ARM, WEBHOOK_ARM = "dict[csv]", "dict[webhook]"


def _arm(given: Any) -> str:
    """Which kind of adapter a definition is. One with a `url` counts as a webhook unless its type is csv."""
    if isinstance(given, dict):
        is_webhook = given.get("type") == "webhook" or (given.get("type") != "csv" and "url" in given)
        return WEBHOOK_ARM if is_webhook else CSV_ARM
    return WEBHOOK_ARM if isinstance(given, Webhook) else CSV_ARM


Adapter = Annotated[
    Annotated[CsvFile, pydantic.Tag(CSV_ARM)] | Annotated[Webhook, pydantic.Tag(WEBHOOK_ARM)],
    pydantic.Discriminator(_arm),
]
