"""Chooses the fields to compare from those that are filled, and tidies their values."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from rowcall.connectors.matching.comparisons import Comparison, Kind
from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.structures import parsed
from rowcall.contracts.liquid.conditions import scalar_text
from rowcall.contracts.mappings.identifiers import is_usable

FIRST, MIDDLE, LAST, BUSINESS, BIRTH = "first_name", "middle_name", "last_name", "business_name", "date_of_birth"
EMAIL, PHONE, ADDRESS = "email", "phone", "address"
NAMES = (FIRST, MIDDLE, LAST, BUSINESS)
STORED = ["entity", "legal_entity_id", "legal_entity_type", *NAMES, BIRTH, EMAIL, PHONE, ADDRESS]
GENERATION = "generation"
"""The column for the Jr or III after a person's name, or the numbers in a business's."""

_OF_PEOPLE: dict[str, Kind] = {FIRST: "name", MIDDLE: "name", LAST: "name", BIRTH: "date"}
_OF_BOTH: dict[str, Kind] = {EMAIL: "email", PHONE: "code"}
_MOST_MEMBERS, _MOST_CHARACTERS, _SAMPLE = 10, 80, 20_000
_SUFFIX = r"[ ,]+(jr|jnr|junior|sr|snr|senior|ii|iii|iv)\.?$"
_LEGAL_FORM = (
    r"^the |(?:[ ,]+(?:inc|incorporated|corp|corporation|co|company|llc|llp|lp|ltd|limited|plc|pty|gmbh|ag|sa|sarl"
    r"|srl|bv|nv|ab|oy))+$"
)


class Population(NamedTuple):
    """The people, or the businesses, ready to be compared with each other."""

    is_business: bool
    records: pl.DataFrame
    """Each entity's number as `unique_id`, its tidied values in the comparisons' columns, and `GENERATION`."""
    comparisons: list[Comparison]

    @property
    def columns(self) -> list[str]:
        return [comparison.column for comparison in self.comparisons]

    @property
    def contacts(self) -> list[str]:
        """The columns of what a household may share: e-mail, phone and address."""
        return [column for column in self.columns if column not in (*NAMES, BIRTH)]


def is_business() -> pl.Expr:
    """Whether an entity is a business. One with no type is if it has a business's name, or else is a person."""
    return (pl.col("legal_entity_type") == "business").fill_null(pl.col(BUSINESS).is_not_null())


def with_address_members(entities: pl.DataFrame) -> pl.DataFrame:
    """Adds a column `address.NAME` for each of the commonest text members. `address` keeps only plain text."""
    addresses = entities[ADDRESS]
    filled = addresses.drop_nulls()
    sample, _ = parsed(Cells(filled.gather_every(filled.len() // _SAMPLE + 1)))
    counts = {name: int((scalar_text(sample.member(name)) != "").sum()) for name in list(sample.keys())[:200]}
    names = [name for name in sorted(counts, key=lambda name: -counts[name])[:_MOST_MEMBERS] if counts[name]]
    parts = []
    for some in addresses.to_frame().iter_slices(100_000):
        whole, _ = parsed(Cells(some[ADDRESS]))
        members = {f"{ADDRESS}.{name}": scalar_text(whole.member(name)) for name in counts if name in names}
        parts.append(pl.DataFrame({ADDRESS: scalar_text(whole), **members}).select(pl.all().replace("", None)))
    return entities.drop(ADDRESS).hstack(pl.concat(parts)) if parts else entities


def population(entities: pl.DataFrame, of_businesses: bool, blocked: Sequence[str]) -> Population:
    """Prepares the businesses or the people among some entities, leaving out those that have nothing to compare."""
    entities = entities.filter(is_business() == of_businesses)
    named: dict[str, Kind] = {BUSINESS: "text"} if of_businesses else _OF_PEOPLE
    comparisons = [Comparison(field, field, kind) for field, kind in (named | _OF_BOTH).items()]
    members = (name for name in entities.columns if name.startswith(ADDRESS))
    comparisons += [Comparison(name, f"{ADDRESS}_{place}", "text") for place, name in enumerate(members)]
    records = entities.select(
        *(_tidied(comparison.field, blocked).alias(comparison.column) for comparison in comparisons),
        _generation(of_businesses).alias(GENERATION),
        unique_id="entity",
    )
    comparisons = [comparison for comparison in comparisons if records[comparison.column].drop_nulls().n_unique() > 1]
    columns = [comparison.column for comparison in comparisons]
    records = records.select("unique_id", GENERATION, *columns)
    records = records.filter(pl.any_horizontal(False, *(pl.col(column).is_not_null() for column in columns)))
    return Population(of_businesses, records, [_fitted(comparison, records) for comparison in comparisons])


def _plain(field: str) -> pl.Expr:
    """Lower case, without accents."""
    text = pl.col(field).cast(pl.String).str.strip_chars().str.head(4 * _MOST_CHARACTERS)
    return text.str.normalize("NFKD").str.to_lowercase().str.replace_all("[\u0300-\u036f]", "")


def _tidied(field: str, blocked: Sequence[str]) -> pl.Expr:
    """A field without what two spellings of one value differ in. A placeholder becomes null."""
    text = _plain(field)
    if field == BUSINESS:
        text = text.str.replace_all(".", "", literal=True).str.replace_all(_LEGAL_FORM, "")
        text = text.str.replace_all(r"\band\b", "")
    elif field in NAMES:
        text = text.str.replace(_SUFFIX, "")
    if field == PHONE:
        # The last nine digits are the same with and without a country's code.
        text = text.str.replace_all("[^0-9]", "").str.tail(9)
    elif field != EMAIL:
        text = text.str.replace_all(r"[^\pL\pN\pM]", "")
    is_given = is_usable(pl.col(field).cast(pl.String).str.strip_chars(), blocked) & (text != "")
    return pl.when(is_given).then(text.str.head(_MOST_CHARACTERS))


def _generation(of_businesses: bool) -> pl.Expr:
    if of_businesses:
        return _plain(BUSINESS).str.extract_all(r"[0-9]+|\b[ivx]+\b").list.join(" ")
    suffix = pl.coalesce(_plain(field).str.extract(_SUFFIX) for field in (LAST, FIRST))
    return suffix.replace({"jnr": "jr", "junior": "jr", "ii": "jr", "snr": "sr", "senior": "sr"}).fill_null("")


def _fitted(comparison: Comparison, records: pl.DataFrame) -> Comparison:
    """Adapts a comparison to what its column and the others hold."""
    column = comparison.column
    if column in (FIRST, LAST) and FIRST in records and LAST in records:
        return replace(comparison, swaps_with=LAST if column == FIRST else FIRST)
    if not column.startswith(ADDRESS):
        return comparison
    values = records[column].drop_nulls()
    is_code = 2 * values.str.count_matches("[0-9]").sum() > values.str.len_chars().sum() / 2
    others = (other for other in records.columns if other.startswith(ADDRESS) and other != column)
    implied_by = tuple(other for other in others if _implies(records, other, column))
    return replace(comparison, kind="code" if is_code else "text", implied_by=implied_by)


def _implies(records: pl.DataFrame, finer: str, coarser: str) -> bool:
    """Whether strangers who agree on one member of the address often agree on another, far more than by chance."""
    sizes = {FIRST: 1, LAST: 1, BUSINESS: 1, BIRTH: 4}
    beginnings = {name: pl.col(name).str.head(size) for name, size in sizes.items() if name in records}
    sample = records.select(finer, coarser, **beginnings).drop_nulls([finer, coarser])
    sample = sample.sample(min(sample.height, _SAMPLE), seed=1, shuffle=True)
    if (sample[finer].n_unique(), finer) < (sample[coarser].n_unique(), coarser):
        return False

    def repeats(column: pl.Expr) -> pl.Expr:
        return column == column.shift()

    agrees = repeats(pl.col(coarser))
    are_strangers = pl.all_horizontal(True, *(~repeats(pl.col(name)) for name in beginnings))
    neighbours = sample.sort(finer, maintain_order=True).select(agrees.filter(repeats(pl.col(finer)) & are_strangers))
    by_chance, given_finer = sample.select(agrees.mean()).item() or 0, neighbours.mean().item() or 0
    return neighbours.height >= 10 and given_finer > max(0.25, min(2 * by_chance, 0.9))
