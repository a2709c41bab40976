"""The ledger: what each line of each loaded file said. Records, history and entities all follow from it.

An entry points at its values by a *content id*, which a version or an entity's description holds. So a line that says
the same again costs a few bytes.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import pairwise

import polars as pl
import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import ledger_pages, metadata
from rowcall.connectors.warehouse.stores.ledger_pages import (
    ENTRY,
    HEADER,
    HEADERS,
    MOST_ENTRIES,
    STORED_ENTRY,
    as_entries,
)
from rowcall.connectors.warehouse.stores.positions import PLACES, POSITION, Positions, Span, outermost, revision_of
from rowcall.connectors.warehouse.stores.revisions import LOADED, Revisions
from rowcall.connectors.warehouse.tables import CONTENT, LEDGER
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY
from rowcall.contracts.definitions.dataset import Dataset

ROWS = "rows"
"""The kind of entry for an accepted row."""

PARENTS = "parents"
"""For a row that lists all of a parent's children. Its content is the hash of the parent's key."""

SPARED = "spared"
"""For a row that did not land, and whose record must not be removed. Its content is its key's hash, if known."""

SNAPSHOT, REPLACEMENT = "snapshot", "replacement"
"""For a file that lists all the records of its source, or of its path. It has one entry, at place 0."""

PARTIAL = "partial"
"""For a file of which only some entries are known, as it was pruned or loaded in format 1. It has one, at place 0."""

FORGOTTEN = "forgotten"
"""For a set-aside file whose entries are gone, so that it cannot stand again. It has one, at place 0."""

OWNER = "owner"
_LATEST = " latest"
_LABELS = ["revision", "_mapping", "_record_type"]
_NO_ENTRIES = pl.DataFrame(schema=STORED_ENTRY | {POSITION: pl.Int128()})
_MOST_RUNS = 200
_PAGE_COST = 10_000
"""Reading a page costs as much as this many more entries in it."""

_LEAST_COST_TO_SUMMARISE = 20 * _PAGE_COST


def ledger_of(warehouse: Warehouse, dataset: Dataset, positions: Positions | None = None) -> "Ledger":
    """A dataset's ledger. `positions` is needed for a revision that is not stored yet."""
    positions = positions or Positions.of(Revisions(warehouse).by_number.values())
    return Ledger(warehouse, dataset.id, positions.by_file(dataset.id != LEGAL_ENTITY and dataset.has_row_key))


def datasets_of(warehouse: Warehouse, revisions: Iterable[int]) -> list[str]:
    """The datasets that these revisions said anything about, `legal_entity` among them."""
    query = sa.select(LEDGER.c.dataset).where(LEDGER.c.revision.in_(list(revisions))).distinct()
    return sorted(warehouse.frame(query)["dataset"])


def revisions_with(warehouse: Warehouse, *kinds: str) -> set[int]:
    return set(warehouse.frame(sa.select(LEDGER.c.revision).where(LEDGER.c.kind.in_(kinds)).distinct())["revision"])


def partial_revisions(warehouse: Warehouse) -> set[int]:
    """The revisions of which the ledger knows only some lines: pruned ones, and those loaded in format 1."""
    return revisions_with(warehouse, PARTIAL)


def forget(warehouse: Warehouse, dataset: Dataset) -> None:
    """Empties a dataset's ledger."""
    ledger = ledger_of(warehouse, dataset)
    ledger.forget(ledger.set_aside["revision"])
    ledger_pages.delete(warehouse, dataset.id, LEDGER.c.kind != FORGOTTEN)


def drop_summaries_of(warehouse: Warehouse, revisions: Iterable[int]) -> None:
    """Deletes the summaries that were made since these revisions' first pages, which now count otherwise."""
    firsts = sa.select(LEDGER.c.dataset, sa.func.min(LEDGER.c.page).label("page")).group_by(LEDGER.c.dataset)
    for dataset, page in warehouse.frame(firsts.where(LEDGER.c.revision.in_(list(revisions)))).iter_rows():
        ledger_pages.delete(warehouse, dataset, LEDGER.c.revision.is_(None) & (LEDGER.c.page > page))


class Ledger:
    """One dataset's entries, or with `legal_entity` those about entities.

    It shows them as they were when it was first asked, so that a batch can add its own part by part. `Ledger.again`
    sees the changes.
    """

    def __init__(self, warehouse: Warehouse, dataset: str, positions: Positions) -> None:
        self.warehouse, self.dataset, self.positions = warehouse, dataset, positions
        self._last_page = 0
        self._to_summarise: set[str] = set()

    def again(self) -> "Ledger":
        return Ledger(self.warehouse, self.dataset, self.positions)

    def with_set_aside(self) -> "Ledger":
        """The ledger as if every revision stood."""
        return Ledger(
            self.warehouse, self.dataset, self.positions.after(dict.fromkeys(self.positions.set_aside, LOADED))
        )

    @cached_property
    def _all_headers(self) -> pl.DataFrame:
        headers = self.warehouse.frame(HEADERS.where(LEDGER.c.dataset == self.dataset)).sort("page")
        bounds = {end: self.positions.of_rows(f"{end}_at", f"{end}_order") for end in ("first", "last")}
        return headers.with_columns(**bounds)

    @cached_property
    def headers(self) -> pl.DataFrame:
        """The pages that stand, without their entries, each with the `first` and `last` position that it holds."""
        headers = self._all_headers
        if self.set_aside.height:
            headers = headers.join(self.set_aside, on="page", how="anti", maintain_order="left")
        if self.turned.height:
            # A summary made since then would still count them as they were.
            headers = headers.filter(pl.col("revision").is_not_null() | (pl.col("page") < self.turned["page"][0]))
        return headers

    @cached_property
    def set_aside(self) -> pl.DataFrame:
        """Like `headers`, for the revisions that do not stand."""
        return self._pages_of(self.positions.set_aside)

    @cached_property
    def turned(self) -> pl.DataFrame:
        """Like `headers`, for the revisions that the batch at hand sets aside or makes stand again."""
        return self._pages_of(self.positions.turned)

    def _pages_of(self, revisions: frozenset[int]) -> pl.DataFrame:
        headers = self._all_headers
        return headers.filter(pl.col("revision").is_in(list(revisions))) if revisions else headers.head(0)

    def contents(self, pages: pl.DataFrame) -> pl.Series:
        """The distinct content ids in these pages."""
        each = (
            (ledger_pages.contents(page) for page in ledger_pages.fetched(self.warehouse, pages))
            if pages.height
            else ()
        )
        return pl.concat([pl.Series(CONTENT, [], pl.Int64), *each]).unique()

    def pages(self, *kinds: str) -> pl.DataFrame:
        return self.headers.filter(pl.col("kind").is_in(kinds))

    def has(self, revision: int) -> bool:
        return revision in self.headers["revision"]

    def reaches(self, position: int) -> bool:
        """Whether anything stands at this position or later. If not, rows from there on need only the live records."""
        return bool((self.headers["last"] >= position).any())

    def reaches_any(self, rows: pl.DataFrame) -> bool:
        """Whether anything stands at or after one of these rows, which are of one file."""
        return bool(rows.height) and self.reaches(self.positions.first_of(rows))

    def read(self, pages: pl.DataFrame, contents: pl.Series | None = None) -> pl.DataFrame:
        """The entries of these pages, with their positions. `contents` picks some."""
        return pl.concat([_NO_ENTRIES, *self.read_each(pages, contents)])

    def read_each(self, pages: pl.DataFrame, contents: pl.Series | None = None) -> Iterator[pl.DataFrame]:
        """Like `read`, a page at a time."""
        if pages.height and (contents is None or contents.len()):
            for page in ledger_pages.fetched(self.warehouse, pages):
                yield self._positioned(ledger_pages.unpacked(page, contents))

    def of_revision(self, kind: str, revision: int) -> pl.DataFrame:
        return self.read(self.pages(kind).filter(revision=revision)) if self.has(revision) else _NO_ENTRIES

    def _positioned(self, entries: pl.DataFrame) -> pl.DataFrame:
        return entries.with_columns(self.positions.of_rows())

    def latest(self, kind: str, owners: pl.DataFrame, since: int | None = None) -> pl.DataFrame:
        """Each owner's last entry. `owners` pairs content ids with an `OWNER`, such as a key.

        With `since`, an owner may be left out whose last entry is before that position.
        """
        pages = pl.concat(self._summary_and_recent(kind))
        pages = pages if since is None else pages.filter(pl.col("last") >= since)
        entries, pages_read = self._nearest(pages, owners, from_the_end=True)
        self._note_cost(kind, pages_read)
        return entries

    def latest_in(self, pages: pl.DataFrame, owners: pl.DataFrame) -> pl.DataFrame:
        """Each owner's last entry within these pages."""
        return self._nearest(pages, owners, from_the_end=True)[0]

    def latest_of_sources(self, kind: str, contents: pl.Series) -> pl.DataFrame:
        """The last entry that each source has for each of these contents. Only the entities' ledger keeps those."""
        if contents.is_empty():
            return _NO_ENTRIES
        self._note_cost(kind, pl.concat(self._summary_and_recent(kind)))
        return self._all_lasts(kind, contents)

    def lasts(self, entries: pl.DataFrame) -> pl.DataFrame:
        """Each content's last entry. Entities keep one for each source, since sources may be ranked at any time."""
        if self.dataset != LEGAL_ENTITY:
            return outermost(entries, CONTENT)
        pair = pl.col(CONTENT) * self.positions.files.height + self.positions.file("source")
        return outermost(entries.with_columns(pair.alias(OWNER)), OWNER).drop(OWNER)

    def _all_lasts(self, kind: str, contents: pl.Series | None) -> pl.DataFrame:
        summary, recent = self._summary_and_recent(kind)
        parts = [self.read(summary, contents)]
        for entries in self.read_each(recent, contents):
            parts.append(entries)
            if sum(map(len, parts[1:])) > max(parts[0].height, MOST_ENTRIES):
                parts = [self.lasts(pl.concat(parts))]
        return self.lasts(pl.concat(parts))

    def _summary_and_recent(self, kind: str) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The pages of the summary, and those that were added since."""
        summary = self.pages(kind + _LATEST)
        return summary, self.pages(kind).filter(pl.col("page") > (summary["page"].min() or 0))

    def _note_cost(self, kind: str, pages_read: pl.DataFrame) -> None:
        summary, recent = self._summary_and_recent(kind)
        if _cost(pages_read.filter(kind=kind)) > max(2 * _cost(summary), _cost(recent) // 2, _LEAST_COST_TO_SUMMARISE):
            self._to_summarise.add(kind)

    def earliest(self, kind: str, owners: pl.DataFrame, since: int | None = None) -> pl.DataFrame:
        """Each owner's first entry; see `latest`. `since` is a position before which they are known to have none."""
        pages = self.pages(kind) if since is None else self.pages(kind).filter(pl.col("last") >= since)
        return self._nearest(pages, owners, from_the_end=False)[0]

    def within(self, kind: str, owners: pl.DataFrame, span: Span | None) -> pl.DataFrame:
        """The owners' entries from the pages that reach into `span`, or with None from all."""
        pages = self.pages(kind)
        pages = pages if span is None else pages.filter(pl.col("last") >= span.first, pl.col("first") <= span.last)
        return self.read(pages, owners[CONTENT]).join(owners, on=CONTENT)

    def beside(self, kind: str, owners: pl.DataFrame, span: Span, is_before: bool) -> pl.DataFrame:
        """Each owner's nearest entry in the pages that lie wholly before `span`, or else wholly after it."""
        is_beside = pl.col("last") < span.first if is_before else pl.col("first") > span.last
        return self._nearest(self.pages(kind).filter(is_beside), owners, from_the_end=is_before)[0]

    def _nearest(
        self, pages: pl.DataFrame, owners: pl.DataFrame, from_the_end: bool
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Reads pages from one end, until no other can hold a nearer entry. Returns those, and the pages read."""
        edge = "last" if from_the_end else "first"
        pages = pages.sort(edge, descending=from_the_end).head(pages.height if owners.height else 0)
        found, count = [self.read(pages.clear()).join(owners.clear(), on=CONTENT)], 0
        for count, page in enumerate(ledger_pages.fetched(self.warehouse, pages), 1):
            if (entries := ledger_pages.unpacked(page, owners[CONTENT])).is_empty():
                continue
            is_in_order = page["revision"] is not None and entries["occurred_at"].is_sorted()
            if is_in_order and entries[CONTENT].n_unique() < entries.height:
                # They are in order, so most can go before the dearer steps.
                contents = entries[CONTENT]
                entries = entries.filter(contents.is_last_distinct() if from_the_end else contents.is_first_distinct())
            found.append(entries := self._positioned(entries).join(owners, on=CONTENT))
            if count < pages.height:
                beyond = pl.col(POSITION) - pl.lit(pages[edge][count], pl.Int128)
                settled = entries.filter(beyond > 0 if from_the_end else beyond < 0)
                if (owners := owners.join(settled, on=OWNER, how="anti")).is_empty():
                    break
        return outermost(pl.concat(found), OWNER, from_the_end), pages.head(count)

    def add(self, kind: str, entries: pl.DataFrame, is_partial: bool = False) -> None:
        if entries.height:
            entries = entries.select(ENTRY.names()).cast(ENTRY).with_columns(revision=revision_of(pl.col("_order")))
            self._store(kind, _by_labels(entries), is_partial)

    def mark_partial(self, revisions: pl.Series) -> None:
        self._mark(PARTIAL, revisions)

    def forget(self, revisions: pl.Series) -> None:
        """Deletes the entries of set-aside revisions for good."""
        self._mark(FORGOTTEN, revisions)
        self._delete(self.set_aside.filter(pl.col("revision").is_in(revisions.implode()), pl.col("kind") != FORGOTTEN))

    def _mark(self, kind: str, revisions: pl.Series) -> None:
        marked = self._all_headers.filter(kind=kind)["revision"]
        files = (revisions.filter(~revisions.is_in(marked.implode())).unique().cast(pl.Int64) * PLACES).to_frame(
            "_order"
        )
        self.add(kind, as_entries(files.with_columns(occurred_at=self.positions.file("date"))), is_partial=True)

    def _store(self, kind: str, groups: Iterable[pl.DataFrame], is_partial: bool) -> None:
        """Stores each group, whose entries share a revision, a mapping and a record type, as pages."""
        self._last_page = self._last_page or int(self._all_headers["page"].to_numpy().max(initial=0))
        headers, contents = [], []
        for group in groups:
            for entries in (group if group["_order"].is_sorted() else group.sort("_order")).iter_slices(MOST_ENTRIES):
                self._last_page += 1
                labels = dict(zip(("revision", "mapping", "record_type"), entries[0, _LABELS].row(0), strict=True))
                headers.append(
                    {"page": self._last_page, "entry_count": entries.height} | labels | self._bounds(entries)
                )
                contents.append(ledger_pages.packed(entries))
        if headers:
            rows = pl.DataFrame(headers, {name: HEADER[name] for name in headers[0]})
            ledger_pages.store(self.warehouse, rows, contents, self.dataset, kind=kind, is_partial=is_partial)

    def _bounds(self, entries: pl.DataFrame) -> dict[str, object]:
        """The time and `_order` of the first and the last of a page's entries."""
        times = entries["occurred_at"]
        is_in_order = entries["revision"][0] is not None and (self.positions.ignores_row_times or times.is_sorted())
        positions = None if is_in_order else self._positioned(entries)[POSITION]
        ends = (
            {"first": 0, "last": -1}
            if positions is None
            else {"first": positions.arg_min(), "last": positions.arg_max()}
        )
        return {
            f"{end}_{name}": column[index or 0]
            for end, index in ends.items()
            for name, column in (("at", times), ("order", entries["_order"]))
        }

    def withdraw(self, entries: pl.DataFrame) -> None:
        """Takes out entries that were read from this ledger."""
        if entries.is_empty():
            return
        identity = ["page", "_order", "_step", CONTENT]
        pages = self._all_headers.join(entries.group_by("page").len(), on="page")
        self._delete(pages.filter(pl.col("len") == pl.col("entry_count")))
        self.rewrite(
            pages.filter(pl.col("len") < pl.col("entry_count")),
            lambda page: page.join(entries.filter(page=page["page"][0]), on=identity, how="anti", nulls_equal=True),
        )

    def rewrite(
        self, pages: pl.DataFrame, keep: Callable[[pl.DataFrame], pl.DataFrame], makes_partial: bool = False
    ) -> None:
        """Replaces each page's entries with those that `keep` leaves of them."""
        changed = []
        for header, entries in zip(pages.iter_rows(named=True), self.read_each(pages), strict=True):
            if (kept := keep(entries)).height < entries.height or makes_partial > header["is_partial"]:
                self.add(header["kind"], kept, header["is_partial"] or makes_partial)
                changed.append(header["page"])
        self._delete(pages.filter(pl.col("page").is_in(changed)))

    def _delete(self, pages: pl.DataFrame) -> None:
        """Deletes pages, with the summaries that were made from them."""
        if pages.height:
            self._to_summarise -= set(pages["kind"])
            is_gone = LEDGER.c.page.in_(pages["page"].to_list()) | LEDGER.c.kind.in_(
                list(pages["kind"].unique() + _LATEST)
            )
            ledger_pages.delete(self.warehouse, self.dataset, is_gone)

    def summarise(self, *others: "Ledger") -> None:
        """Stores each content's last entry for `latest` to start from, if it read much more, here or in `others`."""
        for kind in self._to_summarise.union(*(other._to_summarise for other in others)):
            ledger = self.again()
            summary = ledger.pages(kind + _LATEST)
            unlabelled = dict.fromkeys(_LABELS, pl.lit(None))
            latest = ledger._all_lasts(kind, None).with_columns(**unlabelled)
            ledger._store(kind + _LATEST, [latest], is_partial=False)
            ledger._delete(summary)
        self._to_summarise.clear()

    def new_contents(self, count: int) -> int:
        """Reserves this many content ids, and returns the number just below the first."""
        counter = metadata.LAST_CONTENT.of(self.dataset)
        with self.warehouse.turn():
            last = counter.read(self.warehouse)
            if count:
                counter.write(self.warehouse, last + count)
        return last


def _by_labels(entries: pl.DataFrame) -> list[pl.DataFrame]:
    """Groups entries by what a page holds only once."""
    codes = (pl.col(name).to_physical() for name in _LABELS)
    starts = entries.select(pl.any_horizontal(code.ne_missing(code.shift()) for code in codes)).to_series().arg_true()
    if starts.len() > _MOST_RUNS:
        return entries.partition_by(_LABELS)
    # Each mapping's entries come in a few long runs, which need no copy.
    groups = defaultdict(list)
    for start, end in pairwise([*starts, entries.height]):
        groups[entries[start, _LABELS].row(0)].append(entries[start:end])
    return [pl.concat(runs) for runs in groups.values()]


def _cost(pages: pl.DataFrame) -> int:
    return int(pages["entry_count"].sum()) + _PAGE_COST * pages.height
