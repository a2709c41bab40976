"""`rowcall copy`: a whole warehouse into an empty one, between DuckDB and Postgres."""

import json
import random
import shutil
import stat
from itertools import count

import duckdb
import filelock
import polars as pl
import pytest

from rowcall.connectors.warehouse.engines.duck import DuckWarehouse
from tests import format_1
from tests.format_1 import scenario
from tests.support import agents
from tests.support.interfaces import TEXT, claim, codes, interface, problems, record
from tests.support.model import killing
from tests.support.model_server import model_server
from tests.support.postgres import free_port, new_role, query
from tests.support.receiver import hooked, receiving
from tests.support.space import Space, nonzero, slow

NEW = "duckdb:///moved/new.duckdb"
CATALOG = """
    SELECT indexdef FROM pg_indexes WHERE schemaname IN ('public', 'rowcall')
    UNION ALL SELECT concat_ws(' ', table_schema, table_name, column_name, udt_name, is_nullable, is_identity)
        FROM information_schema.columns WHERE table_schema IN ('public', 'rowcall', 'analytics')
    UNION ALL SELECT viewname || definition FROM pg_views WHERE schemaname = 'analytics' ORDER BY 1
"""


def switch(space, url):
    space.warehouse = url
    space.settings()


def shown(space):
    """Every table and view of the analytics file, and every CSV file. A copy's own entry in the log is left out."""
    names = space.column("select table_schema || '.\"' || table_name || '\"' from information_schema.tables")
    is_kept = {'rowcall."batches"': "kind <> 'copy'"}
    lists = (
        f"(select list(whole::text order by whole::text) from {name} whole where {is_kept.get(name, True)})"
        for name in names
    )
    tables = dict(zip(names, space.rows(f"select {', '.join(lists)}")[0], strict=True))
    return tables | {path.name: path.read_bytes() for path in space.path.glob("out/**/*.csv")}


def fill(space, model):
    """Leave something in every table, beginning with a warehouse that Rowcall 0.1.0 wrote."""
    format_1.unpack(space)
    space.write("_contracts/task.md", interface(record({"title": TEXT}, "title")))
    fields = {"id": "string", "label": "string"}
    agents.define(space, model, source={"path": "inbox/notes.csv"})
    space.dataset("t", fields, implements=[claim({"title": "label"})])
    space.dataset("unfed", fields, storage="records")
    space.mapping("letter", "document", {"document_id": "{{ msg.id }}", "content": "AAEC"})
    space.source("m", "letter", path="inbox/notes.csv")
    space.write("inbox/notes.csv", agents.texts("one", "two"))
    space.ingest()
    space.approve_interface("ex.task")
    space.hold("people", "an audit")


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "key")
    with model_server() as server:
        yield server


@pytest.fixture
def small(space):
    space.table({"id": "string", "v": "int"}, dataset={"adapters": [{"type": "csv"}]})
    space.load("id,v\na,1\nb,2\n")
    return space


@pytest.mark.slow
def test_to_postgres_and_back_keeps_every_output_and_id_and_loads_nothing_twice(space, cluster, model, monkeypatch):
    def answers():
        return space.read_contract("plain"), space.why("people", "P1"), space.entity("id:P3"), space.document("1")

    fill(space, model)
    before, answered = shown(space), answers()
    for url in (cluster.new_database(), NEW):
        result = space.copy(url)
        switch(space, url)
        assert space.ingest()["batches"] == []
        assert (shown(space), answers()) == (before, answered)
        assert space.batches(limit=1)[0]["batch_id"] == result["batch_id"]
        if url != NEW:
            assert query(space, 'SELECT count(*) FROM analytics."ex.task@1.0.0"') == [(2,)]
    with duckdb.connect(space.path / ".rowcall/warehouse.duckdb") as first:
        stored = first.sql("select table_schema, table_name from information_schema.tables").fetchall()
    names = {name if schema == "main" else f"{schema}.{name}" for schema, name in stored}
    assert names - result["tables"].keys() == {"records", "rowcall.records_past"}

    space.write("inbox/people_2026-03-04.csv", scenario.second_people())
    counts = nonzero(space.ingest()["batches"][0]["mappings"]["person"])
    assert counts == {"read": 13, "unchanged": 11, "filtered": 1, "rejected": 1}
    with receiving() as receiver:
        monkeypatch.setenv("HOOK_URL", receiver.url)
        space.deliver()
        space.deliver()
        assert sorted(payload["sku"] for payload in receiver.payloads()) == ["S1", "S3"]


@pytest.mark.slow
def test_a_copy_has_the_keys_indexes_and_views_of_a_warehouse_that_began_on_postgres(space, cluster, model, tmp_path):
    native = Space(tmp_path / "native", cluster.new_database())
    fill(space, model)
    for folder in ("datasets", "mappings", "sources", "agents", "inbox", "_contracts"):
        shutil.copytree(space.path / folder, native.path / folder)
    native.ingest("s", "stock", "things", "people")
    native.publish("plain")
    native.approve_interface("ex.task")
    expected = query(native, CATALOG)
    for workspace in (space, native):
        workspace.copy(url := cluster.new_database())
        switch(workspace, url)
        assert set(query(workspace, CATALOG)) == set(expected)
    space.write("inbox/people_2026-03-04.csv", scenario.second_people().replace("One", "Uno"))
    assert space.ingest()["batches"][0]["mappings"]["person"]["updated"] == 1


def test_default_privileges_reach_the_views_of_a_copy_and_none_of_its_tables(small, cluster, tmp_path):
    target = Space(tmp_path / "target", cluster.new_database())
    query(target, f"ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {(role := new_role(target))}")
    small.settings(schemas={"live": "shop", "internal": "inner", "analytics": "shown"})
    small.copy(target.warehouse)
    granted = f"SELECT DISTINCT table_schema FROM information_schema.table_privileges WHERE grantee = '{role}'"
    assert (query(target, granted), query(target, "SELECT sum(v) FROM shown.t")) == ([("shown",)], [(3,)])


@pytest.mark.slow
@pytest.mark.parametrize("storage", ["records", slow("table")])
def test_awkward_values_come_back_the_same_in_small_pieces(space, cluster, storage, monkeypatch):
    monkeypatch.setattr("rowcall.connectors.warehouse.stores.copying.PIECE_BYTES", 5_000)
    texts = ["\\.", "\\N", 'a"b', "a\r\nb", "a\rb", "\ufeffa", "😀é", "NULL", "a,\\", "x" * 9_000]
    values = {
        "string": texts,
        "double": ["1e300", "5e-324", "0.1", "-1.7976931348623157e308", "123456789012345680000", "1e22", "0"],
        "long": [str(2**63 - 1), str(-(2**63))],
        "date": ["0001-01-01", "9999-12-31", "1582-10-10"],
        "time": ["00:00:00", "23:59:59.999999"],
        "timestamp": ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59.999999Z", "1969-12-31T23:59:59.5Z"],
        "json": [{"b": 1.50, "a": texts}, [], [10**30]],
        "decimal": ["9" * 28 + "." + "9" * 10, "-0.0000000001", "0"],
    }
    fields = {f"a_{kind}": {"type": kind} for kind in values}
    fields["a_decimal"] |= {"precision": 38, "scale": 10}
    space.table({"id": "int"} | fields, dataset={"storage": storage, "adapters": [{"type": "csv"}]})
    draw = random.Random(1).choice
    rows = [{"id": n} | {f"a_{kind}": draw([*some, None]) for kind, some in values.items()} for n in range(80)]
    rows += [{"id": 80, "a_string": "a\0b"}, {"id": "a\0b"}]
    counts = space.counts("\n".join(map(json.dumps, rows)), "f.jsonl")
    assert counts == {"read": 82, "created": 80, "rejected": 2}
    before = shown(space)
    for url in (cluster.new_database(), NEW):
        space.copy(url)
        switch(space, url)
        space.rebuild()
        assert shown(space) == before


@pytest.mark.parametrize(
    ("cell", "kind", "options", "remedy"),
    [("€SECRET", "string", "ENCODING LATIN1", "UTF8"), ("-0.0", "double", "", "storage: table")],
)
def test_a_value_that_postgres_would_change_is_refused(space, cluster, tmp_path, cell, kind, options, remedy):
    space.table({"id": "string", "v": kind}, dataset={"storage": "records"})
    space.load(f"id,v\na,{cell}\n")
    target = Space(tmp_path / "target", cluster.new_database("template0", options))
    (problem,) = problems(space.copy, target.warehouse)
    assert (problem.code, remedy in problem.message, "SECRET" in problem.message) == ("unstorable_value", True, False)
    assert query(target, CATALOG) == []


def test_a_nul_is_refused_by_its_place(small, cluster):
    small.hold("t", "a\0b")
    assert "`reason` in `rowcall.holds` has a NUL" in problems(small.copy, cluster.new_database())[0].message


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda rows: rows.head(1), "1 rows, not 2"),
        (lambda rows: rows.with_columns(v=pl.col("v") + 1), "other values in `v`"),
        (lambda rows: rows.with_columns(pl.col("v").reverse()), "other values in its rows"),
        (lambda rows: rows.with_columns(pl.col("_parent").fill_null("")), "other values in `_parent`"),
    ],
)
def test_a_copy_that_differs_is_not_kept(small, monkeypatch, damage, said):
    append = DuckWarehouse.append
    with monkeypatch.context() as faulty:
        faulty.setattr(DuckWarehouse, "append", lambda self, table, rows: append(self, table, damage(rows)))
        (problem,) = problems(small.copy, NEW)
    assert (problem.code, said in problem.message) == ("copy_differs", True)
    assert small.copy(NEW)["tables"]["t"] == 2


def test_a_dry_run_has_the_true_counts_and_makes_nothing(small, cluster, tmp_path):
    target = Space(tmp_path / "target", cluster.new_database())
    counts = [small.copy(url, dry_run=True)["tables"] for url in (NEW, target.warehouse)]
    assert (query(target, CATALOG), (small.path / "moved").exists()) == ([], False)
    assert counts == [small.copy(NEW)["tables"]] * 2
    assert stat.S_IMODE((small.path / "moved/new.duckdb").stat().st_mode) == 0o600


def test_a_target_must_be_empty_and_not_the_source(small, cluster, tmp_path):
    with duckdb.connect(small.path / "mine.duckdb") as mine:
        mine.execute("create table mine as select 1")
    (small.path / "link.duckdb").symlink_to(".rowcall/warehouse.duckdb")
    target = Space(tmp_path / "target", cluster.new_database())
    assert codes(target.copy, NEW) == ["nothing_to_copy"]
    query(target, "CREATE TABLE t (mine int)")
    refusals = {
        target.warehouse: "target_not_empty",
        "duckdb:///mine.duckdb": "target_not_empty",
        "duckdb:///inbox/f.csv": "target_not_empty",
        "duckdb:///link.duckdb": "target_is_source",
        "duckdb:///out/new.duckdb": "invalid_warehouse",
        "duckdb:///inbox": "invalid_warehouse",
        "duckdb:///inbox/f.csv/new.duckdb": "invalid_warehouse",
        "new.duckdb": "invalid_warehouse",
    }
    assert {url: codes(small.copy, url)[0] for url in refusals} == refusals

    # A run before the copy makes Rowcall's tables there, which is still empty enough.
    query(target, "DROP TABLE t")
    switch(small, target.warehouse)
    assert (codes(small.ingest), codes(small.copy, target.warehouse)) == (["output_folder_taken"], ["target_is_source"])
    switch(small, None)
    small.copy(target.warehouse)
    assert codes(small.copy, target.warehouse) == ["target_not_empty"]


def test_an_older_format_is_refused(space):
    assert codes(format_1.unpack(space).copy, NEW) == ["warehouse_outdated"]


def test_no_password_is_printed(small, cluster):
    url = cluster.new_database().replace("rowcall@", "rowcall:hush@")
    closed = f"127.0.0.1:{free_port()}/shop"
    wrong = [f"postgresql://me:{password}@{closed}" for password in ("hush", "a@hush", "hush/a", "hush%")]
    commands = [("--to", url), ("--to", url, "--json"), (url, url), ("--to", NEW, f"--from={url}")]
    results = [small.command("copy", *words) for words in (*commands, *(("--to", url) for url in wrong))]
    assert [code for code, _, _ in results] == [0, 2, 2, 2, 1, 2, 2, 2]
    assert "Set `warehouse` in rowcall.yaml" in results[0][1]
    assert "hush" not in str(results) + str(query(Space(small.path, url), "TABLE rowcall.batches"))


def test_the_old_warehouse_is_refused_once_the_copy_has_run(space):
    with receiving() as receiver:
        hooked(space, receiver, after_load=False)
        space.load("id,v\na,1\n")
        with filelock.FileLock(space.path / ".rowcall/warehouse.duckdb.deliver.lock"):
            assert codes(space.copy, NEW) == ["warehouse_locked"]
        space.copy(NEW)
        switch(space, NEW)
        space.ingest(dry_run=True)
        switch(space, None)
        assert space.ingest()["batches"] == []
        switch(space, NEW)
        space.deliver()
        switch(space, None)
        assert [codes(run) for run in (space.deliver, space.ingest, space.rebuild)] == [["output_folder_taken"]] * 3
        assert receiver.payloads() == [{"id": "a", "v": 1}]


def test_a_copy_is_refused_once_its_source_has_gone_on(small):
    small.copy(NEW)
    small.erase("t", "a")
    switch(small, NEW)
    (problem,) = problems(small.ingest)
    assert (problem.code, "`rowcall copy` again" in problem.message) == ("output_folder_taken", True)
    assert small.column("select id from t") == ["b"]


@pytest.mark.slow
def test_the_entry_in_the_log_disturbs_nothing_and_pending_definitions_reach_only_the_copy(small):
    small.dataset("unfed", {"id": "string"})
    small.dataset("t", {"id": "string", "v": "long", "w": {"type": "int", "default": 7}}, schema_version=2)
    entries = []
    for url in (NEW, "duckdb:///third.duckdb"):
        entries.append(small.copy(url)["batch_id"])
        assert bool(small.plan()["changes"]) == (url == NEW)
        switch(small, url)
    assert small.prune(older_than="1d")["batches"] == 0
    assert small.rows("select v, w from t order by v") == [(1, 7), (2, 7)]
    assert small.rows("select dataset, status from rowcall.freshness order by 1") == [
        ("t", "completed"),
        ("unfed", None),
    ]
    logged = [(batch["batch_id"], batch["kind"], batch["file"], batch["revision"]) for batch in small.batches()[1:]]
    assert logged == [(entry, "copy", "", 0) for entry in entries]
    assert "from DuckDB to DuckDB: t 2," in small.command("batches", entries[0])[1]
    assert codes(small.dismiss, entries[0]) == ["batch_not_refused"]


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
def test_a_kill_leaves_the_target_empty_or_whole_and_the_source_as_it_was(small, cluster, engine):
    urls = (cluster.new_database() if engine == "postgres" else f"duckdb:///{n}.duckdb" for n in count())
    source, before, points = (small.path / ".rowcall/warehouse.duckdb").read_bytes(), shown(small), count()
    with killing.at_each_point(lambda: next(points)):
        small.copy(next(urls))
    last = next(points)
    for point in (last // 2, last - 3, last):
        url = next(urls)
        assert killing.kill(small, ["copy", "--to", url], point)
        assert (small.path / ".rowcall/warehouse.duckdb").read_bytes() == source
        if refusal := small.json("copy", "--to", url)[1].get("errors"):
            assert (refusal[0]["code"], point > last - 3) == ("target_not_empty", True)
        switch(small, url)
        shutil.rmtree(small.path / "out")
        assert (small.ingest()["batches"], shown(small)) == ([], before)
        switch(small, None)
