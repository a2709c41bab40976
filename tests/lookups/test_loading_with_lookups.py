"""What lookups find in a load, which rows a miss rejects, and when the codes are read."""

import json
import logging

import pytest

from tests.lookups.states import STATE, STATES, declare, extend
from tests.support.space import custom, nonzero, slow

STORES = "select id, code from stores order by id"


def sources_of(report):
    return [(batch["source"], batch["kind"]) for batch in report["batches"]]


@pytest.mark.parametrize(
    ("new_space", "storage"),
    [("duckdb", "records"), slow("postgres", "table"), slow("postgres", "records")],
    indirect=["new_space"],
)
def test_codes_load_first_and_a_miss_is_replayed_once_its_code_exists(new_space, storage):
    space = declare(new_space(), storage=storage)
    space.write("inbox/a.csv", "id,state\n1,Maine\n2,Utah\n3,\n")
    assert sources_of(space.ingest()) == [("states", "ingest"), ("shops", "ingest")]
    assert space.rows(STORES) == [("1", "ME"), ("3", None)]
    assert space.rejected("line", "stage", "code") == [(3, "enrich", "lookup_not_found")]
    assert "Utah" not in space.rejected("message")[0][0]
    space.write("states.csv", STATES + "Utah,UT,yes,\n")
    assert sources_of(space.replay()) == [("states", "ingest"), ("shops", "replay")]
    assert space.rows(STORES) == [("1", "ME"), ("2", "UT"), ("3", None)]


def test_a_backfill_or_a_named_source_loads_new_codes_first(space):
    declare(space).source("m", name="shops", path="inbox/{date}.csv")
    space.write("inbox/2026-03-01.csv", "id,state\n1,Maine\n")
    rehearsed = space.ingest("shops", dry_run=True)
    assert [nonzero(batch["mappings"].popitem()[1])["created"] for batch in rehearsed["batches"]] == [2, 1]
    assert sources_of(space.ingest("shops")) == [("states", "ingest"), ("shops", "ingest")]
    space.edit("states.csv", "ME", "MN")
    assert sources_of(space.backfill("shops", "2026-03-01", "2026-03-01")) == [
        ("states", "ingest"),
        ("shops", "backfill"),
    ]
    assert space.rows(STORES) == [("1", "MN")]


def test_a_replay_lands_rejected_codes_before_older_rows_that_need_them(space):
    declare(space).write("states.csv", "name,code,active,pin\n")
    batch = space.load("id,state\n1,Utah\n")
    assert [warning["code"] for warning in batch["warnings"]] == ["lookup_empty"]
    space.write("states.csv", STATES + "Utah,UT,sure,\n")
    space.ingest()
    space.edit("datasets/states.yaml", "type: boolean", "type: boolean\n  if_invalid: blank")
    assert sources_of(space.replay()) == [("states", "replay"), ("shops", "replay")]
    assert space.rows(STORES) == [("1", "UT")]


def test_keys_are_converted_by_the_looked_up_fields_and_values_keep_their_types(either):
    rate = {"type": "decimal", "scale": 3, "precision": 9}
    fields = {"plan": "int", "day": "date", "rate": rate, "extra": "json", "region": "string"}
    either.dataset("rates", fields, ["plan", "day"])
    either.dataset("regions", {"id": "string", "name": "string"})
    either.dataset("t", {"id": "string", "fee": rate, "rate": rate, "tier": "string", "region": "string"})
    lookups = {
        "rate": {"dataset": "rates", "key": ["{{ msg.plan }}", "{{ msg.day }}"], "required": False},
        "region": {"dataset": "regions", "key": "{{ lookup.rate.region }}"},
    }
    body = """{% assign found = lookup.rate %}{"id": "{{ msg.id }}", "fee": {{ found.rate | times: 2 }},
        "rate": "{{ found.rate }}", "region": "{{ lookup.region.name }}",
        "tier": "{% if found == blank %}none{% elsif found.rate > 1 %}{{ found.extra.tier }}{% endif %}"}"""
    either.mapping("m", "t", body, lookups=lookups)
    either.source("m", decimal_mark=",")
    either.source("rates", name="x", path="rates.json")
    either.source("regions", name="y", path="regions.csv")
    rates = [{"plan": 7, "day": "2026-03-13", "rate": 1.25, "extra": {"tier": 'a"b'}, "region": "n"}]
    either.write("rates.json", json.dumps(rates))
    either.write("regions.csv", "id,name\nn,North\n")
    either.load("id;plan;day\na;007;13 Mar 2026\nb;8;2026-03-13\nc;x;2026-03-13\nd;7;\ne;7;03/02/2026\n")
    assert either.rows("select id, fee::text, rate::text, tier, region from t order by id") == [
        ("a", "2.500", "1.250", 'a"b', "North"),
        *((name, None, None, "none", None) for name in "bcd"),
    ]
    assert either.rejected() == [(6, "lookup_failed")]


def test_a_miss_rejects_only_rows_that_need_it_and_a_snapshot_keeps_their_records(space):
    skip = '{% if msg.id == "test" %}test{% elsif lookup.state.active != true %}inactive{% endif %}'
    fields = {"id": "{{ lookup.state.code }}-{{ msg.id }}", "code": "{{ lookup.other.code }}"}
    lookups = {"state": STATE, "other": STATE | {"key": "{{ msg.other }}"}}
    declare(space, fields, lookups=lookups, filter_template=skip, record_type="{{ msg.op }}")
    space.source("m", name="shops", path="inbox/{date}.csv", mode="snapshot", max_deleted="100%")
    space.load("id,state,other,op\n1,Maine,,\n2,Maine,,\n3,Maine,,\n", "2026-03-01.csv")
    rows = "test,Utah,Utah,\n4,Ohio,Utah,\n1,Main,,\n2,Maine,Utah,deleted\n3,Maine,Utah,\n"
    batch = space.load(f"id,state,other,op\n{rows}", "2026-03-02.csv")
    assert batch["filter_reasons"] == {"m": {"test": 1, "inactive": 1}}
    assert space.rejected() == [(4, "lookup_not_found"), (6, "lookup_not_found")]
    assert space.column("select id from stores order by id") == ["ME-1", "ME-3"]


def test_nested_rows_and_mdm_input_read_lookups(space):
    identifier = '{"uri": "u", "type": "state", "value": "{{ lookup.home.code }}"}'
    declare(
        space,
        {"id": "{{ item.id }}", "code": "{{ lookup.home.code }}", "pin": "{{ lookup.state.code }}"},
        lookups={"home": STATE, "state": STATE | {"key": "{{ item.state }}"}},
        for_each="/shops",
        parent_key="code",
        mdm_input_config=custom(f'{{"identifiers": [{identifier}]}}'),
    )
    shops = [{"id": 1, "state": "Ohio"}, {"id": 2, "state": "Utah"}]
    space.load(json.dumps([{"state": "Maine", "shops": shops}, {"state": "Ohio", "shops": [{"id": 3}]}]), "a.json")
    assert space.why("stores", "1")["versions"][0]["values"] == {"id": "1", "code": "ME", "pin": "OH"}
    assert [one["code"] for one in space.why("stores", "2")["rejections"]] == ["lookup_not_found"]
    assert space.column("select id_number from legal_entity_identifications order by 1") == ["ME", "OH"]
    space.load(json.dumps([{"state": "Ohio", "shops": []}, {"state": "Utah", "shops": []}]), "b.json")
    assert space.rows(STORES) == [("1", "ME")]


@pytest.mark.usefixtures("noted_lines")
def test_a_changed_code_reaches_lines_that_repeat_the_last_file(space, caplog):
    caplog.set_level(logging.DEBUG, "rowcall")
    rows = "id,state\n" + "".join(f"{number},{'Maine' if number % 2 else 'Ohio'}\n" for number in range(40))
    declare(space).load(rows, "a.csv")
    # No template reads `active`.
    space.edit("states.csv", "yes", "no")
    assert space.counts(rows, "b.csv") == {"read": 40, "unchanged": 40}
    assert "inbox/b.csv: " in "".join(line for line in caplog.messages if "repeat the last file" in line)
    space.edit("states.csv", "ME", "MN")
    assert space.counts(rows, "c.csv") == {"read": 40, "updated": 20, "unchanged": 20}


def test_a_restricted_value_stays_restricted(space):
    identifiers = """{"identifiers": [{"uri": "u", "type": "shop", "value": "{{ msg.id }}"}
        {% if lookup.state.pin %}, {"uri": "u", "type": "pin", "value": "{{ lookup.state.pin }}"}{% endif %}]}"""
    fields = {"id": "{{ msg.id }}", "code": "{% if lookup.state %}found{% endif %}", "pin": "{{ lookup.state.pin }}"}
    skip = "{% unless lookup.state.active %}closed {{ lookup.state.pin }}{% endunless %}"
    declare(space, fields, mdm_input_config=custom(identifiers), filter_template=skip)
    batch = space.load("id,state\n1,Maine\n2,Ohio\n,Maine\n")
    assert nonzero(batch["mappings"]["m"]) == {"read": 3, "filtered": 1, "rejected": 1, "created": 1}
    assert space.column("select id_type from legal_entity_identifications") == ["shop"]
    (version,) = space.why("stores", "1")["versions"]
    assert (version["values"]["pin"], version["looked_up"]) == ("hush1", {"pin": ["states.pin"]})
    trial = space.try_mapping("m", {"id": "1", "state": "Maine"})
    assert trial["transformed"] == {"id": "1", "code": "found", "pin": "(restricted)"}
    assert trial["lookups"] == {"state": {"active": True, "pin": "(restricted)"}}
    row = {"id": "1", "state": "Maine"}
    extend(space, "mappings/m.yaml", tests=[{"row": row, "expect": {"transformed": {"pin": "guess"}}}])
    told = [
        batch,
        trial,
        space.rejections(),
        space.command("check"),
        space.command("try", "m", "--row", json.dumps(row)),
    ]
    assert "hush" not in repr(told)
    assert b"hush" not in space.output_bytes()


@pytest.mark.slow
def test_dask_workers_get_the_codes_and_report_blanked_values(space):
    from distributed import LocalCluster

    declare(space).edit("datasets/stores.yaml", "name: code\n", "name: code\n  pattern: ME\n  if_invalid: blank\n")
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **options) as cluster:
        space.settings(dask=cluster.scheduler_address)
        batch = space.load("id,state\n1,Maine\n2,Utah\n3,Ohio\n")
    assert (space.rows(STORES), space.rejected()) == ([("1", "ME"), ("3", None)], [(3, "lookup_not_found")])
    assert [warning["code"] for warning in batch["warnings"]] == ["invalid_blanked"]
