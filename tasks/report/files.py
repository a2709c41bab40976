"""Puts the logs together file by file, so that each counts once however often it was loaded, replayed or sent."""

from datetime import date
from functools import cached_property

import polars as pl

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import activity
from rowcall.connectors.warehouse.stores.revisions import CORRECTED, LOADED
from rowcall.contracts.outcomes import REPLAY, STAGES, WITHOUT_ENTITY
from rowcall.tasks.mapped.block import OUTSIDE_DATES

AT_STAGES = [f"at {stage}" for stage in STAGES]
_PATH = ("source", "file")


class FileLog:
    """The files of one source, or of all, and what became of each."""

    def __init__(self, warehouse: Warehouse, source: str | None, timezone: str, today: date) -> None:
        self.warehouse, self.source, self.today = warehouse, source, today
        occurred, arrived = (
            pl.col(name).dt.convert_time_zone(timezone).dt.date() for name in ("occurred_at", "arrived_at")
        )
        # A correction takes over from the content that it corrects, whose rows created the records.
        standing = pl.when(pl.col("state") == LOADED).then("revision")
        heir = pl.when(pl.col("state") == CORRECTED).then(standing.backward_fill().over(_PATH)).otherwise(standing)
        self.revisions = activity.revisions(warehouse, source).with_columns(
            day=pl.when(occurred > today).then(pl.min_horizontal(arrived, today)).otherwise(occurred),
            arrived_on=arrived,
            heir=heir,
            is_newest=pl.col("revision") == pl.col("revision").max().over(_PATH),
        )
        self.batches = activity.batches(warehouse, source, OUTSIDE_DATES).join(
            self.revisions, on="revision", maintain_order="left"
        )

    @cached_property
    def loads(self) -> pl.DataFrame:
        """The committed batches that read a file, oldest first."""
        return self.batches.filter("is_committed", pl.col("kind") != REPLAY)

    @cached_property
    def last_loads(self) -> pl.DataFrame:
        """The batch that speaks for each loaded file: its last, but a whole one before one that picked some dates."""
        loads = self.loads.filter(pl.col("state") == LOADED).sort(~pl.col("is_partial"), "number")
        return loads.unique("revision", keep="last").sort("number")

    @cached_property
    def last_tries(self) -> pl.DataFrame:
        """Each revision's last batch that read it, committed or refused."""
        return self.batches.filter(pl.col("kind") != REPLAY).unique("revision", keep="last", maintain_order=True)

    @cached_property
    def later_replays(self) -> pl.DataFrame:
        """The replays that came after their file's last load."""
        replays = self.batches.filter("is_committed", pl.col("kind") == REPLAY)
        loaded = self.last_loads.select("revision", load="number")
        return replays.join(loaded, on="revision").filter(pl.col("number") > pl.col("load"))

    @cached_property
    def rows(self) -> pl.DataFrame:
        """What became of the rows of each loaded file, by mapping.

        `read` is the sum of `new`, `changed`, `same`, `filtered` and `rejected`, as they are after any replay.
        `AT_STAGES` are as they were at the load, and `mended` is how many of those a replay has landed or filtered.
        """
        outcomes, key = activity.outcomes(self.warehouse, self.source, OUTSIDE_DATES), ["revision", "mapping"]
        loaded = self.last_loads.filter(~pl.col("is_closing")).select("number", "revision", "source", "day")
        replayed = self.later_replays.select("number", "revision").join(outcomes, on="number").group_by(key)
        mended = replayed.agg(
            mended=(pl.col("read") - pl.col("rejected")).sum().clip(0), later_filtered=pl.col("filtered").sum()
        )
        # Loading a row again finds it unchanged, so what it did to its record is known only from the earlier batches.
        is_first = pl.col("number") == pl.col("number").min()
        every = self.batches.select("number", "kind", revision="heir").join(outcomes, on="number").group_by(key)
        effects = every.agg(
            new=pl.col("created").sum(),
            changed=(pl.col("updated") + pl.col("deleted")).filter(is_first | (pl.col("kind") == REPLAY)).sum(),
        )
        rows = loaded.join(outcomes, on="number").join(mended, on=key, how="left").join(effects, on=key, how="left")
        landed = pl.col("read") - pl.col("filtered") - pl.col("rejected")
        return (
            rows.with_columns(pl.col("mended", "later_filtered").fill_null(0).clip(upper_bound=pl.col("rejected")))
            .with_columns(pl.col("rejected") - pl.col("mended"), pl.col("filtered") + pl.col("later_filtered"))
            .with_columns(pl.col("new").clip(upper_bound=landed))
            .with_columns(pl.col("changed").clip(upper_bound=landed - pl.col("new")))
            .with_columns(same=landed - pl.col("new") - pl.col("changed"))
        )

    @cached_property
    def entities(self) -> pl.DataFrame:
        """The entities that the loaded files `created` and `merged`, and their records `without` one, by batch."""
        standing = self.batches.filter("is_committed", pl.col("heir").is_not_null())
        counted = pl.concat([self.last_loads["number"], self.later_replays["number"]])
        return standing.select(
            "day",
            created="entities_created",
            merged="entities_merged",
            without=pl.when(pl.col("number").is_in(counted.implode())).then(WITHOUT_ENTITY),
        ).fill_null(0)
