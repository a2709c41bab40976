"""A run registers compatible changes to a dataset, and stops at others before it writes."""

import shutil
from decimal import Decimal

import duckdb
import pytest

from rowcall import DefinitionError
from tests.support.postgres import query
from tests.support.space import STORAGES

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
        ({name.replace("old", "new"): kind for name, kind in BEFORE.items()}, {}),
        (BEFORE | {"old": {"type": "string", "required": True, "default": "x"}}, {}),
        (BEFORE, {"key": None}),
        (BEFORE, {"storage": "records"}),
    ],
)
def test_an_incompatible_change_stops_the_run(space, fields, options):
    space.table(BEFORE)
    space.load("id\n1\n")
    copy = shutil.copytree(space.path, space.path.with_name("main"))
    space.dataset("t", fields, schema_version=2, **options)
    space.write("inbox/g.csv", "id\n2\n")
    for command in (["check"], ["check", "--against", copy], ["plan"], ["apply"], ["ingest"]):
        code, printed = space.json(*command)
        assert (code, [error["code"] for error in printed["errors"]]) == (2, ["incompatible_change"])
    assert len(space.batches()) == 1


def test_a_dataset_with_no_records_may_change_in_any_way(either):
    either.table({"id": "int"})
    either.load("id\nA1\n")
    either.table({"id": "string"})
    either.replay()
    assert either.column("select id from t") == ["A1"]


def codes(space, *command):
    return [error["code"] for error in space.json(*command)[1].get("errors", [])]


def test_plan_shows_what_apply_does_and_writes_nothing(either):
    either.table(BEFORE)
    assert [(each["action"], each["kind"]) for each in either.plan()["changes"]] == [
        ("add", "dataset"),
        ("add", "mapping"),
    ]
    either.load("id,n\n1,1\n")
    either.dataset("t", BEFORE | {"n": "long", "more": "date"}, schema_version=2)
    planned = either.plan()
    assert planned["changes"][0]["details"] == ["Add `more` (date)", "Widen `n` from int to long"]
    assert 'ALTER TABLE "t" ADD COLUMN "more" DATE' in planned["changes"][0]["ddl"]
    assert either.plan() == planned == either.apply()
    assert (either.plan()["changes"], either.rows("select n, more from t")) == ([], [(1, None)])


def test_the_registry_keeps_every_version_and_each_batch_names_its_own(either):
    def declare(version, value, columns):
        fields = {"id": "string", "n": "int" if version == 1 else "long"}
        either.dataset("t", fields, schema_version=version, adapters=[{"type": "csv", "columns": columns}])
        either.mapping("m", "t", {"id": "{{ msg.id }}", "n": value})
        either.source("m")

    for number, versions in enumerate([(1, "1", ["id"]), (1, "2", ["id"]), (2, "2", ["id", "n"])]):
        declare(*versions)
        either.load("id\na\n", f"{number}.csv")
    known = {(each["kind"], each["id"], each["version"]): each for each in either.registry("t")}
    assert [[(each["id"], each["version"]) for each in batch["definitions"]] for batch in either.batches()] == [
        [("m", mapping), ("t", dataset), ("t/t.csv", dataset)] for mapping, dataset in ((1, 1), (2, 1), (2, 2))
    ]
    assert all(
        known[each["kind"], each["id"], each["version"]]["digest"] == each["digest"]
        for each in either.batches()[0]["definitions"]
    )
    assert [known["dataset", "t", version]["definition"]["fields"][1]["type"] for version in (1, 2)] == ["int", "long"]
    assert either.column("select count(distinct digest) from rowcall.definitions") == [len(known)]


@STORAGES
def test_a_field_goes_by_being_deprecated_and_published_away(either, storage):
    def declare(version, **old):
        fields = {"id": "string", "n": "int"} | ({"old": {"type": "string", **old}} if old else {})
        either.table(fields, dataset={"storage": storage, "schema_version": version})

    declare(1, deprecated=False)
    either.load("id,n,old\n1,1,gone\n")
    either.publish("t")
    declare(1, deprecated=True)
    either.apply()
    declare(2)
    assert codes(either, "apply") == ["field_in_use"]
    declare(1, deprecated=True)
    assert [each["name"] for each in either.publish("t")["fields"]] == ["id", "n"]
    declare(1)
    assert codes(either, "apply") == ["schema_version_unchanged"]
    declare(2)
    assert either.counts("id,n\n1,1\n", "g.csv") == {"read": 1, "unchanged": 1}
    declare(3, deprecated=False)
    assert either.counts("id,n,old\n2,2,other\n", "h.csv")["created"] == 1
    assert either.column("select old from t order by id") == [None, "other"]
    assert either.read("t", 1, allow_stale=True).rows() == [("1", 1, None), ("2", 2, None)]


def test_columns_can_swap_and_take_the_place_of_a_removed_one(either):
    def declare(version, **columns):
        fields = {
            name: {"type": "string", "column": column, "deprecated": name == "c"} for name, column in columns.items()
        }
        either.table({"id": "string"} | fields, dataset={"schema_version": version})

    declare(1, a="x", b="y", c="z", d="w")
    either.load("id,a,b,c,d\n1,A,B,C,D\n")
    declare(2, a="y", b="x", d="z")
    either.apply()
    assert either.rows("select x, y, z from t") == [("B", "A", "D")]


def test_senders_and_adapters_may_lag_behind_a_change(space):
    adapters = [{"type": "csv", "columns": ["id", "old"]}]
    space.table({"id": "string", "old": "string"}, dataset={"adapters": adapters})
    space.load("id,old\n1,a\n")
    renamed = {"id": "string", "new": {"type": "string", "renamed_from": "old"}, "more": "int"}
    space.dataset("t", renamed, schema_version=2, adapters=adapters)
    space.load("id,old,more\n2,b,5\n", "g.csv")
    assert (space.path / "out/t.csv").read_text() == "id,old\n1,a\n2,b\n"


def test_removing_a_file_never_drops_data(either):
    either.table(BEFORE)
    either.load("id,n\n1,1\n")
    either.publish("t")
    (either.path / "datasets/t.yaml").unlink()
    assert codes(either, "apply") == ["unknown_mapping"]
    (either.path / "sources/s.yaml").unlink()
    assert codes(either, "apply") == codes(either, "check") == ["dataset_in_use"]
    assert either.unpublish("t")["withdrawn"] == [1]
    assert [each["code"] for each in either.apply()["warnings"]] == ["dataset_undeclared"]
    assert not [name for name in either.column("show tables") if name.startswith("t")]
    either.table(BEFORE)
    assert (either.publish("t")["contractVersion"], either.rows("select id, n from t_v2")) == ("2", [("1", 1)])


def test_check_against_a_copy_opens_no_warehouse(space):
    space.table(BEFORE)
    space.dataset("gone", {"id": "string"})
    copy = shutil.copytree(space.path, space.path.with_name("main"))
    (space.path / "datasets/gone.yaml").unlink()
    space.settings(warehouse="${NOT_SET_IN_CI}")
    space.dataset("t", BEFORE | {"more": "date"})
    assert codes(space, "check", "--against", copy) == ["schema_version_unchanged"]
    space.dataset("t", BEFORE | {"more": "date"}, schema_version=2)
    assert [each["code"] for each in space.check(copy)["warnings"]] == ["dataset_undeclared"]


def test_users_views_follow_a_rename_and_stop_a_removal(on_postgres):
    on_postgres.table(BEFORE | {"n": {"type": "int", "deprecated": True}})
    on_postgres.load("id,n,old\n1,1,x\n")
    for name, table in (("on_view", "analytics.t"), ("on_history", "analytics.t_history"), ("on_table", "public.t")):
        query(on_postgres, f"create view public.{name} as select n, old from {table}")
    renamed = {"id": "string", "kind": BEFORE["kind"], "new": {"type": "string", "renamed_from": "old"}}
    on_postgres.dataset("t", renamed, schema_version=2)
    assert codes(on_postgres, "apply") == ["view_depends_on_change"]
    assert query(on_postgres, "select old from analytics.t") == [("x",)]
    on_postgres.dataset("t", renamed | {"n": "long"}, schema_version=2)
    on_postgres.apply()
    assert query(
        on_postgres,
        "select on_view.old, on_history.old, on_table.old, new from on_view, on_history, on_table, analytics.t",
    ) == [("x",) * 4]


def test_adding_an_optional_field_rewrites_no_table(either):
    def placement():
        if either.warehouse:
            return query(
                either, "select pg_relation_filenode('public.t'), xmin::text, ctid from public.t order by id limit 9"
            )
        with duckdb.connect(either.path / ".rowcall/warehouse.duckdb", read_only=True) as warehouse:
            columns = "column_name, row_group_id, block_id, block_offset"
            return warehouse.sql(
                f"select {columns} from pragma_storage_info('t') where column_name <> 'more' order by all"
            ).fetchall()

    either.table({"id": "string", "n": "int"})
    either.load("id,n\n" + "".join(f"{number},{number}\n" for number in range(130_000 if not either.warehouse else 9)))
    before = placement()
    either.dataset("t", {"id": "string", "n": "int", "more": "date"}, schema_version=2)
    either.apply()
    assert (placement(), either.column("select count(more) from t")) == (before, [0])


def test_a_renamed_fields_name_can_be_used_again(either):
    either.table({"id": "string", "a": "string"})
    either.load("id,a\n1,kept\n")
    fields = {"id": "string", "a": "int", "a_old": {"type": "string", "renamed_from": "a"}}
    for version in (2, 3):
        either.dataset("t", fields, schema_version=version)
        either.apply()
        assert either.rows("select a, a_old from t") == [(None, "kept")]


def test_a_misspelled_renamed_from_drops_nothing(space):
    space.table({"id": "string", "phone": {"type": "string", "deprecated": True}})
    space.load("id,phone\n1,5\n")
    space.dataset("t", {"id": "string", "tel": {"type": "string", "renamed_from": "phon"}}, schema_version=2)
    assert "Did you mean `phone`" in space.command("apply")[2]


def test_a_key_cannot_widen_to_another_spelling(space):
    space.table({"id": "uuid"})
    space.load("id\n6ECB46FA-24BA-4B5D-93EE-B8B6C6B97655\n")
    space.dataset("t", {"id": "string"}, schema_version=2)
    assert codes(space, "apply") == ["incompatible_change"]


def test_a_change_is_seen_though_a_rename_reorders_the_fields(space):
    space.table({"id": "string", "active": "boolean", "billed": "boolean"})
    space.load("id,active,billed\n1,true,false\n")
    space.dataset(
        "t",
        {"id": "string", "current": {"type": "boolean", "renamed_from": "active"}, "billed": "boolean"},
        schema_version=2,
    )
    assert space.counts("id,current,billed\n1,false,true\n", "g.csv") == {"read": 1, "updated": 1}


def test_an_old_file_still_feeds_a_field_that_was_renamed_twice(space):
    space.table({"id": "string", "a": "string"})
    space.load("id,a\n1,kept\n")
    for version, (name, former) in enumerate([("b", "a"), ("c", "b"), ("c", None)], 2):
        space.dataset("t", {"id": "string", name: {"type": "string", "renamed_from": former}}, schema_version=version)
        space.ingest(again=True)
        assert space.column(f"select {name} from t") == ["kept"]


@STORAGES
def test_a_new_fields_default_time_is_in_the_workspaces_zone(either, storage):
    either.settings(timezone="America/New_York")
    either.table({"id": "string"}, dataset={"storage": storage})
    either.load("id\n1\n")
    either.dataset(
        "t",
        {"id": "string", "since": {"type": "timestamp", "default": "2026-01-01T00:00:00"}},
        storage=storage,
        schema_version=2,
    )
    either.load("id\n2\n", "g.csv")
    assert either.column("select hour(since) from t") == [5, 5]


@pytest.mark.parametrize(
    ("first", "looser", "tighter"),
    [
        ({"type": "string", "pattern": "[0-9.]+"}, {"pattern": ".+"}, {"pattern": "[0-9]+"}),
        ({"type": "json", "schema": {"type": "number"}}, {"schema": {"minimum": 0}}, {"schema": {"type": "integer"}}),
    ],
)
def test_a_changed_rule_must_fit_the_stored_values(either, first, looser, tighter):
    either.table({"id": "string", "v": first})
    either.load("id,v\n1,1.5\n2,\n")
    for rule, expected in ((tighter, ["incompatible_change"]), (looser, [])):
        either.dataset("t", {"id": "string", "v": first | rule})
        assert codes(either, "apply") == expected
