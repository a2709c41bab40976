"""Rowcall's syntax tree for a template. `if`, `case`, `break` and the like all become `Choice` and `Assign`."""

from dataclasses import dataclass
from typing import TypeAlias

from rowcall.contracts.liquid.options import Site


@dataclass(frozen=True)
class Literal:
    value: object


@dataclass(frozen=True)
class Variable:
    name: str
    path: "tuple[Expression, ...]" = ()


@dataclass(frozen=True)
class Range:
    first: "Expression"
    last: "Expression"


@dataclass(frozen=True)
class Call:
    name: str
    arguments: "tuple[Expression, ...]"
    """The filter's input, then its positional arguments."""
    keywords: "tuple[tuple[str, Expression], ...]"
    site: Site


@dataclass(frozen=True)
class Comparison:
    sign: str
    left: "Expression"
    right: "Expression"
    site: Site


@dataclass(frozen=True)
class Logic:
    is_and: bool
    left: "Expression"
    right: "Expression"


Expression: TypeAlias = Literal | Variable | Range | Call | Comparison | Logic


@dataclass(frozen=True)
class Text:
    text: str
    line: int = 1


@dataclass(frozen=True)
class Output:
    value: Expression
    site: Site


@dataclass(frozen=True)
class Assign:
    name: str
    value: Expression


@dataclass(frozen=True)
class Capture:
    name: str
    body: "Body"


@dataclass(frozen=True)
class Choice:
    """A branch of (test, body) arms. Each row takes the first arm whose test is true; the last test is always true."""

    arms: "tuple[tuple[Expression, Body], ...]"


@dataclass(frozen=True)
class For:
    name: str
    over: Expression
    body: "Body"
    otherwise: "Body"
    offset: Expression | None
    limit: Expression | None
    is_reversed: bool


@dataclass(frozen=True)
class RowByRow:
    """A tag that only python-liquid can run. The expressions that it reads and its body are kept only for analysis."""

    reads: tuple[Expression, ...] = ()
    body: "Body" = ()


@dataclass(frozen=True)
class Entry:
    """One JSON value, with its key if it is in an object. `json_structure` puts these in place of text."""

    key: str | None
    value: "JsonValue"


@dataclass(frozen=True)
class Comma:
    """A comma between the entries of a JSON object or array."""


@dataclass(frozen=True)
class Quoted:
    body: "Body"


@dataclass(frozen=True)
class Bare:
    """A JSON value written without quotes, such as `{{ msg.count }}`."""

    body: "Body"


@dataclass(frozen=True)
class Container:
    is_object: bool
    body: "Body"


JsonValue: TypeAlias = Literal | Quoted | Bare | Container
Step: TypeAlias = Text | Output | Assign | Capture | Choice | For | RowByRow | Entry | Comma
Body: TypeAlias = tuple[Step, ...]
Node: TypeAlias = Expression | Step | JsonValue

LOOP_ENDED = "% ended"
PASS_ENDED = "% skipped"
ANY_VARIABLE = "% any"


def walk(node: object) -> list[Node]:
    """List a node, or a tuple of nodes, and all the nodes inside."""
    if isinstance(node, tuple):
        return [part for child in node for part in walk(child)]
    if not isinstance(node, Node):
        return []
    return [node] if isinstance(node, Literal) else [node, *walk(tuple(vars(node).values()))]


def writes(step: Step) -> bool:
    """Whether a step can write anything but white space."""
    match step:
        case Text(text):
            return bool(text.strip(" \t\r\n"))
        case Choice(arms):
            return any(writes(inner) for _, arm in arms for inner in arm)
        case For(_, _, first, second):
            return any(map(writes, first + second))
        case _:
            return not isinstance(step, Assign | Capture)
