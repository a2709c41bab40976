"""Setups: entries of `implements` that are written into the workspace's own datasets when a pack is installed."""

import codecs
import difflib
from collections.abc import Mapping, Sequence
from typing import Any

from rowcall.contracts.definitions.document import Document
from rowcall.contracts.definitions.implements import label_of
from rowcall.contracts.digests import bytes_digest
from rowcall.contracts.errors import DefinitionError, Problem, RowcallError, UsageError, suggestion
from rowcall.contracts.interfaces.portable import front_matter
from rowcall.contracts.packs import CONFLICT, INVALID, STALE
from rowcall.contracts.packs.choices import Setup
from rowcall.contracts.packs.manifest import MANAGED, Pack
from rowcall.contracts.packs.plan import UNCHANGED, UPDATE, Plan, Planner
from rowcall.contracts.packs.yaml_text import decoded, with_value


def yaml_of(content: bytes, name: str) -> str:
    text = decoded(content, name)
    return front_matter(text, name) if name.lower().endswith(".md") else text


def content_of(content: bytes, name: str) -> dict[str, Any]:
    """Parses YAML or Markdown front matter into a dict. It is empty after a mistake, which the loader reports."""
    parsed = Document.of(lambda: yaml_of(content, name), name).content
    return parsed if isinstance(parsed, dict) else {}


def add_setups(plan: Plan, planner: Planner, pack: Pack, setups: Sequence[Setup], files: Mapping[str, str]) -> None:
    """Add to the plan an edit of a dataset's file for each setup. `files` has each dataset's file, by id."""
    contracts = [resource.source for resource in pack.manifest.resources if resource.kind == "contract"]
    heads = [content_of(pack.contents[source], ".md") for source in contracts]
    provided = [label_of(str(head.get("id")), str(head.get("version"))) for head in heads]
    taken = {*planner.lock.owners, *(step.resource.target for step in plan.steps if step.resource.mode == MANAGED)}
    for index, setup in enumerate(setups):
        _check(setup, f"/setups/{index}", provided, files, setups[:index])
        name = files[setup.dataset]
        if name in taken:
            message = "A pack manages this dataset, and a mapping goes only into one of your own."
            raise UsageError(Problem(CONFLICT, message, file=name))
        on_disk = planner.on_disk(name) or b""
        if setup.revision not in (None, bytes_digest(on_disk)):
            message = "This changed after its mapping was reviewed. Review it again."
            raise RowcallError(Problem(STALE, message, file=name))
        before = plan.changes.get(name) or on_disk
        after = _with_entry(before, name, setup)
        plan.changes |= {} if after == before else {name: after}
        plan.setups.append(_described(setup, name, before, after))


def _check(setup: Setup, at: str, provided: list[str], files: Mapping[str, str], earlier: Sequence[Setup]) -> None:
    if setup.label not in provided:
        message = f"The pack does not provide {setup.label}. {suggestion(setup.label, provided)}"
        raise UsageError(Problem("data_contract_not_found", message, f"{at}/contract"))
    if setup.dataset not in files:
        message = f"There is no dataset `{setup.dataset}`. {suggestion(setup.dataset, files)}"
        raise UsageError(Problem("unknown_dataset", message, f"{at}/dataset"))
    if any((other.dataset, other.label) == (setup.dataset, setup.label) for other in earlier):
        raise UsageError(Problem(INVALID, f"`{setup.dataset}` is mapped to {setup.label} twice; keep one.", at))


def _with_entry(content: bytes, name: str, setup: Setup) -> bytes:
    text, head = decoded(content, name), yaml_of(content, name)
    document = Document.of(lambda: head, name)
    entries = document.content.get("implements") or [] if isinstance(document.content, dict) else None
    if document.problems or not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        unusable = Problem("invalid_value", "Mend this dataset first; see `rowcall check`.", file=name)
        raise DefinitionError(*document.problems or [unusable])
    new_entry = setup.model_dump(include={"contract", "version", "fields", "binding"}, exclude_defaults=True)
    replaced = [(setup.contract, version) for version in (setup.version, setup.replaces)]
    places = [index for index, entry in enumerate(entries) if (entry.get("contract"), entry.get("version")) in replaced]
    if places:
        new_entry |= {key: value for key, value in entries[places[0]].items() if key.startswith("x-")}
    entries = [entry for index, entry in enumerate(entries) if index not in places]
    entries.insert(places[0] if places else len(entries), new_entry)
    edited = with_value(head, name, "implements", entries) + text.removeprefix(head)
    return edited.encode("utf-8-sig" if content.startswith(codecs.BOM_UTF8) else "utf-8")


def _described(setup: Setup, name: str, before: bytes, after: bytes) -> dict[str, Any]:
    lines = (decoded(content, name).splitlines() for content in (before, after))
    return {
        "type": setup.dataset,
        "target": name,
        "action": UNCHANGED if before == after else UPDATE,
        "current_digest": bytes_digest(before),
        "digest": bytes_digest(after),
        **setup.model_dump(include={"contract", "version", "fields", "binding"}),
        "diff": "\n".join(difflib.unified_diff(next(lines), next(lines), name, name, lineterm="")),
    }
