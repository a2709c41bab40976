"""Lists of formats, formats from cells, and seconds with more than six digits."""

from datetime import UTC, date, datetime, time

import pytest

MIXED = "id,v\n1,3/22/20 23:45\n2,2020-03-23 23:19:34\n3,1/22/2020 17:00\n"
FINE = {
    "timestamp": ({"type": "timestamp"}, "2026-03-01T10:00:00.{}Z"),
    "spelled timestamp": ({"type": "timestamp"}, "1 Mar 2026 10:00:00.{} +00:00"),
    "timestamp with a format": ({"type": "timestamp", "format": "%d/%m/%Y %T.%f"}, "01/03/2026 10:00:00.{}"),
    "ISO despite a format": ({"type": "timestamp", "format": "%d/%m/%Y"}, "2026-03-01 10:00:00.{}"),
    "time": ({"type": "time"}, "10:00:00.{}"),
    "time with a format": ({"type": "time", "format": "%H.%M.%S.%f"}, "10.00.00.{}"),
}


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


def test_the_advised_list_of_formats_lands_every_spelling(space):
    space.table({"id": "int", "v": "timestamp"})
    space.load(MIXED)
    assert "a list of formats" in space.rejected("message")[0][0]
    formats = ["{M}/{D}/{YY} {h24}:{m}", "{M}/{D}/{YYYY} {h24}:{m}"]
    space.table({"id": "int", "v": {"type": "timestamp", "format": formats}})
    assert space.counts(MIXED, "g.csv") == {"read": 3, "created": 1, "unchanged": 2}
    expected = [utc(2020, 3, 22, 23, 45), utc(2020, 3, 23, 23, 19, 34), utc(2020, 1, 22, 17)]
    assert space.column("select v from t order by id") == expected


def test_a_date_that_two_formats_read_differently_is_rejected(space):
    space.table({"id": "int", "v": {"type": "date", "format": ["%d/%m/%Y", "%m/%d/%Y", "%d%b%y"]}})
    space.load("id,v\n1,1/2/2026\n2,2/2/2026\n3,13/2/2026\n4,2/14/2026\n5,15Feb26\n")
    assert space.rejected() == [(2, "ambiguous_date")]
    assert space.column("select v from t order by id") == [date(2026, 2, day) for day in (2, 13, 14, 15)]


def test_a_time_takes_a_list_too(space):
    space.table({"id": "int", "v": {"type": "time", "format": ["%Hh%M", "%H%M"]}})
    space.load("id,v\n1,9h30\n2,1745\n")
    assert space.column("select v from t order by id") == [time(9, 30), time(17, 45)]


@pytest.mark.parametrize(("formats", "error"), [(["%F", "%Y"], "has no day"), ([], "format")])
def test_check_reads_each_format(space, formats, error):
    space.table({"id": "int", "v": {"type": "date", "format": formats}})
    code, _, errors = space.command("check")
    assert (code, error in errors) == (2, True)


def test_a_dataset_with_one_format_keeps_the_digest_that_is_stored_for_it(space):
    space.table({"id": "int", "v": {"type": "date", "format": "%d%m%y"}})
    used = space.batch(space.load("id,v\n1,010326\n")["batch_id"])["definitions"]
    assert [entry["digest"] for entry in used if entry["kind"] == "dataset"] == [
        "sha256:17f7d43d0880ba32d27449eb77bf97ed96513a09694acba18fb7ab8f8427c4e9"
    ]


@pytest.mark.parametrize(
    "tail", ["", "{% capture unused %}{% cycle 1 %}{% endcapture %}"], ids=["compiled", "row by row"]
)
@pytest.mark.parametrize(("kind", "then"), [("timestamp", ""), ("string", ' | date: "%F %R"')])
def test_a_format_from_a_cell_may_not_drop_a_time_that_is_wanted(space, kind, then, tail):
    space.dataset("t", {"id": "int", "v": kind})
    space.mapping("m", "t", f'{{"id": {{{{ msg.id }}}}, "v": "{{{{ msg.v | parse_date: msg.f{then} }}}}"}}{tail}')
    space.source("m")
    space.load("id,v,f\n1,3/1/2026 14:30,%m/%d/%Y %H:%M\n2,3/1/2026,%m/%d/%Y\n")
    assert space.column("select id from t") == [2]
    assert "has a time that would be lost" in space.rejected("message")[0][0]


def test_a_format_from_a_cell_still_gives_a_date_or_half_of_a_timestamp(space):
    space.dataset("t", {"id": "int", "day": "date", "v": "timestamp"})
    day = "{{ msg.v | parse_date: msg.f }}"
    space.mapping("m", "t", {"id": "1", "day": day, "v": day + "T{{ msg.v | convert_time: msg.f }}"})
    space.source("m")
    space.load("v,f\n3/1/2026 14:30,%m/%d/%Y %H:%M\n")
    assert space.rows("select day, v from t") == [(date(2026, 3, 1), utc(2026, 3, 1, 14, 30))]


@pytest.mark.parametrize(("field", "spelled"), FINE.values(), ids=FINE)
def test_digits_past_the_microsecond_must_be_zeros_or_be_cut(space, field, spelled):
    fractions = ["1234560", "123456000", "1234567", "123456999"]
    space.table({"id": "int", "v": field})
    space.load("id,v\n" + "".join(f"{row},{spelled.format(digits)}\n" for row, digits in enumerate(fractions)))
    assert space.rejected() == [(4, "too_precise"), (5, "too_precise")]
    assert "set `fine_seconds: cut` on the source" in space.rejected("message")[0][0]
    space.table({"id": "int", "v": field}, fine_seconds="cut")
    space.replay()
    assert [value.microsecond for value in space.column("select v from t")] == [123_456] * 4


def test_the_time_of_a_row_may_have_seven_digits(space):
    space.table({"id": "int"}, occurred_at="t")
    space.load("id,t\n1,2026-03-01T10:00:00.1234567Z\n")
    ((code, message),) = space.rejected("code", "message")
    assert (code, "set `fine_seconds: cut` on the source" in message) == ("too_precise", True)
    space.table({"id": "int"}, occurred_at="t", fine_seconds="cut")
    space.replay()
    assert space.column("select occurred_at from t") == [utc(2026, 3, 1, 10, 0, 0, 123_456)]


def test_a_filter_gives_the_same_advice(space):
    space.dataset("t", {"id": "int", "v": "time"})
    space.mapping("m", "t", {"id": "1", "v": "{{ msg.v | convert_time }}"})
    space.source("m")
    space.load("v\n10:00:00.1234567\n")
    assert "set `fine_seconds: cut` on the source" in space.rejected("message")[0][0]
