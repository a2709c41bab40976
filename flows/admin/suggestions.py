"""Suggests duplicates, applies a steward's decisions, and lists and undoes the rules that come of them."""

from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from rowcall.connectors.matching.model import require_splink
from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import entity_listing, metadata
from rowcall.connectors.workspace_files.definitions import load_definitions
from rowcall.contracts.definitions.entities import entity_dataset
from rowcall.contracts.errors import UsageError
from rowcall.contracts.workspace.loading import Definitions
from rowcall.flows.run import Run, change, reading
from rowcall.tasks.entities import rule_sets
from rowcall.tasks.entities.rule_sets import ENDS
from rowcall.tasks.suggestions import fields, finding, listing, review
from rowcall.tasks.suggestions.scoring import LIKELY


class Listing(NamedTuple):
    """How to list the pairs."""

    out: Path | None
    """A review file, which gets them all."""
    limit: int | None
    """How many to return."""
    shows_restricted: bool


def suggest(root: Path, options: Listing, accept_above: float | None, reason: str | None) -> dict[str, Any]:
    """List the likely duplicates. With `accept_above`, first merge those that are at least so likely."""
    _check_options(options.out, accept_above, options.limit)
    require_splink()
    definitions = load_definitions(root)
    if accept_above is not None:
        return change(definitions, lambda run: _accept(run, options, accept_above, reason))
    # The warehouse is closed during the comparison, which may take minutes, so that no load waits for it.
    with reading(root) as warehouse:
        _spare_decisions(warehouse, options.out)
        entities, apart = entity_listing.all_entities(warehouse, fields.STORED), rule_sets.kept_apart(warehouse)
    suggestions = finding.find(entities, apart, definitions.settings.identity.blocked)
    with reading(root) as warehouse:
        return _listed(warehouse, definitions, suggestions, suggestions.pairs, options)


def _accept(run: Run, options: Listing, least: float, reason: str | None) -> dict[str, Any]:
    """Merges the pairs that are sure enough and need no review, and lists the rest."""
    warehouse, identity = run.warehouse, run.definitions.settings.identity
    _spare_decisions(warehouse, options.out)
    apart = rule_sets.kept_apart(warehouse)
    suggestions = finding.find(entity_listing.all_entities(warehouse, fields.STORED), apart, identity.blocked)
    merged = finding.acceptable(suggestions, least)
    pairs = finding.remaining(suggestions, merged, apart)
    report = _listed(warehouse, run.definitions, suggestions, pairs, options)
    same = merged.select(*ENDS, "probability")
    applied = rule_sets.apply_set(warehouse, same, apart.clear(), reason, identity, run.salt)
    counts = {"marked": merged["mark"].count(), "left_for_review": int((pairs["probability"] >= least).sum())}
    return report | {"accepted": applied | counts}


def _check_options(out: Path | None, accept_above: float | None, limit: int | None) -> None:
    if accept_above is not None and not LIKELY <= accept_above <= 1:
        raise UsageError.of("invalid_usage", f"`--accept-above` takes a probability from {LIKELY} to 1, such as 0.99.")
    if out is not None and out.suffix.lower() != ".csv":
        raise UsageError.of("invalid_usage", "`--out` writes CSV, so give it a name that ends in .csv.")
    if limit is not None and limit < 0:
        raise UsageError.of("invalid_usage", "`--limit` cannot be negative.")


def _spare_decisions(warehouse: Warehouse, path: Path | None) -> None:
    """Raises if the path is a review file whose decisions would be lost by writing over it."""
    if path is None:
        return
    try:
        decided = review.decisions(warehouse, path)
        is_pending = decided.same.height + decided.different.height > 0
    except UsageError as error:
        # Only a review file has mistakes on particular lines.
        is_pending = error.problems[0].line is not None
    if is_pending:
        message = f"{path} has decisions that are not applied. Run `rowcall entity review` on it, or name another file."
        raise UsageError.of("review_pending", message)


def _listed(
    warehouse: Warehouse,
    definitions: Definitions,
    suggestions: finding.Suggestions,
    pairs: pl.DataFrame,
    options: Listing,
) -> dict[str, Any]:
    """Reports the first pairs, and writes them all to any file."""
    out, limit = options.out, pairs.height if options.limit is None else options.limit
    wanted = pairs if out else pairs.head(limit)
    entities = pl.concat(wanted[ENDS].get_columns()).unique()
    identifiers = entity_listing.identifiers(warehouse, definitions, entities, options.shows_restricted)
    hidden = {field.name for field in entity_dataset(definitions.settings.identity).fields if field.is_restricted}
    table = listing.side_by_side(suggestions, wanted, identifiers, set() if options.shows_restricted else hidden)
    if out is not None:
        listing.write_review_file(out, table, options.shows_restricted)
    return {
        "compared": suggestions.compared,
        "fields": suggestions.fields,
        "pair_count": pairs.height,
        "pairs": listing.as_dicts(table.head(limit), suggestions.fields),
        "file": out and str(out),
        "notes": suggestions.notes,
    }


def apply_review(root: Path, path: Path, reason: str | None) -> dict[str, Any]:
    """Apply a review file's decisions as one set of rules."""

    def apply(run: Run) -> dict[str, Any]:
        same, different, already_decided, undecided = review.decisions(run.warehouse, path)
        applied = rule_sets.apply_set(
            run.warehouse, same, different, reason, run.definitions.settings.identity, run.salt
        )
        counts = {"same": same.height, "different": different.height}
        return applied | counts | {"already_decided": already_decided, "undecided": undecided}

    return change(load_definitions(root), apply)


def list_rules(root: Path, reference: str | None, limit: int | None) -> dict[str, Any]:
    _check_options(None, None, limit)
    with reading(root) as warehouse:
        return rule_sets.listed(warehouse, load_definitions(root), metadata.HASH_SALT.read(warehouse), reference, limit)


def undo(root: Path, reference: str) -> dict[str, Any]:
    """Lift a rule, or a set of them."""
    return change(
        load_definitions(root),
        lambda run: rule_sets.undo(run.warehouse, reference, run.definitions.settings.identity, run.salt),
    )
