"""Record types, snapshots, limits, replay and backfill."""

import csv
import json
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from rowcall import UsageError
from tests.support.space import nonzero

TEXT = {"id": "string", "v": "string"}
NUMBERS = {"id": "string", "v": {"type": "int", "maximum": 9}}
LIVE = "select id, v from t order by 1"


def with_record_types(space, fields=TEXT, dataset=None, **source):
    space.dataset("t", fields, **dataset or {})
    space.mapping("m", "t", {"id": "{{ msg.id }}", "v": "{{ msg.v }}"}, record_type="{{ msg.op }}")
    space.source("m", **source)


def keys(count):
    return "id,v\n" + "".join(f"k{n},1\n" for n in range(count))


@pytest.mark.parametrize("storage", ["table", "records"])
def test_create_update_and_tombstone(either, storage):
    with_record_types(
        either,
        {"id": "string", "v": {"type": "string", "required": True}},
        {"storage": storage},
        path="inbox/{date}.csv",
    )
    assert either.counts("id,v,op\na,1,created\nb,1,\nz,,deleted\n", "2026-03-02.csv") == {
        "read": 3,
        "created": 2,
        "unchanged": 1,
    }
    counts = either.counts("id,v,op\na,2,created\nb,,deleted\nc,1,erased\n", "2026-03-03.csv")
    assert counts == {"read": 3, "rejected": 2, "deleted": 1}
    assert either.rejected("stage", "code") == [("upsert", "duplicate_key"), ("validate", "unknown_record_type")]
    assert either.counts("id,v,op\nz,old,\nb,old,\n", "2026-03-01.csv") == {"read": 2, "stale": 2}
    assert either.counts("id,v,op\na,,deleted\na,3,created\nb,4,created\n", "2026-03-04.csv") == {
        "read": 3,
        "deleted": 1,
        "created": 2,
    }
    assert either.rows(LIVE) == [("a", "3"), ("b", "4")]
    assert either.rows(
        "select v, _record_type, day(_valid_from), day(_valid_to) from t_history where id = 'b' order by 3"
    ) == [
        ("old", "updated", 1, 2),
        ("1", "updated", 2, 3),
        (None, "deleted", 3, 3),
        ("4", "created", 4, None),
    ]
    assert [version["file"][-6:-4] for version in either.why("t", "b")["versions"]] == ["01", "02", "03", "04"]


def test_a_create_only_dataset(either):
    either.table(TEXT, dataset={"record_types": ["event.created"]})
    assert either.counts("id,v\n1,a\n1,a\n1,b\n") == {"read": 3, "created": 1, "unchanged": 1, "rejected": 1}
    assert either.counts("id,v\n1,a\n2,b\n", "g.csv") == {"read": 2, "unchanged": 1, "created": 1}
    assert either.rows("select v, _record_type from t_history order by id") == [
        ("a", "event.created"),
        ("b", "event.created"),
    ]


def test_rows_as_keys(either):
    either.table({"v": "string"}, key=None)
    either.load("v\na\na\nb\n")
    either.load("v\nz\n", "g.csv")
    assert either.counts("v\na\nc\n") == {"read": 2, "unchanged": 1, "updated": 1, "removed": 1}
    assert either.rows("select natural_key, v from t order by 1") == [
        ("inbox/f.csv|2", "a"),
        ("inbox/f.csv|3", "c"),
        ("inbox/g.csv|2", "z"),
    ]


def test_the_interns_contract_loads_unchanged(either, test_data):
    spec = (test_data / "specs/datasets.txt").read_text()
    contract = spec[spec.index("contractId: interns\ntitle") : spec.index("default is applied")]
    either.write("datasets/interns.yaml", contract + "adapters:\n  - {type: csv}\n")
    file = either.write(
        "a.csv", "internId,firstName,lastName,email,college,department,startDate\nI1,A,B,a@b.example,C,D,2026-08-01\n"
    )
    either.ingest(file=file, dataset="interns")
    columns = "record_id,intern_id,first_name,last_name,email,college,department,mentor,start_date,status"
    header, row = (either.path / "out/interns.csv").read_text().splitlines()
    assert (header, row[36:]) == (columns, ",I1,A,B,a@b.example,C,D,,2026-08-01,ACTIVE")
    adapter = {
        "type": "csv",
        "columns": [*columns.split(","), {"created_at": "occurredAt"}, "contractId", "recordType"],
    }
    either.write("datasets/interns.yaml", contract + yaml.safe_dump({"adapters": [adapter]}))
    either.ingest()
    (row,) = csv.DictReader((either.path / "out/interns.csv").read_text().splitlines())
    assert (row["contractId"], row["recordType"], row["created_at"][-1]) == ("interns", "intern.updated", "Z")


def test_the_occurred_at_column_orders_rows(either):
    either.table(TEXT, occurred_at="at")
    soon, late = (datetime.now(UTC) + timedelta(hours=hours) for hours in (23, 25))
    counts = either.counts(
        f"id,v,at\n1,new,2026-03-02\n1,old,2026-03-01\n2,x,\n3,x,{late.isoformat()}\n4,x,{soon.isoformat()}\n"
    )
    assert counts == {"read": 5, "created": 2, "updated": 1, "rejected": 2}
    assert either.rejected("line", "stage", "code") == [
        (4, "read", "invalid_occurred_at"),
        (5, "read", "invalid_occurred_at"),
    ]
    assert either.rows(LIVE) == [("1", "new"), ("4", "x")]


def test_a_backfill_by_column_takes_only_its_dates(either):
    either.dataset("t", TEXT)
    either.mapping("m", "t", {"id": "{{ msg.id }}", "v": "{{ msg.v }}"})
    either.source("m", occurred_at="at", mode="snapshot")
    either.load("id,v,at\n1,a,2026-03-01\n2,b,2026-03-02 23:59\n3,c,2026-03-03\n")
    either.edit("mappings/m.yaml", "msg.v", "msg.v | upcase")
    (batch,) = either.backfill("s", "2026-03-02", "2026-03-02")["batches"]
    assert nonzero(batch["mappings"]["m"]) == {"read": 3, "filtered": 2, "updated": 1}
    assert either.rows(LIVE) == [("1", "a"), ("2", "B"), ("3", "c")]
    assert either.backfill("s", "2025-01-01", "2025-12-31")["batches"] == []


def test_a_backfill_repairs_without_overwriting_or_reviving(either):
    with_record_types(either, path="inbox/{date}.csv")
    either.load("id,v,op\n1,a,\n2,b,\n3,c,\n4,d,oops\n", "2026-03-01.csv")
    either.load("id,v,op\n2,newer,\n3,,deleted\n", "2026-03-02.csv")
    either.edit("mappings/m.yaml", "msg.v", "msg.v | upcase")
    (batch,) = either.backfill("s", "2026-03-01", "2026-03-01")["batches"]
    assert nonzero(batch["mappings"]["m"]) == {"read": 4, "updated": 1, "stale": 2, "rejected": 1}
    assert either.rows(LIVE) == [("1", "A"), ("2", "newer")]
    assert [line["status"] for line in either.rejection("R1")["lines"]] == ["superseded", "open"]


def test_a_backfill_needs_dates(space):
    space.table(TEXT)
    with pytest.raises(UsageError, match="--again"):
        space.backfill("s", "2026-03-01", "2026-03-02")
    space.load("id,v\n1,a\n")
    assert space.ingest(again=True)["batches"][0]["mappings"]["t"]["unchanged"] == 1


def test_replay_keeps_positions_and_updates_entries(either):
    either.table(NUMBERS, path="inbox/{date}.csv")
    either.load("id,v\n1,10\n2,20\n3,30\n4,x\n5,1\n", "2026-03-01.csv")
    either.load("id,v\n2,2\n", "2026-03-02.csv")
    (either.path / "inbox/2026-03-01.csv").unlink()
    either.edit("datasets/t.yaml", "maximum: 9", "maximum: 99")
    assert either.discard("R3") == {"discarded": 1}
    report = either.replay()
    assert report["status"] == "completed_with_rejections"
    assert nonzero(report["batches"][0]["mappings"]["t"]) == {"read": 3, "created": 1, "stale": 1, "rejected": 1}
    history = either.rows("select id, v, _line from t_history order by id, _valid_from")
    assert history == [("1", 10, 2), ("2", 20, 3), ("2", 2, 2), ("5", 1, 6)]
    entries = [either.rejection(f"R{n}") for n in (1, 3, 4)]
    assert [(each["status"], each["replayed"], each["attempt_count"]) for each in entries] == [
        ("replayed", True, 2),
        ("discarded", False, 1),
        ("open", False, 2),
    ]
    assert either.rows("select dataset, open_rejections from rowcall.freshness") == [("t", 1)]


def test_a_new_revision_supersedes_rejections(either):
    either.table(NUMBERS)
    either.load("id,v\n1,x\n2,2\n")
    either.load("id,v\n1,1\n2,2\n")
    assert either.rejections() == []
    assert either.replay() == {"status": "completed", "batches": []}


def test_rejections_export_with_their_columns(space):
    space.table(NUMBERS)
    space.load("id;v\n1;=x\n2\n3;3\n")
    assert space.export_rejections(space.path / "back.csv")["exported"] == 2
    rows = list(csv.DictReader((space.path / "back.csv").read_text().splitlines()))
    assert [(row["rejection_line"], row["id"], row["v"], row["rejection_unread_text"]) for row in rows] == [
        ("2", "1", "'=x", ""),
        ("3", "", "", "2"),
    ]


def test_mappings_are_independent_and_one_that_lands_nothing_fails_the_run(either):
    either.dataset("t", TEXT)
    either.dataset("numbers", NUMBERS)
    either.source("t", "numbers")
    batch = either.load("id,v\n1,x\n")
    assert (batch["status"], batch["is_committed"]) == ("failed", True)
    assert either.rows(LIVE) == [("1", "x")]
    assert either.ingest()["batches"] == []


def test_max_rejected_force_and_dismiss(either):
    either.table(NUMBERS, max_rejected="25%")
    assert either.counts("id,v\n1,1\n2,2\n3,3\n4,x\n", "a.csv")["rejected"] == 1
    assert "rejects 1 of 2 rows" in either.refusal("id,v\n5,5\n6,x\n", "b.csv")
    assert either.load("id,v\n7,7\n", "c.csv")["status"] == "completed"
    assert either.column("select id from t order by 1") == ["1", "2", "3", "7"]
    (again,) = either.ingest()["batches"]
    either.dismiss(again["batch_id"][:8])
    assert either.ingest() == {"status": "completed", "batches": []}
    assert either.counts("id,v\n5,5\n6,y\n", "b.csv", force=True) == {"read": 2, "created": 1, "rejected": 1}
    with pytest.raises(UsageError, match="is loaded"):
        either.dismiss(either.batches()[0]["batch_id"])


@pytest.mark.slow
def test_snapshot_guards(either):
    either.table(NUMBERS, mode="snapshot")
    either.load(keys(100))
    assert "empty_snapshot" in either.refusal("id,v\n")
    assert "21 of 100" in either.refusal(keys(79))
    assert either.counts(keys(80))["removed"] == 20
    assert either.counts(keys(20), force=True)["removed"] == 60
    assert either.counts(keys(10))["removed"] == 10
    assert either.counts(keys(8) + "k8,x\n") == {"read": 9, "unchanged": 8, "rejected": 1, "removed": 1}
    batch = either.load(keys(2) + "k2\n")
    assert batch["mappings"]["t"]["removed"] == 0
    assert "key of a rejected row is unknown" in batch["notes"][0]
    assert either.column("select count(*) from t") == [9]


def test_snapshots_by_date(either):
    either.dataset("t", TEXT)
    either.mapping("m", "t", None, filter_template='{% if msg.v == "off" %}off{% endif %}')
    either.source("m", mode="snapshot", path="inbox/s*_{date}.csv")
    either.source("t", name="other", path="inbox/other.csv")
    either.load("id,v\nO,1\n", "other.csv")
    either.load("id,v\nP,1\nQ,1\nR,1\n", "s_2026-03-01.csv")
    assert either.counts("id,v\nP,1\nQ,off\n", "s_2026-03-03.csv") == {
        "read": 2,
        "unchanged": 1,
        "filtered": 1,
        "removed": 2,
    }
    assert either.counts("id,v\nQ,2\nS,2\n", "s_2026-03-02.csv") == {"read": 2, "stale": 2}
    assert "shares its date" in either.refusal("id,v\nT,1\n", "s2_2026-03-03.csv")
    assert either.column("select id from t order by 1") == ["O", "P"]


def test_a_failed_field_does_not_hide_the_key_from_a_snapshot(space):
    space.dataset("t", {"id": "string", "v": "date"})
    space.mapping("m", "t", '{"id": "{{ msg.id }}", "v": "{{ msg.v | parse_date: "%m/%d/%Y" }}"}')
    space.source("m", mode="snapshot")
    space.load("id,v\nP,\nQ,\nR,\n")
    assert space.counts("id,v\nP,\nQ,never\n") == {"read": 2, "unchanged": 1, "rejected": 1, "removed": 1}
    assert space.why("t", "Q")["rejections"][0]["code"] == "transform_failed"


def test_replace_keeps_to_its_path(either):
    either.table(TEXT, mode="replace")
    either.load("id,v\n1,a\n2,a\n", "a.csv")
    either.load("id,v\n3,b\n2,a\n", "b.csv")
    assert either.counts("id,v\n4,a\n", "a.csv") == {"read": 1, "created": 1, "removed": 1}
    assert either.column("select id from t order by 1") == ["2", "3", "4"]


def test_a_dry_run_gives_the_true_counts_and_writes_nothing(either):
    either.table(NUMBERS)
    either.write("inbox/a.csv", "id,v\n1,1\n2,x\n")
    either.write("inbox/b.csv", "id,v\n1,2\n")
    for _ in range(2):
        before = {path: path.read_bytes() for path in either.path.rglob("out/*")}, either.batches()
        rehearsed = [batch["mappings"] for batch in either.ingest(dry_run=True)["batches"]]
        assert ({path: path.read_bytes() for path in either.path.rglob("out/*")}, either.batches()) == before
        assert (either.path / ".rowcall").exists() == bool(before[1] and not either.warehouse)
        assert rehearsed == [batch["mappings"] for batch in either.ingest()["batches"]] != []
        either.write("inbox/b.csv", "id,v\n1,3\n")


def orders(*pairs):
    return "\n".join(
        json.dumps({"id": key, "lines": [{"sku": sku[0], "n": sku[1:] or 1} for sku in skus]}) for key, skus in pairs
    )


@pytest.mark.slow
@pytest.mark.parametrize("storage", ["table", "records"])
def test_for_each_keeps_children_in_step_with_their_parent(either, storage):
    either.dataset("orders", {"id": "string"})
    either.dataset(
        "lines",
        {"id": "string", "sku": "string", "n": {"type": "int", "maximum": 9}},
        key=["id", "sku"],
        storage=storage,
    )
    either.mapping(
        "line",
        "lines",
        {"id": "{{ msg.id }}", "sku": "{{ item.sku }}", "n": "{{ item.n }}"},
        for_each="/lines",
        parent_key=["id"],
    )
    either.source("orders", "line", path="inbox/{date}.jsonl")
    assert either.counts(orders(("A", "xyz"), ("B", "x"), ("C", "x")), "2026-03-01.jsonl") == {"read": 5, "created": 5}
    counts = either.counts(
        orders(("A", "w"), ("A", ["x", "y10"]), ("B", "")) + '\n{"id": "D", "lines": 5}', "2026-03-03.jsonl"
    )
    assert counts == {"read": 4, "created": 2, "rejected": 2, "removed": 5}
    assert either.counts(orders(("A", "v"), ("B", "v")), "2026-03-02.jsonl") == {"read": 2, "stale": 2}
    either.edit("datasets/lines.yaml", "maximum: 9", "maximum: 99")
    assert nonzero(either.replay(code="above_maximum")["batches"][0]["mappings"]["line"]) == {"read": 1, "created": 1}
    assert either.rows("select natural_key, n from lines order by 1") == [("A|x", 1), ("A|y", 10), ("C|x", 1)]
    assert either.rejected() == [(4, "not_an_array")]


def test_a_file_that_spans_blocks_and_spills(either, small_blocks):
    with_record_types(either, NUMBERS, mode="snapshot")
    lines = [f'k{n % 700},"{n % 11}",\n' for n in range(2_100)]
    last = {f"k{n % 700}": n % 11 for n in range(2_100) if n % 11 < 10}
    assert either.counts("id,v,op\n" + "".join(lines)) == {
        "read": 2_100,
        "rejected": 190,
        "created": 700,
        "updated": 1_210,
    }
    assert dict(either.rows(LIVE)) == last
    assert sorted(line for (line,) in either.rejected("line")) == [n + 2 for n in range(2_100) if n % 11 == 10]


def test_an_overdue_source_fails_the_run(space):
    space.table(TEXT, expect_every="1h")
    assert [error["code"] for error in space.ingest()["errors"]] == ["source_overdue"]
    space.write("inbox/f.csv", "id,v\n1,a\n")
    assert space.ingest()["status"] == "completed"
    space.source("t", expect_every="0s")
    assert space.ingest()["status"] == "failed"


def test_a_dismissed_file_loads_when_it_is_named(space):
    space.table({"id": "int"}, max_rejected=0)
    space.dismiss(space.load("id\n1\nx\n")["batch_id"])
    assert space.ingest(force=True)["batches"] == []
    assert space.ingest(file="inbox/f.csv", force=True)["status"] == "completed_with_rejections"
    assert space.ingest()["batches"] == []


def test_a_dataset_may_be_named_like_a_working_table(on_postgres):
    for name in ("staged_0", "staged_1", "staged_2"):
        on_postgres.dataset(name, {"id": "string"})
    on_postgres.source("staged_0", "staged_1", "staged_2")
    assert on_postgres.counts("id\na\n") == {"read": 1, "created": 1}
