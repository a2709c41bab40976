"""SQL that shows today's records with the columns and types that a read contract had when it was published."""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Condition
from rowcall.connectors.warehouse.sqltypes import sql_type
from rowcall.contracts.datasets.evolution import type_name
from rowcall.contracts.datasets.read_contracts import ANCHOR, ReadContract
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.field import Field

Value = sa.ColumnElement[Any]
_INTEGER_BITS = {"int": 31, "long": 63}


def frozen_columns(contract: ReadContract, dataset: Dataset, column: Callable[[str], Value]) -> list[sa.Label[Any]]:
    anchor = [] if contract.key else [column(ANCHOR).label(ANCHOR)]
    return anchor + [_frozen(contract, field, dataset, column).label(field.column) for field in contract.fields]


def _frozen(contract: ReadContract, field: Field, dataset: Dataset, column: Callable[[str], Value]) -> Value:
    kind, today = sql_type(field), contract.served_from(field, dataset)
    if today is None:
        return sa.cast(sa.null(), kind)
    value = column(today.column)
    if (fits := holds(field, today, value)) is None:
        return value
    # SQL has no portable way to raise, so the message is cast to the type. With the value in it, it is not cast early.
    message = (
        f"{contract.view}.{field.column} is {type_name(field)} and cannot hold a newer value; read a newer version"
    )
    failure = sa.cast(sa.literal(message) + sa.func.left(sa.cast(value, sa.Text), 0, type_=sa.Text), kind)
    return sa.cast(sa.case((~fits, failure), else_=sa.cast(value, kind)), kind)


def holds(frozen: Field, today: Field, value: Value) -> Condition | None:
    """A condition that the published type can hold a value exactly; None if it holds all that today's type does."""
    if type_name(frozen) == type_name(today):
        return None
    if frozen.type == "uuid":
        return value.op("~", is_comparison=True)("^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$")
    if frozen.type in _INTEGER_BITS:
        bound = 2 ** _INTEGER_BITS[frozen.type]
        lowest, highest = _number(-bound), _number(bound - 1)
        if today.type == "string":
            # Only as a number is printed: 007 would come back as 7, which is another value.
            is_number = value.op("~", is_comparison=True)("^(0|-?[1-9][0-9]{0,18})$")
            is_within = sa.cast(value, sa.Numeric(19, 0)).between(lowest, highest)
            return sa.case((is_number, is_within), (~is_number, sa.false()))
        is_within = value.between(lowest, highest)
        return is_within if today.type == "long" else is_within & (sa.func.floor(value) == value)
    if frozen.type == "decimal":
        precision, scale = frozen.digits
        largest = _number(f"{'9' * (precision - scale)}.{'9' * scale}".rstrip("."))
        return (sa.func.abs(value) <= largest) & (sa.func.round(value, _number(scale)) == value)
    return None


def _number(digits: object) -> Value:
    return sa.literal_column(str(digits))
