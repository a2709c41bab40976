"""Reads a YAML file into a model, and gives each mistake in it a file, a line and a pointer."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

import pydantic
import yaml
from pydantic_core import ErrorDetails

from rowcall.contracts import limits
from rowcall.contracts.columns.values import NUMBER, number
from rowcall.contracts.definitions.model import Mistake, Model, UnknownKey, snake_case
from rowcall.contracts.errors import DefinitionError, Problem, json_pointer, suggestion

Parsed = TypeVar("Parsed", bound=Model)
Location = tuple[str | int, ...]

# YAML 1.2's plain scalars. PyYAML follows 1.1, which reads NO as false, 0042 as 34 and 0.10 as a float.
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False, "True": True, "False": False}
_is_number = re.compile(NUMBER).fullmatch
# pydantic names the arms of a union in an error's location; they are not places in the file.
_UNION_ARM = re.compile(r"^(list|dict|function-\w+)\[|^str$|^\[key\]$")
_EXPECTED = {
    "dict_type": "a map of keys to values",
    "model_type": "a map of keys to values",
    "list_type": "a list",
    "string_type": "text (in quotes, if it starts with a brace)",
}


def read_text(path: Path, name: str) -> str:
    try:
        if path.stat().st_size > limits.DEFINITION_BYTES:
            raise ValueError(f"it is larger than {limits.DEFINITION_BYTES:,} bytes")
        return path.read_text(encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        is_undecodable = isinstance(error, UnicodeError)
        reason = "it is not UTF-8; save it as UTF-8" if is_undecodable else getattr(error, "strerror", error)
        raise DefinitionError(Problem("file_unreadable", f"Cannot read the file: {reason}.", file=name)) from None


@dataclass
class Document:
    """One YAML file: its content, the line of each key and item, and the problems reported in it so far."""

    name: str
    content: Any = None
    lines: dict[Location, int] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    _nodes: int = 0

    @classmethod
    def read(cls, path: Path, name: str) -> Self:
        return cls.of(lambda: read_text(path, name), name)

    @classmethod
    def of(cls, text: Callable[[], str], name: str) -> Self:
        """Parse the YAML that `text()` returns. An error in getting or parsing it becomes one of the `problems`."""
        document = cls(name)
        try:
            root = yaml.compose(text(), Loader=yaml.BaseLoader)
            document.content = {} if root is None else document._value(root, ())
        except DefinitionError as error:
            document.problems += error.problems
        except (yaml.YAMLError, RecursionError) as error:
            mark, reason = getattr(error, "problem_mark", None), getattr(error, "problem", "it cannot be parsed")
            message = f"This is not YAML: {reason}. Liquid, and text with a colon, need quotes around them."
            document.problems.append(Problem("invalid_yaml", message, None, name, mark and mark.line + 1))
        return document

    def _value(self, node: yaml.Node, at: Location) -> Any:
        self.lines.setdefault(at, node.start_mark.line + 1)
        self._nodes += 1
        if self._nodes > limits.DEFINITION_NODES or len(at) > limits.JSON_DEPTH:
            raise DefinitionError(self.problem(Mistake(at, "too_large", "The file's aliases or nesting go too far.")))
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, (*at, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._members(node, at)
        assert isinstance(node, yaml.ScalarNode)
        if node.style in ("|", ">"):
            self.lines[(*at, "first line")] = node.start_mark.line + 2
        if node.style:
            return node.value
        return number(node.value) if _is_number(node.value) else _WORDS.get(node.value, node.value)

    def _members(self, node: yaml.MappingNode, at: Location) -> dict[str, Any]:
        members: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise DefinitionError(self.problem(Mistake(at, "invalid_yaml", "Put quotes around Liquid in YAML.")))
            here = (*at, snake_case(key.value))
            self.lines[here] = key.start_mark.line + 1
            content = self._value(value, here)
            if key.value in members:
                self.report(Mistake((*at, key.value), "duplicate_key", f"`{key.value}` is given twice; remove one."))
            if key.value == "<<" and isinstance(content, dict):
                inherited |= content
            else:
                members[key.value] = content
        return inherited | members

    def line(self, path: Location) -> int:
        at = tuple(part if isinstance(part, int) or part == "first line" else snake_case(part) for part in path)
        return next((self.lines[at[:end]] for end in range(len(at), 0, -1) if at[:end] in self.lines), 1)

    def problem(self, mistake: Mistake) -> Problem:
        pointer, line = json_pointer(*mistake.path), self.line(mistake.path)
        return Problem(mistake.code, mistake.message, pointer, self.name, line, mistake.details)

    def report(self, *mistakes: Mistake) -> None:
        self.problems += map(self.problem, mistakes)

    def parse(self, model: type[Parsed], own_id: str | None = None) -> Parsed | None:
        """Validate the content as `model`, and report its mistakes. Returns None for any mistake but an unknown key."""
        if self.content is None and self.problems:
            return None
        content = self.content
        if own_id is not None and isinstance(content, dict):
            content = {key: value for key, value in content.items() if snake_case(key) != "contract_id"}
            if str(self.content.get("contract_id", self.content.get("contractId", own_id))) != own_id:
                self.report(Mistake(("contract_id",), "id_mismatch", f"This must equal the file's name, `{own_id}`."))
            content["contract_id"] = own_id
        try:
            return model.model_validate(content)
        except pydantic.ValidationError as invalid:
            errors = invalid.errors()
            self.report(*{mistake.path: mistake for mistake in map(self._mistake, reversed(errors))}.values())
        is_usable = all(isinstance(error["input"], UnknownKey) for error in errors)
        return model.model_validate(content, extra="ignore") if is_usable else None

    def _mistake(self, error: ErrorDetails) -> Mistake:
        path = tuple(part for part in error["loc"] if not _UNION_ARM.search(str(part)))
        if isinstance(error["input"], UnknownKey):
            valid = set(error["input"].valid) - {"contract_id"}
            return Mistake(path, "unknown_key", f"Unknown key `{path[-1]}`. {suggestion(str(path[-1]), valid)}")
        if error["type"] == "missing":
            return Mistake(path, "missing_key", f"`{path[-1]}` is missing; add it.")
        if error["type"] in _EXPECTED:
            return Mistake(path, "invalid_value", f"This must be {_EXPECTED[error['type']]}.")
        message = error["msg"].removeprefix("Value error, ").replace("Input should", "This must")
        return Mistake(path, "invalid_value", f"{message[0].upper()}{message[1:]}.")
