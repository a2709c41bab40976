"""Which templates depend on their batch, and what their filters must be given."""

from datetime import UTC, datetime

import pytest

from rowcall.contracts.liquid.filters.spec import Filter
from rowcall.contracts.liquid.options import OCCURRED_AT, SEED, RenderOptions
from rowcall.contracts.liquid.template import Mode, Template


@pytest.mark.parametrize(
    ("call", "reads_batch", "hidden"),
    [
        ("upcase | parse_date", False, set()),
        ("now", True, set()),
        ('date: "%Y"', True, set()),
        ("tz_offset", True, set()),
        ("age", True, {OCCURRED_AT}),
        ("uuid", True, {SEED}),
        ("age | random: 5", True, {OCCURRED_AT, SEED}),
    ],
)
def test_a_template_tells_what_it_needs_of_its_batch(call, reads_batch, hidden):
    template = Template("{% if msg.a %}{% assign b = msg.a | " + call + " %}{% endif %}{{ b }}", Mode.VALUE)
    assert template.reads_batch == reads_batch
    assert template.hidden_variables == hidden


@pytest.mark.parametrize("reads_time", [True, False])
def test_only_a_filter_that_says_so_is_told_the_time_of_the_batch(reads_time):
    now = datetime(2026, 3, 1, tzinfo=UTC)
    clock = Filter(lambda setting, _value: setting.now, reads_time=reads_time)
    assert (clock.call(RenderOptions(now=now), [None], {}) == now) == reads_time
