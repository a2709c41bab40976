"""After an erasure no byte of the subject is left, and later files do not bring it back."""

import io
import json

import duckdb
import pytest

from tests.support.agents import AGENTS, agent, use
from tests.support.model_server import model_server
from tests.support.postgres import query
from tests.support.receiver import hooked, receiving
from tests.support.space import STORAGES, nonzero, subject

HEADER = "visit,patient,email,name,n\n"
ZEBEDEE = "VZ-101,PZ-777,zeb@x.org,Zebedee,1\nVZ-102,PZ-777,,Zebedee,2\n"
OTHER = "VA-201,PA-888,ann@x.org,Annika,3\n"
TRACES = (b"vz-10", b"pz-777", b"zeb")


def clinic(space, **dataset):
    space.dataset("visits", {"id": "string", "name": "string", "n": "int"}, **{"adapters": [{"type": "csv"}]} | dataset)
    fields = {"id": "{{ msg.visit }}", "name": "{{ msg.name }}", "n": "{{ msg.n }}"}
    space.mapping("visit", "visits", fields, mdm_input_config=subject("patient", "email"))
    identifications = [{"uri": "u", "id_type": "patient", "id_number": "{{ msg.patient }}"}]
    space.mapping("person", "legal_entity", {"last_name": "{{ msg.name }}", "identifications": identifications})
    space.source("person", "visit")
    return space


def left_of(space, *traces):
    """In the files' bytes, and in every table, since DuckDB compresses text."""
    files = [path for folder in (".rowcall", "out") for path in (space.path / folder).rglob("*") if path.is_file()]
    held = [path.read_bytes() for path in files]
    if space.warehouse:
        query(space, "checkpoint")
        own = "from pg_class where relkind in ('r', 'i') and relnamespace in ('public'::regnamespace, 'rowcall'::regnamespace)"
        held += [content for (content,) in query(space, f"select pg_read_binary_file(pg_relation_filepath(oid)) {own}")]
    for path in (each for each in files if each.suffix == ".duckdb"):
        with duckdb.connect(path, read_only=True) as database:
            names = database.sql("select schema_name, table_name from duckdb_tables()").fetchall()
            held += [str(database.sql('from "{}"."{}"'.format(*name)).pl().rows()).encode() for name in names]
    return [trace for trace in traces if any(trace in content.lower() for content in held)]


@STORAGES
def test_an_erased_entity_leaves_nothing_and_does_not_come_back(either, storage):
    clinic(either, storage=storage).load(HEADER + ZEBEDEE + OTHER + "VZ-103,PZ-777,,Zebedee,bad\n", "1.csv")
    either.load(HEADER + ZEBEDEE + OTHER, "2.csv")
    later = (
        HEADER
        + ZEBEDEE.replace(",1\n", ",9\n")
        + OTHER
        + "VZ-104,PZ-777,Zebedee\nVZ-102,,,Zebedee,5\nVA-202,PA-888,,Annika,bad\n"
    )
    either.load(later, "3.csv")
    shown = either.erase(entity="zeb@x.org", dry_run=True)
    assert left_of(either, *TRACES) == list(TRACES)
    code, erased = either.json("erase", "--entity", "PZ-777", "--yes")
    assert (code, erased) == (0, shown | {"dry_run": False})
    assert (erased["datasets"], erased["identifiers"], erased["rejections"]) == (
        {"visits": {"records": 2, "past_versions": 1}},
        2,
        5,
    )
    assert (erased["files"], erased["other_files"]) == (["inbox/1.csv", "inbox/2.csv", "inbox/3.csv"], [])
    assert left_of(either, *TRACES, b"annika") == [b"annika"]

    batch = either.load(later + "VZ-105,,ZEB@x.org,Zebedee,1\n", "4.csv")
    assert nonzero(batch["mappings"]["visit"]) == {"read": 7, "filtered": 5, "rejected": 1, "unchanged": 1}
    assert batch["filter_reasons"] == {"person": {"erased": 5}, "visit": {"erased": 5}}
    either.ingest(again=True)
    assert left_of(either, *TRACES) == []
    assert (either.column("select id from visits"), either.column("select last_name from legal_entities")) == (
        ["VA-201"],
        ["Annika"],
    )


@pytest.mark.slow
def test_an_erased_record_takes_its_entity_only_if_nothing_else_speaks_of_it(either):
    clinic(either).load(HEADER + ZEBEDEE + OTHER, "1.csv")
    assert [either.erase("visits", key)["entities"] for key in ("VZ-101", "VA-201")] == [0, 1]
    either.load(HEADER + ZEBEDEE + OTHER, "2.csv")
    assert left_of(either, b"vz-101", b"va-201", b"pa-888", b"ann@", b"annika", b"vz-102") == [b"vz-102"]
    assert either.counts(HEADER + OTHER.replace("201", "202"), "3.csv")["created"] == 1


@pytest.mark.slow
def test_others_keep_what_they_shared_with_the_subject(either):
    clinic(either).load(
        HEADER + "1,7,home@x.org,Zebedee,1\n2,7,,Zebedee,1\n3,7,,Zebedee,bad\n4,8,,Annika,7x\n", "1.csv"
    )
    either.load(HEADER + "2,8,,Annika,1\n", "2.csv")
    either.erase(entity="7")
    assert (left_of(either, b"zeb"), either.column("select id from visits_history"), either.rejected()) == (
        [],
        ["2"],
        [(5, "invalid_int")],
    )
    assert either.counts(HEADER + "1,9,home@x.org,Sibling,1\n5,7,,Zebedee,1\n", "3.csv") == {
        "read": 2,
        "created": 1,
        "filtered": 1,
    }


def test_children_and_documents_go_with_their_record(either):
    either.mapping("letter", "document", {"document_id": "{{ msg.id }}", "content": "{{ msg.content }}"})
    either.dataset("pages", {"of": "string", "text": "string"}, key=["of", "text"])
    either.mapping("page", "pages", {"of": "{{ msg.id }}", "text": "{{ item }}"}, for_each="/pages", parent_key=["of"])
    either.source("letter", "page")
    rows = [
        {"id": "DZ-1", "content": "emViZWRlZQ==", "pages": ["zeb1", "zeb2"]},
        {"id": "DA-2", "content": "YW5u", "pages": ["a"]},
    ]
    either.load(text := "\n".join(map(json.dumps, rows)), "1.jsonl")
    assert either.erase("document", "DZ-1")["datasets"]["pages"]["records"] == 2
    either.load(text, "2.jsonl")
    assert (left_of(either, b"dz-1", b"zeb"), either.document("DA-2"), either.column("select text from pages")) == (
        [],
        b"ann",
        ["a"],
    )


@pytest.mark.slow
def test_what_else_a_rejected_line_made_goes_unless_others_have_it_too(either):
    either.dataset("orders", {"id": "string", "n": "int"})
    either.mapping("order", "orders", None, mdm_input_config=subject("who"))
    either.dataset("lines", {"of": "string", "sku": "string"}, key=["of", "sku"], adapters=[{"type": "csv"}])
    either.mapping("line", "lines", {"of": "{{ msg.id }}", "sku": "{{ item }}"}, for_each="/skus", parent_key=["of"])
    either.dataset("shops", {"id": "string"})
    either.mapping("shop", "shops", {"id": "{{ msg.shop }}"})
    either.source("order", "line", "shop")

    def order(key, who, shop, *skus):
        return json.dumps({"id": key, "who": who, "shop": shop, "skus": skus, "n": "bad"}) + "\n"

    own = order("OZ-2", "PZ-777", "zeb's", "zeb3")
    either.load(order("OZ-1", "PZ-777", "mall", "zeb1", "zeb2") + own, "1.jsonl")
    later = order("OZ-1", "PZ-777", "mall", "zeb1") + own + order("OA-3", "PZ-777 ltd", "mall", "a")
    either.load(later, "2.jsonl")
    assert either.erase(entity="u:who:PZ-777")["datasets"]["lines"] == {"records": 2, "past_versions": 2}
    either.load(later, "3.jsonl")
    assert left_of(either, b"zeb", b"oz-1", b"oz-2") == []
    assert either.rows("select sku, id from lines, shops") == [("a", "mall")]


def test_a_record_with_no_key_is_known_by_its_values(either):
    either.table({"name": "string"}, key=None)
    for names in ("Zebedee\nAnnika", "Annika\nZebedee"):
        either.load(f"name\n{names}\n")
    assert "`inbox/orders.csv|2`" in either.command("why", "t", "3")[2]
    either.erase("t", "inbox/f.csv|3")
    either.dataset(
        "t",
        {"who": {"type": "string", "renamed_from": "name"}, "n": {"type": "int", "default": 1}},
        None,
        schema_version=2,
    )
    assert either.counts("name\nBo\nZebedee\nAnnika\n")["filtered"] == 1
    assert (left_of(either, b"zeb"), either.column("select who from t order by 1")) == ([], ["Annika", "Bo"])


def test_a_row_that_only_mentions_the_subject_costs_no_record(space):
    space.table({"id": "string", "boss": "string", "n": "int"}, mode="snapshot")
    space.load("id,boss,n\nEMP-001,,1\nEMP-002,EMP-001,2\n")
    space.erase("t", "EMP-001")
    assert space.counts("id,boss,n\nEMP-001,,1\nEMP-002,EMP-001,bad\n") == {"read": 2, "filtered": 2}
    assert space.column("select id from t") == ["EMP-002"]


@pytest.mark.slow
def test_a_keys_versions_go_with_whoever_they_were_about(either):
    clinic(either).mapping(
        "visit",
        "visits",
        {"id": "{{ msg.visit }}", "name": "{{ msg.name }}"},
        mdm_input_config=subject("patient", required=False),
    )
    either.source("visit", path="inbox/{date}.csv")
    for day, rows in enumerate(["1,7,,Annika,\n2,9,,Zebedee,\n", "1,9,,Zebedee,\n2,,,Zebedee,\n"], 1):
        either.load(HEADER + rows, f"2026-03-0{day}.csv")
    either.erase(entity="9")
    either.ingest(again=True)
    assert (either.rows("from visits"), either.column("select name from visits_history")) == ([], ["Annika"])


def test_the_rest_of_an_erased_line_lands_only_if_it_is_someone_elses(space):
    clinic(space).dataset("notes", {"id": "string", "name": "string"})
    space.mapping("note", "notes", {"id": "{{ msg.n }}", "name": "{{ msg.name }}"})
    identifications = [{"uri": "u", "id_type": "doctor", "id_number": "{{ msg.n }}"}]
    space.mapping("doctor", "legal_entity", {"last_name": "Doc", "identifications": identifications})
    space.source("person", "note", "doctor")
    space.load(HEADER + ZEBEDEE)
    assert space.erase(entity="PZ-777")["unsearched_datasets"] == []
    assert space.column("select id from notes") == []
    mappings = space.load(HEADER + ZEBEDEE.replace(",1\n", ",4\n"))["mappings"]
    assert {name: counts["filtered"] for name, counts in mappings.items()} == {"person": 2, "note": 2, "doctor": 0}


def test_the_key_of_a_removed_record_goes_with_its_entity_even_after_prune(space):
    clinic(space).source("person", "visit", mode="snapshot")
    space.load(HEADER + ZEBEDEE + OTHER, "1.csv")
    space.load(HEADER + OTHER, "2.csv")
    space.prune(older_than="0s")
    space.erase(entity="PZ-777")
    assert left_of(space, *TRACES) == []


def test_someone_who_is_only_in_rejected_rows_can_be_erased(space):
    clinic(space).source("visit")
    space.load(HEADER + OTHER + "1,7,,Zebedee,bad\n")
    assert (space.erase(entity="u:patient:7")["rejections"], left_of(space, b"zeb")) == (1, [])


@pytest.mark.slow
def test_a_webhook_is_sent_a_tombstone_and_nothing_else_of_the_subject(either):
    with receiving() as receiver:
        hooked(either, receiver, {"id": "string", "name": "string"})
        receiver.answer = lambda _: 503
        either.load("id,name\nVZ-101,Zebedee\n")
        assert either.erase("t", "VZ-101")["webhooks"]["t/webhook"]["waiting"] == 1
        assert left_of(either, *TRACES) == [b"vz-10"]
        receiver.answer = lambda _: 403
        either.deliver(now=True)
        receiver.answer = lambda _: 200
        either.replay()
        assert [(each["recordType"], each["naturalKey"], each["payload"]) for each in receiver.taken()] == [
            ("deleted", "VZ-101", {})
        ]
    assert left_of(either, *TRACES) == []


@pytest.mark.parametrize(("key", "named"), [(["id"], "1"), (None, "inbox/f.csv|2")])
def test_an_agents_answer_goes_and_it_is_not_asked_again(space, monkeypatch, key, named):
    monkeypatch.setenv("MODEL_KEY", "key")
    with model_server() as model:
        agent(space, model)
        space.dataset("t", {"id": "string", "label": "string"}, key)
        space.mapping("m", "t", {"id": "{{ msg.id }}", "label": "{{ msg.enrichment.tag.label }}"}, **{AGENTS: [use()]})
        space.source("m")
        space.load("id,text\n1,zebedee\n2,annika\n")
        assert (model.asked(), space.erase("t", named)["answers"]) == (["annika", "zebedee"], 1)
        assert space.counts("id,text\n1,zebedee again\n2,annika\n") == {"read": 2, "filtered": 1, "unchanged": 1}
        assert (model.asked(), left_of(space, b"zeb")) == ([], [])


def test_a_run_that_dies_after_the_purge_is_finished_by_the_next(space, monkeypatch):
    clinic(space).load(HEADER + ZEBEDEE + OTHER)
    with monkeypatch.context() as dying:
        dying.setattr("rowcall.flows.run.write_outputs", lambda *_: exit(1))
        with pytest.raises(SystemExit):
            space.erase(entity="PZ-777")
    assert left_of(space, *TRACES)
    space.ingest()
    assert left_of(space, *TRACES) == []


@pytest.mark.parametrize(("typed", "code", "left"), [("", 2, 3), ("n\n", 1, 3), ("y\n", 0, 1)])
@pytest.mark.slow
def test_the_command_shows_and_asks(space, monkeypatch, typed, code, left):
    clinic(space).load(HEADER + ZEBEDEE + OTHER)
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    exit_code, _, told = space.command("erase", "--entity", "PZ-777")
    assert (exit_code, "inbox/f.csv" in told, space.column("select count(*) from visits")) == (code, True, [left])


def test_what_cannot_be_erased_is_refused(space):
    clinic(space).load(HEADER + OTHER)
    space.hold("visits")
    cases = {
        "retention_hold": ["--entity", "PA-888"],
        "key_not_found": ["visits", "nope"],
        "invalid_usage": ["visits"],
        "entity_not_found": ["--entity", "x"],
    }
    assert [space.json("erase", *arguments, "--yes")[1]["errors"][0]["code"] for arguments in cases.values()] == list(
        cases
    )


def test_another_things_children_stay_though_the_keys_are_equal(space):
    space.dataset("customers", {"id": "int"})
    space.mapping("customer", "customers", {"id": "{{ msg.customer }}"})
    space.dataset("lines", {"of": "int", "sku": "string"}, key=["of", "sku"])
    space.mapping("line", "lines", {"of": "{{ msg.order }}", "sku": "{{ item }}"}, for_each="/skus", parent_key=["of"])
    space.source("customer", "line")
    space.load('{"order": 7, "customer": 8, "skus": ["a"]}\n{"order": 8, "customer": 7, "skus": ["b"]}', "1.jsonl")
    space.erase("customers", "7")
    assert space.rows("select of, sku from lines") == [(7, "a")]


@pytest.mark.slow
def test_a_record_that_other_lines_have_too_outlives_the_last_of_them(space):
    space.dataset("orders", {"id": "string"})
    space.dataset("products", {"sku": "string", "price": "int"}, key=["sku"])
    space.source("orders", "products")
    space.load("id,sku,price\nO-1,nut,1\nO-2,nut,1\n", "1.csv")
    space.load("id,sku,price\nO-3,bolt,2\n", "2.csv")
    space.load("id,sku,price\nO-4,bolt,3\nO-5,bespoke,9\n", "3.csv")
    for key in ("O-2", "O-4", "O-5"):
        space.erase("orders", key)
    assert space.rows("select sku, price from products order by sku") == [("bolt", 3), ("nut", 1)]


def test_an_erased_row_with_no_key_stays_out_when_its_looked_up_code_changes(space):
    space.dataset("codes", {"id": "string", "code": "string"})
    space.dataset("t", {"name": "string", "code": "string"}, key=None)
    lookups = {"state": {"dataset": "codes", "key": "{{ msg.state }}"}}
    space.mapping("m", "t", {"name": "{{ msg.name }}", "code": "{{ lookup.state.code }}"}, lookups=lookups)
    space.source("codes", name="codes", path="inbox/codes.csv")
    space.source("m", path="inbox/f.csv")
    space.write("inbox/codes.csv", "id,code\nOhio,O\n")
    space.load("name,state\nAda,Ohio\nBo,Ohio\n")
    space.erase("t", "inbox/f.csv|2")
    space.write("inbox/codes.csv", "id,code\nOhio,OH\n")
    space.ingest(again=True)
    assert space.rows("select name, code from t") == [("Bo", "OH")]
