"""The tests on serial numbers agree with Polars' own, whether the numbers lie close together or far apart."""

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from rowcall.contracts.columns.serials import are_among, are_repeated, each_once

NUMBERS = st.one_of(*(st.lists(st.integers(0, most), max_size=30) for most in (20, 2**40)))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(NUMBERS, NUMBERS)
def test_they_agree_with_hashing(some, others):
    numbers = pl.Series("n", some, pl.Int64)
    narrow = pl.Series(others, dtype=pl.Int64).shrink_dtype()
    assert are_among(numbers, narrow).to_list() == [number in others for number in some]
    assert are_repeated(numbers).to_list() == [some.count(number) > 1 for number in some]
    assert sorted(each_once(numbers)) == sorted(set(some))
