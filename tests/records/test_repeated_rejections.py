"""A bad row that comes again each night stays one rejection."""

import pytest

NUMBERS = {"id": "string", "n": {"type": "int", "maximum": 5}}
NIGHTLY = {"path": "inbox/{date}.csv", "mode": "snapshot", "max_deleted": "100%"}


def night(space, day, *rows):
    return space.load("\n".join(["id,n,exported", "good,1,", *rows, ""]), f"2026-03-{day:02}.csv")


@pytest.mark.slow
def test_the_same_bad_rows_stay_open_once_and_a_replay_mends_every_night(either):
    either.table(NUMBERS, **NIGHTLY)
    night(either, 1, "a,7,", "b,8,")
    (first, _) = either.rejections()
    assert night(either, 2, "b,8,", "a,7,")["mappings"]["t"]["rejected"] == 2
    night(either, 3, "c,9,", "a,6,today")

    assert either.rejected("id", "file", "line") == [
        ("R1", "inbox/2026-03-03.csv", 4),
        ("R2", "inbox/2026-03-02.csv", 3),
        ("R5", "inbox/2026-03-03.csv", 3),
    ]
    shown = either.rejection("R1")
    assert first["last_seen_at"] == first["first_seen_at"] == shown["first_seen_at"] < shown["last_seen_at"]
    assert [line["line"] for line in shown["lines"]] == [3, 4, 4]
    assert [reason["count"] for reason in either.rejection_reasons()] == [3]
    counts = "(from rowcall.rejections select count(*)), (from rowcall.rejection_lines select count(*))"
    assert either.rows(f"select {counts}, open_rejections from rowcall.freshness") == [(3, 6, 3)]
    assert either.export_rejections(either.path / "back.csv")["exported"] == 3

    either.table({"id": "string", "n": "int"}, **NIGHTLY)
    assert len(either.replay("R1")["batches"]) == 3
    assert either.rejected("id", status="replayed") == [("R1",)]
    assert either.rows("select n, day(_valid_from) from t_history where id = 'a' order by 2") == [(7, 1), (6, 3)]
    assert either.discard() == {"discarded": 2}


@pytest.mark.usefixtures("small_blocks")
def test_equal_lines_of_one_file_are_as_many_rejections(space):
    space.table(NUMBERS, path="inbox/{date}.csv")
    for day, copies in enumerate([200, 300, 100], 1):
        night(space, day, *["a,7,"] * copies)
    assert len(space.rejections()) == 300


def test_a_change_with_other_text_or_from_another_source_is_another_rejection(space):
    space.table(NUMBERS, path="inbox/{date}.csv")
    space.source("t", name="other", path="inbox/other.csv")
    night(space, 1, "a,7,")
    night(space, 2, "a,8,")
    space.load("id,n,exported\na,7,\n", "other.csv")
    assert space.rejected("id") == [("R1",), ("R2",), ("R3",)]


def test_a_file_that_is_overwritten_each_night_keeps_its_rejections(space):
    space.table(NUMBERS)
    space.load("id,n\na,7\nb,8\n")
    before = space.rejection("R1")["first_seen_at"]
    space.load("id,n\nb,1\na,7\n")
    assert space.rejected("id", "status", "line", status="all") == [("R1", "open", 3), ("R2", "superseded", 3)]
    assert space.rejection("R1")["first_seen_at"] == before


def test_a_rejection_stays_open_until_its_last_file_is_reverted(space):
    space.table(NUMBERS, **NIGHTLY)
    first, second = (night(space, day, "a,7,")["batch_id"] for day in (1, 2))
    assert space.rejected("id", "file", batch=first) == [("R1", "inbox/2026-03-01.csv")]
    space.revert(second)
    assert space.rejected("id", "file") == [("R1", "inbox/2026-03-01.csv")]
    space.revert(first)
    assert space.rejected("id", "status", status="all") == [("R1", "reverted")]
