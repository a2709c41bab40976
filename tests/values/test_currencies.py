"""Amounts in different currencies never land as plain numbers in one field."""

import pytest

AMOUNTS = "id,v\n1,$10.00\n2,€10.00\n3,¥1000\n4,10\n"
DOUBLED = {
    "compiled": '{"id": "{{ msg.id }}", "v": "{{ msg.v | times: 2 }}"}',
    "row by row": '{"id": "{{ msg.id }}", "v": "{{ msg.v | times: 2 }}{% cycle "" %}"}',
}
BOTH_WAYS = pytest.mark.parametrize("template", DOUBLED.values(), ids=DOUBLED)


def money(*currency):
    return {"type": "decimal", "scale": 2} | ({"currency": list(currency)} if currency else {})


def doubling(space, template, **fields):
    space.dataset("t", {"id": "int", **fields})
    space.mapping("m", "t", template)
    space.source("m")


@pytest.mark.parametrize("kind", ["int", "long", "decimal", "double"])
def test_a_field_with_no_currency_drops_no_sign(space, kind):
    space.table({"id": "int", "v": kind})
    space.load(AMOUNTS)
    assert space.rejected() == [(line, "unlisted_currency") for line in (2, 3, 4)]


def test_the_advice_lands_one_currency_and_no_other(space):
    space.table({"id": "int", "v": money()})
    space.load(AMOUNTS)
    assert 'add `currency: "$"`' in space.rejected("message")[0][0]
    space.table({"id": "int", "v": money("$")})
    space.replay()
    assert space.rows("select id, v from t order by id") == [(1, 10), (4, 10)]
    assert space.rejected() == [(3, "other_currency"), (4, "other_currency")]


@BOTH_WAYS
def test_arithmetic_drops_no_sign_that_the_dataset_does_not_list(space, template):
    doubling(space, template, v=money())
    space.load(AMOUNTS)
    assert space.rows("select id, v from t") == [(4, 20)]
    assert 'add `currency: "$"`' in space.rejected("message")[0][0]


@BOTH_WAYS
def test_arithmetic_drops_the_one_currency_of_the_dataset(space, template):
    doubling(space, template, v=money("$", "USD"))
    space.load(AMOUNTS + "5, 1.50 usd \n")
    assert space.rows("select id, v from t order by id") == [(1, 20), (4, 20), (5, 3)]
    assert ["is not in $ or USD" in message for (message,) in space.rejected("message")] == [True, True]


@BOTH_WAYS
def test_among_several_currencies_the_template_takes_the_sign_off(space, template):
    doubling(space, template, v=money("$"), other=money("€"))
    space.load(AMOUNTS)
    assert space.column("select id from t") == [4]
    assert 'remove: "$"' in space.rejected("message")[0][0]
    space.mapping("m", "t", template.replace("| times", "| remove: '$' | times"))
    space.replay()
    assert space.rows("select id, v from t order by id") == [(1, 20), (4, 20)]


def test_a_sum_does_not_add_up_currencies(space):
    doubling(space, {"id": "{{ msg.id }}", "v": "{{ msg.v | sum }}"}, v=money("$"))
    space.load('{"id": 1, "v": ["$1", "$2"]}\n{"id": 2, "v": ["$1", "€2"]}\n', "f.jsonl")
    assert space.rows("select id, v from t") == [(1, 3)]


def test_mapping_tests_read_amounts_as_a_load_does(space):
    tests = [
        {"row": {"id": 1, "v": "$2"}, "expect": {"transformed": {"v": "4"}}},
        {"row": {"id": 1, "v": "€2"}, "expect": {"errors": ["transform_failed"]}},
    ]
    space.dataset("t", {"id": "int", "v": money("$")})
    space.mapping("m", "t", DOUBLED["compiled"], tests=tests)
    code, _, errors = space.command("check")
    assert code == 0, errors


@pytest.mark.parametrize("amount", ["12,50 EUR", "kr 12,50", "R$ 1 234,50", "0,125", "1.234,567"])
def test_an_amount_with_a_decimal_comma_puts_a_dot_in_doubt(space, amount):
    space.table({"id": "int", "other": "string", "v": "decimal"})
    space.load(f'id,other,v\n1,"{amount}",1\n2,,1.234\n')
    assert space.rejected() == [(3, "ambiguous_number")]
