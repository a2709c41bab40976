"""What analysts get, and what stays in the warehouse."""

import shutil

import duckdb
import pytest

from rowcall import DefinitionError, UsageError
from tests.support.postgres import query
from tests.support.space import Space, custom, subject

SECRET = {"type": "string", "sensitivity": "restricted"}
CSV = {"adapters": [{"type": "csv"}]}


def test_restricted_values_stay_in_the_warehouse(either):
    either.settings(identity={"restricted": ["member", "phone"]})
    either.dataset("t", {"id": SECRET, "note": SECRET, "n": "int"}, **CSV)
    ids = [
        {"uri": "u", "id_type": kind, "id_number": f"{kind}-{{{{ msg.id }}}}"} for kind in ("SSN", "Tax ID", "member")
    ]
    either.mapping("who", "legal_entity", {"phone": "{{ msg.note }}", "last_name": "Lee", "identifications": ids})
    either.source("who", "t")
    either.write("inbox/f.csv", "id,note,n\nhush1,hush2,1\nhush3,hush4,hush5\nhush6\n")
    printed = (
        either.command("ingest")[1:]
        + either.command("rejects", "list", "--json")[1:]
        + either.command("batches", "--json")[1:]
    )
    tables = either.rows("select schema_name, table_name from duckdb_tables()")
    assert "hush" not in str(printed) + str([either.rows(f"from {schema}.{name}") for schema, name in tables])
    assert b"hush" not in either.output_bytes()
    assert either.sql("from t").columns == ["n", "record_id", "occurred_at", "batch_id", "legal_entity_id"]
    assert either.why("t", "hush1")["versions"][0]["values"]["note"] == "hush2"
    either.edit("datasets/t.yaml", "type: csv", "{type: csv, columns: [n, note]}")
    either.ingest()
    assert (either.path / "out/t.csv").read_text() == "n,note\n1,hush2\n"


def test_derived_ids_differ_between_warehouses_and_the_rest_does_not(tmp_path, cluster):
    outputs = []
    for index, url in enumerate([None, cluster.new_database()]):
        space = Space(tmp_path / str(index), url)
        space.table(
            {"id": "string", "n": "int", "at": "timestamp", "clock": "time", "x": "double", "j": "json"},
            key=["n", "id"],
            dataset=CSV,
        )
        space.load(
            'id,n,at,clock,x,j\nb,10,2026-03-01 10:00:00.5,9:05,0.1,"{""z"": 1, ""a"":'
            ' 2}"\né,2,,,1e100,\nZ,2,,,,\n"a\nb",2,,,,\n'
        )
        outputs.append([line.partition(",") for line in (space.path / "out/t.csv").read_text().splitlines()])
    assert [rest for *_, rest in outputs[0]] == [rest for *_, rest in outputs[1]]
    assert [rest[0] for *_, rest in outputs[0][1:]] == ["Z", '"', "2", "é", "b"]
    assert outputs[0][-1][2] == 'b,10,2026-03-01T10:00:00.500Z,09:05:00,0.1,"{""z"":1,""a"":2}"'
    assert outputs[0][1][0] != outputs[1][1][0]


def test_outputs_are_rebuilt_only_when_behind(space):
    space.table({"id": "string"}, dataset=CSV)
    space.load("id\n1\n")
    csv, analytics = (space.path / "out" / name for name in ("t.csv", "analytics.duckdb"))
    before = csv.stat().st_ino, csv.stat().st_mtime_ns
    with duckdb.connect(analytics, read_only=True) as analyst:
        space.load("id\n1\n", "again.csv")
        assert analyst.sql("select count(*) from rowcall.batches").fetchall() == [(1,)]
        assert space.column("select count(*) from rowcall.batches") == [2]
    assert (csv.stat().st_ino, csv.stat().st_mtime_ns) == before
    csv.unlink()
    space.ingest()
    assert csv.read_text().endswith(",1\n")
    assert space.rebuild()["outputs"] == ["t.csv", "analytics.duckdb"]
    assert space.column("select comment from duckdb_columns() where table_name = 't' and column_name = 'id'") == [
        "id (string)"
    ]


def test_another_warehouses_output_folder_is_refused(space, monkeypatch):
    space.table({"id": "string"})
    space.load("id\n1\n")
    monkeypatch.setenv("ROWCALL_WAREHOUSE", "duckdb:///other.duckdb")
    with pytest.raises(UsageError, match="Another warehouse"):
        space.ingest()
    monkeypatch.setenv("ROWCALL_OUTPUT", "other")
    assert len(space.ingest()["batches"]) == 1
    assert (space.path / "other/analytics.duckdb").exists()


@pytest.mark.parametrize(
    "statement", ["drop table t_history", "attach '.rowcall/warehouse.duckdb'", "copy t to 'x.csv'", "selec"]
)
def test_sql_only_reads_the_analytics_file(space, statement):
    space.table({"id": "string"})
    space.load("id\n1\n")
    assert space.json("sql", statement)[0] == 2


@pytest.mark.parametrize("storage", ["table", "records"])
def test_postgres_has_the_analytics_views_and_indexes(on_postgres, storage):
    on_postgres.table(
        {"id": "string", "note": SECRET, "status": {"type": "string", "queryable": True}}, dataset={"storage": storage}
    )
    on_postgres.load("id,note,status\n1,hush,open\n")
    views = query(on_postgres, "select table_name::text from information_schema.views where table_schema = 'analytics'")
    own = on_postgres.column("select table_name from information_schema.tables where table_catalog = 'analytics'")
    assert sorted(name for (name,) in views) == sorted(own)
    assert query(on_postgres, "select * from analytics.t")[0][:2] == ("1", "open")
    assert "hush" not in str(query(on_postgres, "select * from analytics.t_history"))
    assert query(
        on_postgres, "select count(*) from pg_indexes where schemaname = 'public' and indexdef like '%status%'"
    ) == [(1,)]
    if storage == "records":
        assert query(on_postgres, "select contract_id, natural_key, payload ->> 'status' from public.records") == [
            ("t", "1", "open")
        ]


def test_a_table_that_rowcall_did_not_make_is_left_alone(on_postgres):
    query(on_postgres, "create table public.t (mine int)")
    on_postgres.table({"id": "string"})
    with pytest.raises(DefinitionError, match="did not make"):
        on_postgres.ingest()


def test_grants_and_users_views_outlive_a_change(on_postgres):
    on_postgres.table({"id": "string", "n": "int"})
    on_postgres.load("id,n\n1,1\n")
    query(
        on_postgres,
        "grant select on analytics.t to public; create view public.mine as select n from analytics.t where id like"
        " '%1'",
    )
    on_postgres.table({"id": "string", "n": "long", "more": "date"}, dataset={"schema_version": 2})
    on_postgres.load("id,n\n1,5000000000\n")
    assert query(on_postgres, "select n, has_table_privilege('public', 'analytics.t', 'select') from public.mine") == [
        (5_000_000_000, True)
    ]


def test_the_analytics_file_has_the_format_that_duckdb_1_reads(either):
    either.table({"id": "string"})
    either.load("id\na\n")
    header = (either.path / "out/analytics.duckdb").read_bytes()[8:20]
    assert (header[:4], int.from_bytes(header[4:], "little")) == (b"DUCK", 64)


@pytest.mark.parametrize(
    ("kind", "value"),
    [("mrn", "{{ msg.mrn }}"), ("mrn", "{{ msg.MRN | remove: '-' }}"), ("{{ msg.kind }}", "{{ msg.mrn }}")],
)
def test_a_restricted_field_is_not_published_as_an_identifier(either, kind, value):
    either.dataset("t", {"id": "string", "mrn": SECRET})
    listed = subject("id")["body"].replace("}]", f'}}, {{"uri": "u", "type": "{kind}", "value": "{value}"}}]')
    either.mapping("m", "t", None, mdm_input_config=custom(listed))
    either.source("m")
    either.load("id,mrn,kind\n1,hush-1,chart\n")
    assert either.column("select id_type from legal_entity_identifications") == ["id"]
    assert b"hush" not in either.output_bytes()


def test_the_number_of_an_owned_business_is_restricted(either):
    fields = {"business_uri": "u", "business_id_type": "registration", "business_id_number": "{{ msg.business }}"}
    either.mapping("m", "beneficial_owner", fields, mdm_input_config=subject("person"))
    either.source("m")
    assert either.counts("person,business\np,hush\n")["created"] == 1
    assert b"hush" not in either.output_bytes()


@pytest.mark.parametrize("kind", ["mrn", "{{ msg.kind }}"])
def test_an_identifier_stays_restricted_when_its_field_is_gone(either, kind):
    def declare(version, **mrn):
        either.dataset(
            "t", {"id": "string"} | ({"mrn": {"type": "string", **mrn}} if mrn else {}), schema_version=version
        )

    declare(1, sensitivity="restricted", deprecated=True)
    listed = subject("id")["body"].replace("}]", f'}}, {{"uri": "u", "type": "{kind}", "value": "{{{{ msg.mrn }}}}"}}]')
    either.mapping("m", "t", None, mdm_input_config=custom(listed))
    either.source("m")
    either.load("id,mrn,kind\n1,hush,chart\n")
    declare(2)
    either.apply()
    assert either.column("select id_number from legal_entity_identifications") == ["1"]
    declare(3, sensitivity="internal")
    either.apply()
    assert either.column("select id_number from legal_entity_identifications order by 1") == ["1", "hush"]


@pytest.mark.slow
@pytest.mark.usefixtures("patched_outputs")
def test_a_patched_analytics_file_equals_a_rebuilt_one(either):
    def contents():
        with duckdb.connect(either.path / "out/analytics.duckdb", read_only=True) as analyst:
            names = analyst.sql("select schema_name, table_name from duckdb_tables() order by all").fetchall()
            return {name: analyst.sql('from "{}"."{}" order by all'.format(*name)).pl().rows() for name in names}

    def tamper():
        with duckdb.connect(either.path / "out/analytics.duckdb") as analyst:
            analyst.execute("delete from t_history")

    def turn(command, *names):
        for name in names:
            command(next(each["batch_id"] for each in either.batches()[::-1] if each["file"] == f"inbox/{name}.csv"))

    either.dataset("t", {"id": "string", "n": "int"})
    either.mapping(
        "m",
        "t",
        None,
        mdm_input_config=custom(subject("p", "e")["body"][:-1] + ', "last_name": "{{ msg.name }}"}'),
        record_type="{{ msg.op }}",
    )
    either.source("m")
    either.load("id,n,p,e,name,op\na,1,p1,,Ann,\nb,1,p2,e2,Bo,\nx,1,,e9,,\n", "0.csv")
    nights = {
        "changes": (["a,2,p1,e1,Anna,", "b,,,,,deleted", "c,bad,p3,,,"], None),
        "a merge": (["a,2,p1,e9,,"], None),
        "a shared identifier": (["d,1,p4,e2,,"], None),
        "an analyst's edit": (["e,1,p5,,,"], tamper),
        "a bad row again": (["c,bad,p3,,,", "f,1,p6,,Cy,", "g,1,p7,,Di,", "h,worse,p8,,,"], None),
        "a discard": ([], lambda: either.discard(either.rejections()[-1]["id"])),
        "a merge by hand": ([], lambda: either.command("entity", "merge", "p:p6", "p:p7")),
        "a merge into an older entity": ([], lambda: either.command("entity", "merge", "p:p5", "p:p6")),
        "a split": ([], lambda: either.command("entity", "split", "p:p7")),
        "a revert": ([], lambda: turn(either.revert, "a bad row again 0", "a bad row again 1", "a merge 0")),
        "a restore": ([], lambda: turn(either.restore, "a bad row again 0", "a bad row again 1")),
        "a replay in vain": ([], either.replay),
    }
    for name, (rows, before) in nights.items():
        earlier = contents()
        before and before()
        for number, row in enumerate(rows):
            either.write(f"inbox/{name} {number}.csv", f"id,n,p,e,name,op\n{row}\n")
        either.ingest()
        patched = contents()
        either.rebuild()
        assert earlier != patched == contents(), name


def test_a_csv_file_stays_when_its_path_is_spelled_anew(space):
    space.table({"id": "string"}, dataset={"adapters": [{"type": "csv", "path": "t.csv", "columns": ["id"]}]})
    space.load("id\na\n")
    space.edit("datasets/t.yaml", "t.csv", "./t.csv")
    space.ingest()
    assert (space.path / "out/t.csv").read_text() == "id\na\n"


def test_a_csv_file_follows_a_warehouse_that_was_restored_and_took_another_way(space, tmp_path_factory):
    space.table({"id": "string"}, dataset={"adapters": [{"type": "csv", "columns": ["id"]}]})
    space.load("id\na\n", "1.csv")
    backup = shutil.copytree(space.path / ".rowcall", tmp_path_factory.mktemp("backup"), dirs_exist_ok=True)
    space.load("id\nb\n", "2.csv")
    shutil.copytree(backup, space.path / ".rowcall", dirs_exist_ok=True)
    space.load("id\nc\n", "2.csv")
    assert (space.path / "out/t.csv").read_text() == "id\na\nc\n"
