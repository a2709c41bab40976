"""`check` finds a value that a template writes and its enum lacks."""

import pytest


@pytest.mark.parametrize("value", ["{% if msg.v %}a{% else %}zz{% endif %}", "{{ msg.v | default: 'zz' }}"])
def test_check_sees_an_enum_literal_in_a_branch_or_default(space, value):
    space.dataset("t", {"id": "string", "e": {"type": "enum", "values": ["a"]}})
    space.mapping("m", "t", f'{{"id": "{{{{ msg.id }}}}", "e": "{value}"}}')
    space.source("m")
    code, out, err = space.command("check")
    assert (code != 0, "no value `zz`" in out + err) == (True, True)
