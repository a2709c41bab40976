"""An agent's request asks for strict mode where that mode can take the output schema."""

import pytest

from tests.support.agents import define, texts
from tests.support.model_server import model_server

TEXT = {"type": "string"}


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def closed(**properties):
    return record(**properties) | {"additionalProperties": False}


def sent_for(space, schema):
    with model_server() as model:
        define(space, model, output_schema=schema, api_key=None)
        space.load(texts("a"))
    return model.heard[0]["body"]["response_format"]["json_schema"]


@pytest.mark.parametrize(
    ("schema", "sent"),
    [
        (closed(label=TEXT), closed(label=TEXT)),
        (record(label={"enum": ["A", "B"]}), closed(label={"type": "string", "enum": ["A", "B"]})),
        (
            record(label=TEXT, homes={"type": "array", "items": record(city={"type": ["string", "null"]})}),
            closed(label=TEXT, homes={"type": "array", "items": closed(city={"type": ["string", "null"]})}),
        ),
    ],
)
def test_a_schema_that_allows_it_is_sent_as_strict(space, schema, sent):
    assert sent_for(space, schema) == {"name": "tag", "schema": sent, "strict": True}


@pytest.mark.parametrize(
    "schema",
    [
        record(label=TEXT, note=TEXT) | {"required": ["label"]},
        record(label=TEXT) | {"additionalProperties": True},
        record(label=TEXT | {"not": {"const": "x"}}),
        record(label=TEXT, anything={}),
        record(label=TEXT, free={"type": "object"}),
        record(label=TEXT, things={"type": "array"}),
        record(label={"enum": [f"c{number}" for number in range(1_001)]}),
    ],
)
def test_any_other_schema_is_sent_as_it_is(space, schema):
    assert sent_for(space, schema) == {"name": "tag", "schema": schema}
