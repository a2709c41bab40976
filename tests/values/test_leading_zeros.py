"""A number field with `leading_zeros: reject` never turns a code into a number."""

from decimal import Decimal

import pytest


@pytest.mark.parametrize("kind", ["int", "long", "decimal"])
def test_a_code_with_leading_zeros_is_rejected(space, kind):
    space.table({"id": "int", "v": {"type": kind, "leading_zeros": "reject"}})
    space.load("id,v\n1,01001\n2,-007\n3, 00\n4,+01\n5,(05)\n6,0\n7,100\n8,0.0\n9,-0\n")
    assert space.rejected() == [(line, "leading_zeros") for line in range(2, 7)]
    assert space.column("select v from t order by id") == [0, 100, 0, 0]


def test_a_zero_before_the_decimal_mark_is_no_leading_zero(space):
    space.table({"id": "int", "v": {"type": "decimal", "leading_zeros": "reject"}})
    space.load('id,v\n1,0.5\n2,-0.5\n3,.5\n4,"0,5"\n5,00.5\n')
    assert space.column("select v from t order by id") == [Decimal(each) for each in ("0.5", "-0.5", "0.5", "0.5")]
    assert space.rejected() == [(6, "leading_zeros")]


def test_the_option_may_change_with_no_new_schema_version(space):
    space.table({"id": "int", "v": {"type": "long", "leading_zeros": "reject"}})
    space.load("id,v\n1,007\n2,8\n")
    assert "make the field a `string`" in space.rejected("message")[0][0]
    space.edit("datasets/t.yaml", "leading_zeros: reject", "leading_zeros: drop")
    assert space.command("rejects", "replay")[0] == 0
    assert space.counts("id,v\n1,007\n2,8\n", "g.csv") == {"read": 2, "unchanged": 2}
    space.edit("datasets/t.yaml", "leading_zeros: drop", "leading_zeros: reject")
    assert space.counts("id,v\n2,8\n3,09\n", "h.csv") == {"read": 2, "unchanged": 1, "rejected": 1}
