"""Assessing, applying and removing packs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from rowcall.connectors.warehouse import open_warehouse
from rowcall.connectors.warehouse.base import Access, Warehouse
from rowcall.connectors.workspace_files import pack_journal
from rowcall.connectors.workspace_files.definitions import load_settings
from rowcall.connectors.workspace_files.pack_preview import dataset_files, preview_definitions
from rowcall.connectors.workspace_files.pack_reader import read_pack
from rowcall.contracts.definitions.document import Document
from rowcall.contracts.definitions.settings import Settings
from rowcall.contracts.errors import DefinitionError, Problem, RowcallError, UsageError
from rowcall.contracts.packs import APPLY_FAILED, CONFLICT, LOCK_FILE, STALE
from rowcall.contracts.packs.choices import Choices
from rowcall.contracts.packs.manifest import Lock, Pack, checked
from rowcall.contracts.packs.paths import current_bytes
from rowcall.contracts.packs.plan import DOWNGRADE, Plan, Planner
from rowcall.contracts.packs.setups import add_setups
from rowcall.contracts.workspace.loading import read_definitions
from rowcall.tasks.interfaces.packs import Impact, as_forecast


@dataclass
class Review:
    """A pack's plan, with the errors that forbid it and the warnings about it."""

    plan: Plan
    errors: list[Problem]
    warnings: list[Problem] = field(default_factory=list)

    def as_dict(self) -> dict[str, Any]:
        plan = self.plan
        return {
            "status": plan.status,
            "applicable": not self.errors,
            "current": plan.current and plan.current.identity,
            "desired": plan.desired and plan.desired.identity,
            "resources": [step.as_dict() for step in plan.steps],
            "setups": plan.setups,
            "lock": plan.lock,
            "assessment_digest": plan.digest,
            "errors": [problem.as_dict() for problem in self.errors],
            "warnings": [warning.as_dict() for warning in self.warnings],
        }


def assess(root: Path, path: Path, options: Mapping[str, Any]) -> dict[str, Any]:
    settings, pack, choices = _settings(root), read_pack(path), _choices(options)

    def review(_: Path) -> Review:
        plan = _plan(root, pack, choices)
        if not plan.needs_checking:
            return Review(plan, plan.conflicts)
        with open_warehouse(root, settings, Access.READ) as warehouse:
            return _review(root, warehouse, plan)

    return pack_journal.between_changes(root, review).as_dict()


def apply(root: Path, path: Path, assessment: str, allow_downgrade: bool, options: Mapping[str, Any]) -> dict[str, Any]:
    settings, pack, choices = _settings(root), read_pack(path), _choices(options)
    with _changing(root, settings) as warehouse:
        plan = _plan(root, pack, choices)
        if plan.digest != assessment:
            message = "The workspace, the pack or the options are not those that were assessed. Assess the pack again."
            raise RowcallError.of(STALE, message)
        if plan.status == DOWNGRADE and plan.current and not allow_downgrade:
            message = f"The newer version {plan.current.version} is installed. To go back, add `--allow-downgrade`."
            raise RowcallError.of(CONFLICT, message)
        return _commit(root, _review(root, warehouse, plan))


def uninstall(root: Path, pack: str, keep_modified: bool, leave_records: bool, dry_run: bool) -> dict[str, Any]:
    with _changing(root, load_settings(root)) as warehouse:
        review = _review(root, warehouse, Planner(root).uninstall(pack, keep_modified))
        for warning in review.warnings:
            if warning.code == "records_left_behind" and not leave_records:
                message = f"{warning.message} To allow that, add `--leave-records`."
                review.errors.append(replace(warning, code=CONFLICT, message=message))
        return review.as_dict() if dry_run else _commit(root, review)


def installed(root: Path) -> list[dict[str, Any]]:
    load_settings(root)
    return [receipt.model_dump() for receipt in pack_journal.between_changes(root, Planner).lock.packs]


def _settings(root: Path) -> Settings:
    """The workspace's settings, or the defaults in an empty folder, where a pack can start a workspace."""
    pack_journal.recover(root)
    return Settings() if root.is_dir() and not any(root.glob("[!.]*")) else load_settings(root)


@contextmanager
def _changing(root: Path, settings: Settings) -> Iterator[Warehouse]:
    """Lock the definition files and the warehouse, so that no load runs between checking a pack and applying it."""
    with open_warehouse(root, settings, Access.REHEARSE) as warehouse, pack_journal.locked(root):
        yield warehouse


def _plan(root: Path, pack: Pack, choices: Choices) -> Plan:
    planner = Planner(root)
    plan = planner.install(pack, choices)
    if choices.setups:
        add_setups(plan, planner, pack, choices.setups, dataset_files(root))
    return plan


def _review(root: Path, warehouse: Warehouse, plan: Plan) -> Review:
    if not plan.needs_checking:
        return Review(plan, plan.conflicts)
    try:
        before, after = None, preview_definitions(root, plan.changes)
    except DefinitionError as error:
        raise DefinitionError(*map(as_forecast, error.problems)) from None
    with suppress(UsageError):
        before = read_definitions(root)
    impact = Impact(warehouse, before, after)
    return Review(plan, impact.errors(), impact.warnings())


def _commit(root: Path, review: Review) -> dict[str, Any]:
    plan = review.plan
    if review.errors:
        raise RowcallError(*review.errors)
    is_clean = not plan.changes or pack_journal.commit(root, plan.changes, plan.seen, partial(_verify, root, plan))
    return review.as_dict() | {"receipt": plan.desired and plan.desired.model_dump(), "cleanup_deferred": not is_clean}


def _verify(root: Path, plan: Plan) -> None:
    try:
        read_definitions(root)
        Lock.read(current_bytes(root, LOCK_FILE))
        altered = [name for name, content in plan.changes.items() if current_bytes(root, name) != content]
        problems = [Problem(STALE, "This changed while the pack was applied.", file=name) for name in altered]
    except UsageError as error:
        problems = list(error.problems)
    if problems:
        message = "The changed workspace is unsound, so the change was undone."
        raise RowcallError(Problem(APPLY_FAILED, message), *problems)


def _choices(options: Mapping[str, Any]) -> Choices:
    given = {key: value for key, value in options.items() if value is not None}
    document = Document("options", given)
    if isinstance(path := given.get("setups"), Path):
        document = Document.read(path, str(path))
        document.lines = {("setups", *at): line for at, line in document.lines.items()}
        document.content = given | {"setups": document.content}
    return checked(document, Choices, lambda _: iter(()))
