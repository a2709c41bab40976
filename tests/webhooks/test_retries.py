"""Webhooks that fail: retries, rejections, replay and order."""

import csv
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from itertools import count, groupby

import polars as pl
import pytest
from standardwebhooks import Webhook

from rowcall.connectors.warehouse.stores import deliveries
from rowcall.connectors.workspace_files.definitions import load_definitions
from rowcall.flows.run import open_run
from rowcall.tasks.webhooks.outbox import queue_tombstones
from tests.support.receiver import SECRET, hooked, receiving, tally


@pytest.fixture
def receiver():
    with receiving() as server:
        yield server


def ingest(space, rows, name="f.csv"):
    space.write(f"inbox/{name}", "id,v\n" + "".join(f"{row}\n" for row in rows.split()))
    return space.ingest()


@pytest.mark.slow
def test_every_change_arrives_in_order_through_random_failures_and_a_kill(either, receiver):
    hooked(either, receiver, batch_size=7, backoff=0, max_attempts=100, after_load=False)
    for version in range(3):
        either.write(f"inbox/{version}.csv", "id,v\n" + "".join(f"k{key},{version}\n" for key in range(40)))
    assert tally(either.ingest()) == (0, 0, 120)
    chance, calls, seen = random.Random(7), count(1), []

    def answer(request):
        Webhook(SECRET).verify(request.body, request.headers)
        seen.extend(request.envelopes)
        if next(calls) == 14:
            sender.kill()
        return chance.choice([200] * 8 + [500, 503, 429, None])

    receiver.answer = answer
    sender = either.process("deliver", "--wait", "5m")
    sender.communicate()
    assert (sender.returncode, 0 < len(receiver.accepted) < 18) == (-9, True)
    assert tally(either.deliver(wait="5m"))[1:] == (0, 0)
    arrived = receiver.taken()
    assert len(seen) > len(arrived) > len({each["recordId"] for each in arrived}) == 120
    for key in range(40):
        for envelopes in (seen, arrived):
            versions = (each["payload"]["v"] for each in envelopes if each["naturalKey"] == f"k{key}")
            assert [version for version, _ in groupby(versions)] == [0, 1, 2]
    assert either.deliver()["webhooks"] == {}


def test_a_load_goes_ahead_while_a_sender_waits_and_no_second_one_overtakes(either, receiver):
    hooked(either, receiver)
    is_asked, may_answer = threading.Event(), threading.Event()
    receiver.answer = lambda _: (is_asked.set(), may_answer.wait(60), 200)[-1]
    with ThreadPoolExecutor() as pool:
        first = pool.submit(ingest, either, "a,1", "1.csv")
        assert is_asked.wait(60)
        second = ingest(either, "a,2", "2.csv")
        assert (either.column("select v from t"), len(receiver.requests)) == ([2], 1)
        may_answer.set()
    assert (tally(second), second["webhooks"]["t/webhook"]["reason"]) == ((0, 0, 2), "another run is delivering")
    assert (tally(first.result()), [each["v"] for each in receiver.payloads()]) == ((2, 0, 0), [1, 2])


@pytest.mark.slow
def test_rejected_changes_are_listed_exported_and_replayed_without_overtaking(either, receiver):
    hooked(either, receiver, backoff=0, max_attempts=3)
    receiver.answer = lambda _: 500
    report = ingest(either, "a,1 b,1")
    assert (report["status"], tally(report), report["batches"][0]["mappings"]["t"]["rejected"]) == (
        "completed_with_rejections",
        (0, 2, 0),
        0,
    )
    entry = either.rejection("R1")
    assert [entry[name] for name in ("stage", "error_type", "failed_adapter", "attempt_count", "line")] == [
        "deliver",
        "RETRY_EXHAUSTED",
        "t/webhook",
        3,
        2,
    ]
    assert entry["original_payload"].encode() == receiver.requests[0].body
    assert either.column("select open_rejections from rowcall.freshness") == [2]

    receiver.answer = lambda _: 403
    assert (either.replay("R1")["status"], either.rejection("R1")["attempt_count"]) == ("completed_with_rejections", 4)
    ingest(either, "a,1 b,2 c,x")
    assert either.rejected("id", "code") == [
        ("R1", "endpoint_refused"),
        ("R2", "retry_exhausted"),
        ("R3", "invalid_int"),
        ("R4", "endpoint_refused"),
    ]
    either.export_rejections(path := either.path / "back.csv")
    exported = {row["rejection_id"]: row for row in csv.DictReader(path.read_text().splitlines())}
    assert (exported["R1"]["rejection_envelope"], exported["R3"]["v"]) == (entry["original_payload"], "x")

    receiver.answer = lambda _: 200
    assert (either.replay(stage="deliver", dry_run=True)["requeued"], receiver.taken()) == (
        {"t/webhook": {"replayed": 2, "superseded": 1}},
        [],
    )
    assert tally(either.replay()) == (2, 0, 0)
    assert receiver.payloads() == [{"id": "a", "v": 1}, {"id": "b", "v": 2}]
    assert either.rejected("status", stage="deliver", status="all") == [("replayed",), ("superseded",), ("replayed",)]


def test_one_bad_change_spares_its_batch_and_a_newer_one_supersedes_it(either, receiver):
    hooked(either, receiver, batch_size=100)
    receiver.answer = lambda request: 422 if b'"v":13' in request.body else 200
    assert tally(ingest(either, "a,1 b,13 c,1 d,13 e,1")) == (3, 2, 0)
    assert (either.rejection("R1")["error_type"], len(receiver.taken())) == ("UNMAPPABLE_DATA", 3)
    ingest(either, "b,2", "g.csv")
    assert (either.discard(stage="deliver"), "webhooks" in either.replay()) == ({"discarded": 1}, False)
    assert either.rejected("status", status="all") == [("superseded",), ("discarded",)]


def test_a_failing_change_holds_up_its_own_key_only(space, receiver):
    hooked(space, receiver, backoff="1h")
    receiver.answer = lambda request: 500 if b'"v":13' in request.body else 200
    ingest(space, "a,13 b,1")
    report = ingest(space, "a,2 b,2", "g.csv")
    assert (report["status"], tally(report), [each["id"] for each in receiver.payloads()]) == (
        "completed",
        (1, 0, 2),
        ["b", "b"],
    )
    waits = [report, space.deliver(now=True)]
    hours = [
        (datetime.fromisoformat(each["webhooks"]["t/webhook"]["next_attempt_at"]) - datetime.now(UTC))
        / timedelta(hours=1)
        for each in waits
    ]
    assert (0.9 < hours[0] <= 1.25, 2.9 < hours[1] <= 3.75) == (True, True)


@pytest.mark.parametrize(
    "retry_after",
    ["7200", "7200.5", format_datetime(datetime.now(UTC) + timedelta(hours=2), usegmt=True)],
    ids=["seconds", "fraction", "date"],
)
def test_retry_after_pauses_the_whole_webhook(space, receiver, retry_after):
    hooked(space, receiver, backoff=0)
    receiver.answer = lambda _: (503, {"Retry-After": retry_after})
    ingest(space, "a,1 b,1")
    code, out, _ = space.command("deliver", "--wait", "10m")
    assert (code, len(receiver.requests), "2 waiting, since it answered HTTP 503" in out) == (0, 1, True)
    code, out, _ = space.command("deliver", "--now", "--wait", "10m")
    assert (code, len(receiver.requests), "2 waiting, since it answered HTTP 503" in out) == (0, 2, True)


def test_a_dead_webhook_costs_a_run_few_requests(space, receiver):
    hooked(space, receiver, timeout=0.2, backoff="1h")

    def trickle(file):
        file.write(b"HTTP/1.1 200 OK\r\nX: ")
        while not threading.Event().wait(0.02):
            file.write(b"x")

    receiver.answer = lambda _: trickle
    report = ingest(space, "a,1 b,1 c,1 d,1 e,1")
    assert (report["webhooks"]["t/webhook"]["reason"], len(receiver.requests)) == ("it did not answer in time", 1)
    hooked(space, receiver)
    receiver.answer = lambda _: 500
    assert (tally(space.deliver(now=True)), len(receiver.requests)) == ((0, 0, 5), 5)
    receiver.answer = lambda _: 410
    assert (tally(space.deliver(now=True)), len(receiver.requests)) == ((0, 5, 0), 6)


def test_an_endless_answer_is_not_read_and_a_request_stays_small(space, receiver):
    def flood(file):
        file.write(b"HTTP/1.1 200 OK\r\n\r\n")
        while True:
            file.write(b"x" * 2**16)

    hooked(space, receiver, {"id": "string", "v": "string"}, batch_size=100)
    receiver.answer = lambda _: flood
    assert tally(ingest(space, " ".join(f"{key},{'x' * 400_000}" for key in "abc"))) == (3, 0, 0)
    assert [len(each.envelopes) for each in receiver.requests] == [2, 1]


def test_waiting_changes_outlast_disabling_removing_and_a_new_url(space, receiver):
    hooked(space, receiver, after_load=False)
    ingest(space, "a,1")
    hooked(space, receiver, enabled=False)
    report = ingest(space, "b,1", "g.csv")
    assert (tally(report), report["webhooks"]["t/webhook"]["reason"]) == ((0, 0, 1), "it is not enabled")
    space.table({"id": "string", "v": "int"})
    assert (space.command("ingest")[0], space.rejected("code")) == (3, [("adapter_removed",)])
    assert (space.replay()["errors"][0]["code"], receiver.requests) == ("adapter_removed", [])
    hooked(space, receiver, url=receiver.url + "/new")
    space.replay()
    assert (receiver.payloads(), receiver.requests[0].path) == ([{"id": "a", "v": 1}], "/hook/new")


def test_a_purged_key_leaves_only_its_tombstone(either, receiver):
    hooked(either, receiver, backoff="1h")
    receiver.answer = lambda request: 400 if b'"v":1' in request.body else 500
    ingest(either, "a,1 b,1")
    assert tally(ingest(either, "a,2", "g.csv")) == (0, 0, 1)
    with open_run(load_definitions(either.path)) as run, run.warehouse.transaction():
        deliveries.purge(run.warehouse, "t", pl.Series(["a"]))
        queue_tombstones(run.warehouse, run.definitions.datasets["t"], pl.Series(["a"]), run.salt, run.id)
    receiver.answer = lambda _: 200
    either.deliver()
    assert [(each["naturalKey"], each["recordType"], each["payload"]) for each in receiver.taken()] == [
        ("a", "deleted", {})
    ]
    assert either.rejected("line", status="all") == [(3,)]
