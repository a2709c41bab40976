"""`status` lists what needs attention, and each item goes once it is dealt with."""

import time
from datetime import timedelta

import pytest

from rowcall.cli import app
from rowcall.cli.groups import JOBS
from tests.reporting.reading import Page, ago, attention
from tests.support import linking
from tests.support.receiver import hooked, receiving


def test_with_no_warehouse_only_an_expected_file_needs_attention_and_none_is_made(either):
    either.table({"id": "string"})
    assert either.command("status") == (0, "Nothing needs attention.\n", "")
    assert "No file has come yet." in Page(either).text
    either.source("t", expect_every="26h")
    code, result = either.json("status")
    assert (code, result["status"]) == (3, "needs_attention")
    assert result["attention"][0]["message"] == "No file has arrived yet. One is expected every 26 hours."
    assert not (either.path / ".rowcall").exists()
    either.load("id\n1\n")
    assert attention(either) == []
    either.source("t", name="idle", path="elsewhere/*", expect_every="1w")
    assert (attention(either), attention(either, "s")) == ([("source_overdue", "idle", 1)], [])
    either.source("t", expect_every="1s")
    time.sleep(1)
    assert attention(either, "s") == [("source_overdue", "s", 1)]


def test_a_refused_file_is_listed_once_until_it_is_mended_or_dismissed(either):
    either.table({"id": "string"})
    either.load("other\n1\n", "a.csv")
    refused = either.load("other\n2\n", "b.csv")
    assert attention(either) == [("file_refused", "s", 2)]
    assert either.status()["attention"][0]["next"] == f"rowcall batches {refused['batch_id'][:8]}"
    either.load("id\n1\n", "a.csv")
    assert attention(either) == [("file_refused", "s", 1)]
    either.dismiss(refused["batch_id"])
    assert either.command("status")[0] == 0


def test_rejections_are_counted_as_they_are_listed_until_none_is_open(space):
    space.table({"id": "string", "n": "int"}, path="inbox/{date}.csv")
    for day in (2, 1):
        space.load("id,n\n1,1\n2,x\n3,1.5\n", f"{ago(day)}.csv")
    count = len(space.rejections())
    assert attention(space) == [("open_rejections", "s", count)]
    assert f"n is not a whole number. Correct the rows, and send the file again. inbox/{ago(1)}.csv line 3" in (
        text := Page(space).text
    )
    assert text.count(f"2 rows in this period, {count // 2} open") == 2
    space.discard(code="too_precise")
    space.dataset("t", {"id": "string", "n": "string"}, schemaVersion=2)
    space.replay()
    assert attention(space) == []


@pytest.mark.slow
def test_a_warning_ends_with_the_next_file_a_revert_a_reload_or_a_week(space, monkeypatch):
    space.table({"id": "string", "n": {"type": "int", "required": True}}, path="inbox/{date}.csv")
    twice, warned = "id,n\n1,1\n1,2\n", [("warning", "s", 1)]
    space.load(twice, f"{ago(3)}.csv")
    assert attention(space) == warned
    space.load("id,n\n1,3\n", f"{ago(2)}.csv")
    assert attention(space) == []
    batch = space.load(twice, f"{ago(1)}.csv")["batch_id"]
    space.revert(batch)
    assert attention(space) == []
    space.restore(batch)
    space.backfill("s", ago(2), ago(2))
    space.reload("t")
    assert attention(space) == warned
    with monkeypatch.context() as patch:
        patch.setattr("rowcall.tasks.report.attention.NEWS", timedelta())
        assert attention(space) == []
    space.edit("datasets/t.yaml", "  - id\n", "  - id\n  - n\n")
    space.reload("t")
    assert attention(space) == []


def test_changes_that_wait_for_a_webhook_are_listed_until_they_are_sent(either):
    with receiving() as receiver:
        hooked(either, receiver)
        either.source("t", name="other", path="elsewhere/*")
        receiver.answer = lambda _: 503
        either.load("id,v\n1,1\n2,2\n")
        message = "2 changes wait to be sent to the webhook t/webhook. At the last try, it answered HTTP 503."
        assert [item["message"] for item in either.status()["attention"]] == [message]
        assert attention(either, "other") == []
        receiver.answer = lambda _: 200
        either.deliver(now=True)
    assert attention(either) == []


def test_a_change_that_a_webhook_refused_is_listed_even_if_no_file_made_it(space):
    with receiving() as receiver:
        hooked(space, receiver)
        receiver.answer = lambda _: 400
        space.load("id,v\n1,1\n")
        space.mapping("m", "t", {"id": "{{ msg.id }}", "v": "2"})
        space.source("m")
        space.reload("t")
    assert sum(count for *_, count in attention(space)) == len(space.rejections()) == 2
    assert "The webhook refused the change. Mend the webhook, and replay." in Page(space).text
    space.discard(stage="deliver")
    assert attention(space) == []


@pytest.mark.slow
def test_a_conflict_is_listed_until_it_is_merged_or_blocked_and_a_split_makes_none(linked):
    linked.source("m", name="other", path="elsewhere/*")
    linking.link(linked, 1, a="p:1 home:HOUSE1", b="p:2 home:HOUSE1", c="p:3 home:HOUSE2", d="p:4 home:HOUSE2")
    assert (attention(linked), attention(linked, "other")) == ([("entity_conflicts", None, 2)], [])
    assert "HOUSE" not in Page(linked).html
    linked.merge_entities("p:1", "p:2")
    assert attention(linked) == [("entity_conflicts", None, 1)]
    linked.settings(identity={"blocked": ["HOUSE2"]})
    linked.rebuild()
    assert attention(linked) == []
    linking.link(linked, 2, e="p:5 mail:M", f="q:6 mail:M")
    linked.split_entity("p:5", "q:6")
    assert linked.entity_conflicts()["conflicts"] != []
    assert attention(linked) == []


def test_bad_options_get_a_clear_error(space):
    space.table({"id": "string"})
    for arguments, code in (
        (["status", "--source", "z"], "unknown_source"),
        (["report", "--source", ""], "unknown_source"),
        (["report", "--since", "lately"], "invalid_usage"),
        (["report", "--out", space.path], "file_unwritable"),
    ):
        assert space.json(*arguments)[1]["errors"][0]["code"] == code


def test_the_help_groups_every_command_and_the_daily_ones_come_first(space):
    assert {name for name in app if name != "-h"} == {name for names in JOBS.values() for name in names}
    printed = space.command("--help")[1]
    places = [printed.index(words) for words in ("Every day", " status ", " ingest ", "Set up", " init ", " prune ")]
    assert places == sorted(places)
