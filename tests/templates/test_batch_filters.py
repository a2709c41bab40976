"""What a template's filters must be given of its batch."""

import pytest

from rowcall.contracts.liquid.options import OCCURRED_AT, SEED
from rowcall.contracts.liquid.template import Mode, Template


@pytest.mark.parametrize(
    ("call", "hidden"),
    [
        ('upcase | parse_date | date: "%Y"', set()),
        ("now", set()),
        ("age", {OCCURRED_AT}),
        ("uuid", {SEED}),
        ("age | random: 5", {OCCURRED_AT, SEED}),
    ],
)
def test_a_template_tells_what_it_needs_of_its_batch(call, hidden):
    template = Template("{% if msg.a %}{% assign b = msg.a | " + call + " %}{% endif %}{{ b }}", Mode.VALUE)
    assert template.hidden_variables == hidden
