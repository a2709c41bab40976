"""A source's `checks`, with its trailer and its manifest."""

import json
import logging
import shutil
from random import Random

import pytest

from tests.support.space import subject

MONEY = {"type": "decimal", "precision": 12, "scale": 2}
FIELDS = {"id": "string", "paid": MONEY, "email": "email"}
CLAIMS = "id,paid,email\n1,10.10,a@x.example\n2,0.20,\n3,1000,c@x.example\n"
DATED = {"path": "inbox/{date}/*.csv", "manifest": "inbox/{date}/control.csv"}
TOTAL = {"measure": "sum", "of": "t.paid", "equals": "manifest.total"}


def results(batch):
    return [(result["result"], result["measured"]) for result in batch["checks"]]


def test_a_failed_check_refuses_the_file_until_it_is_forced(either):
    checks = [
        {"measure": "rows", "min": 1000},
        {"measure": "rows", "of": "t", "equals": "trailer.count"},
        {"measure": "sum", "of": "t.paid", "equals": "trailer.total", "max": 2000},
        {"measure": "blanks", "of": "t.email", "max": "5%", "else": "warn"},
        {"measure": "conflicting_keys", "of": "t", "max": 0},
    ]
    either.table(FIELDS, trailer={"match": "^TRL", "columns": ["tag", "count", "total"]}, checks=checks)
    rehearsed = either.load(CLAIMS + 'TRL,0003,"1,010.30"\n', dry_run=True)
    expected = [("failed", 3), ("passed", 3), ("passed", 1010.3), ("warned", 1), ("passed", 0)]
    assert results(rehearsed) == expected
    (refused,) = either.ingest()["batches"]
    (error,) = refused["errors"]
    assert error["code"] == "check_failed"
    assert error["message"].startswith("The file has 3 rows, but the check asks for at least 1,000.")
    assert either.rows("select * from t") == []
    (forced,) = either.ingest(force=True)["batches"]
    assert (forced["status"], [warning["code"] for warning in forced["warnings"]]) == (
        "completed",
        ["check_failed"] * 2,
    )
    assert "blank in 1 of 3 rows (33.3%), but the check asks for at most 5%" in forced["warnings"][1]["message"]
    assert [batch["checks"] for batch in either.batches()] == [refused["checks"], forced["checks"]]
    logged = "from rowcall.batch_{} join rowcall.batches b using (batch_id) where b.is_committed"
    assert either.rows(f"select result, measured {logged.format('checks')} order by batch_checks.number") == [
        ("forced", 3),
        *expected[1:],
    ]
    shares = either.rows(f"select field, records, blank_share {logged.format('profiles')} order by field")
    assert shares == [("email", 3, 1 / 3), ("id", 3, 0), ("paid", 3, 0)]
    assert "check_failed" in either.refusal(CLAIMS + "TRL,3,1010.30\n", "next.csv")


def test_a_sum_takes_in_rejected_rows_and_never_shows_a_restricted_figure(space):
    fields = FIELDS | {"paid": MONEY | {"sensitivity": "restricted", "currency": "$"}}
    space.table(fields, **DATED, checks=[TOTAL])
    space.write("inbox/20260301/control.csv", "total\n$7654.32\n")
    space.write("inbox/20260301/a.csv", "id,paid,email\n1,4321.99,\n")
    code, *printed = space.command("ingest")
    seen = " ".join([*printed, str(space.batches()), str(space.rows("from rowcall.batch_checks"))]).replace(",", "")
    assert (code, "is restricted" in seen, "4321.99" in seen, "7654.32" in seen) == (1, True, False, False)
    batch = space.load("id,paid,email\n1,7000,\n2,654.32,no address\n", "20260301/a.csv")
    assert (batch["status"], results(batch)) == ("completed_with_rejections", [("passed", None)])


def test_a_file_waits_for_its_manifest_and_is_then_refused(space):
    space.table(FIELDS, **DATED, checks=[TOTAL])
    space.write("inbox/2026-03-01/a.csv", CLAIMS)
    space.write("inbox/2026-02-28/control.csv", "total\n1010.30\n")
    code, printed, _ = space.command("ingest")
    assert (code, "has no manifest yet" in printed, space.batches()) == (0, True, [])
    space.table(FIELDS, **DATED, checks=[TOTAL], settle=0)
    assert "manifest_missing" in space.refusal(CLAIMS, "2026-03-01/a.csv")
    assert results(space.ingest(force=True, dry_run=True)["batches"][0]) == [("skipped", None)]
    manifest = space.write("inbox/2026-03-01/control.csv", "Total;rows\n1.010,30;3\n")
    assert [results(batch) for batch in space.ingest()["batches"]] == [[("passed", 1010.3)]]
    manifest.unlink()
    assert space.backfill("s", "2026-03-01", "2026-03-01", dry_run=True)["status"] == "completed"


def test_manifests_of_each_shape(space):
    manifests = {
        "1.json": ('{"files": [{"name": "a"}], "totals": {"paid": 1010.30}}', None),
        "2.csv": ("Control file\n\nfile,totals.paid\na.csv,1010.3\n", None),
        "3.jsonl": ('{"totals": {"paid": "1010.31"}}\n', "is 1,010.3, but the check asks for 1,010.31 (`manifest."),
        "4.csv": ("totals.paid\n1\n2\n", "has 2 rows"),
        "5.csv": ("totals.paid\nsecret\n", "`totals.paid` in the manifest must be a number"),
        "6.csv": ("other\n1010.30\n", "is missing or blank"),
        "7.csv": ("", "cannot be read"),
    }
    check = TOTAL | {"equals": "manifest.totals.paid"}
    space.table(FIELDS, path="inbox/*.csv", manifest="control/*.*", checks=[check], settle=0)
    for name, (content, _) in manifests.items():
        space.write(f"control/{name}", content)
        space.write(f"inbox/{name[0]}.csv", CLAIMS)
    for batch, (_, expected) in zip(space.ingest(dry_run=True)["batches"], manifests.values(), strict=True):
        assert expected in batch["errors"][0]["message"] if expected else results(batch) == [("passed", 1010.3)]
        assert "secret" not in str(batch)


def test_a_json_trailer_and_sums_beyond_the_widest_decimal(space):
    checks = [{"measure": "rows", "equals": "trailer.count"}, {"measure": "sum", "of": "t.n", "min": 0}]
    space.table({"id": "int", "n": {"type": "decimal", "precision": 38}}, trailer={"match": "count"}, checks=checks)
    rows = [*({"id": number, "n": "9" * 38} for number in range(3)), {"count": 3}]
    batch = space.load("\n".join(map(json.dumps, rows)), "f.jsonl", dry_run=True)
    assert results(batch) == [("passed", 3), ("passed", 3e38)]
    assert f"{3 * (10**38 - 1):,}" in batch["checks"][1]["message"]


def test_a_backfill_of_some_rows_skips_what_it_cannot_measure(space):
    checks = [{"measure": "rows", "equals": 2}, {"measure": "sum", "of": "t.paid", "equals": 3}]
    space.table({"id": "string", "paid": "int"}, occurred_at="at", checks=checks)
    space.write("inbox/f.csv", "id,paid,at\n1,1,2026-03-01\n2,2,2026-03-02\n")
    code, printed, _ = space.command("backfill", "s", "--from", "2026-03-02", "--to", "2026-03-02")
    assert (code, "Checks: 1 passed, 1 skipped" in printed) == (0, True)
    assert space.rows("from rowcall.batch_profiles") == []


def test_check_names_each_mistake_in_the_checks(space):
    mistakes = {
        "needs `min`, `max` or `equals`": {"measure": "rows"},
        "`min` is above `max`": {"measure": "rows", "min": 5, "max": 2},
        "is no share": {"measure": "rows", "max": "5%"},
        "must name a field": {"measure": "sum", "of": "t", "max": 1},
        "must name a dataset": {"measure": "conflicting_keys", "max": 1},
        "no dataset `u`": {"measure": "blanks", "of": "u.paid", "max": 1},
        "Did you mean `paid`?": {"measure": "sum", "of": "t.payd", "max": 1},
        "adds up exactly": {"measure": "sum", "of": "t.email", "max": 1},
        "has no `manifest`": TOTAL,
        "Did you mean `count`?": {"measure": "rows", "equals": "trailer.cnt"},
    }
    space.table(FIELDS, trailer={"match": "^T", "columns": ["tag", "count"]}, checks=list(mistakes.values()))
    _, report = space.json("check")
    assert [part for part, error in zip(mistakes, report["errors"], strict=True) if part not in error["message"]] == []
    space.table(FIELDS, manifest="inbox/{date}.ctl")
    assert "found by its file's date" in space.command("check")[2]
    space.table(FIELDS, checks=[{"measure": "rows", "min": "header.count"}])
    assert "/checks/0/min: Write a number" in space.command("check")[2]


def test_a_drafted_key_that_proves_wrong_is_refused_that_night(space):
    space.command("init", "--from", space.write("lines_2026-03-01.csv", "order_id,item\n1,a\n2,b\n"))
    refusal = space.refusal("order_id,item\n3,a\n3,a\n4,a\n4,b\n", "lines_2026-03-02.csv")
    assert "in 1 of 4 rows (25%), but the check asks for at most 0. See lines 4 and 5." in refusal


@pytest.mark.slow
@pytest.mark.usefixtures("noted_lines", "small_blocks", "coded_columns")
@pytest.mark.parametrize(("seed", "options"), [(1, {}), pytest.param(2, {"occurred_at": "at"}, marks=pytest.mark.slow)])
def test_the_figures_are_right_with_the_line_cache_and_without(space, caplog, seed, options):
    caplog.set_level(logging.DEBUG, "rowcall")
    random = Random(seed)
    space.dataset(
        "t", {"id": "string", "paid": MONEY, "n": {"type": "int", "default": 1}, "note": "string", "x": "int"}
    )
    fields = {name: f"{{{{ msg.{name} }}}}" for name in ("id", "paid", "n", "note")}
    skip = '{% if msg.note == "skip" %}skipped{% endif %}'
    space.mapping("m", "t", fields, filter_template=skip, mdm_input_config=subject("person"))
    measures = [("sum", "t.paid"), ("blanks", "t.n"), ("blanks", "t.note"), ("conflicting_keys", "t"), ("rows", "t")]
    measures.append(("blanks", "t.x"))
    space.source("m", checks=[{"measure": measure, "of": of, "min": 0} for measure, of in measures], **options)

    def new_row():
        choices = (range(500), range(-99, 999), ["", " ", 1, 2, 3, "x"], ["", "a", "b", "c", "skip"], "pq")
        return (*map(random.choice, choices), f"2026-03-0{random.randint(1, 2)}")

    rows = [new_row() for _ in range(300)]
    for night in range(4):
        if night == 3:
            shutil.rmtree(space.path / ".rowcall/lines")
        rows = [new_row() if random.random() < 0.1 else row for row in [*rows, random.choice(rows)]]
        lines = (",".join(map(str, row)) + "\n" for row in rows)
        batch = space.load("id,paid,n,note,person,at\n" + "".join(lines), f"{night}.csv")
        mapped = [row for row in rows if row[3] != "skip"]
        accepted = [row for row in mapped if row[2] != "x"]
        (conflicts,) = (warning["count"] for warning in batch["warnings"] if warning["code"] == "conflicting_keys")
        assert [figure for _, figure in results(batch)] == [
            sum(row[1] for row in mapped),
            sum(row[2] in ("", " ") for row in accepted),
            sum(row[3] == "" for row in accepted),
            conflicts,
            len(accepted),
            len(accepted),
        ]
    passed_over = [record.args[-1] for record in caplog.records if "repeat the last file" in record.msg]
    assert (len(passed_over), min(passed_over) > 150) == (2, True)


def test_a_manifest_that_parts_share_is_compared_with_their_total(either):
    checks = [TOTAL, {"measure": "rows", "equals": "manifest.rows", "max": 2}]
    fields = {"id": "string", "paid": {"type": "decimal", "scale": 2}}
    either.table(fields, mode="snapshot", parts=True, checks=checks, **DATED)
    either.write("inbox/2026-03-01/control.csv", "total,rows\n1000000000000000000000000000.31,3\n")
    either.write("inbox/2026-03-01/a.csv", "id,paid\n1,0.10\n2,0.20\n")
    part, closing = either.ingest()["batches"]
    assert (part["status"], results(closing)) == ("completed", [("failed", 0.3), ("failed", 2)])
    assert closing["errors"][1]["message"].startswith("Over 1 part, `rows` is 2, but the check asks for 3")
    either.write("inbox/2026-03-01/b.csv", "id,paid\n3,1000000000000000000000000000.01\n")
    _, closing = either.ingest()["batches"]
    assert (closing["status"], results(closing)) == ("completed", [("passed", 1e27), ("passed", 3)])


def test_parts_cannot_add_up_a_restricted_field(space):
    fields = {"id": "string", "paid": MONEY | {"sensitivity": "restricted"}}
    space.table(fields, mode="snapshot", parts=True, checks=[TOTAL], **DATED)
    code, printed, logged = space.command("check")
    assert (code, "cannot be added up" in " ".join((printed + logged).split())) == (2, True)
