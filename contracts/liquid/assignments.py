"""Finds which `assign`, `capture` or loop may have set a variable, at each place where it is read."""

from collections.abc import Iterator
from typing import TypeAlias

from rowcall.contracts.liquid import syntax
from rowcall.contracts.liquid.message import MESSAGE
from rowcall.contracts.liquid.syntax import Assign, Body, Call, Capture, Choice, Expression, For, Literal, Variable

Setter: TypeAlias = Assign | Capture | For | None
"""A step that sets a variable. None stands for the case in which no step has set it."""
_Setters: TypeAlias = dict[int, Setter]
_UNSET: _Setters = {id(None): None}
TRIMS = frozenset({"strip", "lstrip", "rstrip"})


class Assignments:
    """The steps that may have set each variable that a template reads. Equal nodes are told apart by identity."""

    def __init__(self, body: Body) -> None:
        self.body = body
        self._setters: dict[int, _Setters] = {}
        self._block(body, {})

    def setters(self, variable: Variable) -> list[Setter]:
        return list(self._setters.get(id(variable), _UNSET).values())

    def place(self, variable: Variable) -> tuple[object, ...] | None:
        """Return the keys from `msg` to a variable, following aliases like `assign p = msg`. None if not from `msg`."""
        path = variable.path
        for _ in self._setters:
            match self.setters(variable):
                case [Assign(_, Variable() as earlier)]:
                    variable, path = earlier, earlier.path + path
                case [None] if variable.name == MESSAGE:
                    return tuple(key.value if isinstance(key, Literal) else None for key in path)
                case _:
                    break
        return None

    def alternatives(self, value: Expression | Body) -> list[Expression | Body]:
        """The expressions that a value may come from, looking through variables, branches, `default` and `strip`."""
        alternatives: list[Expression | Body] = []
        seen, waiting = dict[int, object](), [value]
        while waiting:
            if id(candidate := waiting.pop()) not in seen:
                seen[id(candidate)] = candidate
                inner = self._inside(candidate)
                if inner is None:
                    alternatives.append(candidate)
                waiting += reversed(inner or [])
        return alternatives

    def _inside(self, value: Expression | Body) -> list[Expression | Body] | None:
        match value:
            case Variable(_, ()) if not any(isinstance(setter, For) for setter in self.setters(value)):
                setters = [setter for setter in self.setters(value) if isinstance(setter, Assign | Capture)]
                return [setter.value if isinstance(setter, Assign) else setter.body for setter in setters] or None
            case Call(name, arguments) if name == "default" or name in TRIMS:
                return list(arguments)
            case tuple():
                return _sole_content(value)
        return None

    def _block(self, body: Body, known: dict[str, _Setters]) -> None:
        for step in body:
            match step:
                case Assign(name, value):
                    self._read(value, known)
                    _set(known, name, step)
                case Capture(name, inside):
                    self._block(inside, known)
                    _set(known, name, step)
                case Choice(arms):
                    self._read(tuple(test for test, _ in arms), known)
                    self._either([arm for _, arm in arms], known)
                case For():
                    self._loop(step, known)
                case syntax.RowByRow(reads, inside):
                    self._read(reads, known)
                    self._either([inside, ()], known)
                case _:
                    self._read(step, known)

    def _either(self, bodies: list[Body], known: dict[str, _Setters]) -> None:
        ends = [dict(known) for _ in bodies]
        for body, end in zip(bodies, ends, strict=True):
            self._block(body, end)
        for name in {name for end in ends for name in end}:
            known[name] = {key: setter for end in ends for key, setter in end.get(name, _UNSET).items()}

    def _loop(self, loop: For, known: dict[str, _Setters]) -> None:
        self._read((loop.over, loop.offset, loop.limit), known)
        # Any pass may follow any other, or be the last.
        for setter in setters_in(loop.body):
            known[setter.name] = known.get(setter.name, _UNSET) | {id(setter): setter}
        self._block(loop.body, known | {name: {id(loop): loop} for name in (loop.name, "forloop")})
        self._either([loop.otherwise, ()], known)

    def _read(self, node: object, known: dict[str, _Setters]) -> None:
        for part in syntax.walk(node):
            if isinstance(part, Variable):
                self._setters.setdefault(id(part), {}).update(known.get(part.name, _UNSET))


def _set(known: dict[str, _Setters], name: str, setter: Setter) -> None:
    """Record in `known` that `setter` sets `name`. A loop variable of that name is kept, as it hides the new value."""
    hiding = {key: earlier for key, earlier in known.get(name, {}).items() if isinstance(earlier, For)}
    known[name] = hiding | {id(setter): setter}


def _sole_content(body: Body) -> list[Expression | Body] | None:
    match [step for step in body if syntax.writes(step)]:
        case []:
            return [Literal("")]
        case [syntax.Text(text)]:
            return [Literal(text.strip())]
        case [syntax.Output(value)]:
            return [value]
        case [Choice(arms)]:
            return [arm for _, arm in arms]
    return None


def setters_in(node: object) -> Iterator[Assign | Capture]:
    return (part for part in syntax.walk(node) if isinstance(part, Assign | Capture))
