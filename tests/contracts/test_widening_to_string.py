"""A whole number that turns out to be a code can become a string."""

import pytest

from rowcall import RowcallError

ROWS = "id,zip,account\n2,2139,5000000000\n10,-5,\n"
NUMBERS = {"id": "int", "zip": {"type": "int", "queryable": True}, "account": {"type": "long", "minimum": 0}}
STRINGS = {"id": "string", "zip": {"type": "string", "queryable": True}, "account": "string"}


@pytest.fixture(params=["table", "records"])
def widened(either, request):
    options = {"storage": request.param, "adapters": [{"type": "csv", "columns": ["id", "zip"]}]}
    either.table(NUMBERS, dataset=options)
    either.load(ROWS.replace("2139", "1"), "1.csv")
    either.load(ROWS, "2.csv")
    either.publish("t")
    either.dataset("t", STRINGS, schema_version=2, **options)
    either.apply()
    return either


def test_stored_numbers_become_their_digits_and_load_again_unchanged(widened):
    assert widened.rows("select id, zip, account from t order by id") == [
        ("10", "-5", None),
        ("2", "2139", "5000000000"),
    ]
    assert widened.column("select zip from t_history where id = '2' order by _valid_from") == ["1", "2139"]
    assert widened.counts(ROWS, "3.csv") == {"read": 2, "unchanged": 2}
    assert widened.read("t", version=1).rows() == [(2, 2139, 5_000_000_000), (10, -5, None)]
    assert widened.counts("id,zip,account\n2,02139,X\n", "4.csv") == {"read": 1, "updated": 1}
    assert (widened.path / "out/t.csv").read_text().splitlines() == ["id,zip", "10,-5", "2,02139"]


@pytest.mark.parametrize("code", ["02139", "K1A", "2147483648", "-0", "9" * 50])
def test_a_read_contract_serves_no_text_as_a_number_that_it_is_not(space, code):
    space.table({"id": "int", "zip": "int"})
    space.load("id,zip\n1,2139\n")
    space.publish("t")
    space.dataset("t", {"id": "int", "zip": "string"}, schema_version=2)
    space.load(f"id,zip\n2,{code}\n", "g.csv")
    assert space.json("read", "t")[1]["errors"][0]["code"] == "read_contract_outgrown"
    with pytest.raises(RowcallError, match="cannot hold a newer value"):
        space.sql("select zip from t_v1")
