"""The golden-liquid suite, row by row and compiled."""

from pathlib import Path

import pytest

from tests.templates import golden, support_table


@pytest.fixture(scope="module")
def results(test_data):
    return golden.run_all(test_data)


@pytest.mark.slow
def test_only_the_named_cases_differ(results):
    assert {result.name for result in results if not result.passes} == {*golden.DEPARTURES, *golden.FAILURES}
    assert len(results) - len(golden.FAILURES) >= 1_052


def test_compiled_cases_agree(results):
    assert [result.name for result in results if result.is_compiled and not result.agrees] == []


@pytest.mark.slow
def test_the_support_table_is_current(results):
    assert (Path(__file__).parents[2] / support_table.PATH).read_text() == support_table.page(results)
