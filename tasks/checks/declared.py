"""Holds a mapped file to the `checks` that its source declares."""

import operator
from collections.abc import Iterator
from decimal import Decimal

from rowcall.connectors.readers.figures import Figures, trailer_figures
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.contracts.definitions.check import MANIFEST, TRAILER, Bound, Check
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.outcomes import FAILED, PASSED, SKIPPED, WARNED
from rowcall.contracts.reports import CheckResult
from rowcall.contracts.types import conversion
from rowcall.tasks.checks.measures import Measured, measure, measure_parts, number_text
from rowcall.tasks.mapped.file import MappedFile

CHECK_FAILED = "check_failed"
_TESTS = {"min": (operator.ge, "at least "), "max": (operator.le, "at most "), "equals": (operator.eq, "")}


class _UnreadableFigureError(Exception):
    """The trailer or the manifest has no number under a name. The text says why, and quotes nothing."""


def declared_results(warehouse: Warehouse, mapped: MappedFile, manifest: Figures | None) -> Iterator[CheckResult]:
    """A manifest that parts share is compared with their total, by the batch that closes their snapshot."""
    batch, source, line = mapped.batch, mapped.batch.source, mapped.outline.last_trailer_line
    figures = {MANIFEST: manifest} if manifest else {}
    if line is not None and source.checks:
        figures[TRAILER] = trailer_figures(line, mapped.layout, source)
    for check in source.checks:
        bounds = {
            key: bound
            for key, bound in check.bounds.items()
            if batch.revision.is_closing == (source.parts_share_manifest and bound.origin == MANIFEST)
        }
        if bounds or not batch.revision.is_closing:
            yield _result(warehouse, check, bounds, figures, mapped)


def _result(
    warehouse: Warehouse, check: Check, bounds: dict[str, Bound], figures: dict[str, Figures], mapped: MappedFile
) -> CheckResult:
    result = CheckResult(
        code=None, measure=check.measure, subject=check.of, measured=None, exact=None, result=SKIPPED, message=""
    )
    if absent := [bound.origin for bound in bounds.values() if bound.origin not in (None, *figures)]:
        return result | {"message": f"`{check.measure}` was not checked, as there is no {absent[0]} to go by."}
    if check.of and not mapped.is_all_mapped:
        message = f"`{check.measure}` of `{check.of}` was not checked, as only some rows were mapped."
        return result | {"message": message}
    batch = mapped.batch
    measured = measure_parts(check, batch, warehouse) if batch.revision.is_closing else measure(check, mapped)
    if measured is None:
        return result | {"message": f"`{check.measure}` was not checked, as a part was loaded without this check."}
    if not measured.is_restricted:
        result |= {"measured": float(measured.figure), "exact": f"{measured.figure:f}"}
    if not bounds:
        return result | {"result": PASSED, "message": f"{measured.words}, which counts towards all parts' figure."}
    is_kept, message = _verdict(bounds, measured, figures, mapped)
    outcome = PASSED if is_kept else WARNED if check.otherwise == "warn" else FAILED
    return result | {"code": None if is_kept else CHECK_FAILED, "result": outcome, "message": message}


def _verdict(
    bounds: dict[str, Bound], measured: Measured, figures: dict[str, Figures], mapped: MappedFile
) -> tuple[bool, str]:
    """Whether a figure keeps all its bounds, and a sentence that puts it beside them."""
    is_kept, wanted = True, []
    for key, bound in bounds.items():
        try:
            amount = _figure(bound, figures[bound.origin], measured, mapped) if bound.origin else bound.amount
        except _UnreadableFigureError as error:
            return False, f"{measured.words}, but `{bound.name}` in the {bound.origin} {error}."
        assert amount is not None
        test, words = _TESTS[key]
        if bound.is_percentage:
            is_kept &= test(measured.figure * 100, amount * measured.total)
        else:
            is_kept &= test(measured.figure, amount)
        wanted.append(words + _shown(bound, amount, measured))
    joiner, hint = ("and", "") if is_kept else ("but", measured.hint)
    return is_kept, f"{measured.words}, {joiner} the check asks for {' and '.join(wanted)}.{hint}"


def _figure(bound: Bound, figures: Figures, measured: Measured, mapped: MappedFile) -> Decimal:
    """Reads a figure as the source's numbers are read, and with the currency of the field that was added up."""
    summed, batch = measured.field, mapped.batch
    scale = max(9, summed.digits[1]) if summed else 9
    field = Field(name=bound.name, type="decimal", scale=scale, currency=summed.currency if summed else None)
    locale = batch.source.locale(batch.settings.timezone, figures.doubtful_dot)
    values, row_errors = conversion.convert(figures.named(bound.name), field, locale)
    if values.has_nulls():
        raise _UnreadableFigureError(row_errors[0].message if row_errors else "is missing or blank")
    return Decimal(values.item())


def _shown(bound: Bound, amount: Decimal, measured: Measured) -> str:
    if bound.origin is None:
        return number_text(amount) + "%" * bound.is_percentage
    name = f"`{bound.origin}.{bound.name}`"
    return name if measured.is_restricted else f"{number_text(amount)} ({name})"
