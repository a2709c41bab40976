"""Rowcall's tables on Postgres have keys and NOT NULL, and can be replicated."""

import time
from random import Random

import pytest

from tests import format_1
from tests.format_1 import scenario
from tests.support import postgres
from tests.support.postgres import query
from tests.support.space import Space

OURS = "relkind = 'r' and relnamespace::regnamespace::text in ('public', 'rowcall')"


def constraints(space):
    return query(
        space,
        f"""select relname, relreplident,
            array(select pg_get_constraintdef(oid) from pg_constraint where conrelid = c.oid and contype in ('p', 'u')
                order by 1),
            array(select attname::text from pg_attribute where attrelid = c.oid and attnum > 0 and attnotnull order by 1),
            array(select pg_get_indexdef(indexrelid) from pg_index where indrelid = c.oid order by 1),
            array(select attname || ' ' || atttypid::regtype from pg_attribute where attrelid = c.oid and attnum > 0
                and not attisdropped order by 1)
        from pg_class c where {OURS} order by 1""",
    )


@pytest.mark.slow
def test_an_upgraded_warehouse_has_the_keys_of_a_new_one(on_postgres, cluster, tmp_path):
    scenario.play(on_postgres)
    upgraded = format_1.unpack(Space(tmp_path / "old", cluster.new_database()))
    query(upgraded, "create publication everything for all tables")
    query(upgraded, "create view public.mine as select payload ->> 'text' as text from records")
    upgraded.rebuild()
    assert constraints(upgraded) == constraints(on_postgres)
    tables = {name: details for name, *details in constraints(upgraded)}
    assert [name for name, (identity, keys, *_) in tables.items() if identity != "d" or "PRIMARY" not in keys[0]] == []
    assert tables["plain"][1:3] == [
        ["PRIMARY KEY (id)", "UNIQUE (natural_key)", "UNIQUE (record_id)"],
        ["batch_id", "id", "natural_key", "occurred_at", "record_id", "state"],
    ]
    assert tables["records"][1] == ["PRIMARY KEY (record_id)", "UNIQUE (contract_id, natural_key)"]
    assert query(upgraded, """select natural_key from records where payload @> '{"state": "shut"}'""") == [("2",)]
    assert query(upgraded, "select max(text), (select max(text) from analytics.shared) from mine") == [("café", "café")]


def test_a_field_that_stops_being_required_takes_blanks(on_postgres):
    on_postgres.table({"id": "int", "n": {"type": "int", "required": True}})
    on_postgres.load("id,n\n1,1\n")
    on_postgres.table({"id": "int", "n": "int"})
    assert on_postgres.counts("id,n\n1,\n2,2\n", "g.csv") == {"read": 2, "created": 1, "updated": 1}


@pytest.mark.slow
def test_a_publication_stops_no_load_merge_or_erasure(on_postgres):
    query(on_postgres, "create publication everything for all tables")
    scenario.play(on_postgres)
    assert query(on_postgres, "select count(*), max(name) from people") == [(11, "Person One")]


@pytest.mark.slow
def test_a_subscriber_follows_every_table(has_postgres, tmp_path):
    with postgres.Cluster("fsync=off", "wal_level=logical", "max_logical_replication_workers=8") as cluster:
        space, copy = (Space(tmp_path / name, cluster.new_database()) for name in ("space", "copy"))
        for each in (space, copy):
            format_1.unpack(each).rebuild()
        tables = [name for (name,) in query(space, f"select oid::regclass::text from pg_class where {OURS}")]
        query(copy, f"truncate {', '.join(tables)}")
        query(space, "create publication everything for all tables")
        query(space, "select pg_create_logical_replication_slot('copy', 'pgoutput')")
        subscription = f"connection '{space.warehouse}' publication everything with (create_slot = false)"
        query(copy, f"create subscription copy {subscription}")

        def wait_until_equal():
            deadline = time.monotonic() + 60
            rows = " union all ".join(f"select row::text from {table} as row" for table in tables) + " order by 1"
            while query(copy, rows) != query(space, rows):
                assert time.monotonic() < deadline
                time.sleep(0.2)

        wait_until_equal()
        space.write("inbox/things_2026-03-05.jsonl", scenario.things("14.00"))
        space.ingest()
        space.merge_entities("id:P5", "id:P6")
        space.erase("nested", "1")
        space.erase(entity="id:P1")
        wait_until_equal()


@pytest.mark.parametrize("storage", ["table", "records"])
def test_rowcalls_own_indexes_take_text_of_any_length(on_postgres, storage):
    """Even on a field that was a number when its index was built."""
    fields = {"id": "int", "mail": {"type": "email", "queryable": True}, "code": {"type": "int", "queryable": True}}
    on_postgres.table(fields, dataset={"storage": storage})
    on_postgres.load("id,mail,code\n1,a@example.org,1\n")
    fields["code"]["type"] = "string"
    on_postgres.dataset("t", fields, storage=storage, schema_version=2)
    long = Random(0).randbytes(4000).hex()
    assert on_postgres.counts(f"id,mail,code\n2,{long}@example.org,{long}\n", "g.csv") == {"read": 1, "created": 1}


@pytest.mark.parametrize(
    ("storage", "reference"),
    [("table", "(id) references t"), ("records", "(dataset, id) references records (contract_id, natural_key)")],
)
def test_an_update_leaves_the_rows_that_refer_to_a_record(on_postgres, storage, reference):
    on_postgres.table({"id": "string", "n": "int"}, dataset={"storage": storage}, mode="snapshot", max_deleted="100%")
    on_postgres.load("id,n\na,1\nb,1\n", "1.csv")
    query(on_postgres, f"create table public.notes (dataset text, id text, foreign key {reference} on delete cascade)")
    query(on_postgres, "insert into notes values ('t', 'a'), ('t', 'b')")
    assert on_postgres.counts("id,n\na,2\nc,1\n", "2.csv")["updated"] == 1
    assert query(on_postgres, "select id from notes") == [("a",)]
    assert on_postgres.rows("select n, _valid_to is null from t_history where id = 'a' order by n") == [
        (1, False),
        (2, True),
    ]


def test_a_deletion_that_a_foreign_key_refuses_names_it_and_no_value(on_postgres):
    on_postgres.table({"id": "string"})
    on_postgres.load("id\nhush\n")
    query(on_postgres, "create table public.notes (id text references t); insert into notes values ('hush')")
    code, _, said = on_postgres.command("erase", "t", "hush", "--yes")
    assert (code, "constraint notes_id_fkey of notes" in said, "hush" in said) == (1, True, False)


def test_a_users_own_not_null_outlasts_a_change(on_postgres):
    on_postgres.table({"id": "int", "n": "int"})
    on_postgres.load("id,n\n1,1\n")
    query(on_postgres, "alter table t alter n set not null")
    on_postgres.table({"id": "int", "n": "int"}, dataset={"title": "New"})
    on_postgres.apply()
    assert query(on_postgres, "select attnotnull from pg_attribute where attrelid = 't'::regclass and attname = 'n'")[
        0
    ][0]


@pytest.mark.slow
def test_a_users_primary_key_on_an_optional_field_outlasts_the_upgrade(on_postgres):
    format_1.unpack(on_postgres)
    query(on_postgres, "alter table people add primary key (name)")
    assert on_postgres.command("rebuild")[0] == 0
    assert "PRIMARY KEY (name)" in next(keys for name, _, keys, *_ in constraints(on_postgres) if name == "people")


@pytest.mark.parametrize("is_foreign", [True, False])
def test_the_upgrade_names_the_views_that_cannot_follow_payload_to_jsonb(on_postgres, is_foreign):
    loader = postgres.new_loader(on_postgres)
    format_1.unpack(Space(on_postgres.path, postgres.url_of(on_postgres, loader)))
    postgres.run_as(on_postgres, loader)
    query(on_postgres, "create view public.mine as select json_typeof(payload) from records")
    if not is_foreign:
        query(on_postgres, f"alter view mine owner to {loader}")
    code, _, said = on_postgres.command("rebuild")
    assert code == 2
    assert "makes `records.payload` jsonb, and cannot carry over these views that use it: public.mine" in said
    query(on_postgres, "drop view mine")
    assert on_postgres.command("rebuild")[0] == 0
