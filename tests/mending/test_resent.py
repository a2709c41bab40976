"""A file that comes again under its name corrects its earlier content, or adds to it."""

import pytest

from rowcall import UsageError
from tests.support.nights import DATED, FIELDS, history, live, night
from tests.support.receiver import hooked, receiving
from tests.support.space import nonzero


@pytest.mark.slow
def test_a_corrected_file_withdraws_the_wrong_one_and_a_revert_brings_that_back(either):
    with receiving() as receiver:
        hooked(either, receiver, source={"path": DATED, "max_deleted": "50%"})
        night(either, 1, "a1 b1")
        wrong = night(either, 2, "a2 b2 c2 d2 e2 fx")["batch_id"]
        receiver.taken()
        batch = night(either, 2, "b3 c2 d2 f2")
        assert nonzero(batch["mappings"]["t"]) == {"read": 4, "created": 1, "updated": 1, "unchanged": 2, "removed": 1}
        assert (live(either), history(either, "b"), either.rejected()) == ("a1 b3 c2 d2 f2", [(1, 1), (2, 3)], [])
        assert sorted(payload["id"] for payload in receiver.payloads()) == ["a", "b", "e", "f"]
        with pytest.raises(UsageError, match="revert the correction"):
            either.restore(wrong)
        either.revert(batch["batch_id"])
    assert (live(either), either.rejected("line")) == ("a2 b2 c2 d2 e2", [(7,)])


def test_a_file_that_lacks_much_of_the_earlier_one_may_only_add_to_it(space):
    space.table(FIELDS, path=DATED)
    night(space, 1, "a1 b1 c1")
    message = night(space, 1, "d1")["errors"][0]["message"]
    assert ("lacks 3 of the 3 keys" in message, "--force" in message, "`resent: adds`" in message) == (True,) * 3
    space.table(FIELDS, path=DATED, resent="adds")
    space.ingest()
    assert live(space) == "a1 b1 c1 d1"
    space.table(FIELDS, path=DATED)
    night(space, 1, "e1", force=True)
    assert live(space) == "e1"


def test_a_replaced_file_leaves_what_an_earlier_file_rightly_loaded(space):
    space.table(FIELDS, path=DATED, mode="replace")
    night(space, 1, "a1")
    night(space, 2, "a2 b2")
    night(space, 2, "b2")
    assert live(space) == "a1 b2"


@pytest.mark.parametrize(("options", "expected"), [({}, "a2 b1"), ({"resent": "corrects"}, "a2")])
def test_a_name_with_no_date_adds_unless_the_source_says_otherwise(space, options, expected):
    space.table(FIELDS, max_deleted="50%", **options)
    space.load("id,v\na,1\nb,1\n")
    space.load("id,v\na,2\n")
    assert live(space) == expected


def test_a_correction_may_create_a_record_again_with_other_values(space):
    space.dataset("t", FIELDS)
    space.mapping("m", "t", {"id": "{{ msg.id }}", "v": "{{ msg.v }}"}, record_type="created")
    space.source("m", path=DATED)
    night(space, 1, "a1")
    assert (night(space, 1, "a2")["status"], live(space)) == ("completed", "a2")


def test_a_correction_that_may_be_cut_off_withdraws_nothing(space):
    space.table(FIELDS, path=DATED, max_deleted="100%")
    night(space, 1, "a1 b1 c1")
    batch = space.load("id,v\na,2\nb,", "f_2026-03-01.csv")
    assert ([warning["code"] for warning in batch["warnings"]], live(space)) == (["not_corrected"], "a2 b1 c1")


@pytest.mark.parametrize("mode", ["changes", "replace"])
def test_a_backfill_undoes_the_removals_of_a_former_snapshot_only_if_forced(space, mode):
    space.table(FIELDS, path=DATED, mode="snapshot")
    night(space, 1, "a1 b1")
    night(space, 2, "a1")
    space.table(FIELDS, path=DATED, mode=mode)
    refused = space.ingest(again=True)["batches"][1]
    assert ([error["code"] for error in refused["errors"]], live(space)) == (["removals_undone"], "a1")
    space.ingest(again=True, force=True)
    assert live(space) == "a1 b1"


def test_a_new_mode_that_makes_the_same_removals_is_not_refused(space):
    space.table(FIELDS, mode="snapshot")
    space.load("id,v\na,1\nb,1\n")
    space.load("id,v\na,1\n")
    space.table(FIELDS, mode="replace")
    assert (space.ingest(again=True)["status"], live(space)) == ("completed", "a1")
