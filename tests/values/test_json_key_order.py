"""The order of a JSON object's keys is no change."""

import json
import random

import polars as pl
import pytest

from rowcall.connectors.warehouse import Access, open_warehouse
from rowcall.connectors.warehouse.schema.format_2 import redigest
from rowcall.connectors.workspace_files.definitions import load_settings
from rowcall.contracts.columns.key_order import with_sorted_keys
from tests.support.space import subject

ONE_ORDER = '{"id":"1","j":{"b":0.10,"a":[{"y":1,"x":2},3]}}\n'
ANOTHER_ORDER = '{"id":"1","j":{"a":[{"x":2,"y":1},3],"b":0.10}}\n'
PERSON = """{"address": {{ msg.j | to_json }}, "identifications": [
    {"uri": "u", "id_type": "id", "id_number": "{{ msg.id }}"},
    {"uri": "u", "id_type": "email", "id_number": "{{ msg.email }}"},
    {"uri": "u", "id_type": "card", "id_number": "{{ msg.card }}"}]}"""


def test_keys_in_another_order_are_unchanged_and_the_stored_order_stays(space):
    space.table({"id": "string", "j": "json"})
    space.load(ONE_ORDER, "a.jsonl")
    assert space.counts(ANOTHER_ORDER, "b.jsonl") == {"read": 1, "unchanged": 1}
    assert space.column("select j from t_history") == ['{"b":0.10,"a":[{"y":1,"x":2},3]}']


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("[1,2]", "[2,1]"),
        ('{"a":0.10}', '{"a":0.1}'),
        ('{"a":1,"b":2}', '{"b":1,"a":2}'),
        ('{"a":1,"a":2}', '{"a":2,"a":1}'),
        ('[{"a":1},{"b":2}]', '[{"b":2},{"a":1}]'),
    ],
)
def test_any_other_difference_is_an_update(space, before, after):
    space.table({"id": "string", "j": "json"})
    space.load(f'{{"id":"1","j":{before}}}', "a.jsonl")
    assert space.counts(f'{{"id":"1","j":{after}}}', "b.jsonl") == {"read": 1, "updated": 1}


def test_an_entity_is_unchanged_too(space):
    space.mapping("m", "legal_entity", PERSON)
    space.source("m")
    space.load(ONE_ORDER, "a.jsonl")
    before = space.rows("select * from legal_entities")
    assert space.counts(ANOTHER_ORDER, "b.jsonl") == {"read": 1, "unchanged": 1}
    assert space.rows("select * from legal_entities") == before


def test_sorting_agrees_with_python():
    generator = random.Random(17)
    words = ["a", "b", "ab", '":{', "{,}", "[", "é", "\\", ""]

    def value(depth):
        size, kind = generator.randrange(4), generator.randrange(5 if depth else 2)
        if kind < 2:
            return generator.choice([*words, 1, -2.5, True, None])
        if kind == 2:
            return [value(depth - 1) for _ in range(size)]
        return {key: value(depth - 1) for key in generator.sample(words, size)}

    def dumped(item, **options):
        return json.dumps(item, separators=(",", ":"), ensure_ascii=False, **options)

    values = [value(4) for _ in range(500)]
    as_given = with_sorted_keys(pl.Series([dumped(item) for item in values]))
    assert list(map(json.loads, as_given)) == values
    assert (
        as_given.to_list() == with_sorted_keys(pl.Series([dumped(item, sort_keys=True) for item in values])).to_list()
    )


@pytest.mark.parametrize("storage", ["table", "records"])
@pytest.mark.slow
def test_digests_of_format_1_are_made_again(either, storage, monkeypatch):
    def people(**address):
        rows = [{"id": "1"}, {"id": "2", "email": "e@x.org", "card": "C"}, {"id": "3", "card": "D"}]
        return "".join(json.dumps({"email": "", "card": ""} | row | {"j": address}) + "\n" for row in rows)

    either.dataset("t", {"id": "string", "j": "json"}, storage=storage)
    either.mapping("m", "legal_entity", PERSON)
    either.mapping("twice", "legal_entity", PERSON.replace('"u"', '"v"'), mdm_input_config=subject("id"))
    either.source("t", "m", "twice")
    with monkeypatch.context() as format_1:
        format_1.setattr("rowcall.contracts.datasets.row_digests.with_sorted_keys", lambda text: text)
        either.load(people(z=0, a=0).replace('"C"', '"old"'), "a.jsonl")
        either.load(people(z=1, a=2), "b.jsonl")
    with open_warehouse(either.path, load_settings(either.path), Access.WRITE) as warehouse, warehouse.transaction():
        redigest(warehouse)
    batch = either.load(people(z=1, a=2), "c.jsonl")
    assert {name: counts["unchanged"] for name, counts in batch["mappings"].items()} == {"t": 3, "m": 3, "twice": 3}
