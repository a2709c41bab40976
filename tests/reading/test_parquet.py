"""Parquet as Spark, DuckDB and Arrow write it: each value arrives as itself, or is rejected."""

import io
import json
import os
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.space import Space

ID = "6ecb46fa-24ba-4b5d-93ee-b8b6c6b97655"
FROM_DUCKDB = {
    f"uuid '{ID}'": ID,
    f"[{{'id': uuid '{ID}', 'raw': 'ab'::blob}}, null]": [{"id": ID, "raw": "YWI="}, None],
    "interval '14 months 3 days 4.5 seconds'": "P14M3DT4.5S",
    "[interval '0 days', interval '100 seconds', null]": ["P0M0DT0S", "P0M0DT100S", None],
    "['inf', '-inf', 'nan', '0.1', null]::double[]": ["Infinity", "-Infinity", "NaN", "0.1", None],
    "['infinity', '-infinity', '9999-12-31', '0001-01-01', '5881580-07-10']::date[]": [
        *("infinity", "-infinity", "9999-12-31", "0001-01-01", "5881580-07-10")
    ],
    "['infinity', '2026-03-01 10:00:00.12']::timestamp[]": ["infinity", "2026-03-01 10:00:00.120"],
    "['-infinity', '2026-03-01 10:00:00Z']::timestamptz[]": ["-infinity", "2026-03-01T10:00:00+00:00"],
    "['24:00:00', '10:00:00.5', null]::time[]": ["24:00:00", "10:00:00.500", None],
    "'2026-03-01 10:00:00.123456789'::timestamp_ns": "2026-03-01 10:00:00.123456789",
    "map {1: 'a', 2: null}": {"1": "a", "2": None},
    "map {date '2026-03-01': map {true: 'ab'::blob}}": {"2026-03-01": {"true": "YWI="}},
    "map {{'a': 'x\"'}: [1.5::double]}": {'{"a":"x\\""}': ["1.5"]},
    "[map {'a': 1}, null, map {}, map {'b': 2}]": [{"a": "1"}, None, {}, {"b": "2"}],
    "[[1], null, [], [2, null]]": [["1"], None, [], ["2", None]],
    "[1, 2]::int[2]": ["1", "2"],
    "18446744073709551615::ubigint": "18446744073709551615",
    "'{\"a\": 1}'::json": '{"a": 1}',
    "'b'::enum('a', 'b')": "b",
    "'101'::bit": "101",
}
FROM_ARROW = {
    "decimal256": (
        pa.array([Decimal("1" * 50 + ".5"), Decimal("1e-10"), 0, None], pa.decimal256(76, 10)),
        ["1" * 50 + ".5000000000", "0.0000000001", "0.0000000000", None],
    ),
    "fixed offset": (pa.array([1, None], pa.timestamp("ms", "+05:30")), ["1970-01-01T05:30:00.001+05:30", None]),
    "offset to the west": (pa.array([0], pa.timestamp("us", "-03:30")), ["1969-12-31T20:30:00-03:30"]),
    "unknown zone": (pa.array([0], pa.timestamp("us", "tzlocal()")), ["1970-01-01T00:00:00+00:00"]),
    "before standard time": (
        pa.array([datetime(1800, 1, 1), datetime(2026, 1, 1)], pa.timestamp("us", "America/New_York")),
        ["1800-01-01T00:00:00+00:00", "2025-12-31T19:00:00-05:00"],
    ),
    "last hour": (
        pa.array([datetime(9999, 12, 31, 23)], pa.timestamp("us", "Asia/Tokyo")),
        ["9999-12-31T23:00:00+00:00"],
    ),
    "nanoseconds": (pa.array([1, 0], pa.time64("ns")), ["00:00:00.000000001", "00:00:00"]),
    "half floats": (pa.array([1.5, float("inf")], pa.float16()), ["1.5", "Infinity"]),
    "list view": (pa.array([[b"a"], None], pa.list_view(pa.binary())), [["YQ=="], None]),
    "dictionary": (pa.array([b"a", None, b"a"]).dictionary_encode(), ["YQ==", None, "YQ=="]),
    "null struct": (pa.array([{"a": b"a"}, None, {"a": None}]), [{"a": "YQ=="}, None, {"a": None}]),
    "nothing": (pa.array([None, None]), [None, None]),
}
# A stored row is known by its text, so another spelling of these would turn each into an update.
SPELLINGS = [
    (pa.array([0.1], pa.float32()), "0.1"),
    (pa.array([5.0]), "5.0"),
    (pa.array([1e21]), "1e+21"),
    (pa.array([Decimal("1e-8")], pa.decimal128(20, 10)), "0.0000000100"),
    (pa.array([1500], pa.timestamp("ms")), '"1970-01-01 00:00:01.500"'),
    (pa.array([0], pa.timestamp("us", "+01:00")), '"1970-01-01T01:00:00+01:00"'),
    (pa.array([0], pa.timestamp("ns", "Europe/Paris")), '"1970-01-01T01:00:00+01:00"'),
    (pa.array([1500], pa.time32("ms")), '"00:00:01.500"'),
    (pa.array([-1500], pa.duration("ms")), '"-PT1.5S"'),
    (pa.array([b"\xff"]), '"/w=="'),
    (pa.array(['é"\n}']), '"é\\"\\n}"'),
    (pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())), '{"a":1}'),
    (pa.array([{"a": [True, None], "b": date(2026, 3, 1)}]), '{"a":[true,null],"b":"2026-03-01"}'),
]


def parquet(columns, **options):
    pq.write_table(pa.table(columns), buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def exported(query, folder):
    duckdb.connect().sql(query).write_parquet(str(path := folder / "export.parquet"))
    return path.read_bytes()


def whole_rows(space, files):
    """Loads the files, and gives each one's rows as a template sees them, with numbers as their digits."""
    space.dataset("t", {"cells": "json"}, key=None)
    space.mapping("m", "t", '{"cells": {{ msg | to_json }}}')
    space.source("m")
    for name, content in files.items():
        space.write(f"inbox/{name}.parquet", content)
    assert [batch.get("errors") for batch in space.ingest()["batches"]] == [None] * len(files)
    rows = {name: [] for name in files}
    for key, cells in space.rows("select natural_key, cells from t_history order by _line"):
        name = key.removeprefix("inbox/").partition(".")[0]
        rows[name].append(json.loads(cells, parse_int=str, parse_float=str))
    return rows


def test_the_types_that_duckdb_writes(space, tmp_path):
    columns = ", ".join(f"{value} as c{index}" for index, value in enumerate(FROM_DUCKDB))
    (row,) = whole_rows(space, {"a": exported(f"select {columns}", tmp_path)})["a"]
    assert dict(zip(FROM_DUCKDB, row.values(), strict=True)) == FROM_DUCKDB


def test_no_extreme_value_of_any_duckdb_type_becomes_null(space, tmp_path):
    # Left out: a text with NUL, which is rejected; arrays with nulls, which are refused; what DuckDB cannot write.
    left_out = "varchar|(.*_of_)?fixed_.*|empty_struct"
    query = f"select columns(lambda name: name not similar to '{left_out}') from test_all_types()"
    least, greatest, nulls = whole_rows(space, {"a": exported(query, tmp_path)})["a"]
    assert len(least) > 40
    assert [name for row in (least, greatest) for name, value in row.items() if value is None] == []
    assert set(nulls.values()) == {None}


@pytest.mark.parametrize("name", FROM_ARROW)
def test_the_types_that_arrow_writes(space, name):
    array, expected = FROM_ARROW[name]
    assert [row["v"] for row in whole_rows(space, {"a": parquet({"v": array})})["a"]] == expected


def test_repeated_and_empty_names_become_stable_ones(space):
    twins = pa.StructArray.from_arrays([["d"], ["e"]], ["x", "x"])
    table = pa.table([["a"], ["b"], ["c"], twins], names=["qty", "qty", "", "inner"])
    assert whole_rows(space, {"a": parquet(table)})["a"] == [
        {"qty": "a", "qty_2": "b", "column_3": "c", "inner": {"x": "d", "x_2": "e"}}
    ]


def test_values_keep_their_spelling(space):
    space.table({"id": "int"})
    space.load(parquet({"id": ["x"]} | {f"c{index}": array for index, (array, _) in enumerate(SPELLINGS)}), "a.parquet")
    members = "".join(f',"c{index}":{text}' for index, (_, text) in enumerate(SPELLINGS))
    assert space.rejection("R1")["original"] == '{"id":"x"' + members + "}"


def test_sparks_timestamps_are_instants_in_any_year(space):
    moments = [
        datetime(2026, 3, 1, 12, 0, 0, 1, UTC),
        datetime(9999, 12, 31, tzinfo=UTC),
        datetime(1, 1, 2, tzinfo=UTC),
    ]
    space.settings(timezone="America/New_York")
    space.table({"id": "int", "seen": "timestamp"})
    columns = {"id": range(4), "seen": [*moments, None]}
    space.load(parquet(columns, use_deprecated_int96_timestamps=True, store_schema=False), "a.parquet")
    assert space.column("select seen from t order by id") == [*moments, None]


def test_int96_keeps_its_nanoseconds_inside_lists_and_maps(space):
    kind = pa.map_(pa.string(), pa.list_(pa.timestamp("ns")))
    columns = {"a": [{"x": 1, "y": 2}], "v": pa.array([[("k", [-1, 1_000, None])]], kind)}
    (row,) = whole_rows(space, {"a": parquet(columns, use_deprecated_int96_timestamps=True)})["a"]
    assert row["v"] == {"k": ["1969-12-31T23:59:59.999999999+00:00", "1970-01-01T00:00:00.000001+00:00", None]}


def test_a_value_that_no_field_can_hold_rejects_only_its_row(space, tmp_path):
    space.table({"id": "uuid", "n": "double", "day": "date", "seen": "timestamp", "clock": "time"})
    query = f"""select uuid '{ID}' id, a::double n, b::date "day", c::timestamp seen, d::time clock from (values
        ('inf', null, null, null), ('nan', null, null, null), (null, 'infinity', null, null),
        (null, '12026-03-01', null, null), (null, null, '290000-01-01', null), (null, null, null, '24:00:00'),
        ('1.5', '9999-12-31', null, null)) t(a, b, c, d)"""
    space.load(exported(query, tmp_path), "a.parquet")
    assert space.rejected("code") == [
        (f"invalid_{kind}",) for kind in ("double", "double", "date", "date", "timestamp", "time")
    ]
    assert space.rows('select id::text, n, "day" from t') == [(ID, 1.5, date(9999, 12, 31))]


def test_nan_is_empty_where_the_source_says_so(space):
    space.table({"id": "int", "n": "double"}, null_values=["NaN"])
    space.load(parquet({"id": [1, 2], "n": [float("nan"), 0.5]}), "a.parquet")
    assert space.column("select n from t order by id") == [None, 0.5]


def test_rows_keep_their_values_and_numbers_across_groups_and_blocks(space, monkeypatch):
    monkeypatch.setattr("rowcall.connectors.readers.parquet.file.BLOCK_BYTES", 9_000)
    rows = [{"n": str(n), "tags": [f"t{n}"] * (n % 3), "by": {str(n): None} if n % 5 else None} for n in range(700)]
    schema = pa.schema(
        {
            "n": pa.dictionary(pa.int16(), pa.string()),
            "tags": pa.list_(pa.dictionary(pa.int16(), pa.string())),
            "by": pa.map_(pa.string(), pa.binary()),
        }
    )
    assert whole_rows(space, {"a": parquet(pa.Table.from_pylist(rows, schema), row_group_size=300)})["a"] == rows
    assert space.column("select _line from t_history order by 1") == list(range(1, 701))


def test_a_column_that_cannot_be_read_is_named_with_its_cause(space, tmp_path):
    space.table({"id": "int"})
    pl.DataFrame({"id": pl.Series([1], dtype=pl.Int128)}).write_parquet(wide := io.BytesIO())
    causes = {
        "`v` is a VARIANT": exported("select 1 id, {'a': 1}::variant v", tmp_path),
        "fixed-size array": exported("select 1 id, unnest([[1, 2], null])::int[2] v", tmp_path),
        "`v` is marked as text": parquet({"id": [1], "v": pa.array([b"\xff"]).view(pa.string())}),
        "more than 64 bits": wide.getvalue(),
    }
    for number, (cause, content) in enumerate(causes.items()):
        assert cause in space.refusal(content, f"{number}.parquet")


@pytest.mark.slow
def test_a_repeated_long_text_takes_no_more_memory_than_as_csv(tmp_path):
    def peak_memory(name, write):
        space = Space(tmp_path / name)
        space.table({"id": "int", "note": "string"})
        write(space.write(f"inbox/{name}", ""))
        # A dry run, since the peak of a whole one comes with the outputs, which are the same for both.
        with space.process("ingest", "--dry-run") as process:
            _, status, usage = os.wait4(process.pid, 0)
            assert (status, process.stdout.read().count("100,000")) == (0, 2)
        return usage.ru_maxrss

    rows = duckdb.connect().sql("select range id, repeat('x', 4000) note from range(100_000)")
    as_parquet = peak_memory("a.parquet", lambda path: rows.write_parquet(str(path)))
    as_csv = peak_memory("a.csv", lambda path: rows.write_csv(str(path)))
    assert as_parquet < as_csv * 1.1


@pytest.mark.parametrize("options", [{}, {"decimal_mark": ","}])
def test_the_dot_of_a_decimal_column_is_never_in_doubt(space, options):
    space.table({"id": "string", "v": "decimal", "text": "string"}, **options)
    space.load(parquet({"id": ["12,50"], "v": [Decimal("1.234")], "text": [Decimal("1.500")]}), "f.parquet")
    assert space.rows("select v, text from t") == [(Decimal("1.234"), "1.500")]
