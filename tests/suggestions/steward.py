"""Workspaces of people, and what a steward does with them. Each row's `id` is its entity's one identifier."""

import csv

import polars as pl

from benchmarks import people

IDS = "select id_number, legal_entity_id from legal_entity_identifications"


def declare(space, columns):
    space.write("mappings/who.yaml", people.mapping(columns))
    space.source("who", path="inbox/{date}.csv")


def load(space, rows):
    declare(space, rows.columns)
    assert space.counts(rows.drop("truth", strict=False).write_csv(), "2026-03-01.csv") == {
        "read": rows.height,
        "created": rows.height,
    }
    return space


def made_up(size, per_home=1, duplicates=0.2):
    maker = people.Maker(seed=1)
    return maker.with_duplicates(maker.people(size, per_home), duplicates).cast(pl.String)


def entity_ids(space):
    return dict(space.rows(IDS))


def merged(space):
    """The rows' ids in each entity that has several."""
    grouped = f"select string_agg(id_number, ' ' order by id_number) from ({IDS}) group by legal_entity_id having count(*) > 1"
    return sorted(space.column(grouped))


def by_rows(pairs):
    """Suggested pairs, each under its two rows' ids."""
    ends = ("identifiers_1", "identifiers_2")
    return {" ".join(sorted(pair[end].rpartition(":")[2] for end in ends)): pair for pair in pairs}


def read(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def decide(space, *decisions):
    """Writes a review file from decisions such as `a same b`, and returns its path."""
    ids = entity_ids(space)
    lines = [f"{word},{ids.get(one, one)},{ids.get(other, other)}\n" for one, word, other in map(str.split, decisions)]
    return space.write("review.csv", "decision,entity_1,entity_2\n" + "".join(lines))


def true_and_false_pairs(space, rows):
    """How many pairs of rows are in one entity rightly, and how many wrongly."""
    rows = rows.join(space.sql(IDS), left_on="id", right_on="id_number")
    right, either = (
        sum(size * (size - 1) // 2 for size in rows.group_by(key).len()["len"])
        for key in (["legal_entity_id", "truth"], "legal_entity_id")
    )
    return right, either - right
