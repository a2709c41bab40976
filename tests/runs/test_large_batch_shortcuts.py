"""The ways that only large batches take give what the ways of small ones give."""

import csv
import io
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time
from decimal import Decimal
from random import Random
from threading import Event
from uuid import UUID

import pytest

from rowcall.connectors.outputs import projection
from rowcall.connectors.warehouse.engines.postgres import PostgresWarehouse
from rowcall.tasks.entities.resolution import save_identifiers
from tests.support import postgres
from tests.support.space import subject

DECIMALS = [(1, 0), (4, 4), (5, 1), (12, 2), (18, 0), (18, 17), (19, 3), (38, 0), (38, 10), (38, 38)]
EDGES = {
    "int": [0, -(2**31), 2**31 - 1],
    "long": [0, -(2**63), 2**63 - 1],
    "double": [0.0, -1.5e300, 5e-324],
    "boolean": [True, False],
    "date": [date(1, 1, 1), date(1999, 12, 31), date(9999, 12, 31)],
    "time": [time(0), time(23, 59, 59, 999_999)],
    "timestamp": [datetime(1, 1, 2, tzinfo=UTC), datetime(1999, 12, 31, 23, 59, 59, 1, UTC)],
    "uuid": [UUID(int=0), UUID(int=2**128 - 1), UUID(int=2**64 + 10)],
    "string": ["\\.", "Zoë 🙂", 'a,"b"\n', "x" * 70_000],
}


def test_postgres_holds_each_value_as_the_file_has_it(on_postgres):
    random, fields, values = Random(1), {"id": "int"} | {f"a_{kind}": kind for kind in EDGES}, list(EDGES.values())
    for precision, scale in DECIMALS:
        fields[f"d{precision}_{scale}"] = {"type": "decimal", "precision": precision, "scale": scale}
        units = [0, 1, -1, 10**precision - 1, 1 - 10**precision, *(random.randrange(10**precision) for _ in range(9))]
        values.append([Decimal(f"{each}e-{scale}") for each in units])
    rows = [(index, *([*each, None][index % (len(each) + 1)] for each in values)) for index in range(30)]
    cells = ([f"{cell:f}" if isinstance(cell, Decimal) else cell for cell in row] for row in rows)
    csv.writer(text := io.StringIO()).writerows([fields, *cells])
    on_postgres.table(fields, decimal_mark=".")
    assert on_postgres.counts(text.getvalue()) == {"read": 30, "created": 30}
    stored = postgres.query(on_postgres, f"select {', '.join(fields)} from t order by id")
    assert stored == rows


def everything(space):
    tables = ("t_history", "legal_entities", "legal_entity_identifications")
    return [sorted(space.rows(f"from {name}"), key=repr) for name in tables], (space.path / "out/t.csv").read_bytes()


@pytest.mark.parametrize("later", ["", "k1,9,p1,m1\n", "x,1,,m3\nk2,2,p2,m3\n"])
@pytest.mark.slow
def test_a_first_load_writes_its_outputs_from_the_rows_at_hand(on_postgres, monkeypatch, later):
    """A later file of the same run may change those rows."""
    monkeypatch.setattr("rowcall.connectors.warehouse.engines.fresh.FEWEST_ROWS", 10)
    space = on_postgres
    space.dataset("t", {"id": "string", "v": "int"}, adapters=[{"type": "csv"}])
    space.mapping("m", "t", {"id": "{{ msg.id }}", "v": "{{ msg.v }}"}, mdm_input_config=subject("person", "ssn"))
    space.source("m")
    space.write("inbox/a.csv", "id,v,person,ssn\n" + "".join(f"k{each},{each},p{each},m{each}\n" for each in range(30)))
    space.write("inbox/b.csv", "id,v,person,ssn\n" + later)
    space.ingest()
    written = everything(space)
    assert len(written[0][2]) == 30
    space.rebuild()
    assert everything(space) == written


@pytest.mark.slow
@pytest.mark.usefixtures("patched_outputs")
@pytest.mark.parametrize(
    ("new_space", "kind", "options"),
    [
        ("duckdb", "string", {}),
        ("postgres", "decimal", {}),
        ("postgres", {"type": "string", "sensitivity": "restricted"}, {"storage": "records"}),
    ],
    indirect=["new_space"],
)
def test_a_patched_csv_file_equals_a_rebuilt_one(either, kind, options, monkeypatch):
    copied, copy = [], projection._copy
    monkeypatch.setattr(projection, "_copy", lambda *arguments: copied.append(copy(*arguments)))
    either.dataset("t", {"a": kind, "b": "int", "v": "string"}, ("a", "b"), adapters=[{"type": "csv"}], **options)
    either.mapping("m", "t", {name: f"{{{{ msg.{name} }}}}" for name in "abv"}, record_type="{{ msg.op }}")
    either.source("m")
    random, path = Random(1), either.path / "out/t.csv"
    either.load("a,b,v,op\n" + "".join(f'{a},{b},"=é\n{a}",\n' for a in range(5, 25) for b in (1, 2)), "0.csv")
    for night, first in enumerate((14, 0, 27, 20), 1):
        changes = [(first + random.randrange(3), random.randrange(3), op) for op in ("", "deleted", "deleted", "")]
        either.load("a,b,v,op\n" + "".join(f"{a},{b},{night},{op}\n" for a, b, op in changes), f"{night}.csv")
    patched = path.read_bytes()
    either.rebuild()
    assert (path.read_bytes(), len(copied) > 4) == (patched, True)


def test_a_decimal_comma_in_a_filtered_row_puts_the_dots_in_doubt_too(space, coded_columns, monkeypatch):
    monkeypatch.setattr("rowcall.connectors.readers.csv.header.SAMPLE_CHARACTERS", 60)
    space.dataset("t", {"id": "string", "v": {"type": "decimal", "precision": 9, "scale": 3}})
    space.mapping("m", "t", None, filter_template='{% if msg.id == "odd" %}odd{% endif %}')
    space.source("m")
    text = "id,v\n" + "".join(f"k{index},1.125\n" for index in range(30)) + 'odd,"1,5"\n'
    assert space.counts(text) == {"read": 31, "filtered": 1, "rejected": 30}


def test_the_entities_are_not_written_once_an_interrupted_batch_is_rolled_back(on_postgres, monkeypatch):
    """As after a second Ctrl-C, nothing waits for their thread."""
    space, has_rolled_back, has_ended = on_postgres, Event(), Event()
    execute = PostgresWarehouse.execute

    def interrupt(*_):
        raise KeyboardInterrupt

    def pausing(warehouse, statement):
        execute(warehouse, statement)
        if isinstance(statement, str) and statement == "ROLLBACK":
            has_rolled_back.set()
            has_ended.wait(10)

    def late(warehouse, *arguments):
        has_rolled_back.wait(10)
        try:
            save_identifiers(warehouse, *arguments)
        finally:
            has_ended.set()

    monkeypatch.setattr(ThreadPoolExecutor, "__exit__", lambda pool, *_: pool.shutdown(wait=False))
    monkeypatch.setattr("rowcall.tasks.history.saving.HistoryWriter.save", interrupt)
    monkeypatch.setattr("rowcall.tasks.entities.saving.save_identifiers", late)
    monkeypatch.setattr(PostgresWarehouse, "execute", pausing)
    space.dataset("t", {"id": "string"})
    space.mapping("m", "t", None, mdm_input_config=subject("id"))
    space.source("m")
    with pytest.raises(KeyboardInterrupt):
        space.load("id\na\n")
    assert has_ended.is_set()
    assert postgres.query(space, "select count(*) from rowcall.identifiers") == [(0,)]
