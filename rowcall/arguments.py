"""Checks the arguments of `Workspace`'s methods with pydantic, imported late to keep `--help` quick."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, time, timedelta
from functools import cache, wraps
from itertools import chain
from numbers import Integral, Number
from os import PathLike
from typing import Annotated, Any, TypeVar, get_type_hints
from uuid import UUID

from rowcall.contracts.errors import UsageError

Class = TypeVar("Class", bound=type)
AnyPath = str | PathLike[str]
Names = Sequence[str]


def checking_arguments(cls: Class) -> Class:
    """Make each public method convert its arguments to the annotated types, or raise `UsageError`."""
    for name, member in list(vars(cls).items()):
        if isinstance(member, classmethod):
            setattr(cls, name, classmethod(_checked(member.__func__)))
        elif inspect.isfunction(member) and (name == "__init__" or not name.startswith("_")):
            setattr(cls, name, _checked(member))
    return cls


def _checked(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def call(*positional: Any, **named: Any) -> Any:
        from pydantic import ValidationError

        spec = inspect.getfullargspec(method)
        try:
            positional, named = _converter(method)(*positional, **named)
        except ValidationError as invalid:
            name = invalid.errors()[0]["loc"][0]
            reasons = dict.fromkeys(error["msg"] for error in invalid.errors() if error["loc"][0] == name)
            if isinstance(name, int):
                name = spec.args[name] if name < len(spec.args) else spec.varargs or name
            message = f"`{method.__name__}`, argument `{name}`: {'. Or: '.join(reasons)}."
            raise UsageError.of("invalid_usage", message) from None
        fixed, lists = positional[: len(spec.args)], positional[len(spec.args) :]
        # Naming none means all, which a list that happens to be empty must not.
        if not all(lists):
            message = f"`{spec.varargs}` is an empty list. Name at least one, or leave the argument out."
            raise UsageError.of("invalid_usage", message)
        return method(*fixed, *chain.from_iterable(lists), **named)

    return call


@cache
def _converter(method: Callable[..., Any]) -> Callable[..., Any]:
    """A function with the method's parameters that returns its arguments, converted as docs/python.md says."""
    from pydantic import BeforeValidator, Field, InstanceOf, StrictBool, StrictStr, validate_call

    @wraps(method)
    def arguments(*positional: Any, **named: Any) -> Any:
        return positional, named

    text = Annotated[StrictStr, BeforeValidator(_as_text)]
    names = Annotated[list[text], BeforeValidator(_as_list)]
    meanings = {
        "str": text,
        "int": Annotated[int, Field(gt=-(10**18), lt=10**18), BeforeValidator(str)],
        "bool": Annotated[StrictBool, BeforeValidator(_as_flag)],
        "date": InstanceOf[date],
        "AnyPath": StrictStr | InstanceOf[PathLike],  # type: ignore[type-arg]
        "Names": names,
    }
    # The annotations are text, and are evaluated with those meanings. The return type's could import Polars.
    arguments.__annotations__ = {name: hint for name, hint in method.__annotations__.items() if name != "return"}
    arguments.__annotations__ = get_type_hints(arguments, localns=meanings, include_extras=True)
    if starred := inspect.getfullargspec(method).varargs:
        arguments.__annotations__[starred] = names
    return validate_call(arguments)


def _as_text(value: object) -> object:
    if isinstance(value, timedelta):
        return f"{value.total_seconds():.0f}s"
    return str(value) if isinstance(value, Number | date | time | UUID) else value


def _as_flag(value: object) -> object:
    return bool(value) if value is None or (isinstance(value, Integral) and int(value) in (0, 1)) else value


def _as_list(value: object) -> list[object]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping) else [value]
