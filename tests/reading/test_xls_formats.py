"""An xls cell's number format counts as an xlsx cell's does."""

import xlwt

from tests.support.number_formats import CODES, QUANTITIES
from tests.support.workbooks import values, xls


def test_a_code_keeps_its_zeros_and_a_quantity_its_number(space):
    cases = CODES | QUANTITIES

    def fill(_, sheet):
        for row, (value, code) in enumerate(cases, 1):
            sheet.write(row, 0, row)
            sheet.write(row, 1, value, xlwt.easyxf(num_format_str=code))

    assert dict(zip(cases, values(space, xls(fill), "a.xls"), strict=True)) == cases
