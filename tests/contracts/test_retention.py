"""`prune` deletes what is old, unless a hold, a read contract or a later load needs it."""

import pytest

from tests.support.space import STORAGES


def aged(space, storage="table"):
    """Three nights, whose first two hold only what has since been replaced or closed."""
    space.table({"id": "string", "n": "int"}, dataset={"storage": storage}, path="inbox/{date}.csv", mode="snapshot")
    nights = ("a,1\nb,1\nc,x\n", "a,2\n", "a,3\nd,x\n")
    batches = [space.load(f"id,n\n{rows}", f"2020-03-0{day}.csv")["batch_id"] for day, rows in enumerate(nights, 1)]
    space.discard("R1")
    return batches


def sizes(space):
    return space.rows(
        "select count(*), (select count(*) from rowcall.rejections), (select count(*) from rowcall.batches) from t_history"
    )[0]


@pytest.mark.slow
@STORAGES
def test_prune_keeps_what_is_live_open_or_young(either, storage):
    batches = aged(either, storage)
    either.publish("t")
    assert either.prune(older_than="1d")["datasets"]["t"]["history"] == 0
    rehearsed = either.prune(older_than="0s", dry_run=True)
    assert sizes(either) == (5, 2, 3)
    assert either.prune(older_than="0s") == rehearsed | {"dry_run": False}
    assert (rehearsed["datasets"]["t"], rehearsed["batches"]) == (
        {"held": False, "minimum_days": 0, "history": 4, "rejections": 1},
        2,
    )
    assert sizes(either) == (1, 1, 1)
    assert either.read("t", as_of=batches[2]).rows() == either.read("t", as_of="2020-03-03").rows() == [("a", 3)]
    assert either.json("read", "t", "--as-of", "2020-03-02")[1]["errors"][0]["code"] == "history_pruned"
    assert (either.ingest()["batches"], either.replay()["batches"][0]["mappings"]["t"]["rejected"]) == ([], 1)
    assert len(either.why("t", "a")["versions"]) == 1


def test_pruning_revives_no_deleted_key_and_reuses_no_rejection_id(either):
    either.dataset("t", {"id": "string", "n": "int"})
    either.mapping("m", "t", None, record_type="{{ msg.op }}")
    either.source("m", path="inbox/{date}.csv")
    either.load("id,n,op\na,1,\nb,x,\n", "2020-03-01.csv")
    either.load("id,n,op\na,,deleted\n", "2020-03-03.csv")
    either.discard()
    either.prune(older_than="0s")
    assert either.counts("id,n,op\na,2,\nb,x,\n", "2020-03-02.csv") == {"read": 2, "stale": 1, "rejected": 1}
    assert either.rejected("id") == [("R2",)]


@pytest.mark.slow
def test_a_hold_keeps_everything_until_it_is_released(either):
    aged(either)
    hold = either.json("hold", "add", "t", "--reason", "audit")[1]
    assert (either.prune(older_than="0s")["datasets"]["t"]["held"], sizes(either)) == (True, (5, 2, 3))
    assert either.command("hold", "release", hold["id"])[0] == 0
    assert [(each["reason"], each["released_at"] is None) for each in either.holds()] == [("audit", False)]
    either.prune("t", older_than="0s")
    assert sizes(either) == (1, 1, 1)


@pytest.mark.slow
def test_minimum_days_outlast_the_version_that_promised_them(space):
    aged(space)
    space.publish("t")
    for days, version in ((30, "1"), (None, "1"), (0, "2")):
        assert space.publish("t", minimum_days=days)["contractVersion"] == version
        assert (space.prune(older_than="0s")["datasets"]["t"]["minimum_days"], sizes(space)) == (30, (5, 2, 3))


def test_the_content_of_a_pruned_document_goes_with_it(space):
    space.mapping("m", "document", {"document_id": "{{ msg.id }}", "content": "{{ msg.content }}"})
    space.source("m")
    space.load("id,content\n1,b2xk\n", "1.csv")
    (old,) = space.column("select content_digest from document")
    space.load("id,content\n1,bmV3\n", "2.csv")
    space.prune(older_than="0s")
    assert (space.document("1"), space.command("document", old)[0]) == (b"new", 1)
