"""A mapping as its file declares it."""

from typing import Any, Literal

import pydantic

from rowcall.contracts.definitions.builtin import GENERIC_TABLE
from rowcall.contracts.definitions.model import Model, OneOrMore, Text
from rowcall.contracts.definitions.source import Pointer

AGENTS, CONTEXT = "interoperability_contract_ai_agents", "context_mapping_config"


class TemplateConfig(Model):
    type: Literal["custom", "fields", "identity", "null", "system"] = "null"
    body: Text | None = None
    file: Text | None = None
    path: Text | None = None
    fields: dict[Text, Any] | None = None


class MdmInputConfig(TemplateConfig):
    required: bool = True


class ContextConfig(TemplateConfig):
    output_schema: dict[Text, Any] | None = None
    """Takes the place of the agent's own, for this mapping."""


class AgentUse(Model):
    ai_agent_id: Text
    position: int
    context_mapping_config: ContextConfig = pydantic.Field(default_factory=lambda: ContextConfig(type="identity"))


class Expectation(Model):
    stage: Literal["completed", "filtered"] | None = None
    filter_result: Literal["pass", "skip"] | None = None
    transformed: Any = None
    mdm_input: Any = None
    errors: OneOrMore[Text] | None = None


class MappingTest(Model):
    name: Text | None = None
    row: dict[Text, Any]
    expect: Expectation


class MappingFile(Model):
    id: Text = pydantic.Field(alias="contract_id")
    name: Text | None = None
    description: Text | None = None
    resource_type: Text = GENERIC_TABLE
    generic_table_id: Text | None = None
    filter_template: Text | None = None
    template_config: TemplateConfig
    mdm_input_config: MdmInputConfig = pydantic.Field(default_factory=MdmInputConfig)
    agents: list[AgentUse] = pydantic.Field(default_factory=list, alias="interoperability_contract_ai_agents")
    record_type: Text | None = None
    for_each: Pointer | None = None
    parent_key: OneOrMore[Text] = pydantic.Field(default_factory=list)
    tests: list[MappingTest] = pydantic.Field(default_factory=list)
