"""No link makes one entity of an individual and a business."""

import json
from itertools import permutations

import pytest

from tests.support.linking import groups, stamps
from tests.support.space import custom, slow

LISTED = """{"legal_entity_type": "{{ msg.type }}", "identifiers": [{% for each in msg.ids %}
  {% assign parts = each | split: ":" %}{"uri": "u", "type": "{{ parts[0] }}", "value": "{{ parts[1] }}"}
  {% unless forloop.last %},{% endunless %}{% endfor %}]}"""
TYPES = {"I": "individual", "B": "business", "-": ""}


@pytest.fixture
def typed(either):
    return declare(either)


def declare(space):
    space.dataset("t", {"id": "string"})
    space.mapping("m", "t", None, mdm_input_config=custom(LISTED))
    space.source("m", path="inbox/{date}.jsonl", max_deleted="100%")
    return space


def write(space, day, **rows):
    """Each row is its type's initial, and then its identifiers."""
    lines = (json.dumps({"id": key, "type": TYPES[row[0]], "ids": row.split()[1:]}) for key, row in rows.items())
    space.write(f"inbox/2026-03-{day:02}.jsonl", "\n".join(lines))


def load(space, day, **rows):
    write(space, day, **rows)
    return space.ingest()["batches"][-1]


def refused(space):
    links = space.entity_conflicts()["refused_links"]
    return [(link["from"]["id_number"], link["to"]["id_number"], link["reason"]) for link in links]


def test_links_to_a_business_are_refused_and_its_rows_keep_landing(typed):
    batch = load(typed, 1, a="I person:ann firm:acme", b="I person:bob firm:acme", c="B firm:acme")
    assert (batch["entities"]["links_refused"], batch["entities"]["entities_merged"], batch["notes"]) == (2, 0, [])
    load(typed, 2, d="- firm:acme")
    assert (groups(typed), typed.rejections()) == (["a", "b", "cd"], [])
    assert refused(typed) == [(name, "acme", "individual_and_business") for name in ("ann", "bob")]
    assert "an individual and a business" in typed.command("entity", "conflicts")[1]


def test_an_address_that_both_name_is_shared(typed):
    load(typed, 1, a="I person:ann email:ann@example.org")
    load(typed, 2, b="B firm:acme email:ann@example.org")
    (conflict,) = typed.entity_conflicts()["conflicts"]
    assert (groups(typed), conflict["count"], conflict["reason"]) == (["a", "b"], 2, "individual_and_business")


@pytest.mark.parametrize(
    "order", [(3, 1, 2), *(slow(order) for order in permutations((1, 2, 3)) if order != (3, 1, 2))]
)
def test_a_chain_breaks_at_its_newest_link_in_any_order_of_arrival(space, order):
    days = {1: {"a": "I person:1 card:1"}, 2: {"b": "- card:1 firm:1"}, 3: {"c": "B firm:1"}}
    for day in order:
        load(declare(space), day, **days[day])
    assert (groups(space), refused(space)) == (["ab", "c"], [("1", "1", "individual_and_business")])


@pytest.mark.slow
def test_entities_follow_a_type_that_is_learnt_corrected_or_taken_back(typed):
    load(typed, 1, a="I person:1 firm:1", b="- firm:1")
    merged = stamps(typed)
    learnt = load(typed, 2, b="B firm:1")
    assert (groups(typed), learnt["entities"]["links_refused"]) == (["a", "b"], 1)
    assert "Entities: 1 parted from others." in learnt["notes"][0]
    assert f"from {merged['b']} to {stamps(typed)['b']}" in learnt["notes"][0]

    (reverted,) = typed.revert(learnt["batch_id"])["batches"]
    assert (stamps(typed), refused(typed)) == (merged, [])
    assert "Entities: 1 merged into others. Links: 1 no longer refused." in reverted["notes"][-1]
    typed.restore(learnt["batch_id"])
    assert groups(typed) == ["a", "b"]

    corrected = load(typed, 5, b="I firm:1")
    assert (stamps(typed), corrected["entities"]["entities_merged"]) == (merged, 1)
    load(typed, 3, b="B firm:1")
    assert stamps(typed) == merged
    load(typed, 6, b="B firm:1")
    assert groups(typed) == ["a", "b"]
    typed.edit("mappings/m.yaml", "msg.type", "msg.type | remove: 'business'".replace("'", '\\"'))
    typed.backfill("s", "2026-03-01", "2026-03-06")
    assert stamps(typed) == merged


@pytest.mark.slow
def test_a_merge_by_hand_joins_them_whole_and_lets_no_link_through(typed):
    load(typed, 1, a="- id:1 person:1", b="I person:1 email:e", c="- id:2 firm:1", d="B firm:1 email:e")
    load(typed, 2, e="I crm:1 firm:1", f="- card:1", g="B shop:1")
    typed.merge_entities("id:1", "id:2", "a sole trader")
    typed.merge_entities("card:1", "crm:1", "one person")
    load(typed, 3, f="- card:1 shop:1")
    assert groups(typed) == ["abcd", "ef", "g"]
    assert (typed.entity_conflicts()["conflicts"], len(refused(typed))) == ([], 2)


def test_the_type_of_the_preferred_source_counts(space):
    declare(space).source("m", name="crm", path="crm/{date}.jsonl")
    space.write("crm/2026-02-01.jsonl", json.dumps({"id": "b", "type": "business", "ids": ["firm:1"]}))
    load(space, 1, a="I person:1 firm:1", b="I firm:1")
    assert groups(space) == ["ab"]
    space.settings(identity={"prefer": {"legal_entity_type": ["crm"]}})
    assert space.ingest()["regrouping"]["changes"] == {"legal_entity": {"added": 1, "changed": 1, "removed": 0}}
    assert groups(space) == ["a", "b"]
