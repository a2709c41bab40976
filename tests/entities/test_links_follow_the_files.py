"""An identifier, a link or a field lasts only while a standing row has it."""

import pytest

from tests.support.linking import groups, link, stamps
from tests.support.space import custom


@pytest.mark.slow
def test_a_backfill_undoes_the_merges_of_a_mistaken_identifier(linked):
    link(linked, 1, a="patient:1", b="crm:1")
    apart = stamps(linked)
    link(linked, 2, a="patient:1 phone:555", b="crm:1 phone:555")
    assert groups(linked) == ["ab"]
    linked.edit("mappings/m.yaml", "msg.ids", "msg.ids limit: 1")
    (batch,) = linked.backfill("s", "2026-03-02", "2026-03-02")["batches"]
    assert "1 parted from others" in batch["notes"][-1]
    assert stamps(linked) == apart
    assert linked.column("select id_number from legal_entity_identifications") == ["1", "1"]
    assert linked.erase(entity="patient:1")["datasets"] == {"t": {"records": 1, "past_versions": 0}}


def test_a_link_stands_while_another_file_has_it(linked):
    for day in (1, 2):
        link(linked, day, a="patient:1 phone:555", b="crm:1 phone:555")
    linked.edit("mappings/m.yaml", "msg.ids", "msg.ids limit: 1")
    linked.backfill("s", "2026-03-01", "2026-03-01")
    assert groups(linked) == ["ab"]
    assert {each["file"] for each in linked.entity("phone:555")["links"]} == {"inbox/2026-03-02.jsonl"}


@pytest.mark.slow
def test_an_identifier_that_comes_back_has_its_id_and_its_rules_again(linked):
    link(linked, 1, a="patient:1", b="crm:1")
    linked.merge_entities("patient:1", "crm:1")
    merged = stamps(linked)
    linked.edit("mappings/m.yaml", "{{ msg.skip }}", '{% if msg.id == "a" %}no{% endif %}')
    linked.ingest(again=True)
    assert linked.column("select id_type from legal_entity_identifications") == ["crm"]
    linked.edit("mappings/m.yaml", '"a"', '"z"')
    linked.ingest(again=True)
    assert stamps(linked) == merged


@pytest.mark.slow
def test_fields_stay_right_over_many_files(space):
    """Past some twenty files, the ledger looks last positions up in a summary."""
    entity = """{"first_name": "{{ msg.first }}", "last_name": "{{ msg.last }}",
        "identifications": [{"uri": "u", "id_type": "id", "id_number": "{{ msg.id }}"}]}"""
    space.write("mappings/m.yaml", {"resource_type": "legal_entity", "template_config": custom(entity)})
    space.source("m", path="inbox/{date}.csv")
    firsts = {1: "Ann", 2: "Bea", 4: "Ann"}
    for day in (1, 2, *range(4, 28)):
        space.write(f"inbox/2020-03-{day:02}.csv", f"id,first,last\n1,{firsts.get(day, '')},L{day % 2}\n")
    space.ingest()
    space.load("id,first,last\n1,Cy,L9\n", "2020-03-03.csv")
    assert space.rows("select first_name, last_name from legal_entities") == [("Ann", "L1")]
    space.edit("mappings/m.yaml", "{{ msg.first }}", "")
    space.backfill("s", "2020-03-04", "2020-03-04")
    assert space.rows("select first_name, last_name from legal_entities") == [("Cy", "L1")]


def test_a_backfill_that_would_lose_most_entities_is_refused(space):
    identifications = [{"uri": "u", "id_type": "id", "id_number": "{{ msg.id }}"}]
    space.mapping("m", "legal_entity", {"identifications": identifications})
    space.source("m")
    space.load("id\n" + "".join(f"p{n}\n" for n in range(12)))
    skip = '{% if msg.id != "p0" %}wrong{% endif %}'
    space.mapping("m", "legal_entity", {"identifications": identifications}, filter_template=skip)
    assert "11 of 12 entities" in space.ingest(again=True)["batches"][0]["errors"][0]["message"]
    space.ingest(again=True, force=True)
    assert space.column("select count(*) from legal_entities") == [1]
