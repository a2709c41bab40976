"""Rows that name their subject by `type:value` identifiers."""

import json

from tests.support.space import custom


def declare(space):
    """Each row is a record of `t`, about the subject that its `type:value` identifiers name."""
    space.dataset("t", {"id": "string"})
    listed = """{"identifiers": [{% for each in msg.ids %}{% assign parts = each | split: ":" %}
      {"uri": "u", "type": "{{ parts[0] }}", "value": "{{ parts[1] }}"}{% unless forloop.last %},{% endunless %}{% endfor %}]}"""
    space.mapping("m", "t", None, mdm_input_config=custom(listed), filter_template="{{ msg.skip }}")
    space.source("m", path="inbox/{date}.jsonl", optional_columns=["skip"])
    return space


def link(space, day, **rows):
    return space.load(
        "\n".join(json.dumps({"id": key, "ids": ids.split()}) for key, ids in rows.items()), f"2026-03-0{day}.jsonl"
    )


def groups(space):
    return sorted(space.column("select string_agg(id, '' order by id) from t group by legal_entity_id"))


def stamps(space):
    return dict(space.rows("select id, legal_entity_id from t"))
