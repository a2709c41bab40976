"""Lookups in `check`, mapping tests, `try` and `catalog`."""

import json
from itertools import product
from random import Random

import pytest

from rowcall import DefinitionError
from tests.lookups.states import STATE, declare, extend
from tests.support.space import custom

ID = {"id": "{{ msg.id }}"}
IDENTIFIER = '{"identifiers": [{"uri": "%s", "type": "%s", "value": "{{ msg.id }}"}]%s}'
PIN = "{{ lookup.state.pin }}"
PIN_TESTED = "{% if lookup.state.pin == 1 %}a{% else %}b{% endif %}"


def problems(space):
    with pytest.raises(DefinitionError) as caught:
        space.check()
    return " ".join(f"{problem.code}: {problem.message}" for problem in caught.value.problems)


@pytest.mark.parametrize(
    ("fields", "options", "told"),
    [
        (ID, {"lookups": {"state": STATE | {"dataset": "stats"}}}, "no dataset `stats`. Did you mean `states`?"),
        (ID | {"code": "{{ lookup.stat.code }}"}, {}, "no lookup `stat`. Did you mean `state`?"),
        (ID | {"code": "{{ lookup.state.cod }}"}, {}, "no field `cod`. Did you mean `code`?"),
        (None, {"lookups": {}}, "no lookup `state`. Declare it"),
        (ID, {"lookups": {"state": STATE | {"key": ["a", "b"]}}}, "The key of states is [name]"),
        (ID, {"lookups": {"state": STATE | {"key": "{{ lookup.state.code }}"}}}, "lookup_too_early"),
        (ID, {"lookups": {"state": STATE | {"key": "{{ 1 | uuid }}"}}}, "unstable_key"),
        (ID, {"lookups": {"state": STATE | {"dataset": "stores"}}}, "lookup_cycle"),
        (ID | {"code": "{% assign lookup = 1 %}"}, {}, "reserved_variable"),
        (ID | {"code": PIN}, {}, "`pin` of states is restricted, and would reach `code`"),
        (ID | {"code": "{{ lookup.state | to_json }}"}, {}, "restricted_lookup"),
        (ID | {"code": "{{ lookup.state[msg.id] }}"}, {}, "restricted_lookup"),
        (ID | {"code": "{% assign s = lookup.state %}{% if s.pin == 1 %}y{% endif %}"}, {}, "restricted_lookup"),
        (None, {"lookups": {"by": STATE, "state": STATE | {"key": "{{ lookup.by.pin }}"}}}, "restricted_lookup"),
        ('{"id": "1", "{{ msg.name }}": "{{ lookup.state.pin }}"}', {}, "restricted_lookup"),
        (ID, {"mdm_input_config": custom(IDENTIFIER % ("u", "t", f', "phone": "{PIN}"'))}, "would reach `phone`"),
        (ID, {"mdm_input_config": custom(IDENTIFIER % (PIN, "t", ""))}, "would reach `identifiers`"),
        (ID, {"mdm_input_config": custom(IDENTIFIER % ("u", PIN, ""))}, "would reach `identifiers`"),
        (ID, {"mdm_input_config": custom(IDENTIFIER % ("u", PIN_TESTED, ""))}, "would reach `identifiers`"),
        (ID, {"tests": [{"row": {}, "records": {"state": []}, "expect": {}}]}, "No lookup reads `state`"),
        (ID, {"tests": [{"row": {}, "records": {"states": {"nam": 1}}, "expect": {}}]}, "no field `nam`"),
        (ID, {"tests": [{"row": {}, "records": {"states": {"code": 1}}, "expect": {}}]}, "`name` is required"),
    ],
)
def test_check_names_the_mistake(space, fields, options, told):
    assert told in problems(declare(space, fields, **options))


def test_check_refuses_sources_that_cannot_be_ordered(space):
    declare(space).source("states", "m", name="shops")
    assert "`shops` both writes `states` and looks it up" in problems(space)
    declare(space)
    extend(space, "datasets/states.yaml", relations=[{"fields": "code", "dataset": "stores", "version": 1}])
    assert "`states` writes `states`, but needs a dataset that `shops` loads first" in problems(space)


def test_an_agent_is_sent_no_restricted_value(space):
    schema = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
    agent = {"endpoint": "http://127.0.0.1:1/v1", "model": "m", "prompt": "p"}
    space.write("agents/a.yaml", agent | {"input_schema": schema, "output_schema": dict(schema)})
    use = {"ai_agent_id": "a", "position": 1, "context_mapping_config": {"type": "fields", "fields": {"text": PIN}}}
    assert "would reach the agent `a`" in problems(declare(space, interoperability_contract_ai_agents=[use]))


def test_a_mapping_without_lookups_may_have_a_variable_of_that_name(space):
    declare(space, ID | {"code": "{% assign lookup = msg.place %}{{ lookup.code }}"}, lookups={})
    assert space.check()["status"] == "ok"
    assert space.try_mapping("m", {"id": "1", "place": {"code": "x"}})["transformed"]["code"] == "x"


def test_mapping_tests_use_their_own_records_or_else_the_stored_ones(space):
    row, maine = {"id": 1, "state": "Maine"}, {"transformed": {"code": "ME"}}
    own = [
        {"row": row, "records": {"states": [{"name": "Maine", "code": "X"}]}, "expect": {"transformed": {"code": "X"}}},
        {"row": row, "records": {"states": []}, "expect": {"errors": "lookup_not_found"}},
    ]
    assert declare(space, tests=own).check()["tests_passed"] == 2
    declare(space, tests=[*own, {"row": row, "expect": maine}])
    assert "It looked up states in the warehouse" in problems(space)
    space.ingest()
    assert space.check()["tests_passed"] == 3
    # The warehouse still has the old name.
    space.edit("datasets/states.yaml", "name: code\n", "name: abbreviation\n  renamed_from: code\n")
    space.edit("mappings/m.yaml", "lookup.state.code", "lookup.state.abbreviation")
    extend(space, "mappings/m.yaml", tests=[])
    assert space.try_mapping("m", row)["lookups"] == {"state": {"abbreviation": "ME"}}
    catalog = space.catalog()
    assert "| state | states | state | rejects the row |" in catalog
    assert "| code | lookup.state.abbreviation |" in catalog


def random_filter(random, depth=2):
    def test():
        leaves = ['msg.a == "1"', 'msg.b == "1"', "flag", "lookup.state.active", 'lookup.state.code == "X"']
        return random.choice([" and ", " or "]).join(random.sample(leaves, random.randint(1, 2)))

    def body():
        steps = ["", "skip", "skip", "{% assign flag = true %}", "{% assign flag = lookup.state.active %}"]
        return random_filter(random, depth - 1) if depth and random.random() < 0.3 else random.choice(steps)

    forms = [
        lambda: f"{{% if {test()} %}}{body()}{{% elsif {test()} %}}{body()}{{% endif %}}",
        lambda: f"{{% unless {test()} %}}{body()}{{% endunless %}}",
    ]
    return "".join(random.choice(forms)() for _ in range(random.randint(1, 2)))


def verdicts(space, skip, states):
    """For each pair of values of `a` and `b`: what becomes of its row under each of the states."""
    declare(space, filter_template=skip)
    rows = [{"id": 1, "a": a, "b": b, "state": state} for a, b in product("01", "01") for state in states]
    trials = space.try_mapping("m", file=space.write("rows.json", json.dumps(rows)))["rows"]
    results = [trial["errors"][0]["code"] if trial["errors"] else trial["stage"] for trial in trials]
    return [results[start : start + len(states)] for start in range(0, len(results), len(states))]


@pytest.mark.slow
def test_a_row_with_a_miss_is_filtered_only_if_every_record_would_have_it_so(space):
    declare(space).write("states.csv", "name,code,active,pin\nA,X,yes,\nB,X,no,\nC,Y,yes,\nD,Y,no,\n")
    space.ingest()
    random, filtered = Random(1), 0
    for skip in (random_filter(random) for _ in range(40)):
        for missed, *found in verdicts(space, skip, "ZABCD"):
            assert missed == "lookup_not_found" or {missed, *found} == {"filtered"}, skip
            filtered += missed == "filtered"
    assert filtered > 20


def test_a_row_that_is_skipped_for_another_reason_needs_no_record(space):
    is_test, is_closed = 'msg.a == "1"', "lookup.state.active != true"
    for skip in (
        f"{{% if {is_closed} or {is_test} %}}skip{{% endif %}}",
        f"{{% if {is_closed} %}}closed{{% elsif {is_test} %}}test{{% endif %}}",
        f"{{% if {is_closed} %}}closed{{% endif %}}{{% if {is_test} %}}test{{% endif %}}",
        f"{{% if {is_test} %}}{{% assign x = 1 %}}{{% elsif {is_closed} %}}{{% assign x = 2 %}}{{% endif %}}{{{{ x }}}}",
    ):
        assert verdicts(space, skip, "Z") == [["lookup_not_found"]] * 2 + [["filtered"]] * 2, skip
