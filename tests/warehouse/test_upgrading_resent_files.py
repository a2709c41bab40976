"""What Rowcall 0.1.0 made of a content that was overwritten stands when the files are read again."""

import pytest

from rowcall import RowcallError
from tests import format_1
from tests.support.nights import history, live, night


@pytest.fixture
def old(either):
    format_1.unpack(either, "resent_").ingest(again=True)
    return either


def test_reading_them_again_changes_no_record(old):
    assert (live(old), history(old, "b")) == ("a1 b2 c1 d1", [(1, 1), (1, 2)])
    assert live(old, "u") == "a1"


@pytest.mark.slow
def test_a_removal_goes_once_its_file_gives_the_record(old):
    old.mapping("m", "u", None)
    old.ingest("whole", again=True)
    assert live(old, "u") == "a1 c9"
    assert old.column("select v from u_history where id = 'c' order by _valid_from") == [1, 9]


@pytest.mark.slow
def test_reverting_a_new_content_brings_back_all_that_it_corrected(old):
    correction = night(old, 1, "b3", force=True)["batch_id"]
    assert live(old) == "b3 d1"
    old.revert(correction)
    assert live(old) == "a1 b2 c1 d1"


@pytest.mark.slow
def test_a_revert_that_the_lost_content_prevents_says_how_to_set_that_aside(old):
    batch = next(batch["batch_id"] for batch in old.batches() if batch["file"].endswith("02.csv"))
    with pytest.raises(RowcallError, match=r"An earlier content of inbox/f_2026-03-01\.csv is gone.*resent: corrects"):
        old.revert(batch)
    old.source("t", path="inbox/f_{date}.csv", resent="corrects")
    old.ingest(again=True, force=True)
    old.revert(batch)
    assert live(old) == "b2"
