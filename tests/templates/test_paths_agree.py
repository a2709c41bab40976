"""The compiled path and python-liquid give the same values and the same rejections."""

from random import Random

import polars as pl
import pytest

from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.column import Constant
from rowcall.contracts.liquid.message import ColumnMatcher, Message
from rowcall.contracts.liquid.options import OCCURRED_AT, SEED, RenderOptions
from rowcall.contracts.liquid.template import Mode, Template
from rowcall.contracts.parsing import Locale
from tests.support.space import slow
from tests.templates.random_templates import TEXT_FILTERS, Generator

ROWS = 24


def outcomes(rendered):
    return [failure or value for failure, value in zip(rendered.failures, rendered.values.json(), strict=True)]


def compare(seed):
    """Returns how many rows the compiled path rendered without a failure."""
    generator = Generator(Random(seed))
    mode = generator.pick([Mode.JSON, Mode.JSON, Mode.VALUE, Mode.PLAIN])
    source = generator.effect() + (
        generator.document(2) if mode is Mode.JSON else generator.prose(2) + generator.output()
    )
    rows = pl.Series([generator.row() for _ in range(ROWS)])
    variables = {
        "msg": Message(Cells.from_json(rows), ColumnMatcher(), {"timezone": "Europe/Paris"}),
        OCCURRED_AT: Constant("2026-06-01T00:00:00Z", ROWS),
        SEED: Cells(pl.Series([str(row) for row in range(ROWS)])),
    }
    setting = RenderOptions(Locale("America/New_York", decimal_mark=generator.pick([None, None, ","])))
    template = Template(source, mode)
    compiled = template.render(ROWS, variables, setting)
    by_row = template.render_row_by_row(ROWS, variables, setting)
    for row, ours, theirs in zip(rows, outcomes(compiled), outcomes(by_row), strict=True):
        assert ours == theirs, f"seed {seed}\n{source}\n{row}\n{ours!r}\n{theirs!r}"
    return max(compiled.failures.null_count() - compiled.row_by_row, 0)


@pytest.mark.parametrize("batch", [0, 1, slow(2), slow(3)])
def test_random_templates_agree(batch, request):
    if batch:
        request.getfixturevalue("coded_columns")
    seeds = range(batch * 100, batch * 100 + 100)
    compiled_rows = sum(map(compare, seeds))
    assert compiled_rows > len(seeds) * ROWS / 3


def keys_in(value):
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return {*(value if isinstance(value, dict) else ()), *(key for each in inner for key in keys_in(each))}


def test_no_filter_on_captured_json_lets_a_cell_add_a_key():
    cells = ['", "admin": "1', '1, "admin": 1', '\\", "admin": "1', '{"admin": 1}', '"},{"admin": "1', "a", ""]
    variables = {"msg": Message(Cells.of([{"a": cell, "b": cell} for cell in cells]), ColumnMatcher(), {})}
    random, landed = Random(1), 0
    for _ in range(300):
        filters = " | ".join(random.sample(TEXT_FILTERS, random.randint(1, 3)))
        body = random.choice(['{"k": "{{ msg.a }}"},', ' {"k": {{ msg.a }}} ', '{"k": {{ msg.a | to_json }}}'])
        source = f'{{% capture o %}}{body}{{% endcapture %}}{{"k": [{{{{ o | {filters} }}}}]}}'
        rendered = Template(source, Mode.JSON).render(len(cells), variables, RenderOptions())
        assert "admin" not in keys_in(rendered.values.to_python()), source
        landed += rendered.failures.null_count()
    assert landed > 300
