"""What `--accept-above 0.99` merges where the truth is known: in two public sets, and in made-up ones."""

import logging
import re

import polars as pl
import pytest

from benchmarks import people
from tests.suggestions.steward import entity_ids, load, made_up, true_and_false_pairs

pytestmark = pytest.mark.slow


def accepted(space, rows):
    load(space, rows).suggest_entities(accept_above=0.99, limit=0)
    return true_and_false_pairs(space, rows)


def test_febrl3_is_found_and_undone(either, test_data):
    rows = pl.read_csv(test_data / "data/people/febrl3.csv", infer_schema=False).rename(str.strip).drop("soc_sec_id")
    rows = rows.rename({"rec_id": "id", "given_name": "first_name", "surname": "last_name"})
    rows = rows.select(pl.all().str.strip_chars()).with_columns(
        pl.col("date_of_birth").str.replace("(....)(..)(..)", "$1-$2-$3"), truth=pl.col("id").str.extract("([0-9]+)")
    )
    before = load(either, rows).rows("select * from legal_entities order by all"), entity_ids(either)
    made = either.suggest_entities(accept_above=0.99)["accepted"]["set"]
    found, false = true_and_false_pairs(either, rows)
    assert (found >= 6_500, false) == (True, 0), found
    either.undo_entity_rules(made)
    assert (either.rows("select * from legal_entities order by all"), entity_ids(either)) == before


def test_fake_1000_has_no_false_merge(space, test_data):
    rows = pl.read_csv(test_data / "data/people/fake_1000.csv", infer_schema=False)
    rows = rows.rename({"unique_id": "id", "surname": "last_name", "dob": "date_of_birth", "cluster": "truth"})
    found, false = accepted(space, rows.with_columns(id="r" + pl.col("id")))
    assert (found >= 500, false) == (True, 0), found


def test_households_stay_apart(space):
    rows = made_up(1_200, per_home=3)
    found, false = accepted(space, rows)
    assert (found >= 0.85 * (rows.height - 1_200), false) == (True, 0), found


def test_businesses_in_one_building_stay_apart(space):
    maker = people.Maker(seed=1)
    rows = maker.with_duplicates(maker.businesses(900), 0.2).cast(pl.String)
    found, false = accepted(space, rows)
    assert (found >= 0.75 * (rows.height - 900), false) == (True, 0), found


def test_names_alone_merge_nobody(space):
    assert accepted(space, made_up(1_000).select("id", "truth", "first_name", "last_name")) == (0, 0)


def test_a_common_name_makes_a_bounded_number_of_pairs(space, caplog):
    rows = made_up(20_000, duplicates=0).select("id", "truth", "first_name", "last_name", "date_of_birth")
    is_common = pl.int_range(pl.len()) >= 2_000
    common = {"first_name": "John", "last_name": "Smith"}
    rows = rows.with_columns(
        pl.when(is_common).then(pl.lit(name)).otherwise(field).alias(field) for field, name in common.items()
    )
    with caplog.at_level(logging.DEBUG, "rowcall"):
        assert accepted(space, rows) == (0, 0)
    assert int(re.search("Comparing ([0-9,]+) pairs", caplog.text)[1].replace(",", "")) <= 25 * rows.height


def test_another_process_writes_the_same_file(space):
    load(space, made_up(2_100, per_home=3).drop("town", "region")).suggest_entities(space.path / "first.csv")
    space.process("entity", "suggest", "--out", space.path / "again.csv").communicate()
    assert (space.path / "again.csv").read_text() == (space.path / "first.csv").read_text()
    assert (space.path / "first.csv").read_text().count("\n") > 400
