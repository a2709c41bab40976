"""The options that a template is rendered with, and the errors that parsing and rendering raise."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta

from rowcall.contracts.parsing import Locale, Origin

# Hidden variables, which filters are given and no template can name.
OCCURRED_AT = "% occurred_at"
SEED = "% seed"
ROW_TEXT = "% row"
"""Given only where a file may have decimal commas."""
UNREADABLE = "\0unreadable"
"""What a forgiven `{{ }}` writes when it fails. No type takes a NUL, so the field is then found not to fit."""


class Clock:
    """Tells templates the batch's time. What they render after it `was_read` may not hold for another batch."""

    def __init__(self, time: datetime = datetime(2000, 1, 1, tzinfo=UTC)) -> None:
        self._time, self.was_read = time, False

    def read(self) -> datetime:
        self.was_read = True
        return self._time

    @property
    def tomorrow(self) -> date:
        """A bound on the past. It counts as no reading, since what is within it now is so in any later batch."""
        return self._time.date() + timedelta(days=1)


@dataclass(frozen=True)
class RenderOptions:
    """The settings shared by all rows that one template renders: the file's locale, the batch's time, and so on."""

    locale: Locale = field(default_factory=Locale)
    clock: Clock = field(default_factory=Clock)
    writes_data: bool = True
    """Whether the rendered text becomes a value or JSON, rather than plain text. If so, `json_escape` does nothing."""
    writes_json: bool = False
    """Whether the rendered text is parsed as JSON. If so, the template's own text must be kept apart from data."""
    label: str = ""
    """The template's name, which makes its `uuid` and `random` differ from another template's."""
    defers_offsets: bool = False
    """Whether the template has a `tz_offset` with no date, which is filled in from the time written before it."""
    currency: tuple[str, ...] = ()
    """The currency signs, codes and words that arithmetic filters may strip from an amount to read it as a number."""
    calls_needing_time: frozenset[tuple[str, int]] = frozenset()
    """The `parse_date` calls whose result is used as a timestamp, each as (template's label, character offset)."""
    needs_time: bool = False
    """Whether the filter being run is one of `calls_needing_time`."""
    forgiven_outputs: frozenset[tuple[str, int]] = frozenset()
    """The `{{ }}` that write a field with `if_invalid: blank`, each as (template's label, character offset)."""
    operands: Mapping[tuple[int, int], Origin] = field(default_factory=dict, hash=False)
    """See `Analysis`."""

    def forgives(self, site: "Site") -> bool:
        return (self.label, site.offset) in self.forgiven_outputs

    def for_call(self, site: "Site") -> "RenderOptions":
        return replace(self, needs_time=True) if (self.label, site.offset) in self.calls_needing_time else self


NOT_ONE_VALUE = "an array or object is not text; write it with `to_json`, or use `join`, `first` or one of its keys"


class UnfitValueError(Exception):
    """A filter or comparison cannot use a row's value. The error's message never includes the value."""


class RenderError(Exception):
    """One row cannot be rendered."""


class TemplateError(Exception):
    """A mistake in a template's source, shown with its line and a caret."""

    def __init__(self, reason: str, source: str, offset: int) -> None:
        self.line = source.count("\n", 0, offset) + 1
        column = offset - source.rfind("\n", 0, offset) - 1
        start = max(column - 60, 0)
        excerpt = source.split("\n")[self.line - 1].expandtabs(1)[start : column + 60].rstrip()
        super().__init__(f"{reason}\n    {excerpt}\n    {' ' * (column - start)}^")


@dataclass(frozen=True)
class Site:
    """Where an expression stands in a template, and its text, for error messages."""

    line: int
    offset: int
    source: str

    def failure(self, reason: str) -> str:
        return f"`{self.source}` (line {self.line}): {reason}"

    def seed(self, options: RenderOptions, passes: Iterable[int]) -> str:
        """Return a suffix for the row's seed, so that this `uuid` or `random` call differs from the row's others."""
        return f":{options.label}:{self.offset}:{list(passes)}"
