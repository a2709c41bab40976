"""A webhook that answers 404 is tried again, and one that answers 410 is left alone."""

import pytest

from tests.support.receiver import hooked, receiving, tally


@pytest.fixture
def receiver():
    with receiving() as server:
        yield server


@pytest.fixture
def gone(space, receiver):
    """Its webhook has answered 410 once, and would now take changes."""
    hooked(space, receiver)
    receiver.answer = lambda _: 410
    space.load("id,v\na,1\n")
    receiver.answer = lambda _: 200
    return space


def test_a_404_is_tried_again(space, receiver):
    hooked(space, receiver, backoff="1h")
    receiver.answer = lambda _: 404
    space.write("inbox/f.csv", "id,v\na,1\n")
    assert tally(space.ingest()) == (0, 0, 1)
    receiver.answer = lambda _: 200
    assert tally(space.deliver(now=True)) == (1, 0, 0)


def test_after_a_410_no_later_change_is_sent(either, receiver):
    hooked(either, receiver)
    receiver.answer = lambda _: 410
    either.write("inbox/1.csv", "id,v\na,1\nb,1\n")
    either.write("inbox/2.csv", "id,v\na,2\n")
    assert tally(either.ingest()) == (0, 3, 0)
    either.write("inbox/3.csv", "id,v\nc,1\n")
    assert tally(either.ingest()) == (0, 1, 0)
    assert len(receiver.requests) == 1
    assert "410" in either.rejection("R4")["message"]


def test_a_replay_tries_a_gone_webhook_again(gone):
    assert tally(gone.replay()) == (1, 0, 0)
    gone.write("inbox/g.csv", "id,v\nb,1\n")
    assert tally(gone.ingest()) == (1, 0, 0)


def test_a_new_url_is_not_gone(gone, receiver):
    hooked(gone, receiver, url=receiver.url + "/new")
    gone.write("inbox/g.csv", "id,v\nb,1\n")
    assert tally(gone.ingest()) == (1, 0, 0)
