"""The base class and helper types that all definition models share."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated, Any, TypeVar
from urllib.parse import urlsplit

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from rowcall.contracts.columns.values import Kind, kind_of, to_text

Item = TypeVar("Item")


@lru_cache(maxsize=8192)
def snake_case(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name)
    return re.sub(r"\W+", "_", spaced).lower()


def as_text(value: object) -> object:
    return to_text(value) if kind_of(value) in (Kind.BOOL, Kind.NUMBER) else value


def as_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


def is_http_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


Text = Annotated[str, BeforeValidator(as_text)]
OneOrMore = Annotated[list[Item], BeforeValidator(as_list)]


@dataclass(frozen=True)
class UnknownKey:
    """Takes the place of an unknown key's value, so that its error can name the valid keys."""

    valid: tuple[str, ...]


@dataclass(frozen=True)
class Mistake:
    """A problem inside one definition, before it is given its file and line."""

    path: tuple[str | int, ...]
    code: str
    message: str
    details: dict[str, Any] | None = field(default=None, compare=False)

    def under(self, *path: str | int) -> "Mistake":
        return Mistake((*path, *self.path), self.code, self.message, self.details)


Mistakes = Iterator[Mistake]


class Model(BaseModel):
    """The base of every definition. It takes keys in snake_case or camelCase, and ignores those that start `x-`.

    Give each key a docstring, which becomes the description that editors show.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _respell_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        fields = {info.alias or name: info for name, info in cls.model_fields.items()}
        respelled = {}
        for key, value in given.items():
            name = snake_case(key) if re.fullmatch("[a-z][a-zA-Z]*", key) and snake_case(key) not in given else key
            if name not in fields and not key.startswith("x-"):
                respelled[key] = UnknownKey(tuple(fields))
            elif name in fields and value is not None:
                respelled[name] = value
        return respelled
