"""A malformed line is rejected by itself, and the lines around it land."""

TEXT = {"id": "string", "v": "string"}


def test_a_stray_quote_is_text(space):
    space.table({"sku": "string", "size": "string"}, key=["sku"])
    space.load('sku,size\nA,5" bolt\nB,nut\n')
    assert space.rows("select sku, size from t order by 1") == [("A", '5" bolt'), ("B", "nut")]


def test_each_bad_line_costs_only_itself(space):
    space.table(TEXT)
    counts = space.counts('id,v\n1,a\n2\n3,b,c\n4,"open\n5,e\n6,"two\nlines"\n7,"x"y\n8,h\n')
    assert counts == {"read": 8, "rejected": 4, "created": 4}
    assert space.rejected() == [
        (3, "too_few_cells"),
        (4, "too_many_cells"),
        (5, "unclosed_quote"),
        (9, "misplaced_quote"),
    ]
    assert space.rows("select id, v, _line from t_history order by 1") == [
        ("1", "a", 2),
        ("5", "e", 6),
        ("6", "two\nlines", 7),
        ("8", "h", 10),
    ]
    assert space.rejection("R3")["original"] == '4,"open'


def test_one_broken_json_line(space):
    space.table(TEXT)
    space.load('{"id": "1"}\n{"id": "2", \n\n[3]\n{"id": "4"}\n', "f.jsonl")
    assert space.rejected() == [(2, "invalid_json"), (4, "not_an_object")]
    assert space.column("select id from t order by 1") == ["1", "4"]
