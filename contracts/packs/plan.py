"""What installing, changing or removing a pack would do to each file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from rowcall.contracts.digests import bytes_digest, portable_digest
from rowcall.contracts.errors import Problem, RowcallError, UsageError, suggestion
from rowcall.contracts.interfaces.registry import precedence
from rowcall.contracts.packs import CONFLICT, INVALID, LOCK_FILE, STALE
from rowcall.contracts.packs.choices import Choices
from rowcall.contracts.packs.manifest import MANAGED, SEED, Lock, Pack, Receipt, Resource
from rowcall.contracts.packs.paths import PORTABLE_KINDS, current_bytes

CREATE, UPDATE, DELETE, ADOPT, UNCHANGED, PRESERVE = "create", "update", "delete", "adopt", "unchanged", "preserve"
IN_CONFLICT, DOWNGRADE = "conflict", "downgrade"
_EDITED = "It was edited or removed after the pack put it here. Restore the pack's file first"


class Step(NamedTuple):
    """What a plan does to one file, such as create or delete it."""

    resource: Resource
    action: str
    current_digest: str | None
    reason: str | None = None
    adopted_digest: str | None = None

    def as_dict(self) -> dict[str, Any]:
        more = {"reason": self.reason, "adopted_digest": self.adopted_digest}
        stated = {"action": self.action, "current_digest": self.current_digest}
        return self.resource.model_dump() | stated | {key: value for key, value in more.items() if value}


@dataclass
class Plan:
    change: str
    """What the plan does, such as `install` or `upgrade`. It is the `status`, unless there are conflicts."""
    current: Receipt | None
    desired: Receipt | None
    steps: list[Step]
    lock: dict[str, str]
    changes: dict[str, bytes | None]
    seen: dict[str, bytes | None]
    """Each file as it was when the plan was made."""
    setups: list[dict[str, Any]] = field(default_factory=list)

    @property
    def conflicts(self) -> list[Problem]:
        blocked = [step for step in self.steps if step.action == IN_CONFLICT]
        problems = [Problem(CONFLICT, step.reason or "", file=step.resource.target) for step in blocked]
        old, new = self.current, self.desired
        if old and new and old.version == new.version and old.digest != new.digest:
            message = f"{old.id} {old.version} is installed with other content. A changed pack needs a new `version`."
            problems.append(Problem(CONFLICT, message, "/version", details=old.identity))
        return problems

    @property
    def digest(self) -> str:
        """A digest of the pack, its receipt, the choices and every file looked at. `apply` must be given it."""
        receipts = [receipt and receipt.model_dump() for receipt in (self.current, self.desired)]
        setups = [[setup["current_digest"], setup["digest"]] for setup in self.setups]
        resources = [step.as_dict() for step in self.steps]
        return portable_digest({"receipts": receipts, "resources": resources, "setups": setups})

    @property
    def needs_checking(self) -> bool:
        return bool(self.changes) and not self.conflicts

    @property
    def status(self) -> str:
        return IN_CONFLICT if self.conflicts else self.change


class Planner:
    def __init__(self, root: Path) -> None:
        self._root, self._seen = root, dict[str, bytes | None]()
        self.lock = Lock.read(self.on_disk(LOCK_FILE))

    def on_disk(self, name: str) -> bytes | None:
        if name not in self._seen:
            self._seen[name] = current_bytes(self._root, name)
        return self._seen[name]

    def install(self, pack: Pack, choices: Choices) -> Plan:
        manifest, resolved = pack.manifest, choices.resolve(pack.manifest)
        current = self.lock.receipt(manifest.id)
        installed = {resource.target: resource for resource in (current.resources if current else ())}
        steps = [
            self._seed(new, installed, choices) if new.mode == SEED else self._managed(new, installed, choices)
            for new in resolved
        ]
        dropped = installed.keys() - {resource.target for resource in resolved}
        steps += [self._retired(installed[target]) for target in sorted(dropped)]
        desired = Receipt(
            id=manifest.id,
            version=manifest.version,
            digest=pack.digest,
            installed_by=current.installed_by if current else choices.installed_by,
            resources=[new.model_copy(update={"kind": PORTABLE_KINDS.get(new.kind, new.kind)}) for new in resolved],
        )
        written = [step.resource for step in steps if step.action in (CREATE, UPDATE)]
        writes = {resource.target: pack.contents[resource.source] for resource in written}
        return self._plan(manifest.id, _change(current, desired), desired, steps, writes)

    def uninstall(self, pack: str, keep_modified: bool) -> Plan:
        if (current := self.lock.receipt(pack)) is None:
            close = suggestion(pack, (receipt.id for receipt in self.lock.packs))
            raise UsageError.of("pack_not_installed", f"No pack `{pack}` is installed. {close}")
        steps = [self._retired(old, "keep it as your own with `--keep-modified`") for old in current.resources]
        for index, step in enumerate(steps):
            if keep_modified and step.action == IN_CONFLICT:
                steps[index] = step._replace(action=PRESERVE, reason=None)
        return self._plan(pack, "uninstall", None, steps, {})

    def _plan(
        self, pack: str, change: str, desired: Receipt | None, steps: Sequence[Step], writes: dict[str, bytes]
    ) -> Plan:
        current, old = self.lock.receipt(pack), self.on_disk(LOCK_FILE)
        new = old if old is not None and change == "current" else self.lock.bytes_with(pack, desired)
        action = CREATE if old is None else UNCHANGED if old == new else UPDATE
        changes = dict.fromkeys(step.resource.target for step in steps if step.action == DELETE) | writes
        changes |= {} if action == UNCHANGED else {LOCK_FILE: new}
        lock = {"target": LOCK_FILE, "action": action, "digest": bytes_digest(new)}
        return Plan(change, current, desired, list(steps), lock, changes, self._seen)

    def _digest(self, target: str) -> str | None:
        return None if (content := self.on_disk(target)) is None else bytes_digest(content)

    def _managed(self, new: Resource, installed: dict[str, Resource], choices: Choices) -> Step:
        on_disk, old, adopted = self._digest(new.target), installed.get(new.target), choices.adopt.get(new.target)
        owner = self.lock.owners.get(new.target)
        if adopted and owner:
            raise UsageError(Problem(INVALID, f"{owner} manages this already; drop the adoption.", file=new.target))
        if adopted and adopted != on_disk:
            message = "This is no longer the file that was chosen for adoption. Review it, and assess the pack again."
            raise RowcallError(Problem(STALE, message, file=new.target))
        if old and old.mode == MANAGED:
            if on_disk == new.digest:
                return Step(new, UNCHANGED if on_disk == old.digest else ADOPT, on_disk)
            if on_disk == old.digest:
                return Step(new, UPDATE, on_disk)
            return Step(new, IN_CONFLICT, on_disk, f"{_EDITED}, or copy in this version's.")
        elsewhere = f"send the pack's file elsewhere with `--override {new.target}=PATH`."
        if owner:
            reason = f"The pack {owner} manages this file. Uninstall that"
            return Step(new, IN_CONFLICT, on_disk, f"{reason}, or {elsewhere}")
        if on_disk in (None, new.digest) or adopted:
            action = CREATE if on_disk is None else ADOPT if on_disk == new.digest else UPDATE
            return Step(new, action, on_disk, None, adopted)
        reason = "No pack manages this file, and it differs. Let the pack replace it with"
        return Step(new, IN_CONFLICT, on_disk, f"{reason} `--adopt {new.target}={on_disk}`, or {elsewhere}")

    def _seed(self, new: Resource, installed: dict[str, Resource], choices: Choices) -> Step:
        """Plan a seed, a file that is written only once: not if the user removed it, or has it at an earlier target."""
        on_disk = self._digest(new.target)
        earlier = (old.target for old in installed.values() if old.mode == SEED and old.source == new.source)
        is_known = new.target in (*installed, *choices.preserve_seeds, *self.lock.owners)
        return Step(new, PRESERVE if is_known or any(map(self._digest, earlier)) or on_disk else CREATE, on_disk)

    def _retired(self, old: Resource, otherwise: str = "move yours away") -> Step:
        """Plan the deletion of a file that the pack no longer has. A seed is kept, and an edited file is a conflict."""
        on_disk = self._digest(old.target)
        if old.mode == SEED or on_disk in (None, old.digest):
            return Step(old, PRESERVE if old.mode == SEED else DELETE, on_disk)
        return Step(old, IN_CONFLICT, on_disk, f"{_EDITED}, or {otherwise}.")


def _change(current: Receipt | None, desired: Receipt) -> str:
    if current is None:
        return "install"
    if current.digest == desired.digest:
        return "current" if set(current.resources) == set(desired.resources) else "reconfigure"
    return DOWNGRADE if precedence(desired.version) < precedence(current.version) else "upgrade"
