"""Python callers get what the command line's parser gives: arguments of the declared types, or a usage error."""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from functools import wraps
from numbers import Integral, Number
from os import PathLike
from typing import Any, NamedTuple, TypeVar
from uuid import UUID

from rowcall.contracts.errors import UsageError, suggestion

Class = TypeVar("Class", bound=type)


def _text(value: object) -> str:
    if isinstance(value, timedelta):
        return f"{value.total_seconds():.0f}s"
    if isinstance(value, str | Number | date | time | UUID):
        return str(value)
    raise ValueError


def _whole(value: object) -> int:
    if isinstance(value, Integral | str) and re.fullmatch("-?[0-9]{1,18}", str(value).strip()):
        return int(value)
    raise ValueError


def _flag(value: object) -> bool:
    if value is None or (isinstance(value, Integral) and int(value) in (0, 1)):
        return bool(value)
    raise ValueError


def _texts(value: Any) -> list[str]:
    return [_text(each) for each in (value if _is_collection(value) else [value])]


def _is_collection(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


class _Kind(NamedTuple):
    name: str
    exact: tuple[type, ...]
    convert: Callable[[Any], object] | None = None


_KINDS = {
    "None": _Kind("None", (type(None),)),
    "str": _Kind("text", (str,), _text),
    "int": _Kind("a whole number", (), _whole),
    "bool": _Kind("True or False", (bool,), _flag),
    "date": _Kind("a date", (date,)),
    "AnyPath": _Kind("a path", (str, PathLike)),
    "Sequence[str]": _Kind("a list of names", (), _texts),
    "Mapping[str, Any]": _Kind("a dict", (Mapping,)),
    "Callable[[dict[str, Any]], object]": _Kind("a function", (Callable,)),  # type: ignore[arg-type]
}
"""By annotation, as text, since evaluating a method's annotations would import Polars."""


def checking_arguments(cls: Class) -> Class:
    for name, member in list(vars(cls).items()):
        if isinstance(member, classmethod):
            setattr(cls, name, classmethod(_checked(member.__func__)))
        elif inspect.isfunction(member) and (name == "__init__" or not name.startswith("_")):
            setattr(cls, name, _checked(member))
    return cls


def known_names(given: Mapping[str, Any], known: Iterable[str]) -> Mapping[str, Any]:
    for name in sorted(given.keys() - known):
        raise _wrong(f"There is no argument `{name}`. {suggestion(name, known)}")
    return given


def _checked(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def call(*arguments: Any, **named: Any) -> Any:
        signature = inspect.signature(method)
        try:
            bound = signature.bind(*arguments, **named)
        except TypeError as error:
            raise _wrong(f"`{method.__name__}`: {error}.") from None
        for name, value in bound.arguments.items():
            parameter = signature.parameters[name]
            if parameter.kind is parameter.VAR_POSITIONAL:
                value = tuple(_converted(name, each, parameter) for each in _flattened(name, value))
            elif parameter.kind is parameter.VAR_KEYWORD:
                value = {key: _converted(key, each, parameter) for key, each in value.items()}
            else:
                value = _converted(name, value, parameter)
            bound.arguments[name] = value
        return method(*bound.args, **bound.kwargs)

    return call


def _flattened(name: str, values: Iterable[Any]) -> Iterator[object]:
    for value in values:
        items = list(value) if _is_collection(value) else [value]
        # Naming none means all, which a list that happens to be empty must not.
        if not items:
            raise _wrong(f"`{name}` is an empty list. Name at least one, or leave the argument out.")
        yield from items


def _converted(name: str, value: object, parameter: inspect.Parameter) -> object:
    parts = str(parameter.annotation).split(" | ")
    kinds = [_KINDS[part] for part in parts if part in _KINDS]
    if len(kinds) < len(parts) or any(isinstance(value, kind.exact) for kind in kinds):
        return value
    for convert in filter(None, (kind.convert for kind in kinds)):
        with suppress(ValueError):
            return convert(value)
    expected = " or ".join(kind.name for kind in kinds if kind.name != "None")
    raise _wrong(f"`{name}` must be {expected}; this {type(value).__name__} is not.")


def _wrong(message: str) -> UsageError:
    return UsageError.of("invalid_usage", message)
