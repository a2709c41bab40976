"""What a row comes to does not depend on where it stands in its file, nor on where the blocks part."""

import csv
import io
import json
import random
import re
from decimal import Decimal

import duckdb
import polars as pl
import pytest

from tests.support.space import Space

AMOUNTS = {"id": "string", "note": "string", "v": {"type": "decimal", "precision": 12, "scale": 3}}
FILLER = [(f"f{n}", "plain", "1") for n in range(600)]


def as_csv(rows, delimiter=",", header=tuple(AMOUNTS)):
    csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator="\n").writerows([header, *rows])
    return text.getvalue()


def as_json_lines(rows):
    return "".join(json.dumps(dict(zip(AMOUNTS, row, strict=True)), ensure_ascii=False) + "\n" for row in rows)


def as_parquet(rows):
    pl.DataFrame(rows, schema=list(AMOUNTS), orient="row").write_parquet(content := io.BytesIO())
    return content.getvalue()


WRITERS = {
    "f.csv": as_csv,
    "f.tsv": lambda rows: as_csv(rows, "\t"),
    "f.jsonl": as_json_lines,
    "f.json": lambda rows: "[" + as_json_lines(rows).strip().replace("\n", ",") + "]",
    "f.parquet": as_parquet,
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("template", ["{{ msg.v }}", "{{ msg.v | times: 2 }}"])
def test_a_decimal_comma_anywhere_puts_every_dot_in_doubt(space, small_blocks, name, template):
    space.dataset("t", AMOUNTS)
    space.mapping("m", "t", {"id": "{{ msg.id }}", "v": template})
    space.source("m")
    assert space.counts(WRITERS[name]([("a", "", "1.234"), *FILLER, ("z", "12,50", "1")]), name)["rejected"] == 1
    space.replay()
    ((message,),) = space.rejected("message")
    assert "`decimal_mark`" in message
    assert space.column("select count(*) from t where id = 'a'") == [0]


def test_a_line_that_the_last_file_had_is_read_again_beside_a_decimal_comma(space, noted_lines):
    space.table(AMOUNTS)
    space.load(as_csv([*FILLER[:20], ("a", "", "1.234"), *FILLER[20:]]))
    counts = space.counts(as_csv([*FILLER[:20], ("a", "", "1.234"), *FILLER[20:], ("z", "", "12,50")]))
    assert counts == {"read": 602, "unchanged": 600, "created": 1, "rejected": 1}


def test_a_code_in_a_formula_is_read_wherever_it_first_shows(space):
    space.table(AMOUNTS)
    space.load(as_csv(FILLER) + '="00501",,\n')
    assert space.column("select min(id) from t") == ["00501"]


@pytest.mark.parametrize("is_first", [True, False])
def test_one_stray_byte_costs_one_line_of_utf8(space, is_first):
    rows = as_csv([*((f"a{n}", "plain", "1") for n in range(15_000)), *((f"u{n}", "Zoë", "1") for n in range(1_000))])
    header, _, body = rows.encode().partition(b"\n")
    space.table(AMOUNTS)
    space.load(header + b"\n" + (b"x,caf\xe9,1\n" + body if is_first else body + b"x,caf\xe9,1\n"))
    assert space.rejected("code") == [("undecodable",)]
    assert space.column("select distinct note from t order by 1") == ["Zoë", "plain"]


def test_a_line_of_utf8_among_windows_1252_is_rejected(space):
    space.table(AMOUNTS)
    space.load(as_csv([(n, "Müller", 1) for n in range(9)]).encode("cp1252") + "x,Zoë,1\n".encode())
    assert space.rejected() == [(11, "undecodable")]
    assert space.column("select distinct note from t") == ["Müller"]


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("1254", ["Ayşe Yılmaz", "Çağrı Doğan"]),  # noqa: RUF001
        ("1250", ["Jiří Dvořák", "Tomáš Černý"]),
        ("1250", ["Łukasz Wałęsa", "Michał Wiśniewski"]),
    ],
)
def test_other_letters_that_pass_for_western_ones_are_refused_with_the_likely_encoding(space, encoding, names):
    content = as_csv([*FILLER, *((n, name, 1) for n, name in enumerate(names))]).encode(f"cp{encoding}")
    space.table(AMOUNTS)
    assert f"windows-{encoding} than windows-1252. Set `encoding`" in space.refusal(content)
    space.source("t", encoding=f"windows-{encoding}")
    space.ingest()
    assert space.column("select note from t where note != 'plain' order by id") == names


@pytest.mark.parametrize(
    "names", [["BÄCKEREI MÜLLER", "STADTWERKE MÜNCHEN", "JOSÉ MUÑOZ"], ["Hélène", "Muñoz", "Peña", "André"]]
)
def test_western_names_need_no_encoding(space, names):
    space.table(AMOUNTS)
    space.load(as_csv([(n, name, 1) for n, name in enumerate(names)]).encode("cp1252"))
    assert space.column("select note from t order by id") == names


NOTES = ["", "plain", "a, b", 'say "hi"', "two\nlines", "Zoë", "semi;colon", '="007"', " padded", "Total"]
NUMBERS = ["", "1", "2.5", "1.234", "1,234", "x", "1e3"]


def outcomes(space, name, content):
    """Each row's values or the code of its rejection, by its id."""
    space.table(AMOUNTS)
    batch = space.load(content, name)
    # In one query, as `space.rejection` would open the warehouse for each of some hundred.
    with duckdb.connect(space.path / ".rowcall/warehouse.duckdb", read_only=True) as warehouse:
        codes = warehouse.sql("select original, code from rowcall.rejections order by all").fetchall()
    assert len(codes) == batch["mappings"]["t"]["rejected"]
    return batch["mappings"], batch["warnings"], space.rows("select id, note, v from t order by id"), codes


def test_a_row_of_several_lines_with_a_cell_too_many_is_one_rejection(space):
    space.table(AMOUNTS)
    assert space.counts('id,note,v\na,"two\nlines",1,\nb,,2\nc,,3\n') == {"read": 3, "rejected": 1, "created": 2}


def odd_lines(chance, delimiter):
    """Rows of every kind that has been read one way or another for its neighbours' sake."""
    rows = [(f"k{n}", chance.choice(NOTES), chance.choice(NUMBERS)) for n in range(chance.choice([12, 260]))]
    rows += [("comma", "12,50", "1")] * chance.randrange(2) + [("Total", "", "5")]
    trailing, padded = chance.choice([0, 0.1, 0.5, 0.9]), chance.choice([0, 0, 0.5, 0.95])
    lines = []
    for row in rows:
        line = as_csv([], delimiter, row)[:-1] + delimiter * (chance.random() < trailing)
        is_padded = '"' not in line and chance.random() < padded
        lines.append(line.replace(delimiter, delimiter + " ") if is_padded else line)
    return [*lines, "short", delimiter.join(["shifted", "a", "1", "b"])]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 60))])
def test_shuffled_rows_in_other_blocks_come_to_the_same(tmp_path, monkeypatch, seed):
    chance = random.Random(seed)
    name, encoding = chance.choice(["f.csv", "f.csv", "f.tsv", "f.jsonl"]), chance.choice(["utf-8", "cp1252"])
    delimiter = "\t" if name == "f.tsv" else ","
    if name == "f.jsonl":
        rows = [(f"k{n}", chance.choice([*NOTES, "12,50"]), chance.choice(NUMBERS)) for n in range(20)]
        header, lines = [], [*as_json_lines(rows).splitlines(), '{"id": ']
    else:
        header, lines = [delimiter.join(AMOUNTS)], odd_lines(chance, delimiter)
    lines = [line.encode(encoding) for line in lines] + [b"stray,caf\xe9,1".replace(b",", delimiter.encode())]
    results = []
    for size in (2**20, chance.randrange(20, 200) * len(lines) // 12, chance.randrange(200, 900) * len(lines) // 48):
        monkeypatch.setattr("rowcall.connectors.readers.block.BLOCK_BYTES", size)
        chance.shuffle(lines)
        content = b"".join(line + b"\n" for line in [*map(str.encode, header), *lines])
        results.append(outcomes(Space(tmp_path / str(len(results))), name, content))
    assert results[0][2]
    assert results[1] == results[0]
    assert results[2] == results[0]


def messy_table(chance):
    """A table as people make them, in which each value is unique so that it can be traced."""
    serial = iter(range(1_000, 100_000))

    def word():
        return "".join(chr(ord("a") + int(digit)) for digit in str(next(serial)))

    kinds = [
        word,
        lambda: str(next(serial)),
        lambda: f"{next(serial)}.25",
        lambda: f"K{next(serial)}",
        lambda: f"{word()} {word()}",
    ]
    columns = [kinds[3], *chance.choices(kinds, k=chance.randint(2, 5))]
    header = ["id", *(chance.choice(["", "qty", f"name_{word()}", f"name_{word()}"]) for _ in columns[1:])]
    rows = [
        [make() if not at or chance.random() < 0.9 else "" for at, make in enumerate(columns)]
        for _ in range(chance.randint(4, 12))
    ]
    blanks = [""] * (len(columns) - 1)
    odd_rows = [
        [f"{word()} Total", *blanks[1:], str(next(serial))],
        [f"Note {word()}", *blanks],
        [word()],
        [*rows[0][:0], *(word() for _ in columns), word()],
        ["", *blanks],
    ]
    for row in chance.sample(odd_rows, chance.randint(0, 3)):
        rows.insert(chance.randint(2, len(rows)), row)
    above = chance.sample([[f"Report {word()}"], [f"Printed {word()}", word(), *blanks[1:]], []], chance.randint(0, 3))
    under = [["", *(f"({word()})" for _ in blanks)]] * chance.randrange(2)
    below = chance.choice([[], [[], [f"Source {word()}", *blanks]]])
    return [*above, header, *under, *rows, *below], len(above) + 1


@pytest.mark.parametrize("seed", [*range(8), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(8, 120))])
def test_each_value_of_a_drafted_file_is_accounted_for(tmp_path, seed):
    chance = random.Random(seed)
    table, header_line = messy_table(chance)
    sample = tmp_path / "f.csv"
    sample.write_text(as_csv(table[1:], chance.choice(",;\t"), table[0]))
    space = Space(tmp_path / "space")
    code, drafted = space.json("init", "--from", sample)
    if code:
        assert "`--header-row`" in drafted["errors"][0]["message"]
        _, drafted = space.json("init", "--from", sample, "--header-row", header_line)
    header_line = int(re.fullmatch(r"Header: line (\d+)\.", drafted["guesses"][0])[1])
    (batch,) = space.ingest()["batches"]
    history = space.sql("select * from f_history")
    landed = {
        row["_line"]: {
            str(value.normalize() + 0) if isinstance(value, Decimal) else str(value) for value in row.values()
        }
        for row in history.to_dicts()
    }
    rejected = {each["line"] for each in space.rejections()}
    assert all(set(filter(None, table[line - 1])) <= values for line, values in landed.items())
    others = {
        line: row for line, row in enumerate(table, 1) if any(row) and line not in {*landed, *rejected, header_line}
    }
    warned = {
        line
        for warning in batch["warnings"]
        for first, last in re.findall(r"\(lines? (\d+)(?: to (\d+))?\)", warning["message"])
        for line in range(int(first), int(last or first) + 1)
    }
    assert sum(bool(cell) for line in warned for cell in table[line - 1]) == sum(
        warning["count"] for warning in batch["warnings"]
    )
    assert len(others.keys() - warned) == batch["mappings"]["load_f"]["filtered"]
    # What the filter takes is a note or totals, never a record.
    assert [row for line, row in others.items() if line not in warned and row[0].startswith("K")] == []


def test_commas_in_cells_of_several_lines_do_not_make_the_file_padded(space):
    space.table({"id": "string", "note": "string"})
    note = "Seen today\nno fever, no cough\nsleeps well, eats well\nback in May, or sooner\nall done"
    assert space.counts(f'id,note\nAnn Lee,"{note}"\nBo Chen,"{note}"\n') == {"read": 2, "created": 2}
    assert space.column("select note from t") == [note, note]


def test_a_cell_of_several_lines_does_not_hide_that_the_file_is_padded(space):
    space.dataset("t", {"id": "string", "name": "string"})
    space.mapping("m", "t", {"id": "{{ msg.id }}", "name": "<{{ msg.name }}>"})
    space.source("m")
    space.load('id, name, note\n1, Ann, "x"\n2, Bo, "a,b\nc,d,e"\n3, Cy, "x"\n')
    assert space.column("select name from t order by id") == ["<Ann>", "<Bo>", "<Cy>"]
