"""A replay, a backfill or a misdated file says what it leaves wrong, and fails for nothing that is right."""

from datetime import date, timedelta

import pytest

pytestmark = pytest.mark.slow


def warnings(batch):
    return [(warning["code"], warning["count"]) for warning in batch["warnings"]]


def declare(space, **source):
    space.dataset("t", {"id": "int", "v": "int"})
    space.mapping("m", "t", {"id": "{{ msg.id }}", "v": "{{ msg.v }}"})
    space.source("m", **source)
    return space


@pytest.mark.parametrize(("value", "expected"), [("#7", [("conflicting_keys", 1)]), ("#5", [])])
def test_a_replayed_row_that_disagrees_with_another_of_its_file_warns(either, value, expected):
    declare(either).load(f"id,v\n1,5\n1,{value}\n2,1\n2,2\n")
    either.edit("mappings/m.yaml", "msg.v", 'msg.v | remove: "#"')
    assert warnings(either.replay()["batches"][0]) == expected


def test_a_backfill_warns_of_the_rows_that_its_dates_leave_to_an_earlier_mapping(space):
    declare(space, occurred_at="at").load("id,v,at\n1,1,2026-03-01\n2,2,2026-03-02\n")
    assert warnings(space.backfill("s", "2026-03-02", "2026-03-02")["batches"][0]) == []
    space.edit("mappings/m.yaml", "msg.v", "msg.v | times: 2")
    assert warnings(space.backfill("s", "2026-03-02", "2026-03-02")["batches"][0]) == [("partly_backfilled", 1)]


@pytest.mark.parametrize(
    ("bad", "status"), [("2,2,unknown", "completed_with_rejections"), ("2,x,2026-03-02", "failed")]
)
def test_a_row_with_no_date_does_not_fail_a_backfill_of_other_dates(space, bad, status):
    declare(space, occurred_at="at").load(f"id,v,at\n1,1,2026-03-01\n{bad}\n")
    assert space.backfill("s", "2026-03-02", "2026-03-02")["status"] == status


def test_the_first_file_that_is_dated_ahead_warns(space):
    declare(space, path="inbox/{date}.csv")
    days = [date.today() + timedelta(days=ahead) for ahead in (0, 3, 4)]
    assert [warnings(space.load("id,v\n1,1\n", f"{day}.csv")) for day in days] == [[], [("dated_ahead", 1)], []]


def test_files_from_before_a_trailer_can_be_loaded_again_and_new_ones_need_it(space):
    declare(space, path="inbox/{date}.csv").load("id,v\n1,1\n", "2026-03-01.csv")
    space.source("m", path="inbox/{date}.csv", trailer={"match": "^END"}, settle=0)
    space.load("id,v\n2,2\nEND\n", "2026-03-02.csv")
    assert space.reload("t")["status"] == "completed"
    assert space.column("select id from t order by id") == [1, 2]
    assert space.refusal("id,v\n3,3\n", "2026-03-03.csv").startswith("trailer_missing")
