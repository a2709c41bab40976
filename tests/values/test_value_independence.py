"""A value is read the same whatever stands beside it in its block."""

import random

import pytest

from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.parsing import Locale
from rowcall.contracts.types import conversion

NUMBERS = [
    "1", "-0", "007", "1.234", "1.5", "2.50", "12,50", "1,234", "1.234,5", "1e3", "1.23457E+15", "$5", "5 EUR",
    "12,50 EUR", "99999999999", "(3)", "x", "", 1.234, 7, None,
]  # fmt: skip
MOMENTS = [
    "2026-03-01", "2026-02-30", "2026-03-08 02:30:00", "2026-11-01T01:30:00", "2026-03-01T00:00:00Z",
    "2026-03-01T10:00:00.1234567Z", "2026-03-01T00:00:00.000000100", "2026-03-01 10:00:00.1234560",
    "9999-12-31T23:59:59", "1/3/2026", "13/3/2026", "3/13/2026", "3/1/26", "1 Mar 2026 9am", "20260301", "10:00",
    "10:00:00.1234567", "x", "", None,
]  # fmt: skip
FIELDS = {
    "int": ({"type": "int", "leading_zeros": "reject"}, NUMBERS),
    "decimal": ({"type": "decimal", "scale": 3, "currency": "EUR"}, NUMBERS),
    "double": ({"type": "double"}, NUMBERS),
    "date": ({"type": "date"}, MOMENTS),
    "time": ({"type": "time"}, MOMENTS),
    "timestamp": ({"type": "timestamp"}, MOMENTS),
    "formats": ({"type": "timestamp", "format": ["%m/%d/%y", "%m/%d/%Y", "%d/%m/%Y"]}, MOMENTS),
}
SPELLINGS = {
    "plain": Locale(),
    "doubtful": Locale("America/New_York", doubtful_dot=True),
    "declared": Locale("Europe/Berlin", "dmy", ",", cuts_fine_seconds=True),
}


def outcomes(values, field, spelling):
    converted, row_errors = conversion.convert(Cells.of(values), field, spelling)
    return [next((code for rows, code, _ in row_errors if rows[row]), value) for row, value in enumerate(converted)]


@pytest.mark.parametrize("spelling", SPELLINGS.values(), ids=SPELLINGS)
@pytest.mark.parametrize(("options", "values"), FIELDS.values(), ids=FIELDS)
def test_a_value_in_a_block_is_read_as_it_is_alone(options, values, spelling, coded_columns):
    field, generator = Field.model_validate({"name": "v", **options}), random.Random(15)
    alone = {value: outcomes([value], field, spelling)[0] for value in values}
    blocks = [values, *(generator.choices(generator.sample(values, 3), k=12) for _ in range(10))]
    for block in blocks:
        assert outcomes(block, field, spelling) == [alone[value] for value in block], block


@pytest.mark.parametrize("line", ["{{ msg.v }}", "{{ msg.v | times: 2 }}", "{{ 2 | times: msg.v }}{% cycle '' %}"])
def test_arithmetic_shares_the_doubt_about_a_dot(space, line):
    space.dataset("t", {"id": "int", "v": "decimal"})
    space.mapping("m", "t", {"id": "{{ msg.id }}", "v": line})
    space.source("m")
    space.load("id,v,other\n1,1.234,\n" + "2,1,\n" * 300 + '3,1,"12,50"\n')
    ((number, message),) = space.rejected("line", "message")
    assert (number, "set `decimal_mark`" in message) == (2, True)
