"""A run registers compatible changes to a dataset, and stops at others before it writes."""

from decimal import Decimal

import pytest

from rowcall import DefinitionError

BEFORE = {"id": "string", "n": "int", "kind": {"type": "enum", "values": ["a", "b"]}, "old": "string"}


@pytest.mark.parametrize("storage", ["table", "records"])
def test_compatible_changes_keep_records_and_history(either, storage):
    either.table(BEFORE, dataset={"storage": storage})
    either.load("id,n,kind,old\n1,1,a,x\n2,2,b,y\n", "a.csv")
    either.load("id,n,kind,old\n2,3,b,y\n", "b.csv")
    after = {
        "id": "string",
        "n": {"type": "decimal", "precision": 14, "scale": 2},
        "kind": {"type": "enum", "values": ["a", "b", "c"]},
        "new": {"type": "string", "renamed_from": "old"},
        "tier": {"type": "string", "required": True, "default": "it's 100%"},
    }
    either.table(after, dataset={"storage": storage})
    with pytest.raises(DefinitionError, match="schema_version: 2"):
        either.check()
    either.table(after, dataset={"storage": storage, "schema_version": 2})
    assert either.counts("id,n,kind,new\n1,1,a,x\n3,0.5,c,z\n", "c.csv") == {"read": 2, "unchanged": 1, "created": 1}
    assert either.rows("select n, new, tier, _schema_version from t_history order by 1") == [
        (Decimal("0.5"), "z", "it's 100%", 2),
        *((n, text, "it's 100%", 1) for n, text in ((1, "x"), (2, "y"), (3, "y"))),
    ]


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        (BEFORE | {"more": {"type": "string", "required": True}}, {}),
        ({name: BEFORE[name] for name in ("id", "n", "kind")}, {}),
        (BEFORE | {"old": "int"}, {}),
        (BEFORE | {"n": {"type": "int", "maximum": 5}}, {}),
        (BEFORE | {"kind": {"type": "enum", "values": ["a"]}}, {}),
        (BEFORE, {"key": ["id", "n"]}),
        (BEFORE, {"storage": "records"}),
    ],
)
def test_an_incompatible_change_stops_the_run(space, fields, options):
    space.table(BEFORE)
    space.load("id\n1\n")
    space.dataset("t", fields, schema_version=2, **options)
    space.write("inbox/g.csv", "id\n2\n")
    for command in ("check", "ingest"):
        code, printed = space.json(command)
        assert (code, [error["code"] for error in printed["errors"]]) == (2, ["incompatible_change"])
    assert len(space.batches()) == 1


def test_a_dataset_with_no_records_may_change_in_any_way(either):
    either.table({"id": "int"})
    either.load("id\nA1\n")
    either.table({"id": "string"})
    either.replay()
    assert either.column("select id from t") == ["A1"]
