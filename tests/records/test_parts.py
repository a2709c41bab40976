"""With `parts`, the files of one date are one snapshot."""

import shutil

import pytest

from rowcall import DefinitionError, UsageError
from tests.support.nights import FIELDS, history, live

PATH, MARKER = "inbox/{date}/*", {"complete_when": "inbox/{date}/_SUCCESS"}


def deliver(space, day, **parts):
    """Writes the parts, each given as `a1 b2`, and returns the run's batches."""
    for name, rows in parts.items():
        text = "id,v\n" + "".join(f"{row[0]},{row[1:]}\n" for row in rows.split())
        space.write(
            f"inbox/2026-03-{day:02}/{name}" + ".csv" * (name != "_SUCCESS"), "" if name == "_SUCCESS" else text
        )
    return space.ingest()["batches"]


@pytest.mark.slow
def test_nothing_is_removed_before_the_marker_and_a_late_part_brings_its_keys_back(either):
    either.table(FIELDS, path=PATH, mode="snapshot", parts=MARKER)
    deliver(either, 1, one="a1 b1", two="c1 d1", _SUCCESS="")
    deliver(either, 2, one="a2")
    assert live(either) == "a2 b1 c1 d1"
    (closing,) = deliver(either, 2, _SUCCESS="")
    assert (closing["file"], closing["mappings"]["t"]["removed"], live(either)) == ("all parts of 2026-03-02", 3, "a2")
    deliver(either, 2, two="c1")
    assert (live(either), history(either, "c"), either.ingest()["batches"]) == ("a2 c1", [(1, 1)], [])


def test_a_refused_part_holds_the_removals_back_and_a_rejected_row_spares_its_key(space):
    space.table(FIELDS, path=PATH, mode="snapshot", parts=True)
    deliver(space, 1, one="a1 b1", two="c1 d1")
    space.write("inbox/2026-03-02/two.csv", "other\n1\n")
    deliver(space, 2, one="a2 bx", empty="")
    assert live(space) == "a2 b1 c1 d1"
    deliver(space, 2, two="c2")
    assert live(space) == "a2 b1 c2"


@pytest.mark.slow
def test_a_snapshot_goes_with_its_last_part_and_survives_a_reload(space):
    space.table(FIELDS, path=PATH, mode="snapshot", parts=True)
    deliver(space, 1, one="a1 b1 c1")
    one, two, _ = (batch["batch_id"] for batch in deliver(space, 2, one="a2", two="b2"))
    space.revert(two)
    assert live(space) == "a2"
    space.revert(one)
    assert (live(space), space.ingest()["batches"]) == ("a1 b1 c1", [])
    space.restore(one, two)
    space.dataset("t", FIELDS, storage="records")
    space.reload("t")
    assert live(space) == "a2 b2"


def test_a_closing_that_is_reverted_with_its_parts_needs_a_part_and_comes_again_with_one(space):
    space.table(FIELDS, path=PATH, mode="snapshot", parts=True)
    deliver(space, 1, one="a1")
    part, closing = (batch["batch_id"] for batch in deliver(space, 2, one="b2"))
    space.revert(part, closing)
    with pytest.raises(UsageError, match="no part stands"):
        space.restore(closing)
    deliver(space, 2, one="c2")
    assert live(space) == "c2"


@pytest.mark.slow
def test_a_backfill_from_the_archive_closes_the_snapshots_for_a_new_dataset(space):
    source = {"path": PATH, "mode": "snapshot", "parts": True, "archive": "archive"}
    space.table(FIELDS, **source)
    deliver(space, 1, one="a1 b1")
    deliver(space, 2, one="a2")
    shutil.rmtree(space.path / "inbox")
    space.dataset("more", FIELDS)
    space.source("t", "more", **source)
    space.ingest(again=True)
    assert (live(space), live(space, "more")) == ("a2", "a2")


def test_max_deleted_guards_the_whole_snapshot_and_one_with_no_rows_is_refused(space):
    space.table(FIELDS, path=PATH, mode="snapshot", parts=True)
    deliver(space, 1, one=" ".join(f"{key}1" for key in "abcdefghijklmnop"))
    assert deliver(space, 2, one="")[-1]["errors"][0]["code"] == "empty_snapshot"
    assert "remove 15 of 16" in deliver(space, 2, two="a1")[-1]["errors"][0]["message"]
    space.ingest(force=True)
    assert live(space) == "a1"


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"path": PATH, "parts": True}, "mode: snapshot"),
        ({"mode": "snapshot", "parts": True}, "Put {date} in it"),
        ({"path": PATH, "mode": "snapshot", "parts": {"complete_when": "inbox/_SUCCESS"}}, "needs a {date}"),
    ],
)
def test_parts_need_a_snapshot_with_dates(space, options, advice):
    space.table(FIELDS, **options)
    with pytest.raises(DefinitionError, match=advice):
        space.check()


def test_max_deleted_counts_the_records_that_the_parts_have_just_updated(space):
    space.table(FIELDS, path=PATH, mode="snapshot", parts=True)
    keys = [chr(0x400 + number) for number in range(100)]
    deliver(space, 1, one=" ".join(f"{key}1" for key in keys))
    closing = deliver(space, 2, one=" ".join(f"{key}2" for key in keys[15:]))[-1]
    assert (closing["status"], closing["mappings"]["t"]["removed"]) == ("completed", 15)
