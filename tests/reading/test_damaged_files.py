"""However a file is damaged, the roll call is exact and the undamaged rows land."""

import csv
import io
import json
import tempfile

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.support.space import Space

NOTES = ["", "plain", "a, b", 'say "hi"', "two\nlines", "Zoë", "semi;colon", '5" bolt', "ends\r\n"]
ROWS = 200
DAMAGE = {
    "cut": lambda line, at: line[: max(at, 1)],
    "separator": lambda line, at: line[:at] + b"," + line[at:],
    "quote": lambda line, at: line[:at] + b'"' + line[at:],
    "open quote": lambda line, _: line.replace(b",", b',"', 1),
    "bad byte": lambda line, at: line[:at] + b"\xff" + line[at:],
    "nul": lambda line, at: line[:at] + b"\0" + line[at:],
    "lost byte": lambda line, at: line[:at] + line[at + 1 :],
}


def encoded(row, is_json, separator):
    if is_json:
        return json.dumps(row, ensure_ascii=False).encode()
    csv.writer(text := io.StringIO(), delimiter=separator).writerow(row.values())
    return text.getvalue().removesuffix("\r\n").encode()


@pytest.mark.slow
@settings(
    max_examples=30,
    deadline=None,
    derandomize=True,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    damages=st.dictionaries(
        st.integers(0, ROWS - 1), st.tuples(st.sampled_from(sorted(DAMAGE)), st.floats(0, 1)), min_size=8, max_size=40
    ),
    random=st.randoms(use_true_random=True),
    is_json=st.booleans(),
    separator=st.sampled_from(",;"),
    ending=st.sampled_from([b"\n", b"\r\n"]),
)
def test_damage_costs_only_the_damaged_rows(small_blocks, damages, random, is_json, separator, ending):
    # Two damaged neighbours can make one valid row with a cell of two lines, which no reader can tell.
    damages = {index: damage for index, damage in damages.items() if index - 1 not in damages}
    text, intact = b"" if is_json else f"id{separator}note{separator}n{separator}tail".encode() + ending, {}
    for index in range(ROWS):
        notes = [note for note in NOTES if index not in damages or "\n" not in note]
        row = {"id": f"k{index}", "note": random.choice(notes), "n": index, "tail": random.choice(notes)}
        line = encoded(row, is_json, separator)
        if index in damages:
            kind, share = damages[index]
            line = DAMAGE[kind](line, int(share * (len(line) - 1)))
        else:
            intact[text.count(b"\n") + 1] = (row["id"], row["note"], index, row["tail"])
        text += line + ending
    with tempfile.TemporaryDirectory() as folder:
        space = Space(folder)
        space.table({"id": "string", "note": "string", "n": "int", "tail": "string"}, key=None)
        counts = space.counts(text, "f.jsonl" if is_json else "f.csv")
        landed = {
            line: tuple(rest)
            for line, *rest in space.rows("select _line, id, coalesce(note, ''), n, coalesce(tail, '') from t_history")
        }
        rejected = {line for (line,) in space.rejected("line")}
    assert {line: landed.get(line) for line in intact} == intact, text
    assert counts["read"] == ROWS == len(landed.keys() | rejected) == counts["created"] + counts.get("rejected", 0)
