"""Rowcall's own form of a template. `if`, `case`, `break` and their kin are spelled with `Choice` and `Assign`."""

from dataclasses import dataclass
from typing import TypeAlias

from rowcall.contracts.liquid.setting import Site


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
    """Each row takes the first arm whose test holds. The last test always does."""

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
    """Something that only python-liquid can run, kept for what it reads."""

    reads: tuple[Expression, ...] = ()
    body: "Body" = ()


@dataclass(frozen=True)
class Entry:
    """One JSON value, with its key if it stands in an object. `shape` puts these in place of text."""

    key: str | None
    value: "Shape"


@dataclass(frozen=True)
class Comma:
    pass


@dataclass(frozen=True)
class Quoted:
    body: "Body"


@dataclass(frozen=True)
class Bare:
    body: "Body"


@dataclass(frozen=True)
class Container:
    is_object: bool
    body: "Body"


Shape: TypeAlias = Literal | Quoted | Bare | Container
Step: TypeAlias = Text | Output | Assign | Capture | Choice | For | RowByRow | Entry | Comma
Body: TypeAlias = tuple[Step, ...]
Node: TypeAlias = Expression | Step | Shape

LOOP_ENDED = "% ended"
PASS_ENDED = "% skipped"
ANY_VARIABLE = "% any"


def walk(node: object) -> list[Node]:
    """A node, or each of a tuple of nodes, and everything inside."""
    if isinstance(node, tuple):
        return [found for child in node for found in walk(child)]
    if not isinstance(node, Node):
        return []
    return [node] if isinstance(node, Literal) else [node, *walk(tuple(vars(node).values()))]


def writes(step: Step) -> bool:
    """Whether a step can write anything but white space."""
    match step:
        case Text(text):
            return bool(text.strip(" \t\r\n"))
        case Choice(arms):
            return any(writes(each) for _, arm in arms for each in arm)
        case For(_, _, first, second):
            return any(map(writes, first + second))
        case _:
            return not isinstance(step, Assign | Capture)
