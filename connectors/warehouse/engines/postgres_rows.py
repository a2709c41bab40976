"""Encodes rows for Postgres' binary COPY, which the server takes in 2.6 times faster than CSV.

The server checks only each value's length, so every value is first cast to its column's type. The library pgpq is no
substitute: its versions that encode decimals have no wheel for Linux on Arm.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from rowcall.connectors.warehouse.sqltypes import JSONB, dtype_of

_HEADER, _TRAILER, _NULL = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff", b"\xff\xff\xff\xff"
_DAYS_TO_2000 = 10_957
_NEGATIVE = 0x4000
_JSONB_VERSION = "\x01"
_PIECE_BYTES = 4 * 2**20


def packed(table: sa.Table, rows: pl.DataFrame, constants: Mapping[str, object]) -> Iterator[Any]:
    """Yield the bytes of a binary COPY, in pieces. The columns are the frame's, and then the constants."""
    yield _HEADER
    fixed = (_cells(pl.Series([value]), table.c[name].type) for name, value in constants.items())
    tail = b"".join(part[0].as_py() for parts in fixed for part in parts)
    head = (rows.width + len(constants)).to_bytes(2)
    for piece in rows.iter_slices(int(_PIECE_BYTES * rows.height / (rows.estimated_size() + 1)) + 1):
        parts = (part for column in piece for part in _cells(column, table.c[column.name].type))
        edges = [pa.scalar(edge, pa.large_binary()) for edge in (head, tail, b"")]
        lines = pc.binary_join_element_wise(edges[0], *parts, *edges[1:])
        _, offsets, data = lines.buffers()
        yield memoryview(data)[: np.frombuffer(offsets, np.int64)[len(lines)]].cast("B")
    yield _TRAILER


def _cells(values: pl.Series, kind: sa.types.TypeEngine[Any]) -> list[Any]:
    """Encode a column, as arrays of bytes that give each row's length and value when joined."""
    values = values.cast(dtype := dtype_of(kind))
    if isinstance(kind, type(JSONB)):
        values = _JSONB_VERSION + values
    if isinstance(kind, sa.UUID):
        digits = values.fill_null("0" * 32).str.join("").item().replace("-", "")
        numbers = [np.frombuffer(bytes.fromhex(digits), "V16").reshape(values.len())]
    elif dtype in (pl.String, pl.Binary):
        data = values.cast(pl.Binary).rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
        lengths = pc.binary_length(data).fill_null(-1).to_numpy()
        return [_side_by_side(lengths.astype(">i4")), data.fill_null(b"")]
    else:
        numbers = _numbers(values.to_physical().fill_null(False if dtype == pl.Boolean else 0), dtype)
    cells = _side_by_side(np.full(values.len(), sum(part.itemsize for part in numbers), ">i4"), *numbers)
    return [pc.if_else(values.is_null().to_arrow(), _NULL, cells) if values.has_nulls() else cells]


def _numbers(stored: pl.Series, dtype: pl.DataType) -> list[np.ndarray]:
    match dtype:
        case pl.Decimal(precision=int(precision), scale=scale):
            return _numeric(stored, precision, scale)
        case pl.Date():
            stored = stored - _DAYS_TO_2000
        case pl.Datetime():
            stored = stored - _DAYS_TO_2000 * 86_400 * 10**6
        case pl.Time():
            stored = stored // 1_000
    numbers = stored.to_numpy()
    return [numbers.astype(numbers.dtype.newbyteorder(">"))]


def _numeric(units: pl.Series, precision: int, scale: int) -> list[np.ndarray]:
    """Encode decimals: the count of base-10,000 digits, the first one's weight, the sign, the scale, the digits."""
    weights = range((precision - scale - 1) // 4, -scale // 4 - 1, -1)
    size = units.abs().cast(pl.Int64 if precision <= 18 else pl.Int128)

    def ten(power: int) -> pl.Series:
        return pl.Series([10**power], dtype=size.dtype)

    powers = (scale + 4 * weight for weight in weights)
    digits = [size // ten(power) % ten(4) if power >= 0 else size % ten(4 + power) * ten(-power) for power in powers]
    numbers = (len(weights), weights[0], (units != units.abs()).to_numpy() * _NEGATIVE, scale)
    parts = (*numbers, *(digit.cast(pl.Int16).to_numpy() for digit in digits))
    return [np.broadcast_to(part, units.len()).astype(">i2") for part in parts]


def _side_by_side(*columns: np.ndarray) -> Any:
    rows = np.rec.fromarrays(columns)
    offsets = np.arange(len(rows) + 1) * rows.itemsize
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(rows.view(np.uint8))]
    return pa.Array.from_buffers(pa.large_binary(), len(rows), buffers)
