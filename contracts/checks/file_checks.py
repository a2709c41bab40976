"""Finds the mistakes in a source's `checks`."""

from collections.abc import Mapping

from rowcall.contracts.checks.text_cells import reads_text
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY
from rowcall.contracts.definitions.check import BLANKS, CONFLICTING_KEYS, MANIFEST, ROWS, SUM, TRAILER, Bound, Check
from rowcall.contracts.definitions.dataset import Dataset
from rowcall.contracts.definitions.model import Mistake, Mistakes
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.errors import suggestion
from rowcall.contracts.liquid.message import folded

_EXACT_NUMBERS = ("int", "long", "decimal")


def check_file_checks(source: Source, datasets: Mapping[str, Dataset]) -> Mistakes:
    """`datasets` are those that the source's mappings write."""
    for index, check in enumerate(source.checks):
        messages = {key: _about_bound(check, bound, source) for key, bound in check.bounds.items()}
        for key, message in ({"of": _about_subject(check, datasets)} | messages).items():
            if message:
                yield Mistake(("checks", index, key), "invalid_check", message)
        if message := _about_bounds(check) or _about_parts(check, source, datasets):
            yield Mistake(("checks", index), "invalid_check", message)


def _about_subject(check: Check, datasets: Mapping[str, Dataset]) -> str | None:
    is_of_field = check.measure in (SUM, BLANKS)
    if check.measure == ROWS and check.of is None:
        return None
    if check.of is None or is_of_field != bool(check.field):
        wanted = "a field, as `dataset.field`" if is_of_field else "a dataset"
        return f"For `{check.measure}`, `of` must name {wanted}."
    if (dataset := datasets.get(check.dataset)) is None:
        return f"The source's mappings write no dataset `{check.dataset}`. {suggestion(check.dataset, datasets)}"
    if check.measure == CONFLICTING_KEYS and (dataset.id == LEGAL_ENTITY or dataset.has_row_key):
        return f"`{dataset.id}` has no key of fields, so no two rows can conflict."
    types = {field.name: field.type for field in dataset.fields}
    if is_of_field and check.field not in types:
        return f"`{dataset.id}` has no field `{check.field}`. {suggestion(check.field, types)}"
    if check.measure == SUM and types[check.field] not in _EXACT_NUMBERS:
        return f"`{check.of}` is of type {types[check.field]}. Only an int, a long or a decimal adds up exactly."
    return None


def _about_bound(check: Check, bound: Bound, source: Source) -> str | None:
    if bound.is_percentage and check.measure not in (BLANKS, CONFLICTING_KEYS):
        return f"`{check.measure}` is no share of anything. Write a number."
    if bound.origin == MANIFEST and source.manifest is None:
        return "The source has no `manifest`. Add it, with the path of the manifests."
    if bound.origin != TRAILER:
        return None
    if source.trailer is None or (source.trailer.columns is None and reads_text(source)):
        return "The source needs a `trailer`, with `columns` that name its cells."
    if source.trailer.columns and folded(bound.name) not in map(folded, source.trailer.columns):
        return f"The trailer has no column `{bound.name}`. {suggestion(bound.name, source.trailer.columns)}"
    return None


def _about_bounds(check: Check) -> str | None:
    if not check.bounds:
        return "A check needs `min`, `max` or `equals`."
    low, high = check.min or Bound(), check.max or Bound()
    if low.amount is None or high.amount is None or low.is_percentage != high.is_percentage:
        return None
    return "`min` is above `max`, so no file could pass." if low.amount > high.amount else None


def _about_parts(check: Check, source: Source, datasets: Mapping[str, Dataset]) -> str | None:
    is_of_all_parts = source.parts_share_manifest and any(bound.origin == MANIFEST for bound in check.bounds.values())
    fields = datasets[check.dataset].fields if check.dataset in datasets else ()
    if is_of_all_parts and check.measure == SUM and any(f.is_restricted and f.name == check.field for f in fields):
        return (
            f"`{check.of}` is restricted, so the parts' sums are not kept, and cannot be added up."
            " Compare each part with its trailer, or with a manifest of its own."
        )
    return None
