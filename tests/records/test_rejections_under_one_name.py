"""A new content under the same name closes only the rejections that it makes up for."""

import pytest

from tests.support.space import slow, subject

HEADER = "id,v,at\n"


def night(space, *lines):
    return space.load(HEADER + "".join(f"{line}\n" for line in lines))


def declare(space, **source):
    space.table({"id": "int", "v": "int", "at": "string"}, **source)
    return space


def statuses(space):
    return [status for (status,) in space.rejected("status", status="all")]


@pytest.mark.parametrize("bad", ["3,x,", slow("3,3,,too many")])
def test_the_next_nights_rows_leave_a_rejection_open(either, bad):
    night(declare(either), "1,1,", "2,2,", bad)
    night(either, "2,20,", "4,4,")
    assert statuses(either) == ["open"]


def test_such_a_rejection_can_still_be_replayed(space):
    space.dataset("t", {"id": "int", "v": "int"})
    space.mapping("m", "t", {"id": "{{ msg.id }}", "v": "{{ msg.v }}"})
    space.source("m")
    night(space, "1,1,", "2,#2,")
    night(space, "3,3,")
    space.edit("mappings/m.yaml", "msg.v", 'msg.v | remove: "#"')
    space.replay()
    assert space.rows("select id, v from t order by id") == [(1, 1), (2, 2), (3, 3)]


@pytest.mark.parametrize(
    "corrected",
    [
        pytest.param(["3,3,"], id="only that row"),
        pytest.param(["1,1,", "2,20,"], id="all the others"),
    ],
)
def test_a_correction_supersedes_it(either, corrected):
    night(declare(either), "1,1,", "2,2,", "3,x,")
    night(either, *corrected)
    assert statuses(either) == ["superseded"]


@pytest.mark.slow
def test_a_row_of_unknown_key_goes_with_all_its_sightings_once_the_file_is_sent_again_without_it(either):
    night(declare(either), "1,1,", "x,3,")
    night(either, "1,1,", "2,2,", "x,3,")
    assert either.column("select status from rowcall.rejection_lines") == ["open", "open"]
    night(either, "1,1,", "2,2,", "3,3,")
    assert either.column("select status from rowcall.rejection_lines") == ["superseded", "superseded"]


@pytest.mark.slow
def test_a_later_event_of_the_key_does_not_make_up_for_a_rejected_one(either):
    night(declare(either, occurred_at="at"), "1,1,2026-03-01", "2,x,2026-03-01")
    night(either, "1,1,2026-03-02", "2,2,2026-03-02")
    assert statuses(either) == ["open"]
    night(either, "2,2,2026-03-01")
    assert statuses(either) == ["superseded"]


@pytest.mark.slow
def test_rows_about_entities_alone_are_judged_by_their_subjects(either):
    either.mapping("m", "legal_entity", {"last_name": "{{ msg.v }}"}, mdm_input_config=subject("id"))
    either.source("m")
    night(either, "A,Lee,", ",Ray,")
    night(either, "B,Fox,", ",Day,")
    assert statuses(either) == ["open", "open"]
    night(either, "B,Foxe,", "C,Day,")
    assert statuses(either) == ["open", "superseded"]


@pytest.mark.slow
def test_reverting_the_correction_opens_it_once_and_restoring_that_closes_it(either):
    night(declare(either, archive="archive"), "1,1,", "2,x,")
    correction = night(either, "2,2,")["batch_id"]
    night(either, "5,5,")
    either.ingest(again=True)
    either.revert(correction)
    assert either.column("select line from rowcall.rejection_lines where status = 'open'") == [3]
    either.restore(correction)
    assert either.rejected() == []


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["changes", "snapshot"])
def test_loading_an_earlier_content_again_does_not_open_what_was_corrected(space, mode):
    night(declare(space, archive="archive", mode=mode), "1,1,", "2,x,")
    space.write("inbox/f.csv", f"{HEADER}1,1,\n2,2,\n")
    space.ingest(again=True)
    assert space.rejected() == []


@pytest.mark.slow
@pytest.mark.parametrize("day", ["2026-03-02", "2026-03-10"])
def test_nor_does_a_backfill_of_some_dates(space, day):
    night(declare(space, archive="archive", occurred_at="at"), "1,1,2026-03-01", "2,2,2026-03-02", "3,3,,too many")
    night(space, "1,x,2026-03-01", "2,2,2026-03-02")
    space.backfill("s", day, day)
    assert space.rejected("line") == [(2,)]


@pytest.mark.slow
def test_a_content_that_was_loaded_only_in_part_is_corrected_too(space):
    declare(space, occurred_at="at").write("inbox/f.csv", f"{HEADER}1,1,2026-03-01\n2,x,2026-03-01\n")
    space.backfill("s", "2026-03-01", "2026-03-01")
    night(space, "1,1,2026-03-01", "2,2,2026-03-01")
    assert statuses(space) == ["superseded"]


@pytest.mark.slow
@pytest.mark.parametrize("first", ["1,1,P9", "1,y,P1"])
def test_a_key_comes_again_though_its_subject_has_changed_or_its_row_is_rejected(space, first):
    space.dataset("t", {"id": "int", "v": "int"})
    space.mapping("m", "t", None, mdm_input_config=subject("at"))
    space.source("m")
    night(space, "1,1,P1", "x,3,P3")
    night(space, first, "3,3,P3")
    assert statuses(space)[0] == "superseded"


@pytest.mark.slow
@pytest.mark.parametrize("lose", [lambda space: space.prune(older_than="0s"), lambda space: space.erase("t", "1")])
def test_what_is_left_after_a_prune_or_an_erasure_does_not_count_as_the_whole_content(space, lose):
    night(declare(space), "1,5,", "2,6,", "x,3,")
    space.load(f"{HEADER}1,10,\n", "g.csv")
    lose(space)
    night(space, "2,20,", "4,4,")
    assert statuses(space) == ["open"]
