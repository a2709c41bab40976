"""The report's figures count each file once, and the page is safe to send to anyone."""

import random
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from benchmarks import year
from rowcall import Workspace
from rowcall.connectors.workspace_files.definitions import load_definitions
from rowcall.flows.run import open_run
from tests import format_1
from tests.project.test_docs import followed
from tests.reporting.reading import Page, ago
from tests.support import linking
from tests.support.space import custom, subject

CHROMIUM = shutil.which("chromium")
REJECTED_AT_MDM = "Rejected while identifying whom it is about (MDM)"


@pytest.mark.slow
def test_a_file_counts_once_through_replay_backfill_correction_revert_and_reload(either):
    either.dataset("t", {"id": "string", "n": {"type": "int", "maximum": 5}})
    skips = '{% if msg.id == "test" %}test{% endif %}'
    either.mapping("m", "t", None, mdm_input_config=subject("p"), filter_template=skips)
    either.source("m", path="inbox/{date}.csv")
    either.load("id,n,p\n1,1,A\n2,1,B\n", f"{ago(2)}.csv")
    second = "id,n,p\n1,1,A\n2,2,B\n3,9,C\n4,1,\ntest,1,A\n"
    either.load(second, f"{ago(1)}.csv")
    page = Page(either)
    assert page.outcomes == {"Rejected": 2, "New": 2, "Changed": 1, "No change": 1, "Skipped": 1}
    losses = {"Skipped on purpose": 1, "Rejected while checking the values": 1, REJECTED_AT_MDM: 1}
    assert page.steps == {"Read": 7, **losses, "Landed": 4}
    assert f"n must be at most 5. Correct the values. If they are right, change the field's definition and replay. inbox/{ago(1)}.csv line 4" in page.text  # fmt: skip

    either.edit("datasets/t.yaml", "maximum: 5", "maximum: 9")
    either.replay()
    either.replay()
    mended = {"Rejected": 1, "New": 3, "Changed": 1, "No change": 1, "Skipped": 1}
    page = Page(either)
    assert (page.outcomes, page.steps) == (mended, {"Read": 7, **losses, "Of those, mended since": 1, "Landed": 5})

    either.backfill("s", ago(2), ago(1))
    either.reload("t")
    page = Page(either)
    assert (page.outcomes, page.steps[REJECTED_AT_MDM]) == (mended, 1)
    assert "2 files loaded, with 7 rows." in page.text
    assert "3 created" in page.text

    correction = either.load(second.replace("4,1,", "4,1,D"), f"{ago(1)}.csv")
    page = Page(either)
    assert page.outcomes == {"New": 4, "Changed": 1, "No change": 1, "Skipped": 1}
    assert (page.days[1], "4 created" in page.text) == ("loaded", True)

    either.revert(correction["batch_id"])
    assert Page(either).outcomes == mended
    either.revert(either.batches()[1]["batch_id"])
    page = Page(either)
    assert (page.outcomes, page.days[1], "2 created" in page.text) == ({"New": 2}, "withdrawn", True)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_after_any_steps_the_totals_are_those_of_the_files_that_stand(space, seed):
    dice, contents, most = random.Random(seed), {}, 4
    for step in range(14):
        most += dice.random() < 0.2
        space.table({"id": "int", "n": {"type": "int", "maximum": most}}, path="inbox/{date}.csv", max_deleted="100%")
        day, action = dice.randint(1, 3), dice.choice(["load", "load", "backfill", "revert"])
        if action == "load" or not contents.get(day):
            # Each content is new, and lands at least one row.
            values = [-step, *(dice.randint(1, 9) for _ in range(dice.randint(2, 6)))]
            batch = space.load("id,n\n" + "".join(f"{dice.randint(1, 6)},{n}\n" for n in values), f"{ago(day)}.csv")
            contents.setdefault(day, []).append((batch["batch_id"], values))
        elif action == "backfill":
            space.backfill("s", ago(3), ago(day))
        else:
            space.revert(contents[day].pop()[0])
        space.replay()
        standing = [n for versions in contents.values() if versions for n in versions[-1][1]]
        if standing:
            page, landed = Page(space), sum(n <= most for n in standing)
            assert (page.steps["Read"], page.steps["Landed"]) == (len(standing), landed), step
            assert (sum(page.outcomes.values()), page.outcomes.get("Rejected", 0)) == (len(standing), len(standing) - landed), step  # fmt: skip


def test_what_the_last_release_stored_is_reported(either):
    old = format_1.unpack(either)
    assert old.json("status")[1]["errors"][0]["code"] == "warehouse_outdated"
    old.rebuild()
    listed = [item["count"] for item in old.status()["attention"] if item["code"] == "open_rejections"]
    assert sum(listed) == len(old.rejections()) > 0
    assert Page(old, since="9999d").steps["Landed"] > 0


def test_a_backfill_of_some_dates_leaves_the_rest_of_its_file_counted(space):
    space.table({"id": "string"}, occurred_at="at")
    space.load(f"id,at\n1,{ago(3)}\n2,{ago(2)}\n")
    space.backfill("s", ago(2), ago(2))
    assert Page(space).outcomes == {"New": 2}


def test_the_calendar_shows_each_day_and_only_usual_days_go_missing(space):
    space.table({"id": "string", "n": "int"}, path="inbox/{date}.csv")
    # Two days a week for four weeks, but for one.
    contents = dict.fromkeys((23, 22, 16, 8, 1), "1,1\n") | {15: "1,1\n2,x\n", 2: "1,1\n1,2\n"}
    for days, rows in contents.items():
        space.write(f"inbox/{ago(days)}.csv", "id,n\n" + rows)
    space.write(f"inbox/{ago(22)}.csv", "other\n1\n")
    space.ingest()
    page = Page(space)
    shown = {days: status for days, status in page.days.items() if status != "none"}
    assert shown == dict.fromkeys((23, 16, 8, 1), "loaded") | {22: "refused", 15: "rejected", 9: "missing", 2: "warned"}
    assert sorted(page.days) == list(range(24))
    recent = Page(space, since="3d")
    assert (sorted(recent.days), "2 files loaded, with 3 rows" in recent.text) == ([0, 1, 2, 3], True)
    assert "0 rows in this period, 1 open" in recent.text
    space.source("t", path="inbox/{date}.csv", expect_every="5d")
    assert [days for days, status in Page(space).days.items() if status == "missing"] == [9]
    space.source("t", path="inbox/{date}.csv", expect_every="4d")
    assert [days for days, status in Page(space).days.items() if status == "missing"] == [17, 10, 9, 3]


def test_in_a_first_week_a_working_day_is_missed_but_not_the_weekend(space):
    space.table({"id": "string", "note": "string"}, path="inbox/{date}.csv")
    for day in (4, 6, 9, 10):
        space.write(f"inbox/2026-03-{day:02}.csv", "id,note\n1,\n")
    space.ingest()
    text = Page(space).text
    assert ("Missing: 5 Mar 2026." in text, "note 100% peak 100%" in text) == (True, True)


def test_a_sample_of_old_files_is_shown_by_itself_and_a_file_from_the_future_as_it_came(space):
    space.table({"id": "string"}, path="inbox/{date}.csv")
    for days in (100, 99):
        space.load("id\n1\n", f"{ago(days)}.csv")
    assert Page(space).days == {100: "loaded", 99: "loaded"}
    space.load("id\n1\n", "2099-01-01.csv")
    assert Page(space).days[0] == "warned"


@pytest.mark.slow
def test_blanks_checks_and_entities_are_drawn_over_time(either):
    either.dataset("t", {"id": "string", "note": "string"})
    either.mapping("m", "t", None, mdm_input_config=subject("p", required=False))
    checks = [{"measure": "blanks", "of": "t.note", "max": "30%", "else": "warn"}, {"measure": "rows", "min": 2}]
    either.source("m", path="inbox/{date}.csv", checks=checks)
    either.load("id,note,p\n1,a,A\n2,a,B\n3,a,B\n4,,\n", f"{ago(3)}.csv")
    either.load("id,note,p\n5,,\n6,a,\n", f"{ago(2)}.csv")
    either.load("id,note,p\n7,a,C\n", f"{ago(1)}.csv")
    either.backfill("s", ago(3), ago(1))
    page = Page(either)
    assert "note 33.3% peak 50%" in page.text
    assert "Blanks in t.note 1 failed 2 passed Number of rows 1 failed 2 passed" in page.text
    assert "2 created 0 merged into another 3 records linked to no one" in page.text
    for layer in ("blank", "without"):
        first, second = page.heights(layer)
        assert second == pytest.approx(2 * first, rel=0.01)


@pytest.mark.slow
def test_merges_are_counted_and_pruned_figures_are_owned_up_to(space):
    linking.declare(space)
    for days, rows in ((4, {"a": "p:1", "b": "q:2"}), (3, {"a": "p:1 q:2"}), (2, {"a": "p:1"}), (1, {"a": "p:1"})):
        space.load("\n".join(f'{{"id": "{key}", "ids": {ids.split()}}}' for key, ids in rows.items()).replace("'", '"'), f"{ago(days)}.jsonl")  # fmt: skip
    assert "2 created 1 merged" in Page(space).text
    pruned = space.prune(older_than="0s")["batches"]
    page = Page(space)
    assert pruned > 0
    assert re.search(f"4 files loaded.*The figures of {pruned} files? are no longer kept", page.text)
    assert [page.days[days] for days in (4, 3, 2, 1)] == ["loaded"] * 4


def test_no_cell_is_quoted_names_stay_text_and_other_sources_stay_out(either):
    fields = {"id": "string", "paid": "decimal", "<u>kind</u>": {"type": "enum", "values": ["<i>a"], "column": "kind"}}
    either.dataset("t", fields)
    template = {"id": "{{ msg.id }}", "paid": "{{ msg.paid }}", "<u>kind</u>": "{{ msg.kind }}"}
    either.mapping("m", "t", template, filter_template="{{ msg.skip }}")
    checks = [{"measure": "sum", "of": "t.paid", "max": 1, "else": "warn"}]
    either.source("m", description="<script>alert(1)</script>", checks=checks, optional_columns=["skip"])
    either.write(
        "inbox/<b>&.csv", "SECRET\nid,paid,kind,skip\nSECRET,73519,<i>a,\n2,5 CHF,SECRET,\n3,1,,SECRET\nSECRET\n"
    )
    either.write("inbox/headless.csv", "id,paid_SECRET,kind\n")
    either.mapping("private_mapping", "t", None, template_config=custom('{"id": "1", "{{ msg.id }}": 1}'))
    either.source("private_mapping", name="private", path="private/*", expect_every="1s")
    either.write("private/f.csv", "id\nSECRET\n")
    either.ingest()
    assert "SECRET" in str(either.batches())
    whole, own = Page(either), Page(either, "s")
    assert re.findall(r"SECRET|73,?519|CHF", whole.html + str(either.status())) == []
    assert ("private" in whole.text, "private" in own.html) == (True, False)
    for name in ("<script>alert(1)</script>", "inbox/<b>&.csv line 4", "<u>kind</u> must be one of <i>a."):
        assert name in own.text
    assert re.findall(r"<script|<u>|src=|url\(|href=\"[^#]", whole.html) == []
    assert {path.name for path in either.path.glob("*.html")} == {"report.html", "report-s.html"}


def test_both_commands_answer_while_a_run_writes(either, tmp_path):
    either.table({"id": "string"})
    either.load("id\n1\n")
    with open_run(load_definitions(either.path)) as run, run.warehouse.transaction():
        code, printed, _ = either.command("report", "--out", tmp_path / "now.html")
        assert (code, printed) == (0, f"Nothing needs attention.\n\nWrote {tmp_path / 'now.html'}\n")
    assert "1 file loaded, with 1 row." in (tmp_path / "now.html").read_text()


@pytest.mark.slow
@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_the_page_fits_a_phone_a_desktop_and_paper_and_fetches_nothing(tmp_path):
    workspace = Workspace(year.build(tmp_path, days=3))
    (tmp_path / f"sources/{'a_long_name' * 5}.yaml").write_text("path: none/*\nmappings: [orders_row]\n")
    address, fetched = Path(workspace.report()["file"]).as_uri(), []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-background-networking"]).new_page()
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(address)
        for width, media in ((360, "screen"), (1280, "screen"), (690, "print")):
            page.set_viewport_size({"width": width, "height": 800})
            page.emulate_media(media=media)
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.locator(".chart").first.bounding_box()["width"] > 250
            assert page.get_by_text("Too many rows were bad.").is_visible()
    assert fetched == [address]


def test_the_docs_page(tmp_path):
    done = followed("report.md", tmp_path)
    assert (done.returncode, "exit code 3" in done.stdout) == (0, True), done.stderr
    assert done.stdout.endswith("Nothing needs attention.\n")
    assert "has more than 2 decimal places" in (tmp_path / "shop/report.html").read_text()
    assert (tmp_path / "shop/vendor.html").exists()
