"""The removals that Rowcall 0.1.0 stored behave as today's do."""

import pytest

from tests import format_1
from tests.format_1.snapshots import snapshot


@pytest.mark.parametrize(("first", "last"), [(5, 8), (7, 8), (5, 5)])
def test_reading_snapshots_again_keeps_the_date_of_their_removals(space, first, last):
    format_1.unpack(space, "snapshots_").backfill("timed", f"2026-03-0{first}", f"2026-03-0{last}")
    ends = space.column("select distinct _valid_to::date::text from timed_history where id = 'k99'")
    assert ends == ["2026-03-07"]
    assert space.column("select count(*) from timed") == [85]


def test_a_removal_that_was_read_again_leaves_another_sources_record_alone(space):
    format_1.unpack(space, "snapshots_").ingest("plain", again=True)
    space.source("plain", name="other", path="inbox/other_{date}.csv")
    space.load("id,v\nk99,5\n", "other_2026-03-06.csv")
    assert space.rows("select count(*), max(v) from plain") == [(86, 5)]


def test_what_a_snapshot_removed_is_not_counted_against_its_correction(either):
    format_1.unpack(either, "snapshots_").load(snapshot(85).replace("k3,1", "k3,2"), "plain_2026-03-07.csv")
    assert either.column("select v from plain_history where id = 'k3' order by _valid_from") == [1, 2, 1]
    assert either.column("select count(*) from plain") == [85]
