"""The definition of an agent, with its checks: a fixed question for a language model, and the API to send it to."""

import re
from datetime import timedelta
from typing import Any, Literal
from urllib.parse import urlsplit

import pydantic

from rowcall.contracts.definitions.model import Mistake, Mistakes, Model, Text, is_http_url
from rowcall.contracts.definitions.source import Duration
from rowcall.contracts.digests import digest
from rowcall.contracts.schemas import Schema
from rowcall.contracts.schemas.graph import SchemaError
from rowcall.contracts.schemas.inspection import SchemaInfo
from rowcall.contracts.schemas.schema_check import check_schema

ENDPOINT_ADVICE = "Write the API's base URL, such as http://localhost:8080/v1, with no user name or password in it."
_OWN_PARAMETERS = ("model", "messages", "response_format", "stream", "n", "tools")


class Agent(Model):
    id: Text = pydantic.Field(alias="contract_id")
    """If given, it must equal the file's name without its suffix."""
    name: Text | None = None
    """A name for people."""
    description: Text | None = None
    """What it is for."""
    endpoint: Text
    """The base URL of a chat completions API. `${NAME}` reads the environment."""
    api_key: Text | None = None
    """`${NAME}` of the variable that holds the key, never the key itself."""
    model: Text
    """The model's name at that endpoint."""
    prompt: Text
    """The question, as plain text. The input follows it as JSON."""
    input_schema: dict[Text, Any]
    """The JSON Schema of the input. Only the keys that it names are sent."""
    output_schema: dict[Text, Any]
    """The JSON Schema that an answer must meet."""
    response_format: Literal["json_schema", "json_object", "text"] = "json_schema"
    """`json_object` or `text` for a server that takes no schema."""
    parameters: dict[Text, Any] = pydantic.Field(default_factory=dict)
    """More keys for the request, such as `temperature`."""
    max_calls: pydantic.NonNegativeInt = 1_000
    """The most inputs that one run may send. A file that needs more is refused."""
    concurrency: int = pydantic.Field(4, ge=1, le=64)
    """How many calls may be under way at once."""
    retries: int = pydantic.Field(4, ge=0, le=10)
    """Further tries of a call that failed."""
    timeout: Duration = timedelta(seconds=60)
    """How long one request may take."""

    @property
    def question(self) -> dict[str, Any]:
        """Everything that decides the model's answer, besides the input."""
        return self.model_dump(include={"model", "prompt", "output_schema", "response_format", "parameters"})

    @property
    def behaviour(self) -> dict[str, Any]:
        """The settings that can change a record, which are all that is stored. The endpoint and limits are left out."""
        return self.question | {"input_schema": self.input_schema}

    @property
    def question_digest(self) -> str:
        return digest([self.id, self.question])


def is_endpoint(url: str) -> bool:
    return is_http_url(url) and "@" not in urlsplit(url).netloc


def check_agent(agent: Agent) -> Mistakes:
    if not re.fullmatch(r"[A-Za-z][\w-]{0,63}", agent.id, re.ASCII):
        yield Mistake((), "invalid_id", "Name the file with up to 64 letters, digits, `_` and `-`, a letter first.")
    if "${" not in agent.endpoint and not is_endpoint(agent.endpoint):
        yield Mistake(("endpoint",), "invalid_value", ENDPOINT_ADVICE)
    if agent.api_key is not None and not re.fullmatch(r"\$\{\w+\}", agent.api_key):
        message = "Keep the key out of this file: name an environment variable, as in ${MODEL_KEY}."
        yield Mistake(("api_key",), "invalid_value", message)
    if re.search(r"\{\{\s*\w|\{%", agent.prompt):
        message = "The prompt is not a template. The input follows it as JSON; refer to the input's keys by name."
        yield Mistake(("prompt",), "invalid_value", message)
    if not agent.timeout:
        yield Mistake(("timeout",), "invalid_value", "This must be 1s or more.")
    for name in (key for key in _OWN_PARAMETERS if key in agent.parameters):
        yield Mistake(("parameters", name), "invalid_option", f"Rowcall decides `{name}` itself; remove it.")
    for name in ("input_schema", "output_schema"):
        yield from (mistake.under(name) for mistake in check_object_schema(getattr(agent, name)))


def check_object_schema(schema: Schema) -> Mistakes:
    try:
        check_schema(schema)
    except SchemaError as error:
        yield Mistake(error.path, "invalid_schema", str(error))
        return
    if "object" not in SchemaInfo.of(schema).types or not SchemaInfo.of(schema).names:
        yield Mistake((), "invalid_schema", "This must describe an object, and name its keys under `properties`.")
