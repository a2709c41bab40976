"""History is the timeline of the rows that stand, whatever order they came in and whatever they said before."""

import pytest

from tests.support.receiver import hooked, receiving
from tests.support.space import nonzero

NUMBERS = {"id": "string", "v": "int"}
HISTORY = "select v, day(_valid_from), day(_valid_to) from t_history order by id, _valid_from, _line"
pytestmark = pytest.mark.usefixtures("patched_outputs")


def night(space, day, rows, **options):
    return space.load(f"id,v\n{rows}\n", f"2020-03-{day:02}.csv", **options)


def mapped(space, key="msg.id", value="msg.v", **source):
    space.dataset("t", NUMBERS)
    space.mapping("m", "t", {"id": f"{{{{ {key} }}}}", "v": f"{{{{ {value} }}}}"})
    space.source("m", path="inbox/{date}.csv", **source)


def backfill(space, **options):
    return space.backfill("s", "2020-03-01", "2020-03-31", **options)["batches"]


def test_a_late_row_takes_its_place_and_leaves_the_live_record_alone(either):
    mapped(either)
    batches = [night(either, day, "k,1")["batch_id"] for day in (1, 3, 5)]
    record_id = either.column("select record_id from t")
    assert nonzero(night(either, 2, "k,2")["mappings"]["m"]) == {"read": 1, "stale": 1}
    assert either.rows(HISTORY) == [(1, 1, 2), (2, 2, 3), (1, 3, None)]
    assert either.column("select record_id from t") == record_id
    either.publish("t")
    assert either.read("t", as_of="2020-03-02").rows() == [("k", 2)]
    assert either.read("t", as_of=batches[0]).rows() == [("k", 1)]
    lines = [[line["file"][-6:-4] for line in version["lines"]] for version in either.why("t", "k")["versions"]]
    assert lines == [["01"], ["02"], ["03", "05"]]
    assert "Said again in inbox/2020-03-05.csv:2" in either.command("why", "t", "k")[1]


@pytest.mark.slow
def test_a_backfill_mends_past_versions_but_not_what_a_batch_answered(either):
    mapped(either, value="msg.v | times: 100")
    batches = [night(either, day, f"k,{day}")["batch_id"] for day in (1, 2, 3)]
    either.publish("t")
    mapped(either)
    backfill(either)
    assert either.rows(HISTORY) == [(1, 1, 2), (2, 2, 3), (3, 3, None)]
    assert [either.read("t", as_of=batch)["v"].item() for batch in batches] == [100, 200, 300]
    versions = either.why("t", "k")["versions"]
    assert [version["values"]["v"] for version in versions if version["withdrawn_by"]] == [100, 200, 300]
    assert either.prune(older_than="0s")["datasets"]["t"]["history"] == 5
    assert [version["values"]["v"] for version in either.why("t", "k")["versions"]] == [3]


def test_a_fix_of_the_key_needs_force_and_removes_the_old_records(either):
    mapped(either)
    night(either, 1, "\n".join(f"k{n},1" for n in range(11)))
    mapped(either, key="msg.id | upcase")
    (refused,) = backfill(either)
    assert "take back 11 of 11 records" in refused["errors"][0]["message"]
    (batch,) = backfill(either, force=True)
    assert nonzero(batch["mappings"]["m"]) == {"read": 11, "created": 11, "removed": 11}
    assert either.column("select distinct id[1] from t_history") == ["K"]


def test_a_backfill_removes_what_a_lost_mapping_made(space):
    space.dataset("u", NUMBERS)
    mapped(space)
    space.source("m", "u", path="inbox/{date}.csv")
    night(space, 1, "k,1")
    mapped(space)
    assert "no longer writes u" in " ".join(backfill(space)[0]["notes"])
    assert space.rows("select count(*), (select count(*) from u) from t") == [(1, 0)]


def test_timed_rows_of_one_file_are_each_a_version_and_a_change(space):
    with receiving() as receiver:
        hooked(space, receiver, NUMBERS)
        space.source("t", occurred_at="at")
        batch = space.load("id,v,at\nk,3,2020-03-03\nk,1,2020-03-01\nk,2,2020-03-02\n")
        assert [payload["v"] for payload in receiver.payloads()] == [1, 2, 3]
    assert (space.rows(HISTORY), batch["warnings"]) == ([(1, 1, 2), (2, 2, 3), (3, 3, None)], [])


@pytest.mark.slow
def test_snapshots_that_are_backfilled_into_a_new_dataset_make_its_history(space):
    space.dataset("u", NUMBERS)
    space.source("u", path="inbox/{date}.csv", mode="snapshot")
    for day, rows in enumerate(("a,1\nb,1", "a,2", "a,3"), 1):
        night(space, day, rows)
    space.dataset("t", NUMBERS)
    space.source("u", "t", path="inbox/{date}.csv", mode="snapshot")
    backfill(space)
    assert space.rows(HISTORY) == [(1, 1, 2), (2, 2, 3), (3, 3, None), (1, 1, 2), (None, 2, 2)]


@pytest.mark.parametrize(("record_type", "counts"), [("", [2]), ("updated", [])])
def test_a_key_with_different_values_at_one_time_is_a_warning(space, record_type, counts):
    space.dataset("t", NUMBERS)
    space.mapping("m", "t", None, record_type="{{ msg.op }}")
    space.source("m")
    rows = ("a,1", "b,1", "a,2", "b,1", "c,1", "c,2")
    warnings = space.load("id,v,op\n" + "".join(f"{row},{record_type}\n" for row in rows))["warnings"]
    assert [warning["count"] for warning in warnings] == counts
    assert all("lines 2 and 4, 6 and 7" in warning["message"] for warning in warnings)


@pytest.mark.slow
def test_a_late_row_from_before_the_pruned_point_is_only_stale(either):
    mapped(either, mode="snapshot")
    for day in (1, 3, 5):
        night(either, day, "k,1")
    either.prune(older_than="0s")
    assert nonzero(night(either, 2, "k,2")["mappings"]["m"]) == {"read": 1, "stale": 1}
    assert either.rows(HISTORY) == [(1, 1, None)]
    assert nonzero(night(either, 6, "j,1")["mappings"]["m"]) == {"read": 1, "created": 1, "removed": 1}


@pytest.mark.slow
def test_a_backfill_after_prune_brings_the_past_back(space):
    mapped(space, mode="snapshot")
    for day, value in enumerate((1, 1, 2, 999), 1):
        night(space, day, f"j,1\nk,{value}")
    space.prune(older_than="0s")
    space.mapping("m", "t", None, filter_template='{% if msg.v == "999" %}wrong{% endif %}')
    backfill(space)
    assert space.rows(HISTORY) == [(1, 1, None), (1, 1, 3), (2, 3, 4), (None, 4, 4)]


def test_the_line_cache_does_not_trust_a_file_whose_late_rows_were_left_out(space, noted_lines):
    mapped(space)
    rows = "\n".join(f"k{n},1" for n in range(30))
    night(space, 3, rows)
    space.prune(older_than="0s")
    night(space, 2, rows)
    assert nonzero(night(space, 4, rows)["mappings"]["m"]) == {"read": 30, "unchanged": 30}


def test_a_key_returns_to_a_timed_snapshot_with_its_old_time_after_prune(space):
    mapped(space, mode="snapshot", occurred_at="at")
    kept, returning = "id,v,at\nj,1,2020-03-01\n", "k,2,2020-03-01\n"
    space.load(kept + returning, "2020-03-01.csv")
    space.load(kept, "2020-03-02.csv")
    for _ in range(2):
        space.prune(older_than="0s")
    space.load(kept + returning, "2020-03-03.csv")
    assert space.column("select id from t order by 1") == ["j", "k"]


def test_a_backfills_creates_are_no_duplicates_of_what_it_takes_back(space):
    for key in ("msg.id | plus: 1", "msg.id"):
        mapped(space, key=key)
        space.edit("datasets/t.yaml", "natural_key:", "record_types: [t.created]\nnatural_key:")
        space.write("inbox/2020-03-01.csv", "id,v\n1,10\n2,20\n3,30\n")
        backfill(space)
    assert (space.rows("select id, v from t order by 1"), space.rejected()) == ([("1", 10), ("2", 20), ("3", 30)], [])


@pytest.mark.parametrize("mode", ["snapshot", "replace"])
def test_a_row_key_and_a_resent_file_remove_in_history_too(space, mode):
    space.table(NUMBERS, key=None, path="inbox/{date}.csv", mode=mode, resent="adds")
    night(space, 1, "a,1\nb,2")
    assert nonzero(night(space, 1, "a,1")["mappings"]["t"]) == {"read": 1, "unchanged": 1, "removed": 1}
    assert space.rows(HISTORY) == [(1, 1, None), (2, 1, 1), (None, 1, 1)]
    space.table(NUMBERS, key=None, path="inbox/{date}.csv", mode=mode)
    assert "corrects the file's earlier content" in " ".join(backfill(space)[0]["notes"])
    assert space.rows(HISTORY) == [(1, 1, None)]
