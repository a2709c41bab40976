"""The models of a mapping's YAML file, before its templates are compiled."""

from typing import Annotated, Any, Literal

import pydantic

from rowcall.contracts.definitions.builtin import GENERIC_TABLE
from rowcall.contracts.definitions.field import IfInvalid
from rowcall.contracts.definitions.model import Model, OneOrMore, Text
from rowcall.contracts.definitions.source import Pointer

AGENTS, CONTEXT = "interoperability_contract_ai_agents", "context_mapping_config"
EVERY_ELEMENT = "*"


class TemplateConfig(Model):
    type: Literal["custom", "fields", "identity", "null", "system"] = "null"
    """`custom` writes JSON, `fields` has a line a field, `identity` binds by name, `system` is shipped."""
    body: Text | None = None
    """For `custom`: Liquid that writes a JSON object. The row is `msg`."""
    file: Text | None = None
    """For `custom`: a file of Liquid beside the mapping, in place of `body`."""
    path: Text | None = None
    """For `system`: which of the shipped templates."""
    fields: dict[Text, Any] | None = None
    """For `fields`: a line of Liquid for each field."""


class MdmInputConfig(TemplateConfig):
    required: bool = True
    """With `false`, a row with no identifier lands with no entity."""


class ContextConfig(TemplateConfig):
    output_schema: dict[Text, Any] | None = None
    """Takes the place of the agent's own, for this mapping."""


class AgentUse(Model):
    ai_agent_id: Text
    """The agent's id. Templates read its answer as `msg.enrichment.<id>`."""
    position: int
    """Agents run from the lowest up."""
    context_mapping_config: ContextConfig = pydantic.Field(default_factory=lambda: ContextConfig(type="identity"))
    """The template that writes the agent's input; by default, columns are bound by name."""


class LookupConfig(Model):
    dataset: Text
    """The id of the dataset whose live records it reads."""
    key: OneOrMore[Text] = pydantic.Field(min_length=1)
    """A line of Liquid that writes the key; or a list, with a line for each of the key's fields."""
    required: bool = True
    """With `false`, a key that has no record gives nil, and does not reject the row."""


class Expectation(Model):
    stage: Literal["completed", "filtered"] | None = None
    """How far the row gets."""
    filter_result: Literal["pass", "skip"] | None = None
    """What the filter template decides."""
    transformed: Any = None
    """Fields of the record, with their values. Others are not compared."""
    mdm_input: Any = None
    """What the MDM input template writes."""
    blanked: OneOrMore[Text] | None = None
    """The fields that `if_invalid: blank` leaves blank."""
    errors: OneOrMore[Text] | None = None
    """The codes that the row is rejected with; by default, none."""


class MappingTest(Model):
    name: Text | None = None
    """Shown when it fails."""
    row: dict[Text, Any]
    """The inbound row, by column."""
    records: dict[Text, OneOrMore[dict[Text, Any]]] = pydantic.Field(default_factory=dict)
    """By dataset: the records that lookups find, in place of the warehouse's."""
    expect: Expectation
    """What the mapping must make of it."""


def _with_one_error(given: object, validate: pydantic.ValidatorFunctionWrapHandler) -> object:
    try:
        return validate(given)
    except pydantic.ValidationError:
        raise ValueError("write `blank`, `reject`, or a map such as `{email: blank}`") from None


class MappingFile(Model):
    id: Text = pydantic.Field(alias="contract_id")
    """If given, it must equal the file's name without its suffix."""
    name: Text | None = None
    """A name for people."""
    description: Text | None = None
    """What it is for."""
    resource_type: Text = GENERIC_TABLE
    """What it writes: `generic_table` for a dataset of your own, or a built-in type."""
    generic_table_id: Text | None = None
    """For `generic_table`: the dataset's id."""
    lookups: dict[Text, LookupConfig] = pydantic.Field(default_factory=dict)
    """Other datasets' records, found by key. Templates read them as `lookup.<name>.<field>`."""
    filter_template: Text | None = None
    """Liquid that writes nothing to keep a row, and a reason to skip it."""
    template_config: TemplateConfig
    """The template that makes the record."""
    mdm_input_config: MdmInputConfig = pydantic.Field(default_factory=MdmInputConfig)
    """The template that says who the row is about, as `identifiers`."""
    if_invalid: Annotated[IfInvalid | dict[Text, IfInvalid], pydantic.WrapValidator(_with_one_error)] = "reject"
    """With `blank`, an entity's field that does not fit lands blank with a warning. A map says so for some fields."""
    agents: list[AgentUse] = pydantic.Field(default_factory=list, alias="interoperability_contract_ai_agents")
    """The agents whose answers the templates read."""
    record_type: Text | None = None
    """Liquid that writes the record type, such as `deleted`. Nothing means an update."""
    for_each: Pointer | None = None
    """A JSON pointer to an array. Each element is a row, bound to `item`. `*` is every element on the way."""
    parent_key: OneOrMore[Text] = pydantic.Field(default_factory=list)
    """With `for_each`: the fields that name the parent. Children that it no longer has are removed."""
    tests: list[MappingTest] = pydantic.Field(default_factory=list)
    """Rows with their expected results, which `rowcall check` runs."""
