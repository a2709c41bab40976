"""A block's rows on their way through the mappings, and the results that a worker sends back."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from rowcall.connectors.readers.block import LINE, PLACE
from rowcall.connectors.warehouse.stores.records import KEY
from rowcall.contracts.columns.series import repeat, where
from rowcall.tasks.checks.profile import Profile
from rowcall.tasks.checks.seen_keys import SeenKeys
from rowcall.tasks.entities.described import Descriptions
from rowcall.tasks.mapped.blanked import Blanked
from rowcall.tasks.mdm import Subjects
from rowcall.tasks.parties import Party
from rowcall.tasks.rows import Problems, Rows
from rowcall.tasks.transform import Transformed, key_is_sound

UNLANDED = [LINE, PLACE, "item", KEY]
OUTSIDE_DATES = "outside the backfill's dates"
NEEDS_A_CALL = "would need a call to an agent, which a dry run does not make"
if TYPE_CHECKING:
    from rowcall.tasks.enrich import Enriched


@dataclass
class Tally:
    """One mapping's counts so far."""

    read: int = 0
    filter_reasons: Counter[str] = field(default_factory=Counter)
    rejected_by_stage: Counter[str] = field(default_factory=Counter)
    seen_keys: SeenKeys = field(default_factory=SeenKeys)
    profile: Profile = field(default_factory=Profile)
    blanked: dict[str, Blanked] = field(default_factory=dict)
    """By field: the values of accepted rows that did not fit, and landed blank."""

    def count_filtered(self, reason: str, rows: int) -> None:
        self.filter_reasons += Counter({reason: rows})

    def add(self, other: "Tally") -> None:
        self.read += other.read
        self.filter_reasons += other.filter_reasons
        self.rejected_by_stage += other.rejected_by_stage
        self.seen_keys.add(other.seen_keys)
        self.profile.add(other.profile)
        for name, blanked in other.blanked.items():
            self.blanked.setdefault(name, Blanked(blanked.reason)).add(blanked)


@dataclass
class MappingResult:
    """What one mapping made of one block."""

    mapping: str
    tally: Tally = field(default_factory=Tally)
    rejections: list[pl.DataFrame] = field(default_factory=list)
    records: pl.DataFrame | None = None
    descriptions: list[pl.DataFrame] = field(default_factory=list)
    """What each accepted row says of an entity, as a `legal_entity` record or as MDM input."""
    parents: pl.DataFrame | None = None
    """With `parent_key`: the parents whose children these rows list."""
    undecided: list[pl.DataFrame] = field(default_factory=list)
    """The `line`, `place`, `item` and key of the filtered rows that await an answer or mention an erased subject.

    Like rejected rows, they leave their records as they are.
    """
    erased: pl.DataFrame | None = None
    """The `place` and `item` of an erased subject's rows. What the erasure left in their place must stay."""
    unread: pl.Series | None = None
    """The places of the rows outside a backfill's dates."""
    questions: list[pl.DataFrame] = field(default_factory=list)
    """The agents' inputs that have no answer yet."""
    answer_links: pl.DataFrame | None = None
    """Links from each agent input to the subject or row that it is about, so that an erasure can find its answer."""


class MappedBlock(NamedTuple):
    """What all the mappings made of one block."""

    rows: int
    columns: list[str]
    ends_unreadably: bool
    results: list[MappingResult]
    descriptions: Descriptions | None
    identifiers: pl.DataFrame | None
    cache_entries: pl.DataFrame | None


@dataclass
class MappedRows:
    """The rows that passed the filter. The fields from `problems` to `keys` hold one entry for each."""

    result: MappingResult
    """The counts and rejections so far, including rows that were unreadable or did not pass the filter."""
    parents: Rows
    """All the block's rows, before any `for_each`."""
    readable: Rows
    """The rows that reached the filter."""
    skipped: pl.DataFrame
    """The `place` and `reason` of each row that the filter skipped."""
    rows: Rows
    problems: Problems
    transformed: Transformed
    values: pl.DataFrame
    enriched: "Enriched | None"
    is_erased: pl.Series = field(init=False)
    keys: pl.Series = field(init=False)
    parent_keys: pl.Series | None = None
    subjects: Subjects | None = None
    parties: list[Party] = field(default_factory=list)
    """Whom the `entity` fields name. An erased party is gone from here, while `values` still shows it as filled."""
    as_formerly: list["MappedRows"] = field(default_factory=list)
    """The same rows through each of `Batch.former`, just to see whom they are about."""
    marks: pl.DataFrame = field(default_factory=pl.DataFrame)
    """What the profile is made from, with each row's `place`."""

    def __post_init__(self) -> None:
        self.is_erased, self.keys = repeat(False, self.rows.height, pl.Boolean), repeat(None, self.rows.height)

    @property
    def sound_keys(self) -> pl.Series:
        """Each row's key, or null if the template failed in a way that may have made the key wrong."""
        return where(key_is_sound(self.rows, self.transformed), self.keys)

    @property
    def everyone(self) -> list[Subjects]:
        """The rows' subjects, if they have any, and their parties."""
        return [*([self.subjects] if self.subjects else []), *(party.named for party in self.parties)]

    def blanked(self) -> pl.DataFrame:
        """The `row`, line, `place`, `item`, `field` and `message` of each value that was left blank."""
        errors = self.problems.forgiving().frame().select("row", "field", "message")
        errors = errors.unique(["row", "field"], keep="first", maintain_order=True)
        return errors.hstack(self.rows.origin.select(LINE, PLACE, "item").gather(errors["row"]))

    def leave_undecided(self, mask: pl.Series) -> None:
        if mask.any():
            self.result.undecided.append(
                self.rows.origin.select(UNLANDED[:-1]).with_columns(self.sound_keys.alias(KEY)).filter(mask)
            )
