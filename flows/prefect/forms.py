"""The types of the flows' parameters, which decide what Prefect's run forms show."""

import inspect
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import WithJsonSchema

from rowcall.contracts.outcomes import STAGES


def one_of(choices: Sequence[str]) -> WithJsonSchema:
    """A list to choose from. Python does not hold callers to it, so that a wrong name gets Rowcall's own error."""
    return WithJsonSchema({"type": "string", "enum": list(choices)})


ANY_STAGE = "any"

# For a type that allows None, the form would first have the user choose between "str" and "None".
# Give these an empty default, since the form sends it, and the server would refuse None.
OptionalText = Annotated[str | None, WithJsonSchema({"type": "string"})]
OptionalTexts = Annotated[Sequence[str] | None, WithJsonSchema({"type": "array", "items": {"type": "string"}})]
Stage = Annotated[str | None, one_of([ANY_STAGE, *STAGES])]


def with_choices(flow: Any, choices: dict[str, list[str]]) -> Any:
    """A copy of a flow whose parameters are limited to `choices`, both in Prefect's run form and on its server."""
    signature = inspect.signature(flow)
    parameters = [
        parameter.replace(annotation=Annotated[str, one_of(choices[name])]) if choices.get(name) else parameter
        for name, parameter in signature.parameters.items()
    ]
    narrowed = flow.with_options()
    narrowed.__signature__ = signature.replace(parameters=parameters)
    return narrowed
