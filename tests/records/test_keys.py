"""Different keys stay different records, and a row without a key is a record of its own."""

import os

TEXT = {"id": "string", "v": "string"}


def test_leading_zeros_keep_keys_apart(either):
    either.table({"code": "string"}, key=["code"])
    assert either.counts("code\n0042\n42\n") == {"read": 2, "created": 2}
    assert either.column("select code from t order by 1") == ["0042", "42"]


def test_a_huge_key_is_rejected_alike(either):
    either.table(TEXT)
    longest = os.urandom(1_000).hex()
    assert either.counts(f"id,v\n{os.urandom(2_500).hex()},a\n{longest},b\n") == {
        "read": 2,
        "rejected": 1,
        "created": 1,
    }
    assert either.rejected() == [(2, "key_too_long")]


def test_composite_keys_never_collide(either):
    either.table({"a": "string", "b": "string"}, key=["a", "b"])
    assert either.counts("a,b\n71,5\n7,15\na|b,c\na,b|c\nx\\,|y\nx\\|,y\n,z\n") == {
        "read": 7,
        "created": 6,
        "rejected": 1,
    }
    assert either.why("t", "a|b", "c")["key"] == "a\\|b|c"
    assert either.rejected() == [(8, "required")]


def test_each_mapping_keeps_its_own_row_keyed_record(space):
    space.dataset("t", {"v": "string"}, key=None)
    for name in "ab":
        space.mapping(name, "t", {"v": f"{{{{ msg.{name} }}}}"})
    space.source("a", "b")
    space.load("a,b\nx,y\n")
    assert space.column("select v from t order by v") == ["x", "y"]


def test_a_new_revision_replaces_row_keyed_records_despite_a_bad_line(space):
    space.table({"v": "string", "n": "int"}, key=None)
    space.load("v,n\nx,1\ny,2\nz,3\nw,4\n")
    space.load("v,n\nw,4\nshort\nq,bad\n")
    assert space.column("select v from t") == ["w"]
