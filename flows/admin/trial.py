"""Runs rows through a mapping's stages and stores nothing: `try`, and the mapping tests."""

import difflib
import json
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from rowcall.connectors.readers import open_rows
from rowcall.connectors.readers.block import ERROR_CODE, ERROR_MESSAGE, LINE, ORIGINAL, PLACE, Layout, ReadOptions
from rowcall.connectors.readers.parse import ParsedBlock
from rowcall.connectors.sources import files
from rowcall.connectors.warehouse.stores.revisions import Revision
from rowcall.contracts.columns.column import Column
from rowcall.contracts.columns.values import dump_json, load_json, to_text
from rowcall.contracts.definitions.mapping import MappingTest
from rowcall.contracts.definitions.model import Mistake, Mistakes
from rowcall.contracts.definitions.source import Source, upload_source
from rowcall.contracts.errors import RowcallError, UsageError
from rowcall.contracts.liquid.analysis import LOOKUP
from rowcall.contracts.liquid.message import MESSAGE, Message
from rowcall.contracts.liquid.options import UNREADABLE, Clock
from rowcall.contracts.mappings.mapping import Mapping
from rowcall.contracts.workspace.loading import Definitions
from rowcall.flows.admin.trial_lookups import Records, TrialLookups
from rowcall.flows.block import map_rows
from rowcall.tasks import read
from rowcall.tasks.batch import Batch, Ingest
from rowcall.tasks.checks.exclusions import Exclusions
from rowcall.tasks.mapped.accepted import accept
from rowcall.tasks.mapped.block import MappedRows

Trial = dict[str, Any]
RENDER_FAILURES = ("filter_failed", "transform_failed", "mdm_input_render_failed")


def try_row(definitions: Definitions, mapping: Mapping, row: str, records: Records | None = None) -> Trial:
    """Runs one JSON row through a mapping. With `for_each`, `transformed` and `mdm_input` are lists."""
    batch, lookups = _batch(definitions, mapping, None), TrialLookups(definitions, mapping, records)
    block = pl.DataFrame({LINE: [1], PLACE: [1], ORIGINAL: [row]})
    chunk = read.read(batch, block, Layout("json"))
    if chunk.origin.item(0, ERROR_CODE):
        raise UsageError.of("invalid_row", chunk.origin.item(0, ERROR_MESSAGE))
    given = Message(chunk.row, mapping.naming(batch.source))
    if batch.source.occurred_at and not given.has_column(batch.source.occurred_at).item():
        batch = replace(batch, source=batch.source.model_copy(update={"occurred_at": None}))
        chunk = read.read(batch, block, Layout("json"))
    injected = {name: text for name in batch.injected() if (text := given.member(name).text.item()) is not None}
    trials = list(_trials(batch, lookups, chunk, Layout("json"), injected))
    if mapping.declared.for_each is None:
        return {name: value for name, value in trials[0].items() if name not in (LINE, "item")}
    is_skipped = bool(trials) and all(trial["stage"] == "filtered" for trial in trials)
    return {
        "stage": "filtered" if is_skipped else "completed" if all(trial["stage"] for trial in trials) else None,
        "filter_result": "skip" if is_skipped else "pass",
        **{name: [trial[name] for trial in trials] for name in _shown(mapping)},
        "errors": [error | {"item": trial["item"]} for trial in trials for error in trial["errors"]],
    }


def try_file(definitions: Definitions, mapping: Mapping, path: Path, limit: int) -> list[Trial]:
    if not path.is_file():
        raise UsageError.of("file_not_found", f"There is no file {path}.")
    batch, trials = _batch(definitions, mapping, path), list[Trial]()
    expected, lookups = batch.expected_columns, TrialLookups(definitions, mapping)
    with open_rows(path, path.name, ReadOptions(batch.source, expected.score)) as reading:
        if reading.layout.columns:
            expected.check_header(reading.layout.columns)
        for block in reading.blocks:
            trials += _trials(batch, lookups, read.read(batch, block.head(limit), reading.layout), reading.layout, {})
            if (limit := limit - block.height) <= 0:
                break
    return trials


def try_original(
    definitions: Definitions, mapping: Mapping, source: Source | None, layout: Layout, original: str
) -> list[Trial]:
    """Run one row's original text through a mapping, parsing it with the layout of the file that it came from."""
    batch = _batch(definitions, mapping, None)
    batch = replace(batch, source=source or batch.source)
    block = pl.DataFrame({LINE: [1], PLACE: [1], ORIGINAL: [original]})
    return list(_trials(batch, TrialLookups(definitions, mapping), read.read(batch, block, layout), layout, {}))


def _batch(definitions: Definitions, mapping: Mapping, path: Path | None) -> Batch:
    sources = (source for source in definitions.sources.values() if mapping.id in source.mappings)
    source: Source = next(sources, None) or upload_source(mapping.id)
    arrival = path and files.given_file(definitions.root, source, path)
    now, day = datetime.now(UTC), arrival and arrival.date
    occurred_at = day.instant(definitions.settings.timezone) if day else now
    revision = Revision(1, source.id, arrival.name if arrival else "try", "", None, now, occurred_at)
    clock = Clock(revision.arrived_at)
    return Batch(Ingest(), "", source, [mapping], revision, definitions.settings, "0" * 24, now, clock, answers=None)


def _shown(mapping: Mapping) -> list[str]:
    """The parts of a trial that a row has only if it passed the filter."""
    can_blank = mapping.blankable_fields or mapping.blankable_entity_fields or mapping.dataset.party_fields
    return [*["lookups"] * bool(mapping.lookups), "transformed", "mdm_input", *["blanked"] * bool(can_blank)]


def _trials(
    batch: Batch, lookups: TrialLookups, chunk: ParsedBlock, layout: Layout, injected: dict[str, str]
) -> Iterator[Trial]:
    batch, (mapping,) = replace(batch, lookups=lookups.tables), batch.mappings
    (rows,) = read.rows_by_mapping(batch, chunk, layout)
    rows.variables[MESSAGE] = Message(chunk.row, mapping.naming(batch.source), batch.injected() | injected)
    mapped = map_rows(batch, rows, Exclusions())
    accept(batch, mapped)
    rendered, errors = _rendered(mapped, lookups), {}
    for rejection in (row for frame in mapped.result.rejections for row in frame.to_dicts()):
        errors[rejection[PLACE], rejection["item"]] = [
            {
                "code": error["code"],
                "message": error["message"],
                "pointer": error["field"] and f"/{error['field']}",
                "stage": rejection["stage"],
            }
            for error in json.loads(rejection["errors"])
        ]
    for line, place, item in read.expanded(rows).origin.select(LINE, PLACE, "item").iter_rows():
        row_errors, passed = errors.get((place, item), []), rendered.get((place, item))
        codes = {error["code"] for error in row_errors}
        parts = {name: passed and passed[name] for name in _shown(mapping)}
        if "transform_failed" in codes:
            parts["transformed"] = None
        if not codes.isdisjoint(RENDER_FAILURES):
            parts["mdm_input"] = None
        stage = "completed" if passed and codes.isdisjoint(RENDER_FAILURES) else None
        yield {
            LINE: line,
            "item": item,
            "stage": stage if passed or row_errors else "filtered",
            "filter_result": "pass" if passed else None if row_errors else "skip",
            **parts,
            "errors": row_errors,
        }


def _rendered(mapped: MappedRows, lookups: TrialLookups) -> dict[tuple[int, int | None], Trial]:
    """What the templates made of each row that passed the filter, by its place and item."""
    mapping = mapped.rows.mapping
    is_shown = mapped.subjects is not None and mapping.declared.mdm_input_config.type != "identity"

    def documents(column: Column | None) -> list[Any]:
        return list(map(load_json, column.json())) if column else [None] * mapped.rows.height

    records = documents(mapped.transformed.record)
    mdm_inputs = documents(mapped.subjects.mdm_input if mapped.subjects and is_shown else None)
    trials = [
        {
            "lookups": lookups.shown_records(found or {}),
            "transformed": lookups.shown(mapping.transform, _without_marks(record)),
            "mdm_input": lookups.shown(mapping.mdm_input, _without_marks(mdm_input)),
            "blanked": [],
        }
        for found, record, mdm_input in zip(
            documents(mapped.rows.variables.get(LOOKUP)), records, mdm_inputs, strict=True
        )
    ]
    for row, name in mapped.blanked().select("row", "field").iter_rows():
        trials[row]["blanked"].append(name)
    return dict(zip(mapped.rows.origin.select(PLACE, "item").iter_rows(), trials, strict=True))


def _without_marks(document: Any) -> Any:
    """The document, with null for each member that a forgiven `{{ }}` failed to write."""
    if not isinstance(document, dict):
        return document
    return {
        key: None if isinstance(value, str) and UNREADABLE in value else _without_marks(value)
        for key, value in document.items()
    }


def failed_tests(definitions: Definitions, mapping: Mapping) -> Mistakes:
    for index, test in enumerate(mapping.declared.tests):
        name = f"The test `{test.name}`" if test.name else f"Test {index + 1}"
        try:
            wanted, got = _compared(test, try_row(definitions, mapping, dump_json(test.row), test.records))
        except RowcallError as error:
            yield Mistake(("tests", index), "mapping_test_failed", f"{name} cannot run. {error}")
            continue
        if wanted != got:
            diff = [line for line in difflib.ndiff(wanted, got) if line[0] in "+-"]
            if stored := TrialLookups(definitions, mapping, test.records).stored:
                diff.append(f"It looked up {', '.join(stored)} in the warehouse. Give it `records` of its own instead.")
            message = "\n    ".join([f"{name} fails (- expected, + got):", *diff])
            yield Mistake(("tests", index), "mapping_test_failed", message)


def _compared(test: MappingTest, trial: Trial) -> tuple[list[str], list[str]]:
    """A test's expected and actual results, as lines to diff. Only keys it names are compared, but all errors are."""
    expected = test.expect.model_dump(exclude_none=True, exclude={"errors"})
    wanted, got = map(list, zip(*_leaves(expected, trial, ""), ("", ""), strict=True))
    codes = test.expect.errors or []
    if sorted(codes) != sorted(error["code"] for error in trial["errors"]):
        wanted += [f"error: {code}" for code in codes]
        got += [f"error: {error['code']}: {error['message']}" for error in trial["errors"]]
    return wanted, got


def _leaves(expected: Any, actual: Any, at: str) -> Iterator[tuple[str, str]]:
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key, value in expected.items():
            yield from _leaves(value, actual.get(key), f"{at}.{key}".lstrip("."))
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for index, pair in enumerate(zip(expected, actual, strict=True)):
            yield from _leaves(*pair, f"{at}[{index}]")
    elif expected != actual and (
        isinstance(expected, list) or isinstance(actual, list) or to_text(expected) != to_text(actual)
    ):
        yield f"{at}: {dump_json(expected)}", f"{at}: {dump_json(actual)}"
