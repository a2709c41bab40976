"""`if_invalid: blank`: a value that does not fit lands blank, and the batch says so."""

import logging
import re

import pytest

from rowcall import DefinitionError
from tests.support.space import custom, nonzero

BLANK = {"if_invalid": "blank"}
DAY = '{{ msg.day | parse_date: "{M}/{D}/{YYYY}" }}'
ROW_BY_ROW = '{% capture unused %}{% cycle "a" %}{% endcapture %}'


def warned(batch):
    """For each field that landed blank, the count and the lines that its warning gives."""
    warnings = (warning for warning in batch["warnings"] if warning["code"] == "invalid_blanked")
    pattern = r"left `(\w+)` blank .*?\(lines? (.*?)\)"
    return {(match := re.search(pattern, one["message"]))[1]: (one["count"], match[2]) for one in warnings}


def test_it_may_be_added_to_a_loaded_dataset_and_counts_only_rows_that_land(either):
    n = {"type": "int", "maximum": 9, "default": 1}
    either.table({"id": "int", "n": n, "day": {"type": "date", "format": ["{D}.{M}.{YYYY}", "{M}/{D}/{YYYY}"]}})
    either.load("id,n,day\n1,secret,2.3.2026\n2,10,3/2/2026\n3,,\n4,x,never\n")
    either.edit("datasets/t.yaml", "default: 1", "default: 1\n  if_invalid: blank")
    (batch,) = either.replay()["batches"]
    assert warned(batch) == {"n": (2, "2, 3")}
    assert batch["warnings"][0]["message"].endswith("In line 2, `n` must be a whole number, such as 42.")
    rows = either.rows("select id, n, day::text from t order by id")
    assert rows == [(1, None, "2026-03-02"), (2, None, "2026-03-02"), (3, 1, None)]
    assert either.rejected() == [(5, "invalid_date")]


@pytest.mark.usefixtures("noted_lines", "small_blocks")
def test_lines_that_repeat_the_last_file_warn_again(space, caplog):
    caplog.set_level(logging.DEBUG, "rowcall")
    space.table({"id": "int", "n": {"type": "int"} | BLANK})
    rows = "id,n\n" + "".join(f"{number},{number if number % 100 else 'x'}\n" for number in range(900))
    for name in ("a.csv", "b.csv"):
        batch = space.load(rows, name)
        assert (batch["status"], warned(batch)) == ("completed", {"n": (9, "2, 102, 202, 302, 402 and more")})
    assert nonzero(batch["mappings"]["t"]) == {"read": 900, "unchanged": 900}
    assert any("repeat the last file" in line for line in caplog.messages)


@pytest.mark.parametrize(
    "template",
    [
        {"id": "{{ msg.id | plus: 0 }}", "at": DAY + "T10:00:00"},
        f'{{"id": {{{{ msg.id | plus: 0 }}}}, "at": "{DAY}T10:00:00"}}',
        f'{ROW_BY_ROW}{{"id": {{{{ msg.id | plus: 0 }}}}, "at": "{DAY}T10:00:00"}}',
    ],
    ids=["fields", "custom", "row by row"],
)
def test_a_filter_that_fails_in_the_fields_own_value_blanks_only_that_field(space, template):
    space.dataset("t", {"id": "int", "at": {"type": "timestamp"} | BLANK})
    space.mapping("m", "t", template)
    rows = space.try_mapping("m", file=space.write("f.csv", "id,day\n1,3/2/2026\n2,N/A\nx,N/A\n"))["rows"]
    assert [(row["transformed"]["at"], row["blanked"], row["errors"]) for row in rows[:2]] == [
        ("2026-03-02T10:00:00", [], []),
        (None, ["at"], []),
    ]
    assert [error["code"] for error in rows[2]["errors"]] == ["transform_failed"]


def test_try_says_what_would_land_blank(space):
    space.dataset("t", {"id": "int", "n": {"type": "int"} | BLANK})
    space.mapping("m", "t", None, for_each="/all", filter_template="{% if item.id == 2 %}two{% endif %}")
    row = '{"all": [{"id": 1, "n": "x"}, {"id": 2, "n": "x"}]}'
    for arguments in (("--row", row), ("--file", space.write("f.json", f"[{row}]"))):
        code, out, _ = space.command("try", "m", *arguments)
        assert (code, out.count("Lands blank, as its value does not fit: n")) == (0, 1)


def test_a_mapping_asks_it_for_an_entitys_fields(space):
    person = f"""{{"date_of_birth": "{DAY}", "phone": "{{{{ msg.phone | e164 }}}}", "first_name": "Ada",
        "identifications": [{{"uri": "u", "id_type": "id", "id_number": "{{{{ msg.id }}}}"}}]}}"""
    subject = """{"email": "{{ msg.email }}", "legal_entity_type": "{{ msg.kind }}",
        "identifiers": [{"uri": "u", "type": "id", "value": "{{ msg.id }}"}]}"""
    space.dataset("t", {"id": "string"})
    space.mapping("p", "legal_entity", person, **BLANK)
    space.mapping("m", "t", None, mdm_input_config=custom(subject), if_invalid={"email": "blank"})
    space.source("p", "m")
    batch = space.load("id,day,phone,email,kind\n1,N/A,12,none,\n2,1/1/2999,,a@b.org,robot\n")
    assert warned(batch) == {"date_of_birth": (2, "2, 3"), "phone": (1, "2"), "email": (1, "2")}
    assert space.rejected("mapping", "line", "code") == [("m", 3, "not_in_enum")]
    entities = space.rows("select first_name, date_of_birth, phone, email from legal_entities")
    assert entities == [("Ada", None, None, None)] * 2


@pytest.mark.parametrize(
    ("fields", "options", "told"),
    [
        ({"id": {"type": "int"} | BLANK}, {}, "A field of the key cannot land blank"),
        ({"n": {"type": "int", "required": True} | BLANK}, {}, "A required field cannot land blank"),
        ({"n": {"type": "int"} | BLANK}, {"for_each": "/a", "parent_key": "n"}, "could lose its parent"),
        ({}, BLANK, "Put it on the dataset's field"),
        ({}, {"if_invalid": {"mail": "blank"}, "mdm_input_config": {"type": "identity"}}, "Did you mean `email`?"),
        ({}, {"if_invalid": "skip"}, "/if_invalid: Write `blank`"),
    ],
)
def test_check_refuses_it_where_it_cannot_apply(space, fields, options, told):
    space.dataset("t", {"id": "int"} | fields)
    space.mapping("m", "t", None, **options)
    with pytest.raises(DefinitionError, match=re.escape(told)):
        space.check()
