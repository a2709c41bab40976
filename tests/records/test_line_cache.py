"""Passing over the lines that a full export repeats must give just what mapping them gives."""

import json
import logging
import shutil
from random import Random

import pytest

from tests.support.space import custom, nonzero, slow, subject

pytestmark = pytest.mark.usefixtures("noted_lines", "patched_outputs")

NIGHTS = 6
HEADER = "id,v,op,person,member,name,city,at"
PERSON = """{"legal_entity_type": "individual", "first_name": "{{ msg.name }}", "last_name": "{{ msg.city }}",
    "identifications": [{"uri": "u", "id_type": "person", "id_number": "{{ msg.person }}"}]}"""
VISITOR = """{"legal_entity_type": "individual", "middle_name": "{% if msg.person == "p3" %}{{ msg.name }}{% endif %}",
    "identifiers": [{"uri": "u", "type": "person", "value": "{{ msg.person }}"},
                    {"uri": "u", "type": "member", "value": "{{ msg.member }}"}]}"""
STATE = [
    "select id, v, occurred_at, first_name, last_name from t left join legal_entities using (legal_entity_id)",
    "select id, v, _line, _record_type, _valid_from, _valid_to from t_history",
    "select id_number, first_name, middle_name, last_name"
    " from legal_entity_identifications join legal_entities using (legal_entity_id)",
]
REPORTED = ("file", "status", "mappings", "entities", "filter_reasons", "notes", "errors")


def declare(space, shift=0, **options):
    space.settings(identity={"limits": {"person": 2}})
    space.dataset("t", {"id": "string", "v": "int"})
    space.mapping(
        "m",
        "t",
        {"id": "{{ msg.id }}", "v": f"{{{{ msg.v | plus: {shift} }}}}"},
        record_type="{{ msg.op }}",
        filter_template='{% if msg.v == "7" %}seven{% elsif msg.v == "8" %}eight{% endif %}',
        mdm_input_config=custom(VISITOR),
    )
    space.mapping("p", "legal_entity", PERSON)
    space.source("p", "m", name="full", path="inbox/full_{date}.csv", **options)
    space.source("p", "m", name="other", path="inbox/other_{date}.csv")


def new_row(random):
    person = random.randint(1, 25)
    member = random.choice([f"m{person}"] * 12 + [""] * 6 + [f"m{random.randint(1, 25)}"])
    name, city = random.choice([f"N{person}"] * 9 + ["Other"]), random.choice([f"C{person}"] * 9 + [""])
    key, value, op = (
        f"k{random.randint(1, 150)}",
        random.choice("1234567812345x"),
        random.choice([""] * 25 + ["deleted"]),
    )
    return f"{key},{value},{op},p{person},{member},{name},{city},2026-02-0{random.randint(1, 3)}"


def edited(rows, random):
    rows = [row for row in rows if random.random() > 0.03]
    for _ in range(random.randint(0, 3)):
        rows.insert(random.randrange(len(rows)), random.choice([new_row(random), random.choice(rows)]))
    for _ in range(random.randint(0, 3)):
        index = random.randrange(len(rows))
        key, _, rest = rows[index].split(",", 2)
        rows[index] = f"{key},{random.randint(1, 8)},{rest}"
    for _ in range(random.randint(0, 2)):
        rows.insert(random.randrange(len(rows)), rows.pop(random.randrange(len(rows))))
    return rows


def passed_over(caplog):
    return [record.args[-1] for record in caplog.records if "repeat the last file" in record.msg]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("new_space", "seed", "options"),
    [("duckdb", 1, {}), slow("postgres", 2, {"mode": "snapshot"}), slow("duckdb", 3, {"occurred_at": "at"})],
    indirect=["new_space"],
)
def test_a_workspace_with_notes_agrees_with_one_without(new_space, seed, options, caplog):
    caplog.set_level(logging.DEBUG, "rowcall")
    random, spaces = Random(seed), [new_space("noted"), new_space("plain")]
    rows, shift = [new_row(random) for _ in range(60)], 0

    def on_both(action):
        shutil.rmtree(spaces[1].path / ".rowcall/lines", ignore_errors=True)
        seen = [
            (
                [[batch.get(name) for name in REPORTED] for batch in action(space)["batches"]],
                *(sorted(space.rows(query), key=repr) for query in STATE),
            )
            for space in spaces
        ]
        assert seen[0] == seen[1]

    def deliver(name, lines):
        for space in spaces:
            declare(space, shift, **options)
            space.write(f"inbox/{name}.csv", "\n".join([HEADER, *lines, ""]))
        on_both(lambda space: space.ingest())

    for day in range(2, 2 + 2 * NIGHTS, 2):
        deliver(f"full_2026-03-{day:02}", rows := edited(rows, random))
        earlier, luck = f"2026-03-{random.randint(max(day - 3, 1), day + 1):02}", random.random()
        if luck < 0.45:
            deliver(f"other_{earlier}", [new_row(random) for _ in range(4)] + [random.choice(rows).replace(",N", ",X")])
        elif luck < 0.6:
            shift = random.choice([0, 1])
            for space in spaces:
                declare(space, shift, **options)
            on_both(lambda space, first=earlier: space.backfill("full", "2026-02-01", first))
    assert sum(passed_over(caplog)) > 40


def export(count, **changed):
    return "id,v\n" + "".join(f"k{index},{changed.get(f'k{index}', index)}\n" for index in range(count))


@pytest.mark.slow
def test_a_line_that_was_passed_over_still_outranks_a_late_file(either, caplog):
    caplog.set_level(logging.DEBUG, "rowcall")
    either.table({"id": "string", "v": "int"}, path="inbox/{date}.csv")
    either.load(export(30), "2026-03-01.csv")
    assert either.counts(export(30, k9=0), "2026-03-03.csv") == {"read": 30, "unchanged": 29, "updated": 1}
    assert passed_over(caplog) == [23]
    assert either.why("t", "k7")["last_seen_in"] == "inbox/2026-03-03.csv"
    assert either.counts("id,v\nk7,70\n", "2026-03-02.csv") == {"read": 1, "stale": 1}
    assert either.erase("t", "k7")["files"] == [f"inbox/2026-03-0{day}.csv" for day in (1, 2, 3)]
    assert not (either.path / ".rowcall/lines").exists()
    assert either.counts(export(30), "2026-03-04.csv") == {"read": 30, "filtered": 1, "unchanged": 28, "updated": 1}


@pytest.mark.parametrize(
    "template",
    [
        "{{ msg.source_file }}",
        "{% assign k = 'source_' | append: 'file' %}{{ msg[k] }}",
        "{% assign m = msg %}{{ m.source_file }}",
        "{{ '' | now }}",
        "{{ '' | uuid }}",
        "{{ 'now' | date: '%s %f' }}",
    ],
)
def test_a_template_that_reads_its_batch_is_run_on_every_line(space, template):
    space.dataset("t", {"id": "string", "v": "string"})
    space.mapping("m", "t", {"id": "{{ msg.id }}", "v": template})
    space.source("m")
    space.load(export(20), "a.csv")
    assert space.counts(export(20), "b.csv") == {"read": 20, "updated": 20}


@pytest.mark.parametrize(
    ("template", "options", "spared"),
    [
        ("{{ msg.born | date: '%Y' }}", {}, [13]),
        ("{{ msg.born | age }}", {"occurred_at": "at"}, [13]),
        ("{{ msg.born | age }}", {}, []),
        ("{{ msg.born | replace: '1990-01-09', 'now' | date: '%Y' }}", {}, []),
    ],
)
def test_a_filter_that_could_read_its_batch_spares_lines_unless_it_does(space, caplog, template, options, spared):
    caplog.set_level(logging.DEBUG, "rowcall")
    space.dataset("t", {"id": "string", "v": "string"})
    space.mapping("m", "t", {"id": "{{ msg.id }}", "v": template})
    space.source("m", **options)
    rows = "id,born,at\n" + "".join(f"k{day},1990-01-{day:02},2026-03-01\n" for day in range(1, 20))
    space.load(rows, "a.csv")
    assert space.counts(rows, "b.csv") == {"read": 19, "unchanged": 19}
    assert passed_over(caplog) == spared


def test_a_line_with_no_time_of_its_own_is_filtered_as_of_each_file(space):
    space.dataset("t", {"id": "string"})
    young = "{% assign years = msg.born | age %}{% if years < 18 %}young{% endif %}"
    space.mapping("m", "t", {"id": "{{ msg.id }}"}, filter_template=young)
    space.source("m", path="inbox/{date}.csv", occurred_at="at")
    rows = "id,born,at\nc,2020-01-01,2026-01-01\nx,2008-03-02,\n"
    rows += "".join(f"k{index},1990-01-01,2026-01-01\n" for index in range(20))
    assert space.counts(rows, "2026-03-01.csv") == {"read": 22, "filtered": 2, "created": 20}
    assert space.counts(rows, "2026-03-03.csv") == {"read": 22, "filtered": 1, "rejected": 1, "unchanged": 20}


@pytest.mark.usefixtures("small_blocks")
def test_lines_are_found_across_blocks_and_pages_in_any_order(space, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG, "rowcall")
    for module in ("connectors.warehouse.stores.ledger", "tasks.line_cache.repeated"):
        monkeypatch.setattr(f"rowcall.{module}.MOST_ENTRIES", 300)
    monkeypatch.setattr("rowcall.tasks.history.dataset._LATE_AT_ONCE", 400)
    space.table({"id": "string", "v": "int"}, path="inbox/{date}.csv")

    def night(day, **changed):
        header, *lines = export(1_500, **changed).splitlines(keepends=True)
        Random(day).shuffle(lines)
        lines = [*lines[:700], "k3,3\n", *lines[700:]]
        return space.counts("".join([header, *lines]), f"2026-03-0{day}.csv"), lines.index("k1200,1200\n") + 2

    night(1)
    assert night(3, k9=0)[0] == {"read": 1_501, "updated": 1, "unchanged": 1_500}
    counts, line = night(2, k9=0, k8=0)
    assert counts == {"read": 1_501, "stale": 1_501}
    assert space.rows("select id, v, day(_valid_from) from t_history where id in ('k8', 'k9') order by 1, 3") == [
        *[("k8", 8, 1), ("k8", 0, 2), ("k8", 8, 3)],
        *[("k9", 9, 1), ("k9", 0, 2)],
    ]
    assert [count > 1_480 for count in passed_over(caplog)] == [True, True]
    space.revert(space.batches()[0]["batch_id"])
    assert space.rows("select day(_valid_from), _line from t_history where id = 'k1200'") == [(2, line)]


def test_a_cache_that_does_not_fit_in_memory_is_done_without(space, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG, "rowcall")
    monkeypatch.setattr("rowcall.connectors.workspace_files.line_cache._MEMORY_PER_BYTE", 2**50)
    space.table({"id": "string", "v": "int"})
    space.load(export(20), "a.csv")
    assert space.counts(export(20, k3=0), "b.csv") == {"read": 20, "unchanged": 19, "updated": 1}
    assert passed_over(caplog) == []


def test_a_changed_template_is_run_on_every_line(space):
    space.dataset("t", {"id": "string", "v": "string"})
    space.source("m")
    for name, template in (("a.csv", "{{ msg.v }}"), ("b.csv", "{{ msg.v }}!")):
        space.mapping("m", "t", {"id": "{{ msg.id }}", "v": template})
        counts = space.counts(export(20), name)
    assert counts == {"read": 20, "updated": 20}


def test_damaged_notes_are_done_without(space):
    space.table({"id": "string", "v": "int"})
    space.load(export(20), "a.csv")
    (page,) = (space.path / ".rowcall/lines").rglob("*.arrow")
    page.write_bytes(page.read_bytes()[:100])
    assert space.counts(export(20, k3=0), "b.csv") == {"read": 20, "unchanged": 19, "updated": 1}


def test_a_decimal_comma_in_a_repeated_line_still_puts_a_dot_in_doubt(space, monkeypatch):
    monkeypatch.setattr("rowcall.connectors.readers.csv.header.SAMPLE_CHARACTERS", 60)
    space.table({"id": "string", "v": {"type": "decimal", "precision": 9, "scale": 3}})
    space.load(export(40, k20='"12,50"'), "a.csv")
    space.load(export(40, k20='"12,50"', k25="1.234"), "b.csv")
    assert space.rejected("line", "code") == [(27, "ambiguous_number")]


def test_a_key_that_only_repeated_lines_have_is_still_guarded(space):
    def lines(rows):
        return "".join(json.dumps(row) + "\n" for row in rows)

    space.table({"id": "string", "v": "int"})
    rows = [{"id": f"k{index}", "v": index} for index in range(20)]
    space.load(lines([*rows, {"id": "odd"}]), "a.jsonl")
    assert space.counts(lines(rows), "b.jsonl") == {"read": 20, "unchanged": 20}
    assert "missing_column" in space.refusal(lines({"id": row["id"], "w": 1} for row in rows), "c.jsonl")


def test_a_repeated_line_is_rejected_once_its_first_identifier_is_shared(new_space):
    def load(space):
        space.dataset("t", {"id": "string"})
        space.mapping("m", "t", {"id": "{{ msg.id }}"}, mdm_input_config=subject("person", "member"))
        space.source("m")
        old = "id,person,member\n" + "".join(f"k{index},,m{index}\n" for index in range(20))
        space.load(old, "a.csv")
        if space.path.name == "plain":
            shutil.rmtree(space.path / ".rowcall/lines")
        return space.counts(old + "x,p1,m5\ny,p2,m5\n", "b.csv")

    assert (
        load(new_space("noted"))
        == load(new_space("plain"))
        == {"read": 22, "rejected": 1, "created": 2, "unchanged": 19}
    )


def test_a_file_that_was_refused_at_first_stays_behind_the_one_that_came_after(space):
    space.table({"id": "string", "v": "int"}, path="inbox/*_{date}.csv", max_rejected=0)
    space.refusal(export(20, k5=555, k9="x"), "a_2026-03-01.csv")
    space.load(export(20), "b_2026-03-01.csv")
    (batch,) = space.ingest(force=True)["batches"]
    assert nonzero(batch["mappings"]["t"]) == {"read": 20, "rejected": 1, "stale": 19}
