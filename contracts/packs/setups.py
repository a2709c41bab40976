"""Reviewed mappings: entries of `implements` that go into the workspace's own datasets along with a pack."""

import codecs
import difflib
from collections.abc import Mapping, Sequence
from typing import Any

from rowcall.contracts.definitions.document import Document
from rowcall.contracts.digests import bytes_digest
from rowcall.contracts.errors import DefinitionError, Problem, RowcallError, UsageError, suggestion
from rowcall.contracts.interfaces.names import label_of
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
    """Empty for a file that is no map. What is wrong with it is for the loader to say."""
    found = Document.of(lambda: yaml_of(content, name), name).content
    return found if isinstance(found, dict) else {}


def add_setups(plan: Plan, planner: Planner, pack: Pack, setups: Sequence[Setup], files: Mapping[str, str]) -> None:
    """`files` has the file of each of the workspace's datasets."""
    contracts = [each.source for each in pack.manifest.resources if each.kind == "contract"]
    heads = [content_of(pack.contents[source], ".md") for source in contracts]
    provided = [label_of(str(each.get("id")), str(each.get("version"))) for each in heads]
    taken = {*planner.lock.owners, *(each.resource.target for each in plan.steps if each.resource.mode == MANAGED)}
    for index, setup in enumerate(setups):
        _check(setup, f"/setups/{index}", provided, files, setups[:index])
        name = files[setup.dataset]
        if name in taken:
            message = "A pack manages this dataset, and a mapping goes only into one of your own."
            raise UsageError(Problem(CONFLICT, message, file=name))
        live = planner.live(name) or b""
        if setup.revision not in (None, bytes_digest(live)):
            raise RowcallError(
                Problem(STALE, "This changed after its mapping was reviewed. Review it again.", file=name)
            )
        before = plan.changes.get(name) or live
        after = _with_claim(before, name, setup)
        plan.changes |= {} if after == before else {name: after}
        plan.setups.append(_described(setup, name, before, after))


def _check(setup: Setup, at: str, provided: list[str], files: Mapping[str, str], earlier: Sequence[Setup]) -> None:
    if setup.label not in provided:
        message = f"The pack does not provide {setup.label}. {suggestion(setup.label, provided)}"
        raise UsageError(Problem("data_contract_not_found", message, f"{at}/contract"))
    if setup.dataset not in files:
        message = f"There is no dataset `{setup.dataset}`. {suggestion(setup.dataset, files)}"
        raise UsageError(Problem("unknown_dataset", message, f"{at}/dataset"))
    if any((each.dataset, each.label) == (setup.dataset, setup.label) for each in earlier):
        raise UsageError(Problem(INVALID, f"`{setup.dataset}` is mapped to {setup.label} twice; keep one.", at))


def _with_claim(content: bytes, name: str, setup: Setup) -> bytes:
    text, head = decoded(content, name), yaml_of(content, name)
    document = Document.of(lambda: head, name)
    claims = document.content.get("implements") or [] if isinstance(document.content, dict) else None
    if document.problems or not isinstance(claims, list) or not all(isinstance(each, dict) for each in claims):
        unusable = Problem("invalid_value", "Mend this dataset first; see `rowcall check`.", file=name)
        raise DefinitionError(*document.problems or [unusable])
    entry = setup.model_dump(include={"contract", "version", "fields", "binding"}, exclude_defaults=True)
    replaced = [(setup.contract, version) for version in (setup.version, setup.replaces)]
    places = [index for index, each in enumerate(claims) if (each.get("contract"), each.get("version")) in replaced]
    if places:
        entry |= {key: value for key, value in claims[places[0]].items() if key.startswith("x-")}
    claims = [each for index, each in enumerate(claims) if index not in places]
    claims.insert(places[0] if places else len(claims), entry)
    edited = with_value(head, name, "implements", claims) + text.removeprefix(head)
    return codecs.BOM_UTF8 * content.startswith(codecs.BOM_UTF8) + edited.encode()


def _described(setup: Setup, name: str, before: bytes, after: bytes) -> dict[str, Any]:
    lines = (decoded(each, name).splitlines() for each in (before, after))
    return {
        "type": setup.dataset,
        "target": name,
        "action": UNCHANGED if before == after else UPDATE,
        "current_digest": bytes_digest(before),
        "digest": bytes_digest(after),
        **setup.model_dump(include={"contract", "version", "fields", "binding"}),
        "diff": "\n".join(difflib.unified_diff(next(lines), next(lines), name, name, lineterm="")),
    }
