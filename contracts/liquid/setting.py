"""What a template may know besides its row, and how its failures are named."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property

from rowcall.contracts.parsing import Spelling

# Variables that no template can spell.
OCCURRED_AT = "% occurred_at"
SEED = "% seed"
_NO_BATCH_TIME = datetime(2000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Setting:
    spelling: Spelling = field(default_factory=Spelling)
    now: datetime = _NO_BATCH_TIME
    """When the batch began. Only a filter that declares `reads_time` is told."""
    writes_data: bool = True
    """Output becomes values rather than plain text, so `json_escape` has nothing left to do."""
    writes_json: bool = False
    """The output is parsed, so it matters which text is the template's own."""
    label: str = ""
    """Tells this template's `uuid` and `random` from another's."""
    defers_offsets: bool = False
    """The template has a `tz_offset` that waits for the local time it is appended to."""
    currency: tuple[str, ...] = ()
    """The signs, codes and words that arithmetic may take off an amount."""
    calls_needing_time: frozenset[tuple[str, int]] = frozenset()
    """The template's label and the offset of each `parse_date` whose result is used as a timestamp."""
    needs_time: bool = False
    """The filter being run is one of those."""

    @cached_property
    def without_time(self) -> "Setting":
        return replace(self, now=_NO_BATCH_TIME)

    def for_call(self, site: "Site") -> "Setting":
        return replace(self, needs_time=True) if (self.label, site.offset) in self.calls_needing_time else self


NOT_ONE_VALUE = "an array or object is not text; write it with `to_json`, or use `join`, `first` or one of its keys"


class UnfitValueError(Exception):
    """A filter or comparison cannot use a row's value. The reason never quotes the value."""


class RenderError(Exception):
    """One row cannot be rendered."""


class TemplateError(Exception):
    """The template itself is wrong."""

    def __init__(self, reason: str, source: str, offset: int) -> None:
        self.line = source.count("\n", 0, offset) + 1
        column = offset - source.rfind("\n", 0, offset) - 1
        start = max(column - 60, 0)
        excerpt = source.split("\n")[self.line - 1].expandtabs(1)[start : column + 60].rstrip()
        super().__init__(f"{reason}\n    {excerpt}\n    {' ' * (column - start)}^")


@dataclass(frozen=True)
class Site:
    """A place in a template."""

    line: int
    offset: int
    source: str

    def failure(self, reason: str) -> str:
        return f"`{self.source}` (line {self.line}): {reason}"

    def seed(self, setting: Setting, passes: Iterable[int]) -> str:
        """What sets one call of `uuid` or `random` apart from the row's others."""
        return f":{setting.label}:{self.offset}:{list(passes)}"
