"""An identifier that many subjects share does not merge them."""

import pytest

from tests.support.space import subject


@pytest.mark.parametrize("member", ["N/A", "M1"])
def test_one_member_id_does_not_make_one_patient(either, member):
    either.dataset("t", {"id": "string"})
    either.mapping("m", "t", None, mdm_input_config=subject("id", "member_id"))
    either.source("m")
    assert either.counts("id,member_id\n" + "".join(f"p{n},{member}\n" for n in range(10_000)))["created"] == 10_000
    assert either.rows("select count(distinct legal_entity_id), (select count(*) from legal_entities) from t") == [
        (10_000, 10_000)
    ]
