"""Which columns a header names, and which part of a JSON document holds the records."""

TEXT = {"id": "string", "v": "string"}


def test_columns_bind_by_name(space):
    space.table({"id": "string", "country": "string"})
    space.load("\ufeff COUNTRY ,Id\nNA,1\n")
    assert space.rows("select id, country from t") == [("1", "NA")]


def test_another_array_is_not_taken_for_the_records(space):
    space.table(TEXT)
    assert "records_at" in space.refusal('{"data":[],"errors":[{"id":"e1","v":"x"}]}', "a.json")
    space.load('{"id":"o1","v":"x","lines":[{"id":"l1","v":"a"}]}', "b.json")
    assert space.column("select id from t") == ["o1"]


def test_a_second_header_in_another_order_refuses_the_file(space):
    space.table(TEXT)
    assert "reordered_header" in space.refusal("id,v\n1,a\nv,id\nb,2\n")
