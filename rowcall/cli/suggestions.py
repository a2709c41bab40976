"""`rowcall entity suggest`, `review`, `rules` and `undo`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from rowcall.cli.app import COMMON, Common
from rowcall.cli.entities import Reason, entity
from rowcall.cli.terminal import print_records, print_table, say

RuleOrSet = Annotated[str, Parameter(help="A rule's number, or a set such as set-2.")]
Limit = Annotated[int | None, Parameter(help="How many to print; by default 20, or all with --json.")]
_PRINTED = 20


@entity.command
def suggest(
    *,
    out: Annotated[Path | None, Parameter(help="A CSV file to write the pairs to, for `entity review`.")] = None,
    accept_above: Annotated[float | None, Parameter(help="Merge the pairs of this probability or more.")] = None,
    restricted: Annotated[bool, Parameter(help="Show restricted fields and identifiers too.")] = False,
    limit: Limit = None,
    reason: Reason = None,
    common: Common = COMMON,
) -> None:
    """List entities that are probably one, though they share no identifier. Merges only with --accept-above."""
    result = common.workspace.suggest_entities(
        out, accept_above=accept_above, restricted=restricted, limit=_limit(limit, common), reason=reason
    )
    common.print(result, _show_suggestions)


@entity.command
def review(file: Path, /, *, reason: Reason = None, common: Common = COMMON) -> None:
    """Apply the decisions, `same` or `different`, in a file from `entity suggest --out`, as one set of rules."""

    def show(result: dict[str, Any]) -> None:
        counts = "New decisions: {same:,} same, {different:,} different. Already decided: {already_decided:,}."
        say((counts + " Undecided: {undecided:,}.").format(**result))
        _show_set(result)

    common.print(common.workspace.review_entities(file, reason), show)


@entity.command
def rules(rule_or_set: RuleOrSet | None = None, /, *, limit: Limit = None, common: Common = COMMON) -> None:
    """List the rules that merge entities or keep them apart, newest first."""

    def show(result: dict[str, Any]) -> None:
        audit = ("made_by", "made_at", "reason")
        print_records(result["sets"], "set", "merges", "splits", "in_force", *audit, title="Sets")
        # A merge's two sides are one entity now, so its id stands in only for a restricted identifier.
        rules = [
            rule
            | {name: rule[f"identifier_{end}"] or rule[f"entity_{end}"] for end, name in ((1, "one"), (2, "other"))}
            for rule in result["rules"]
        ]
        columns = ("number", "kind", "set", "status", "one", "other", *audit)
        print_records(rules, *columns, title="Rules", if_none="No rules.")
        if more := result["rule_count"] - len(result["rules"]):
            say(f"And {more:,} more; --limit prints them.")

    common.print(common.workspace.entity_rules(rule_or_set, _limit(limit, common)), show)


@entity.command
def undo(rule_or_set: RuleOrSet, /, *, common: Common = COMMON) -> None:
    """Lift a rule or a set of rules. The entities that it merged come back, with their ids."""
    summary = (
        "Rules lifted: {rules_undone:,}. Earlier rules back in force: {rules_restored:,}."
        " Entities back: {entities_restored:,}. Entities merged: {entities_merged:,}."
    )
    common.print(common.workspace.undo_entity_rules(rule_or_set), lambda result: say(summary.format(**result)))


def _limit(limit: int | None, common: Common) -> int | None:
    return _PRINTED if limit is None and not common.json else limit


def _show_suggestions(result: dict[str, Any]) -> None:
    for pair in result["pairs"]:
        say(f"Probability {pair['probability']}" + (f", marked {pair['mark']}" if pair["mark"] else ""))
        values = {field: pair["values"].get(field, ["(restricted)"] * 2) for field in pair["evidence"]}
        rows = [[field, *both, pair["evidence"][field]] for field, both in values.items() if any(both)]
        rows.append(["identifiers", pair["identifiers_1"], pair["identifiers_2"], None])
        print_table(["field", pair["entity_1"], pair["entity_2"], "evidence"], rows)
        say("")
    say(f"Compared {result['compared']:,} entities on {', '.join(result['fields'])}.", *result["notes"])
    if accepted := result.get("accepted"):
        _show_set(accepted)
        if accepted["marked"]:
            say(f"{accepted['marked']:,} merged pairs look like relatives, but here that is a sign of typing errors.")
        if accepted["left_for_review"]:
            say(f"Left for review, though likely enough: {accepted['left_for_review']:,}.")
    say(f"Likely pairs{' still open' if accepted else ''}: {result['pair_count']:,}.")
    if result["file"]:
        say(f"Put `same` or `different` in its `decision` column, then run: rowcall entity review {result['file']}")
    elif result["pair_count"]:
        say("--out FILE writes them all, to review.")


def _show_set(result: dict[str, Any]) -> None:
    if result["set"]:
        made = "Rules made: {rules:,}. Entities merged into others: {entities_merged:,}."
        say(made.format(**result), f"To take them back: rowcall entity undo {result['set']}")
    else:
        say("Nothing was changed.")
