"""How field types, SQL types and Polars types correspond."""

from collections.abc import Iterable
from typing import Any

import polars as pl
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from rowcall.contracts.definitions.field import Field

SqlType = sa.types.TypeEngine[Any]
TIMESTAMP = sa.DateTime(timezone=True)
UUID = sa.UUID(as_uuid=False)
# Not JSONB, which would reorder keys and so give the two warehouses different outputs.
JSON = sa.JSON(none_as_null=True)
JSONB = postgresql.JSONB(none_as_null=True)
"""For payloads on Postgres, which are read only member by member."""

_BY_FIELD_TYPE: dict[str, SqlType] = {
    "int": sa.Integer(),
    "long": sa.BigInteger(),
    "double": sa.Double(),
    "boolean": sa.Boolean(),
    "date": sa.Date(),
    "time": sa.Time(),
    "timestamp": TIMESTAMP,
    "uuid": UUID,
    "entity": UUID,
    "json": JSON,
}
_DTYPES: dict[type, pl.DataType] = {
    sa.BigInteger: pl.Int64(),
    sa.Integer: pl.Int32(),
    sa.Double: pl.Float64(),
    sa.Boolean: pl.Boolean(),
    sa.DateTime: pl.Datetime("us", "UTC"),
    sa.Date: pl.Date(),
    sa.Time: pl.Time(),
    sa.LargeBinary: pl.Binary(),
}


def sql_type(field: Field) -> SqlType:
    return sa.Numeric(*field.digits) if field.type == "decimal" else _BY_FIELD_TYPE.get(field.type, sa.Text())


def dtype_of(kind: SqlType) -> pl.DataType:
    if type(kind) is sa.Numeric:
        return pl.Decimal(kind.precision, kind.scale or 0)
    return next((dtype for known, dtype in _DTYPES.items() if isinstance(kind, known)), pl.String())


def schema_of(columns: Iterable[Any]) -> pl.Schema:
    return pl.Schema({column.name: dtype_of(column.type) for column in columns})


def by_code_point(columns: Iterable[sa.ColumnElement[Any]]) -> list[sa.ColumnElement[Any]]:
    """Sort keys that give the same order in both warehouses."""
    return [column.collate("C") if isinstance(column.type, sa.Text) else column for column in columns]
