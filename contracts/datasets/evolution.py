"""Compares two versions of a dataset, and refuses the changes that would harm its stored records or its readers."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.definitions.model import Mistake, Mistakes
from rowcall.contracts.errors import suggestion
from rowcall.contracts.types import conversion

_WIDER = {"int": ("long", "double", "string"), **dict.fromkeys(("long", "enum", "email", "uuid"), ("string",))}
INTEGER_DIGITS = {"int": (10, 0), "long": (19, 0)}
_RULES = (
    *("required", "default", "sensitivity", "deprecated", "queryable", "format", "pattern", "json_schema"),
    *("minimum", "maximum", "min_length", "max_length", "currency", "leading_zeros", "if_invalid"),
)


@dataclass
class Evolution:
    """The difference between two versions of a dataset: fields added, kept and removed, and changes refused."""

    before: Dataset
    after: Dataset
    timezone: str
    """The time zone in which a timestamp default, minimum or maximum is read."""
    added: list[Field] = field(default_factory=list)
    kept: list[tuple[Field, Field]] = field(default_factory=list)
    removed: list[Field] = field(default_factory=list)
    refusals: list[Mistake] = field(default_factory=list)

    @property
    def with_changed_rules(self) -> list[tuple[Field, Field]]:
        """The fields whose `pattern` or `schema` changed, so that their stored values must be checked against it."""
        return [
            (old, new)
            for old, new in self.kept
            if any(getattr(new, name) not in (None, getattr(old, name)) for name in ("pattern", "json_schema"))
        ]

    def described(self) -> Iterator[str]:
        """A sentence for each change, as `plan` prints it."""
        for new in self.added:
            yield f"Add `{new.name}` ({type_name(new)})"
        for old, new in self.kept:
            if (old.name, old.column) != (new.name, new.column):
                yield f"Rename `{old.name}` (column {old.column}) to `{new.name}` (column {new.column})"
            if type_name(old) != type_name(new):
                yield f"Widen `{new.name}` from {type_name(old)} to {type_name(new)}"
            if values := [choice for choice in new.values or () if choice not in (old.values or ())]:
                yield f"Allow {', '.join(values)} in `{new.name}`"
            if rules := [name for name in _RULES if getattr(old, name) != getattr(new, name)]:
                yield f"Change {', '.join(rules)} of `{new.name}`"
        for old in self.removed:
            yield f"Remove `{old.name}`, with its stored values"


def evolve(before: Dataset, after: Dataset, timezone: str = "UTC") -> Evolution:
    """Compare two versions of a dataset: match up their fields, and list the changes that must be refused."""
    change = Evolution(before, after, timezone)
    unmatched = {field.name: field for field in before.fields}
    renamed = {
        new.name: unmatched.pop(name, None) for new in after.fields if (name := _newly_renamed_from(before, new))
    }
    for index, new in enumerate(after.fields):
        if (old := renamed.get(new.name) or unmatched.pop(new.name, None)) is not None:
            change.kept.append((old, new))
            for key, reason in _narrowings(old, new, old in before.key_fields, timezone):
                advice = f"Keep it as it was and add a new field, or {reload_advice(after)}."
                change.refusals.append(_refusal(("fields", index, key), f"`{new.name}` {reason}. {advice}"))
            continue
        change.added.append(new)
        if new.required and new.default is None:
            advice = f"Give it a `default`, make it optional, or {reload_advice(after)}."
            message = f"The new field `{new.name}` is required, but stored records lack it. {advice}"
            change.refusals.append(_refusal(("fields", index), message))
    change.removed = list(unmatched.values())
    for old in (old for old in change.removed if not old.deprecated):
        message = (
            f"The field `{old.name}` was removed, and readers may depend on it. Put it back, mark it `deprecated: true`"
            " and remove it in a later version; or name it in `renamed_from` on its successor."
        )
        change.refusals.append(_refusal(("fields",), message))
    for new in (new for new in change.added if new.renamed_from and change.removed):
        advice = suggestion(str(new.renamed_from), unmatched)
        message = f"No registered field `{new.renamed_from}` is left to rename. {advice}"
        change.refusals.append(_refusal(("fields", after.fields.index(new), "renamed_from"), message))
    change.refusals += _dataset_refusals(change)
    return change


def reload_advice(dataset: Dataset) -> str:
    return f"run `rowcall reload {dataset.id}` to make the dataset afresh from its files"


def is_written_alike(old: Field, new: Field) -> bool:
    """Whether a cell that both fields take gives the same text in each."""
    if old.type == new.type == "decimal":
        return old.digits[1] == new.digits[1]
    return old.type == new.type or {old.type, new.type} == {"int", "long"}


def _newly_renamed_from(before: Dataset, new: Field) -> str | None:
    """The field's former name, if this version renames it. `renamed_from` stays in the file after it has been used."""
    namesake = before.field(new.name)
    return None if namesake and namesake.renamed_from == new.renamed_from else new.renamed_from


def _refusal(path: tuple[str | int, ...], message: str) -> Mistake:
    return Mistake(path, "incompatible_change", message)


def _dataset_refusals(change: Evolution) -> Mistakes:
    before, after = change.before, change.after
    renamed = {old.name: new.name for old, new in change.kept}
    if [renamed.get(name) for name in before.natural_key.fields] != after.natural_key.fields:
        message = f"The key changed, which would orphan every stored record. If that is meant, {reload_advice(after)}."
        yield _refusal(("natural_key",), message)
    if before.storage != after.storage:
        message = f"Stored records cannot move to another kind of storage. If that is meant, {reload_advice(after)}."
        yield _refusal(("storage",), message)
    altered = [new for old, new in change.kept if _structure(old) != _structure(new)]
    restructured = [f"`{field.name}`" for field in (*change.added, *change.removed, *altered)]
    if after.schema_version < before.schema_version:
        message = f"Version {before.schema_version} is registered; `schema_version` cannot go down."
        yield _refusal(("schema_version",), message)
    elif restructured and after.schema_version == before.schema_version and not change.refusals:
        needed = f"`schema_version: {before.schema_version + 1}`"
        message = f"The change to {', '.join(restructured)} is compatible, and needs {needed}."
        yield Mistake(("schema_version",), "schema_version_unchanged", message)


def _structure(field: Field) -> tuple[object, ...]:
    return field.name, field.column, field.type, field.digits, set(field.values or ())


def _narrowings(old: Field, new: Field, is_key: bool, timezone: str) -> Iterator[tuple[str, str]]:
    """Yield the YAML key and the reason for each change to a field that its stored values might not satisfy."""
    if not _is_widened(old, new):
        yield "type", f"cannot change from {type_name(old)} to {type_name(new)}"
        return
    if is_key and new.type == "decimal" and new.digits[1] != (old.digits[1] if old.type == "decimal" else 0):
        yield "scale", "is part of the key, so its decimal places cannot change"
    if new.type == "enum" and (lost := sorted(set(old.values or ()) - set(new.values or ()))):
        yield "values", f"lost the value `{lost[0]}`, which stored records may hold"
    if is_key and new.type == "string" and old.type in ("uuid", "enum"):
        yield "type", "is part of the key, and as a string it would no longer match the same rows"
    if new.required and not old.required and not is_key:
        yield "required", "became required, but may be null in stored records"
    if old.currency and new.currency and not set(old.currency) & set(new.currency):
        yield "currency", f"holds amounts in {old.currency[0]}, which its `currency` must still list"
    if new.json_schema and not old.json_schema:
        yield "schema", "gained a `schema` that stored records may break"
    if new.pattern and not old.pattern:
        yield "pattern", "gained a `pattern` that stored records may break"
    for key in ("minimum", "maximum", "min_length", "max_length"):
        was, now = (_bound(getattr(field, key), key, new, timezone) for field in (old, new))
        if now is not None and (was is None or (now > was if key.startswith("min") else now < was)):
            yield key, f"has a tighter `{key}`, which stored records may break"


def _bound(value: object, key: str, typed_like: Field, timezone: str) -> Any:
    if value is None or key.endswith("length"):
        return value
    return conversion.literal(value, typed_like, timezone).values.item()


def _is_widened(old: Field, new: Field) -> bool:
    if new.type != "decimal":
        return new.type == old.type or new.type in _WIDER.get(old.type, ())
    precision, scale = old.digits if old.type == "decimal" else INTEGER_DIGITS.get(old.type, (99, 0))
    return new.digits[1] >= scale and new.digits[0] - new.digits[1] >= precision - scale


def type_name(field: Field) -> str:
    return f"decimal({field.digits[0]}, {field.digits[1]})" if field.type == "decimal" else field.type
