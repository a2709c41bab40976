"""What a template reads and writes, found without running it."""

from dataclasses import dataclass, field, replace

from rowcall.contracts.liquid import syntax
from rowcall.contracts.liquid.assignments import Assignments
from rowcall.contracts.liquid.filters import FILTERS, arithmetic
from rowcall.contracts.liquid.message import MESSAGE, ROW, ROW_ALONE
from rowcall.contracts.liquid.operators import ORDERINGS
from rowcall.contracts.liquid.syntax import Body, Expression, Literal
from rowcall.contracts.parsing import Origin

Path = tuple[str, ...]
ITEM, ITEM_NUMBER = "item", "item_number"
LOOKUP = "lookup"
FOUND = "% found"
"""Ends the path of a test such as `if lookup.state`, which reads none of the record's fields."""
_CUTTING = ("slice", "truncate", "remove", "replace", "join")


@dataclass(frozen=True)
class Lineage:
    """What a value depends on: the paths that it reads, the filters applied to it, and whether any step can fail."""

    reads: frozenset[Path] = frozenset()
    filters: frozenset[str] = frozenset()
    can_fail: bool = False
    is_exactly: frozenset[Path] = frozenset()
    """The paths in the row that the value may be an unchanged copy of."""
    dotted: frozenset[str] = frozenset()
    """The template's own texts with a dot that may go into the value."""

    def __or__(self, other: "Lineage") -> "Lineage":
        return Lineage(
            self.reads | other.reads,
            self.filters | other.filters,
            self.can_fail or other.can_fail,
            self.is_exactly | other.is_exactly,
            self.dotted | other.dotted,
        )

    def used(self) -> "Lineage":
        return Lineage(self.reads | self.is_exactly, self.filters, self.can_fail, dotted=self.dotted)

    @property
    def is_looked_up(self) -> bool:
        return any(path[0] == LOOKUP for path in self.reads)

    def origin(self, is_operand: bool) -> Origin:
        """Where the value's dot may come from, as an operand of arithmetic or else as a field.

        A field gets numbers as text, such as an agent's, so only digits that were cut from a cell are surely the row's.
        """
        is_own = is_operand or any(name.startswith(_CUTTING) for name in self.filters)
        is_made = bool(self.dotted) or self.is_looked_up
        return Origin(self.dotted, is_made or not is_own, is_constant=not self.reads)


_OF_ELEMENT = {ITEM: Lineage(is_exactly=frozenset({(ITEM,)})), ITEM_NUMBER: Lineage(reads=frozenset({(ITEM,)}))}


@dataclass
class Outline:
    """All that a template may write at one spot in its JSON: literals, computed values, objects or array elements."""

    lineage: Lineage = Lineage()
    literals: list[object] = field(default_factory=list)
    computed: list[Lineage] = field(default_factory=list)
    alternatives: list[tuple[Assignments, Expression | Body]] = field(default_factory=list)
    """The expressions that the computed values may come from."""
    texts: list[tuple[Assignments, Body]] = field(default_factory=list)
    """The steps that write the computed values."""
    objects: list[dict[str, "Outline"]] = field(default_factory=list)
    element: "Outline | None" = None

    def add_text(self, assignments: Assignments, body: Body, lineage: Lineage) -> None:
        self.computed.append(lineage)
        self.texts.append((assignments, body))
        self.alternatives += [(assignments, value) for value in assignments.alternatives(body)]

    def members(self, key: str) -> list["Outline"]:
        return [members[key] for members in self.objects if key in members]

    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for members in self.objects for key in members))

    def lineage_of(self, key: str) -> Lineage:
        lineage = Lineage()
        for part in (*self.computed, *(member.lineage for member in self.members(key))):
            lineage |= part
        return lineage


class Analysis:
    """Analyses a template without running it. `everything` is all it depends on, and `outline` what it may write."""

    def __init__(self, body: Body, assignments: Assignments) -> None:
        self.assignments = assignments
        self.variables = {MESSAGE: Lineage(is_exactly=frozenset({(MESSAGE,)})), **_OF_ELEMENT}
        setters = (syntax.Assign, syntax.Capture, syntax.For)
        self.assigned = {node.name for node in syntax.walk(body) if isinstance(node, setters)}
        """The variables that the template sets itself."""
        if LOOKUP not in self.assigned:
            self.variables[LOOKUP] = Lineage(is_exactly=frozenset({(LOOKUP,)}))
        self.unknown: set[str] = set()
        """Variables that are read but never set."""
        self.of_element: set[str] = set()
        """Which of `item` and `item_number` the template reads without setting them, so that it needs `for_each`."""
        self.operands: dict[tuple[int, int], Origin] = {}
        """Where the dots of arithmetic's operands may come from, by the call's offset and the operand's index."""
        self.everything = Lineage()
        self.outline = Outline()
        self._steps(body, Lineage(), self.outline, None)
        self.unknown -= self.assigned

    def _steps(self, body: Body, control: Lineage, into: Outline, members: dict[str, Outline] | None) -> Lineage:
        written = Lineage()
        for step in body:
            written |= self._step(step, control, into, members)
        return written

    def _step(self, step: syntax.Step, control: Lineage, into: Outline, members: dict[str, Outline] | None) -> Lineage:
        match step:
            case syntax.Output(value):
                return self._used(value) | control
            case syntax.Assign(name, value):
                self._set(name, self._flow(value), control)
            case syntax.Capture(name, inside):
                self._set(name, self._steps(inside, control, into, members), control)
            case syntax.Choice(arms):
                written = Lineage()
                for test, arm in arms:
                    control |= self._used(test, is_test=True) | Lineage(filters=frozenset({"if"}))
                    written |= self._steps(arm, control, into, members)
                return written
            case syntax.For():
                for part in filter(None, (step.over, step.offset, step.limit)):
                    control |= self._used(part) | Lineage(filters=frozenset({"if"}))
                outer, self.variables[step.name] = self.variables.get(step.name, Lineage()), control
                written = self._steps(step.body, control, into, members)
                self.variables[step.name] = outer
                return written | self._steps(step.otherwise, control, into, members)
            case syntax.RowByRow(reads, inside):
                for read in reads:
                    control |= self._used(read)
                return control | self._steps(inside, control, into, members)
            case syntax.Entry(key, shape):
                place = into if key is None or members is None else members.setdefault(key, Outline())
                place.lineage |= self._shape(shape, control, place)
                return place.lineage
            case syntax.Text(text) if text:
                self.everything |= _of_own_text(text)
                return control | _of_own_text(text)
        return Lineage()

    def _shape(self, shape: syntax.JsonValue, control: Lineage, place: Outline) -> Lineage:
        if isinstance(shape, Literal):
            place.literals.append(shape.value)
            return control | _of_own_text(str(shape.value))
        if not isinstance(shape, syntax.Container):
            place.add_text(self.assignments, shape.body, self._steps(shape.body, Lineage(), place, None))
            return control | place.computed[-1]
        if shape.is_object:
            place.objects.append({})
            return control | self._steps(shape.body, control, place, place.objects[-1])
        place.element = place.element or Outline()
        return control | self._steps(shape.body, control, place.element, None)

    def _set(self, name: str, lineage: Lineage, control: Lineage) -> None:
        earlier = self.variables.get(name, Lineage())
        self.variables[name] = lineage if control == Lineage() else lineage | control | earlier

    def _used(self, expression: Expression, is_test: bool = False) -> Lineage:
        lineage = self._flow(expression)
        if is_test:
            paths = ((*path, FOUND) if path[0] == LOOKUP and len(path) == 2 else path for path in lineage.is_exactly)
            lineage = replace(lineage, is_exactly=frozenset(paths))
        lineage = lineage.used()
        self.everything |= lineage
        return lineage

    def _flow(self, expression: Expression) -> Lineage:
        match expression:
            case syntax.Variable(name, path):
                if name not in self.variables and not name.startswith("%") and not name.endswith("loop"):
                    self.unknown.add(name)
                lineage = self.variables.get(name, Lineage())
                if lineage is _OF_ELEMENT.get(name):
                    self.of_element.add(name)
                for key in path:
                    lineage = self._child(lineage, key)
                return lineage
            case syntax.Call(name, arguments, keywords):
                lineage = Lineage(filters=frozenset({name}), can_fail=FILTERS[name].can_fail)
                parts = (*arguments, *dict(keywords).values())
            case syntax.Comparison(sign, left, right):
                lineage, parts = Lineage(can_fail=sign in ORDERINGS), (left, right)
            case syntax.Logic(_, left, right) | syntax.Range(left, right):
                lineage, parts = Lineage(), (left, right)
            case Literal(value):
                return _of_own_text(str(value))
            case _:
                return Lineage()
        is_test = isinstance(expression, syntax.Logic) or (
            isinstance(expression, syntax.Comparison) and any(isinstance(part, Literal) for part in parts)
        )
        for index, part in enumerate(parts):
            used = self._used(part, is_test)
            if isinstance(expression, syntax.Call) and expression.name in arithmetic.FILTERS:
                self._note_operand((expression.site.offset, index), part, used)
            lineage |= used if _carries(expression, index) else replace(used, dotted=frozenset())
        self.everything |= lineage
        return lineage

    def _note_operand(self, place: tuple[int, int], operand: Expression, lineage: Lineage) -> None:
        # A value of the row, taken as it is, still shows whether it is text or a number.
        if lineage.is_looked_up or not isinstance(operand, syntax.Variable) or operand.name in self.assigned:
            self.operands[place] = lineage.origin(is_operand=True)

    def _child(self, lineage: Lineage, key: Expression) -> Lineage:
        if not (isinstance(key, Literal) and isinstance(key.value, str)):
            return lineage.used() | self._used(key)
        places = frozenset((*place, ROW if key.value == ROW_ALONE else key.value) for place in lineage.is_exactly)
        return replace(lineage, is_exactly=places)


def _of_own_text(text: str) -> Lineage:
    return Lineage(dotted=frozenset({text} if "." in text else ()))


def _carries(expression: Expression, index: int) -> bool:
    """Whether an argument's text may go into the result. What a filter only looks for does not."""
    if not isinstance(expression, syntax.Call) or expression.name in arithmetic.FILTERS:
        return False
    return index != 1 or not expression.name.startswith(("remove", "replace", "split"))


def row_path(path: Path) -> Path:
    """Remove the root from a path: `msg.row.a.b` and `msg.a.b` both become `("a", "b")`."""
    return path[2:] if path[:2] == (MESSAGE, ROW) else path[1:]
