"""With no checks declared, a source is held to its own last files."""

from datetime import UTC, datetime
from itertools import pairwise

import pytest

FIELDS = {"id": "int", "email": "string", "n": {"type": "int", "default": 1}}
SNAPSHOTS = {"path": "inbox/{date}.csv", "mode": "snapshot"}


def export(rows, email="a", n=2):
    return "id,email,n\n" + "".join(f"{number},{email},{n}\n" for number in range(rows))


def deliver(space, *exports, first=9, prefix=""):
    """Loads a file for each day from one in March, and gives the codes of each one's errors and warnings."""
    for day, content in enumerate(exports, first):
        space.write(f"inbox/{prefix}2026-03-{day:02}.csv", content)
    return codes(space.ingest())


def codes(report):
    return [[found["code"] for found in (*batch.get("errors", []), *batch["warnings"])] for batch in report["batches"]]


@pytest.mark.slow
def test_a_snapshot_that_is_cut_or_doubled_warns_but_not_in_a_backfill(either):
    either.table(FIELDS, **SNAPSHOTS)
    found = deliver(either, *map(export, (200, 201, 200, 170, 400)))
    assert found == [[], [], [], ["unusual_removals"], ["unusual_rows"]]
    cut, doubled = either.batches()[-2:]
    assert f"`rowcall batches revert {cut['batch_id'][:8]}`" in cut["warnings"][0]["message"]
    assert "has 400 rows, where the source's last files suggest about 200" in doubled["warnings"][0]["message"]
    assert codes(either.backfill("s", "2026-03-12", "2026-03-13", dry_run=True)) == [[], []]


def test_a_field_that_is_suddenly_blank_throughout_is_refused(either):
    either.table(FIELDS, **SNAPSHOTS)
    assert deliver(either, *[export(60)] * 3, export(60, email="", n="")) == [[], [], [], ["blank_field"] * 2]
    assert either.rows("select distinct email, n from t") == [("a", 2)]
    allowed = [{"measure": "blanks", "of": "t.n", "max": "100%"}]
    either.table(FIELDS, **SNAPSHOTS, checks=allowed)
    assert "`t.n`" not in either.refusal(export(60, email="", n=""), "2026-03-12.csv")
    assert [warning["code"] for warning in either.ingest(force=True)["batches"][0]["warnings"]] == ["blank_field"]
    assert deliver(either, export(60, email=""), first=13) == [[]]


def test_a_few_filled_rows_do_not_show_that_a_field_is_always_filled(space):
    space.table(FIELDS, **SNAPSHOTS)
    assert "blank_field" not in deliver(space, *[export(1)] * 3, export(60, email=""))[-1]


def test_a_blank_field_only_warns_where_the_definitions_may_mean_it(space):
    space.dataset("t", FIELDS)
    space.mapping("m", "t", {"id": "{{ msg.id }}", "email": "{{ msg.email }}"})
    space.source("m", **SNAPSHOTS, optional_columns=["email"])
    deliver(space, *[export(60)] * 3)
    lacking = space.load(export(60).replace("email", "other"), "2026-03-12.csv", dry_run=True)
    space.mapping("m", "t", {"id": "{{ msg.id }}"})
    changed = space.load(export(60), "2026-03-12.csv", dry_run=True)
    assert [[result["result"] for result in batch["checks"]] for batch in (lacking, changed)] == [["warned"]] * 2


def test_each_region_is_held_to_its_own_files(space):
    space.table(FIELDS, path="inbox/*_{date}.csv")
    for week, big in zip((2, 9, 16, 23), (900, 900, 900, 100), strict=True):
        space.write(f"inbox/east_2026-03-{week:02}.csv", export(100))
        space.write(f"inbox/west_2026-03-{week:02}.csv", export(big, email=""))
    assert codes(space.ingest(dry_run=True)) == [[]] * 7 + [["unusual_rows"]]


def test_a_file_that_is_all_stale_names_the_later_batch(either):
    either.table(FIELDS, path="inbox/{date}.csv")
    slip = either.load(export(3), "2062-03-01.csv")
    (warning,) = either.load(export(3, "b"), "2026-03-02.csv")["warnings"]
    assert (warning["code"], "inbox/2062-03-01.csv" in warning["message"]) == ("all_stale", True)
    assert f"`rowcall batches revert {slip['batch_id'][:8]}`" in warning["message"]
    assert either.load(export(4), "2026-03-03.csv")["warnings"] == []
    assert either.column("select newest_occurred_at from rowcall.freshness") == [datetime(2062, 3, 1, tzinfo=UTC)]


def test_pruning_takes_profiles_and_results_with_their_batches(either):
    either.table(FIELDS, **SNAPSHOTS, checks=[{"measure": "rows", "min": 1}])
    deliver(either, *[export(2)] * 3)
    assert either.prune(older_than="0s")["batches"] == 1
    kept = sorted(batch["batch_id"] for batch in either.batches())
    for table in ("batch_profiles", "batch_checks"):
        assert either.column(f"select distinct batch_id::text from rowcall.{table} order by 1") == kept


@pytest.mark.slow
def test_a_snapshot_in_parts_is_judged_and_reverted_as_a_whole(either):
    either.table({"id": "int"}, path="inbox/{date}/part*.csv", mode="snapshot", parts=True, max_deleted="100%")

    def load(day, *ends):
        for number, (first, end) in enumerate(pairwise((0, *ends))):
            either.write(
                f"inbox/2026-03-{day:02}/part{number}.csv", "\n".join(["id", *map(str, range(first, end)), ""])
            )
        return [warning for batch in either.ingest()["batches"] for warning in batch["warnings"]]

    assert [load(1, 200), load(2, 200), load(3, 200), load(4, 100, 200)] == [[]] * 4
    fewer, _ = load(28, 50, 100)
    assert fewer["message"].startswith("The snapshot has 100 rows, where the source's last snapshots suggest about 200")
    (stale,) = load(5, 200)
    assert either.command(*stale["message"].split("`")[1].split()[1:])[0] == 0
    assert either.column("select count(*) from t") == [200]
