"""Names that SQL reserves, and long names and values, work on both engines or are refused by `check`."""

import base64
import random
import string

import pytest

from rowcall import DefinitionError

TEXT = {"id": "string", "v": "string"}


def test_ids_that_postgres_would_cut_alike(either):
    for ending in "ab":
        either.dataset("x" * 60 + ending, TEXT)
    with pytest.raises(DefinitionError, match="55 bytes"):
        either.check()


@pytest.mark.parametrize("storage", ["table", "records"])
def test_awkward_field_names(either, storage):
    names = [
        "order",
        "user",
        "pivot",
        "row",
        "hash",
        "index",
        "line",
        "entity",
        "keys",
        "values",
        "payload",
        "Unit Price",
        "größe",
        *("key", "position", "source", "turn", "lines", "is_live", "is_version"),
    ]
    either.table(
        dict.fromkeys(names, "string"), key=["order"], dataset={"storage": storage, "adapters": [{"type": "csv"}]}
    )
    for values in (["order", *(name + ending for name in names[1:])] for ending in "12"):
        either.load(f"{','.join(names)}\n{','.join(values)}\n")
        assert either.sql("select * from t").row(0)[: len(names)] == tuple(values)
    assert len(either.why("t", "order")["versions"]) == 2


def test_a_long_value_fits_a_queryable_field(new_space):
    space = new_space()
    space.table({"id": "string", "v": {"type": "string", "queryable": True}})
    long = "".join(random.Random(0).choices(string.ascii_letters, k=20_000))
    assert space.counts(f"id,v\n1,{long}\n2,b\n")["created"] == 2


@pytest.mark.parametrize("name", ["batches", "t_v1", "pg_class"])
def test_a_dataset_cannot_take_the_name_of_a_view(space, name):
    space.dataset("t", TEXT)
    space.dataset(name, TEXT)
    assert space.command("check")[0] == 2


@pytest.mark.slow
def test_long_values_that_come_night_after_night_outgrow_no_memory_limit(space, monkeypatch):
    monkeypatch.setattr("rowcall.connectors.warehouse.engines.duck._BASE_MEGABYTES", 24)
    space.table({"id": "int", "text": "string"})
    for night in range(6):
        texts = (base64.b64encode(random.Random(night * 100 + n).randbytes(700_000)).decode() for n in range(25))
        space.load("id,text\n" + "".join(f"{night * 100 + n},{text}\n" for n, text in enumerate(texts)), f"{night}.csv")
    assert space.rows("select count(*), min(length(text)) from t") == [(150, 933_336)]
