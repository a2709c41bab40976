"""A value that a Postgres database cannot hold rejects its row, and the run goes on."""

from random import Random

import pytest

from tests.support.postgres import query
from tests.support.space import Space, custom, subject


@pytest.mark.slow
@pytest.mark.parametrize("storage", ["table", "records"])
def test_a_character_that_latin1_lacks(cluster, tmp_path, storage):
    space = Space(tmp_path, cluster.new_database("template0", "ENCODING 'LATIN1'"))
    space.dataset("t", {"id": "string", "note": "string"}, storage=storage, title="Prices in €")
    about = '{"first_name": "{{ msg.name }}", "identifiers": [{"uri": "u", "type": "who", "value": "{{ msg.who }}"}]}'
    space.mapping("m", "t", {"id": "{{ msg.id }}", "note": "{{ msg.note }}"}, mdm_input_config=custom(about))
    space.source("m", mode="snapshot")
    rows = "id,note,who,name\n1,café,P1,Zoë\n2,5 €,P2,A\n😀,a,P3,A\n4,a,Ω4,A\n5,a,P5,Łukasz\n"
    assert space.counts(rows) == {"read": 5, "created": 1, "rejected": 4}
    assert space.rejected() == [(line, "unstorable_character") for line in (3, 4, 5, 6)]
    assert space.rejection("R1")["original"] == "2,5 €,P2,A"
    space.edit("mappings/m.yaml", "msg.note", 'msg.note | replace: "€", "EUR"')
    space.replay()
    assert space.column("select note from t order by id") == ["café", "5 EUR"]
    assert space.counts(rows, "g.csv") == {"read": 5, "unchanged": 2, "rejected": 3}


def test_a_value_too_long_for_a_users_index(on_postgres):
    on_postgres.table({"id": "int", "a": "string", "b": "string"})
    on_postgres.load("id,a,b\n1,a,b\n")
    query(on_postgres, "create index mine on t (a, id, b)")
    text = Random(0).randbytes(1400).hex()
    rows = f"id,a,b\n2,{text},\n3,{text[:1400]},{text[1400:]}\n4,{text[:2624]},\n"
    assert on_postgres.counts(rows, "g.csv") == {"read": 3, "created": 1, "rejected": 2}
    assert all("index mine" in message for (message,) in on_postgres.rejected("message"))


def test_a_person_whose_identifier_latin1_lacks_is_erased_from_the_rejected_rows(cluster, tmp_path):
    space = Space(tmp_path, cluster.new_database("template0", "ENCODING 'LATIN1'"))
    space.dataset("t", {"id": "string"})
    space.mapping("m", "t", {"id": "{{ msg.id }}"}, mdm_input_config=subject("who"))
    space.source("m")
    space.load("id,who\n1,P1\n2,€\n")
    assert space.erase(entity="u:who:€")["rejections"] == 1
    assert space.rejected() == []


def test_a_file_whose_name_latin1_lacks_is_named_and_the_others_load(cluster, tmp_path):
    space = Space(tmp_path, cluster.new_database("template0", "ENCODING 'LATIN1'"))
    space.table({"id": "int"})
    for number, name in enumerate(["1é", "2€", "3"], 1):
        space.write(f"inbox/{name}.csv", f"id\n{number}\n")
    (error,) = space.ingest()["errors"]
    assert (error["code"], error["message"].split()[0]) == ("unstorable_character", "inbox/2€.csv")
    assert space.column("select id from t order by id") == [1, 3]
