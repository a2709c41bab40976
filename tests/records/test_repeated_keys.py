"""Which row stands when a key comes again, in one file or in a later one."""

import json

TEXT = {"id": "string", "v": "string"}


def test_the_later_line_of_a_key_lands(either):
    either.table(TEXT)
    assert either.counts("id,v\n1,first\n1,second\n") == {"read": 2, "created": 1, "updated": 1}
    assert either.rows("select v, _valid_to is null from t_history order by _line") == [
        ("first", False),
        ("second", True),
    ]


def test_a_key_that_returns_to_a_snapshot_is_live(either):
    either.table(TEXT, mode="snapshot")
    assert either.counts("id,v\nP,1\nQ,1\n") == {"read": 2, "created": 2}
    assert either.counts("id,v\nQ,1\n") == {"read": 1, "unchanged": 1, "removed": 1}
    assert either.counts("id,v\nP,1\nQ,1\n") == {"read": 2, "created": 1, "unchanged": 1}
    assert either.column("select id from t order by 1") == ["P", "Q"]


def test_an_unchanged_row_still_outranks_a_late_file(either):
    either.table(TEXT, path="inbox/{date}.csv")
    either.load("id,v\n1,A\n", "2026-03-01.csv")
    assert either.counts("id,v\n1,A\n", "20260303.csv") == {"read": 1, "unchanged": 1}
    assert either.counts("id,v\n1,B\n", "2026-03-02.csv") == {"read": 1, "stale": 1}
    assert either.rows("select v, occurred_at::date::text from t") == [("A", "2026-03-03")]


def test_replaying_a_duplicate_create_does_not_overwrite(space):
    space.dataset("t", TEXT, record_types=["t.created"])
    space.mapping("m", "t", {"id": "{{ item.id }}", "v": "{{ item.v }}"}, for_each="/items")
    space.source("m")
    space.load(json.dumps({"items": [{"id": "1", "v": "first"}, {"id": "1", "v": "second"}]}), "f.jsonl")
    space.command("rejects", "replay")
    assert (space.column("select v from t"), space.rejected("code")) == (["first"], [("duplicate_key",)])
