"""The docs' commands work, the names in them exist, and their links and limits are true."""

import inspect
import os
import re
import subprocess
from pathlib import Path

import duckdb
import psycopg
import pytest

from rowcall import Workspace
from rowcall.cli import app
from rowcall.contracts import limits
from tests.support.editor import complaints, keys_of, loaded, schemas_of
from tests.support.shell import environment, run_script
from tests.support.space import Space

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These two describe the repository, with other programs' commands and the code's own names.
MANUAL = {page.name: page.read_text() for page in PAGES if page.name not in ("architecture.md", "performance.md")}
FENCE = r"(?ms)^```(\w*)\n(.*?)^```"


def blocks(page, language):
    return [text for kind, text in re.findall(FENCE, MANUAL[page]) if kind == language]


def spans(page):
    return re.findall(r"`([^`]+)`", re.sub(FENCE, "", MANUAL[page]))


def followed(page, folder):
    return run_script("\n".join(blocks(page, "sh")), folder)


def assert_valid_in_an_editor(folder):
    schemas = schemas_of(Workspace(folder))
    found = [complaints(schemas[files], loaded(path.read_text())) for files in schemas for path in folder.glob(files)]
    assert found == [[]] * len(found) != []


@pytest.fixture(scope="module")
def schemas(tmp_path_factory):
    return list(schemas_of(Space(tmp_path_factory.mktemp("schemas"))).values())


def test_the_readme_shows_what_the_demo_prints(tmp_path):
    recipe = re.search(r"(?m)^demo:.*\n((?:\t.*\n)+)", (ROOT / "Makefile").read_text())[1]
    done = run_script(recipe.replace("$(BIN)/", "").replace("$$", "$"), tmp_path)
    assert done.returncode == 0
    for line in blocks("README.md", "")[0].splitlines():
        assert " ".join(line.removesuffix("…").split()) in " ".join(done.stdout.split())
    targets = re.findall(r"(?m)^make (\w+)", MANUAL["README.md"])
    assert {"demo", "test"} <= set(targets) <= set(re.findall(r"(?m)^(\w+):", (ROOT / "Makefile").read_text()))


def test_the_readme_loads_a_file_of_your_own(tmp_path):
    (tmp_path / "orders.csv").write_text("id,total\nA1,9.50\n")
    done = run_script(re.sub(r"(?m)^pip install .*", "", blocks("README.md", "sh")[1]), tmp_path)
    assert (done.returncode, done.stdout.splitlines()[-1].split()[:2]) == (0, ["A1", "9.5000"])


def test_the_tutorial(tmp_path):
    done = followed("tutorial.md", tmp_path)
    # A slow machine also prints progress there.
    faults = re.findall(r"(?im)^.*(?:error|warning|traceback|bash:).*", done.stderr)
    assert (done.returncode, faults, "exit code 3" in done.stdout) == (0, [], True)
    assert_valid_in_an_editor(tmp_path)
    (tmp_path / "inbox/orders_2026-03-03.csv").write_text("Order No,Customer ID,Placed,Total\n1005,C7,2026-03-03,1\n")
    with (tmp_path / "sources/orders.yaml").open("a") as source:
        source.write("settle: 1s\n")
    nightly = blocks("tutorial.md", "cron")[0].split(maxsplit=5)[5]
    nightly = nightly.replace("/opt/rowcall/bin/", "").replace("/srv/shop", str(tmp_path))
    subprocess.run(["sh", "-c", nightly], env=environment(), check=True)
    totals = Workspace(tmp_path).sql("select total::text from orders order by order_no").to_series().to_list()
    assert totals == ["42.0000", "20.0000", "0.0000", "7.2500", "1.0000"]


def test_the_walk_through_of_a_changing_dataset(tmp_path):
    done = followed("contracts.md", tmp_path)
    assert (done.returncode, "exit code 1" in done.stdout, 'RENAME COLUMN "carrier"' in done.stdout) == (0, True, True)
    assert "Version 1 of loads is stale" in (tmp_path / "told.txt").read_text()
    for name in ("before.csv", "after.csv"):
        assert (tmp_path / name).read_text() == "load_no,carrier,pallets\nL1,Northway,12\nL2,Eastline,30\n"
    assert Workspace(tmp_path).read("loads").row(1) == ("L2", "Eastline", 30, "D4")
    assert_valid_in_an_editor(tmp_path)


def test_the_interface_and_its_pack(tmp_path):
    done = followed("interfaces.md", tmp_path)
    assert (done.returncode, "Renew the lease" in done.stdout, "Mow" in done.stdout) == (0, True, True)
    assert_valid_in_an_editor(tmp_path)
    assert followed("packs.md", tmp_path).returncode == 0
    assert [each["id"] for each in Workspace(tmp_path / "team").packs()] == ["example.tasks"]


def test_porting_contracts_and_loading_envelopes(tmp_path):
    done = followed("porting.md", tmp_path)
    assert (done.returncode, "kim@example.org" in done.stdout) == (0, True), done.stderr
    space, history = Space(tmp_path), "select ticket_no, _record_type from tickets_history order by occurred_at"
    versions = [("T1", "ticket.created"), ("T2", "ticket.created"), ("T1", "ticket.updated"), ("T2", "ticket.deleted")]
    assert space.rows(history) == versions

    sent = (tmp_path / "inbox/events_1.jsonl").read_text()
    closing = sent.splitlines(keepends=True)[2]
    late = closing.replace("T11:", "T10:").replace("ada@", "cy@")
    wider = closing.replace('"T1"', '"T3", "topic": "billing"')
    counts = space.counts(sent + late + wider, "events_2.jsonl")
    assert (counts["filtered"], counts["rejected"], counts.keys() & {"created", "updated", "deleted"}) == (1, 1, set())
    assert space.rows(history) == [*versions[:2], ("T1", "ticket.updated"), *versions[2:]]
    space.edit("datasets/tickets.yaml", "fields:\n", "fields:\n  - {name: topic, type: string}\n")
    space.edit("datasets/tickets.yaml", "schemaVersion: 1", "schemaVersion: 2")
    space.replay()
    live = space.rows("select ticket_no, reporter, state, topic from tickets order by 1")
    assert live == [("T1", "ada@example.org", "CLOSED", None), ("T3", "ada@example.org", "CLOSED", "billing")]


@pytest.mark.slow
@pytest.mark.skipif(
    "ROWCALL_TEST_DBT" not in os.environ, reason="`make test-slow` installs dbt, and names it in ROWCALL_TEST_DBT"
)
def test_dbt_builds_on_the_analytics_file(tmp_path, monkeypatch):
    monkeypatch.setenv("DO_NOT_TRACK", "1")
    done = run_script('dbt() { "$ROWCALL_TEST_DBT" "$@"; }\n' + "\n".join(blocks("dbt.md", "sh")), tmp_path)
    assert (done.returncode, done.stdout.count("Completed successfully")) == (0, 2), done.stdout + done.stderr
    assert "deprecat" not in done.stdout.lower()
    shop = Workspace(tmp_path / "shop")
    assert len(shop.batches()) == 2
    with duckdb.connect(tmp_path / "reports/reports.duckdb", read_only=True) as reports:
        built = reports.sql("select sum(orders), sum(total), count(business_name) > 1 from customer_totals").fetchall()
    assert built == shop.sql("select count(*), sum(total), true from orders").rows()


def test_trying_and_backfilling_the_example(tmp_path):
    Workspace.init(tmp_path)
    assert [followed(page, tmp_path).returncode for page in ("templates.md", "records.md")] == [0, 0]


def test_mending_a_mistake(tmp_path):
    done = followed("mending.md", tmp_path)
    assert (done.returncode, "Every row is stale" in done.stdout) == (0, True)
    stock = Workspace(tmp_path / "stock")
    versions = stock.sql("select sku, shop, units from stock_history order by all").rows()
    assert versions == [("A", "north", 4), ("A", "north", 5), ("B", "north", 7), ("B", "south", 1)]
    assert [batch["kind"] for batch in stock.batches()][3:] == ["revert", "ingest", "reload"]


def test_the_lookup_example(tmp_path):
    done = followed("lookups.md", tmp_path)
    assert (done.returncode, "state_code was looked up in states.code" in done.stdout) == (0, True)
    assert Workspace(tmp_path).sql("select state_code from stores order by store").rows() == [("MA",), ("VT",)]
    with (tmp_path / "mappings/store.yaml").open("a") as mapping:
        mapping.write(blocks("lookups.md", "yaml")[0])
    assert Workspace(tmp_path).check()["tests_passed"] == 2
    assert_valid_in_an_editor(tmp_path)


@pytest.mark.slow
def test_monitoring_restoring_moving_and_upgrading(tmp_path):
    shop = Workspace.init(tmp_path)
    shop.ingest()
    watch, back_up, restore = blocks("operations.md", "sh")
    (move,), (upgrade,) = blocks("moving.md", "sh"), blocks("upgrading.md", "sh")
    done = run_script(f"{watch}{back_up}rowcall ingest --file later/*.csv || true\n{restore}{upgrade}", tmp_path)
    assert (done.returncode, "Completed with rejections" in done.stdout) == (0, True)
    assert shop.sql("select file from rowcall.batches").rows() == [("inbox/orders_2026-03-01.csv",)]
    assert run_script(f'{move}echo "warehouse: $NEW" >> rowcall.yaml; rowcall ingest', tmp_path).returncode == 0
    assert shop.sql("select kind from rowcall.batches order by number").rows() == [("ingest",), ("copy",)]


@pytest.mark.slow
def test_the_postgres_grants_suffice_and_hide_the_rest(cluster, tmp_path, monkeypatch):
    url = cluster.new_database()
    database = url.rpartition("/")[2]
    for_loader, for_analyst = (sql.replace("warehouse", database) for sql in blocks("postgres.md", "sql"))
    monkeypatch.setenv("ROWCALL_WAREHOUSE", url.replace("rowcall@", "loader@"))
    shop = Workspace.init(tmp_path)
    with psycopg.connect(url, autocommit=True) as owner:
        owner.execute("CREATE ROLE loader LOGIN; CREATE ROLE analyst LOGIN")
        owner.execute(f"REVOKE ALL ON DATABASE {database} FROM PUBLIC; REVOKE ALL ON SCHEMA public FROM PUBLIC")
        owner.execute(for_loader)
        shop.ingest()
        owner.execute(for_analyst)
    shop.publish("orders")
    assert shop.erase("orders", shop.read("orders").item(0, 0))["status"] == "completed"
    with psycopg.connect(url.replace("rowcall@", "analyst@"), autocommit=True) as analyst:
        assert analyst.execute("SELECT count(*) FROM analytics.orders_v1, analytics.batches").fetchone() == (4,)
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            analyst.execute("SELECT gift_note FROM public.orders")


def test_the_python_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(blocks("python.md", "python")[0], {})
    printed = capsys.readouterr().out.splitlines()
    assert (printed[0], len(printed), printed[-1].split()[0]) == ("completed 5", 6, "unknown_source")


def test_the_python_reference_has_every_method_with_its_parameters():
    def signature(name):
        whole = inspect.signature(getattr(Workspace(), name))
        bare = [each.replace(annotation=each.empty) for each in whole.parameters.values()]
        text = str(whole.replace(parameters=bare, return_annotation=whole.empty))
        return name + text.replace(repr(print), "print").replace("'", '"')

    listed = re.findall(r"(?m)^\| `(\w+\(.*?\))` \|", MANUAL["python.md"])
    assert sorted(listed) == sorted(signature(name) for name in dir(Workspace) if not name.startswith("_"))


def commands(group=app, path=()):
    """Each command's words, with its options. A group that is no command itself has none."""
    found = {}
    for name in (name for name in group if not name.startswith("-")):
        own = group[name]
        arguments = (
            own.assemble_argument_collection(default_parameter=app.default_parameter) if own.default_command else ()
        )
        found[(*path, name)] = {flag for each in arguments for flag in each.names if flag.startswith("-")}
        found |= commands(own, (*path, name))
    return found


def test_each_command_and_option_that_is_named_exists_and_each_that_exists_is_named():
    known, named = commands(), set()
    every_option = set().union(*known.values())
    for page in MANUAL:
        scripts = "\n".join(blocks(page, "sh") + blocks(page, "") + blocks(page, "cron"))
        lines = re.findall(r"(?m)(?:^|\(|bin/)(rowcall [^|#\n]*)", scripts)
        for text in (*lines, *spans(page)):
            words = tuple(text.removeprefix("rowcall ").split())
            options = set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text)) - {"--help"}
            path = next((words[:size] for size in (2, 1) if words[:size] in known), None)
            if path and not known[path] and len(words) > 1:
                pytest.fail(f"{page}: `{text}` is no command")
            assert path or not re.match("rowcall [a-z]", text), (page, text)
            assert options <= (known[path] if path else every_option), (page, text)
            named |= {path, *options}
    assert {*(path for path in known if known[path]), *every_option} - named == {"-C"}


def test_each_key_that_is_listed_exists_and_each_that_exists_is_named(schemas):
    keys = {key for schema in schemas for key, _ in keys_of(schema)}
    # An interface's keys are not those of a YAML file.
    text = "\n".join(text for page, text in MANUAL.items() if page != "interfaces.md")
    tables = "".join(re.findall(r"(?m)^\| (?:Key|Source key) \|.*\n((?:\|.*\n)+)", text))
    listed = {key for cell in re.findall(r"(?m)^\|([^|]*)", tables) for key in re.findall(r"`(.*?)`", cell)}
    assert (len(listed) > 70, listed - keys) == (True, set())
    code = " ".join(each for page in MANUAL for each in (*spans(page), *blocks(page, "yaml")))
    assert keys - set(re.findall(r"\w+", code)) == set()


def test_each_code_and_variable_that_is_named_is_in_the_product():
    folders = ("rowcall", "flows", "tasks", "connectors", "contracts")
    source = " ".join(path.read_text() for folder in folders for path in (ROOT / folder).rglob("*.py"))
    examples = " ".join(text for page in MANUAL.values() for _, text in re.findall(FENCE, page))
    known = set(re.findall(r"\w+", source + examples + (ROOT / "prefect.yaml").read_text()))
    names = {each for page in MANUAL for each in spans(page) if re.fullmatch(r"[a-z]+(_[a-z]+)+|ROWCALL_\w+", each)}
    of_other_programs = {"max_completion_tokens", "pg_dump", "pg_read_all_data"}
    assert (len(names) > 150, names - known - of_other_programs) == (True, set())


def test_each_yaml_example_is_part_of_a_valid_definition(schemas):
    partial = [schema | {"required": [], "allOf": [{}]} for schema in schemas]
    # A pack's manifest and setups are not definitions.
    examples = [text for page in MANUAL if page != "packs.md" for text in blocks(page, "yaml")]
    assert len(examples) > 15
    assert [text for text in examples if all(complaints(schema, loaded(text)) for schema in partial)] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}) |" not in MANUAL["README.md"]] == []


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!https:)([^)]+)\)", page.read_text())]
    assert len(links) > 20
    for page, link in links:
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            for title in re.findall(r"(?m)^#+ (.*)", target.read_text())
        ], link


def test_every_limit_is_stated():
    page = (ROOT / "docs/limits.md").read_text()
    for name, limit in vars(limits).items():
        if name.isupper():
            assert any(
                text in page for text in (f" {limit:,}", f" {limit / 2**20:g} MiB", f" {limit / 2**30:g} GiB")
            ), name
