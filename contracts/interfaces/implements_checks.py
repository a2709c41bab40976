"""Finds the mistakes in an `implements` entry: in the interface and dataset fields that it pairs, and its binding."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.implements import EACH, ImplementsEntry, Steps, index_of, steps_of
from rowcall.contracts.definitions.model import Mistake, Mistakes
from rowcall.contracts.errors import suggestion
from rowcall.contracts.interfaces.projection import IDENTITY
from rowcall.contracts.interfaces.registry import Interface
from rowcall.contracts.schemas.formats import FORMATS
from rowcall.contracts.schemas.inspection import SchemaInfo
from rowcall.contracts.schemas.single_value import ValueValidator

FIELD_INVALID, BINDING_INVALID = "data_contract_field_invalid", "data_contract_binding_invalid"


@dataclass
class ImplementsCheck:
    interface: Interface
    dataset: Dataset
    entry: ImplementsEntry
    field_schemas: Mapping[str, SchemaInfo]
    """The JSON Schema of each of the dataset's fields, by name."""

    def mistakes(self) -> Mistakes:
        for target, source in self.entry.fields.items():
            if reason := next(self._reasons(target, source), None):
                details = self.interface.details(self.dataset.id, field=target, record_field=source)
                yield Mistake(("fields", target), FIELD_INVALID, reason, details)
        mapped = set(map(steps_of, self.entry.fields))
        for name in SchemaInfo.of(self.interface.record_schema).required:
            if (name,) not in mapped:
                message = f"The required contract field `{name}` of {self.interface.label} is not mapped; add it."
                yield Mistake(("fields",), FIELD_INVALID, message, self.interface.details(self.dataset.id, field=name))
        yield from self._check_binding()

    def _reasons(self, target: str, source: str) -> Iterator[str]:
        into, (name, *rest) = steps_of(target), steps_of(source)
        wanted = _reach(SchemaInfo.of(self.interface.record_schema), into, takes_indexes=False)
        field = self.dataset.field(str(name))
        if isinstance(wanted, str):
            yield f"The contract field is not declared in {self.interface.label}: `{target}`. {wanted}"
        elif field is None:
            yield f"The record field is not declared: `{source}`. {suggestion(str(name), self.field_schemas)}"
        elif field.is_restricted:
            yield f"`{name}` is restricted, so no interface may expose it. Map another field, or leave this one out."
        elif isinstance(given := _reach(self.field_schemas[field.name], tuple(rest), takes_indexes=True), str):
            yield f"The record field is not declared: `{source}`. {given}"
        else:
            yield from self._clashes(target, source)
            if EACH in rest and EACH not in into:
                given = SchemaInfo(given.root, {"type": "array", "items": given.schema})
            if reason := _mismatch(given, wanted, is_time=field.type == "time") or _item_mismatch(given, wanted):
                yield f"`{source}` can never fit `{target}`: {reason}. Map another field, or change this one's type."

    def _clashes(self, target: str, source: str) -> Iterator[str]:
        into, out_of = steps_of(target), steps_of(source)
        # Polars reads `*` and `^…$` as patterns of names.
        if not into[0] or into[0].lower() in (*IDENTITY, "*") or into[0][0] == "^" or not into[0].isprintable():
            yield f"`{target}` cannot be the name of a view's column; leave it out."
        if into.count(EACH) > out_of.count(EACH):
            yield f"Each `[]` of `{target}` needs one in `{source}`, to say which array it follows."
        earlier = list(self.entry.fields)[: list(self.entry.fields).index(target)]
        for other in earlier:
            steps = steps_of(other)
            shared = next((at for at, (a, b) in enumerate(zip(into, steps, strict=False)) if a != b), None)
            if shared is None or EACH in (into[shared], steps[shared]):
                yield f"`{target}` and `{other}` fill the same place; keep one."
            elif _array(out_of, into[:shared]) != _array(steps_of(self.entry.fields[other]), into[:shared]):
                yield f"`{target}` and `{other}` fill one array, so they must follow the same one."

    def _check_binding(self) -> Mistakes:
        details, label = self.interface.details(self.dataset.id), self.interface.label
        if (schema := self.interface.subject.get("binding_schema")) is not None:
            for error in ValueValidator(schema).errors(self.entry.binding):
                message = f"The binding does not fit the `binding_schema` of {label}: {error.message}."
                yield Mistake(("binding", *error.absolute_path), BINDING_INVALID, message, details)
        elif self.entry.binding:
            yield Mistake(("binding",), BINDING_INVALID, f"{label} takes no binding; remove it.", details)


def _array(source: Steps, target: Steps) -> Steps:
    """The start of the `source` path, up to the array that corresponds to the last `[]` in the `target` path."""
    ends = [0, *(at for at, step in enumerate(source) if step is EACH)]
    return source[: ends[min(target.count(EACH), len(ends) - 1)]]


def _reach(info: SchemaInfo, steps: Steps, takes_indexes: bool) -> SchemaInfo | str:
    """The schema of the part that the steps lead to; or, if there is no such part, advice for the user."""
    for step in steps:
        part = info.item() if step is EACH else info.member(step)
        if part is None and step is not EACH and takes_indexes and (index := index_of(step)) is not None:
            part = info.item(index)
        if part is None:
            advice = "Its schema must declare that part." if takes_indexes else "Map the whole value."
            return suggestion(step, info.names) if step and info.names else advice
        info = part
    return info


def _mismatch(given: SchemaInfo, wanted: SchemaInfo, is_time: bool = False) -> str | None:
    """Why values of `given` can never satisfy `wanted`, or None if they might. Records are validated later anyway."""
    has, needs = given.types - {"null"}, wanted.types - {"null"}
    if has and not has & needs:
        return f"it is {_named(has)}, and the interface wants {_named(needs)}"
    form, wanted_form = "a time with no offset" if is_time else given.first("format"), wanted.first("format")
    if has == {"string"} and wanted_form in FORMATS and (is_time or form in FORMATS) and form != wanted_form:
        return f"its format is {form}, and the interface wants {wanted_form}"
    if given.choices and wanted.choices and not any(choice in wanted.choices for choice in given.choices):
        return "none of its values is one that the interface lists"
    return None


def _item_mismatch(given: SchemaInfo, wanted: SchemaInfo) -> str | None:
    has, needs = given.item(), wanted.item()
    reason = _mismatch(has, needs) if has and needs and given.types <= {"array", "null"} else None
    return reason and f"for each element, {reason}"


def _named(types: frozenset[str]) -> str:
    return " or ".join(sorted(types - {"integer"} if "number" in types else types)) or "null"
