"""`batches revert` takes one file out of the middle, and `batches restore` puts it back."""

import shutil

import duckdb
import pytest

from rowcall import RowcallError, UsageError
from tests import format_1
from tests.support.model import killing
from tests.support.nights import DATED, FIELDS, changes, history, live, night
from tests.support.receiver import hooked, receiving
from tests.support.space import Space, subject


@pytest.mark.slow
def test_a_file_is_taken_out_of_the_middle_and_put_back_without_being_read(either):
    with receiving() as receiver:
        hooked(either, receiver, source={"path": DATED})
        night(either, 1, "a1 b1 c1")
        wrong = night(either, 2, "a2 b2 d2 ex")["batch_id"]
        night(either, 3, "b3")
        (either.path / "inbox/f_2026-03-02.csv").unlink()
        receiver.taken()

        assert changes(either.revert(wrong, dry_run=True)) == [(0, 1, 1)]
        assert (live(either), receiver.taken(), len(either.batches())) == ("a2 b3 c1 d2", [], 3)

        assert changes(either.revert(wrong[:8])) == [(0, 1, 1)]
        assert (live(either), history(either, "b")) == ("a1 b3 c1", [(1, 1), (3, 3)])
        assert receiver.payloads() == [{"id": "a", "v": 1}, {"id": "d"}]
        assert either.rejected("status", status="all") == [("reverted",)]
        assert either.why("t", "d")["status"] == "withdrawn"
        assert either.revert(wrong)["batches"] == []

        assert changes(either.restore(wrong)) == [(1, 1, 0)]
        assert (live(either), history(either, "b")) == ("a2 b3 c1 d2", [(1, 1), (2, 2), (3, 3)])
        assert sorted(receiver.payloads(), key=str) == [{"id": "a", "v": 2}, {"id": "d", "v": 2}]
        assert either.rejected("line") == [(5,)]
    assert [batch["kind"] for batch in either.batches()][3:] == ["revert", "restore"]


def test_a_misdated_snapshot_stops_freezing_its_feed_and_is_left_alone_until_it_changes(space):
    space.table(FIELDS, path=DATED, mode="snapshot")
    misdated = night(space, 30, "a1 b1")["batch_id"]
    assert f"rowcall batches revert {misdated[:8]}" in night(space, 2, "a2 c2")["warnings"][0]["message"]
    space.revert(misdated)
    assert live(space) == "a2 c2"
    assert space.column("select day(newest_occurred_at at time zone 'UTC') from rowcall.freshness") == [2]
    assert "revert" not in space.command("batches", "dismiss", misdated)[2]
    assert [batch["file"] for batch in space.ingest(again=True)["batches"]] == ["inbox/f_2026-03-02.csv"]
    night(space, 30, "a3")
    assert live(space) == "a3"


@pytest.mark.slow
def test_a_false_merge_parts_and_comes_back_with_the_same_ids(space):
    space.dataset("t", FIELDS)
    space.mapping("m", "t", {"id": "{{ msg.id }}"}, mdm_input_config=subject("patient", "email"))
    space.mapping("n", "t", {"id": "{{ msg.id }}"}, mdm_input_config=subject("crm", "email"))
    space.source("m", path=DATED)
    space.source("n", name="crm", path="inbox/crm.csv")
    space.load("id,crm,email\nc,C1,c@example.org\n", "crm.csv")
    space.load("id,patient,email\np,P1,p@example.org\n", "f_2026-03-01.csv")
    apart = space.rows("select id, legal_entity_id from t order by id")
    wrong = space.load("id,patient,email\np,P1,c@example.org\nq,P2,q@example.org\n", "f_2026-03-02.csv")["batch_id"]
    merged = space.rows("select id, legal_entity_id from t order by id")
    (space.path / "sources/s.yaml").unlink()

    assert changes(space.revert(wrong), "legal_entity") == [(1, 1, 1)]
    assert space.rows("select id, legal_entity_id from t order by id") == apart
    space.restore(wrong)
    assert space.rows("select id, legal_entity_id from t order by id") == merged


@pytest.mark.slow
@pytest.mark.parametrize(
    "subject_of_erasure",
    [{"entity": "u:patient:P2000"}, {"entity": "P2000"}, {"dataset": "t"}],
    ids=["entity", "value", "key"],
)
def test_a_subject_that_is_erased_while_its_file_is_reverted_does_not_come_back(space, subject_of_erasure):
    space.dataset("t", FIELDS)
    space.mapping("m", "t", {"id": "{{ msg.id }}"}, mdm_input_config=subject("patient", "email"))
    space.source("m", path=DATED)
    rows = "id,patient,email\nkept,P1000,kept@example.org\nsecret,P2000,secret@example.org\n"
    space.revert(batch := space.load(rows, "f_2026-03-01.csv")["batch_id"])
    space.erase(*(("t", "secret") if "dataset" in subject_of_erasure else ()), entity=subject_of_erasure.get("entity"))
    stored = (space.path / ".rowcall/warehouse.duckdb").read_bytes()
    assert (b"kept@" in stored, b"secret" in stored, b"P2000" in stored) == (True, False, False)
    space.restore(batch)
    assert space.column("select id from t_history") == ["kept"]
    assert sorted(space.column("select id_number from legal_entity_identifications")) == ["P1000", "kept@example.org"]


@pytest.mark.slow
def test_a_hold_keeps_a_reverted_file_restorable_and_pruning_ends_that(space):
    space.table(FIELDS, path=DATED)
    first, second = (night(space, day, rows)["batch_id"] for day, rows in ((1, "a1"), (2, "a2 b2")))
    hold = space.hold("t")
    space.revert(second)
    space.prune(older_than="0s")
    space.restore(second)
    assert live(space) == "a2 b2"

    reverted = space.revert(second)["batches"][0]["batch_id"]
    space.release_hold(hold["id"])
    space.prune(older_than="0s")
    for refused in (lambda: space.restore(reverted), lambda: space.revert(first)):
        with pytest.raises(RowcallError) as error:
            refused()
        assert error.value.problems[0].code == "history_pruned"
    space.ingest(file="inbox/f_2026-03-02.csv")
    assert live(space) == "a2 b2"


def test_a_restore_names_the_mappings_that_its_file_has_not_been_through(space):
    space.table(FIELDS, path=DATED)
    space.revert(batch := night(space, 1, "a1")["batch_id"])
    space.dataset("more", FIELDS)
    space.source("t", "more", path=DATED)
    assert (
        "since: more. To put it through them, run `rowcall ingest s --again`"
        in space.restore(batch)["batches"][0]["notes"][0]
    )
    space.ingest("s", again=True)
    assert live(space, "more") == "a1"


@pytest.mark.slow
def test_a_reload_does_not_make_a_file_restorable_whose_values_were_pruned(space):
    space.table(FIELDS, path=DATED)
    ids = [night(space, day, rows)["batch_id"] for day, rows in ((1, "a1"), (2, "a1"), (3, "a3"))]
    (reverted,) = space.revert(ids[1])["batches"]
    with duckdb.connect(space.path / ".rowcall/warehouse.duckdb") as warehouse:
        warehouse.execute("update rowcall.batches set finished_at = finished_at - interval 2 day where kind = 'ingest'")
    space.prune(older_than="1d")
    space.reload("t")
    with pytest.raises(RowcallError, match="cannot stand again"):
        space.restore(reverted["batch_id"])


def test_what_cannot_be_reverted_says_why_and_changes_nothing(space):
    space.table(FIELDS, path=DATED)
    loaded, refused = night(space, 1, "a1")["batch_id"], space.load("x\n1\n", "f_2026-03-02.csv")["batch_id"]
    for ids, advice in (((), "Name the batches"), ((loaded, refused), "batches dismiss"), ((loaded, "zz"), "No batch")):
        with pytest.raises(UsageError, match=advice):
            space.revert(*ids)
    assert live(space) == "a1"
    space.table(FIELDS, path=DATED, max_rejected=0)
    refused = night(space, 2, "a2 bx")["batch_id"]
    space.ingest(force=True)
    with pytest.raises(UsageError, match="Another loaded"):
        space.revert(refused)


@pytest.mark.slow
def test_a_batch_of_format_1_is_reverted_once_the_files_have_been_read_again(either):
    old = format_1.unpack(either)
    old.rebuild()
    last = [batch for batch in old.batches(source="people") if batch["kind"] == "ingest"][-1]
    with pytest.raises(RowcallError, match="rowcall ingest people --again"):
        old.revert(last["batch_id"])
    old.ingest("people", again=True)
    old.revert(last["batch_id"])
    assert [line["file"][-6:-4] for line in old.why("people", "P2")["versions"][0]["lines"]] == ["01", "02"]


@pytest.mark.slow
@pytest.mark.parametrize("command", [("batches", "revert"), ("batches", "restore"), ("reload", "t")], ids=" ".join)
def test_a_kill_leaves_the_warehouse_as_before_or_as_after(space, command):
    def state(copy):
        copy.ingest()
        return copy.rows("select natural_key, v, _valid_from from t_history order by all"), len(copy.batches())

    space.table(FIELDS, path=DATED)
    ids = [night(space, day, rows)["batch_id"] for day, rows in ((1, "a1 b1"), (2, "a2 c2"), (3, "a3 d3"))][1:]
    if "restore" in command:
        space.revert(*ids)
    command = command if "reload" in command else (*command, *ids)
    before, (done, *copies) = state(space), (Space(shutil.copytree(space.path, f"{space.path}-{n}")) for n in range(5))
    for copy in (done, *copies) if "reload" in command else ():
        copy.dataset("t", FIELDS, ("id", "v"))
    points = []
    with killing.at_each_point(lambda: points.append(1)):
        assert done.command(*command)[0] == 0
    after, outcomes = state(done), []
    for copy, point in zip(
        copies, (len(points) // 4, len(points) // 2, len(points) * 3 // 4, len(points)), strict=True
    ):
        assert killing.kill(copy, command, point)
        if "reload" in command and len(copy.batches()) == before[1]:
            copy.dataset("t", FIELDS)
        outcomes.append([before, after].index(state(copy)))
    assert (outcomes[0], outcomes[-1], before != after) == (0, 1, True)
