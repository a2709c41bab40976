"""A steward's decisions are rules: they hold whatever is loaded or taken back, until they are undone or erased."""

import re

import pytest

from rowcall import UsageError
from tests.suggestions.steward import decide, entity_ids, merged
from tests.support.space import Space, subject

FIRST_DAY, SECOND_DAY = "a,,Ann\nc,,Cy\ne,,Eve\n", "b,,Anne\n,d,Cyd\nf,,Eva\n"
LINKING_C_AND_D = "c,d,Cy\n"


def night(space, day, rows):
    return space.load(f"pid,card,name\n{rows}", f"2026-03-0{day}.csv")["batch_id"]


def six_people(space):
    """Two files. `d` is a card, which a later row could link to `c`; the rest are patient ids."""
    space.dataset("t", {"id": "string", "name": "string"})
    space.mapping(
        "m",
        "t",
        {"id": "{{ msg.pid }}{{ msg.card }}", "name": "{{ msg.name }}"},
        mdm_input_config=subject("pid", "card"),
    )
    space.source("m", path="inbox/{date}.csv")
    return [night(space, day, rows) for day, rows in ((1, FIRST_DAY), (2, SECOND_DAY))]


@pytest.fixture(scope="module")
def unchanged(tmp_path_factory):
    space = Space(tmp_path_factory.mktemp("six"))
    six_people(space)
    space.review_entities(decide(space, "a same b", "c different e"))
    return space


@pytest.mark.slow
def test_decisions_hold_through_loads_backfills_reverts_and_reloads(either):
    batches = six_people(either)
    either.review_entities(decide(either, "a same b", "c different d"))
    decided = entity_ids(either)
    assert merged(either) == ["a b"]
    night(either, 3, LINKING_C_AND_D)
    assert entity_ids(either) == decided
    either.backfill("s", "2026-03-01", "2026-03-03")
    assert entity_ids(either) == decided
    either.reload("t")
    assert entity_ids(either) == decided
    for batch, gone in zip(batches, "ab", strict=True):
        either.revert(batch)
        assert (gone in entity_ids(either), merged(either)) == (False, [])
        either.restore(batch)
        assert entity_ids(either) == decided
    assert either.column("select count(distinct legal_entity_id) from t where id in ('a', 'b')") == [1]
    either.undo_entity_rules("set-1")
    assert merged(either) == ["c d"]


def test_a_rule_names_an_identifier_of_each_side_unless_it_is_restricted(either):
    six_people(either)
    either.review_entities(decide(either, "e same f"))
    assert sorted(re.findall(r"\bpid:\w\b", either.command("entity", "rules")[1])) == ["pid:e", "pid:f"]
    merged_id = entity_ids(either)["e"]
    either.settings(identity={"restricted": ["pid"]})
    for options in ([], ["--json"]):
        printed = either.command("entity", "rules", *options)[1]
        assert ("pid:" in printed, printed.count(merged_id)) == (False, 2)


def test_decisions_go_with_an_erasure(either):
    six_people(either)
    file = decide(either, "a same b", "a different c", "e same f")
    either.review_entities(file, reason="Annabel rang")
    either.erase(entity="pid:b")
    (rule,) = either.entity_rules()["rules"]
    assert (rule["entity_1"], rule["reason"]) == (entity_ids(either)["e"], None)
    assert (sorted(entity_ids(either)), merged(either)) == (["c", "d", "e", "f"], ["e f"])
    with pytest.raises(UsageError, match="erased"):
        either.review_entities(file)


def test_one_rule_of_a_set_is_undone_alone(either):
    six_people(either)
    before = entity_ids(either)
    either.review_entities(decide(either, "a same b", "b same d", "d same c", "e same f"))
    assert merged(either) == ["a b c d", "e f"]
    assert either.undo_entity_rules(4)["entities_restored"] == 1
    assert [rule["status"] for rule in either.entity_rules("set-1")["rules"]] == ["undone", *["in_force"] * 3]
    assert either.undo_entity_rules("SET-1")["rules_undone"] == 3
    assert entity_ids(either) == before
    with pytest.raises(UsageError, match="undone already"):
        either.undo_entity_rules(4)


def test_undoing_a_rule_brings_back_the_one_that_it_overruled(space):
    six_people(space)
    space.review_entities(decide(space, "a same b"))
    space.split_entity("pid:b")
    assert [rule["status"] for rule in space.entity_rules()["rules"]] == ["in_force", "overruled"]
    assert (space.undo_entity_rules(2)["rules_restored"], merged(space)) == (1, ["a b"])


def test_a_file_that_is_applied_again_changes_nothing(unchanged):
    code, printed, _ = unchanged.command("entity", "review", decide(unchanged, "b same a", "e different c"))
    assert (code, "Already decided: 2." in printed, unchanged.entity_rules()["rule_count"]) == (0, True, 2)


@pytest.mark.parametrize(
    ("decisions", "line", "words"),
    [
        (["e same f", "a maybe c"], 3, "must be `same`"),
        (["e same f", "a same 1E+05"], 3, "No entity has"),
        (["e same f", "a different b"], 3, "one entity already"),
        (["a same d", "d same f", "f different a"], 4, "joins them on line 2, 3"),
        (["c same f", "f same e"], 2, "entity undo 2"),
    ],
)
def test_a_file_with_a_mistake_is_refused_whole_with_its_line(unchanged, decisions, line, words):
    with pytest.raises(UsageError, match=words) as refused:
        unchanged.review_entities(decide(unchanged, *decisions))
    assert (refused.value.problems[0].line, merged(unchanged)) == (line, ["a b"])


@pytest.mark.parametrize("content", [b"", b"id,name\n1,Ann\n", b"\x00\x01\xff" * 50, b'[{"decision": "same"}]', None])
def test_what_is_no_review_file_is_refused(unchanged, content):
    file = unchanged.path / "none.csv" if content is None else unchanged.write("other.csv", content)
    code, document = unchanged.json("entity", "review", file)
    assert (code, document["errors"][0]["code"]) == (2, "file_not_found" if content is None else "review_invalid")


@pytest.mark.parametrize(
    ("reference", "code"), [("set-9", "rule_not_found"), ("9", "rule_not_found"), ("all", "invalid_usage")]
)
def test_what_is_no_rule_is_not_undone(unchanged, reference, code):
    assert unchanged.json("entity", "undo", reference)[1]["errors"][0]["code"] == code


def test_a_decision_does_not_join_an_individual_and_a_business(space):
    identifications = [{"uri": "u", "id_type": "row", "id_number": "{{ msg.id }}"}]
    space.mapping("m", "legal_entity", {"legal_entity_type": "{{ msg.kind }}", "identifications": identifications})
    space.source("m")
    space.load("id,kind\na,individual\nb,\nc,business\n")
    with pytest.raises(UsageError, match="an individual and a business"):
        space.review_entities(decide(space, "a same b", "b same c"))
