"""A cell that holds quotes or JSON cannot change the record that a template writes."""

TEXT = {"id": "string", "v": "string"}


def test_no_cell_can_add_a_key(space):
    space.dataset("t", TEXT | {"admin": "string", "n": "int", "fee": "int"})
    space.mapping("m", "t", '{"id": "{{ msg.id }}", "v": "{{ msg.x }}", "n": {{ msg.n }}}')
    space.source("m")
    space.load('id,x,n\n1,"6"" pipe",\n2,C:\\new,\n3,""", ""admin"": ""yes",\n4,a,"1, ""fee"": 0"\n')
    assert space.rows("select v, admin, fee from t order by id") == [
        (text, None, None) for text in ('6" pipe', "C:\\new", '", "admin": "yes')
    ]
    assert space.rejected() == [(5, "invalid_int")]
