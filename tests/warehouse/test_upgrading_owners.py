"""The beneficial owners that Rowcall 0.1.0 stored open whole, with their businesses as an `entity` field."""

import pytest

from tests import format_1
from tests.format_1.owners import HEADER


@pytest.mark.slow
def test_stored_owners_keep_their_businesses_which_follow_splits(either):
    def shown():
        rows = either.sql("select columns(*)::text from beneficial_owner_history order by record_id")
        return rows.select(sorted(rows.columns)).to_dicts()

    format_1.unpack(either, "owners_")
    before = shown()
    either.rebuild()
    assert (len(before), shown()) == (6, before)
    assert either.counts(HEADER + "P1,F1,100,\nP1,F2,100,\n", "2026-03-03.csv") == {"read": 2, "unchanged": 2}

    businesses = "select count(distinct business_entity_id) from beneficial_owner"
    assert either.column(businesses) == [2]
    either.split_entity("firm:F1", "firm:F2")
    assert either.column(businesses) == [3]
    assert either.erase(entity="firm:F3")["datasets"] == {"beneficial_owner": {"records": 1, "past_versions": 0}}
