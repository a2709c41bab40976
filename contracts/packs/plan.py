"""What installing, changing or removing a pack would do to each file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rowcall.contracts.digests import bytes_digest, portable_digest
from rowcall.contracts.errors import Problem, RowcallError, UsageError, suggestion
from rowcall.contracts.interfaces.names import precedence
from rowcall.contracts.packs import CONFLICT, INVALID, LOCK_FILE, STALE
from rowcall.contracts.packs.choices import Choices
from rowcall.contracts.packs.manifest import MANAGED, SEED, Lock, Pack, Receipt, Resource

Live = Callable[[str], bytes | None]
"""A workspace file's bytes, or None if it is absent."""
CREATE, UPDATE, DELETE, ADOPT, UNCHANGED, PRESERVE = "create", "update", "delete", "adopt", "unchanged", "preserve"
IN_CONFLICT, DOWNGRADE = "conflict", "downgrade"
_EDITED = "It was edited or removed after the pack put it here. Restore the pack's file first"


class Step(NamedTuple):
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
    """The status, conflicts aside."""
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
        found = [
            Problem(CONFLICT, each.reason or "", file=each.resource.target)
            for each in self.steps
            if each.action == IN_CONFLICT
        ]
        old, new = self.current, self.desired
        if old and new and old.version == new.version and old.digest != new.digest:
            message = f"{old.id} {old.version} is installed with other content. A changed pack needs a new `version`."
            found.append(Problem(CONFLICT, message, "/version", details=old.identity))
        return found

    @property
    def digest(self) -> str:
        """Covers the pack, its entry in the lock, the choices, and every file that the plan looked at."""
        receipts = [each and each.model_dump() for each in (self.current, self.desired)]
        setups = [[each["current_digest"], each["digest"]] for each in self.setups]
        return portable_digest({"receipts": receipts, "resources": [s.as_dict() for s in self.steps], "setups": setups})

    @property
    def needs_checking(self) -> bool:
        return bool(self.changes) and not self.conflicts

    @property
    def status(self) -> str:
        return IN_CONFLICT if self.conflicts else self.change


class Planner:
    def __init__(self, read: Live) -> None:
        self._read, self._seen = read, dict[str, bytes | None]()
        self.lock = Lock.read(self.live(LOCK_FILE))

    def live(self, name: str) -> bytes | None:
        if name not in self._seen:
            self._seen[name] = self._read(name)
        return self._seen[name]

    def install(self, pack: Pack, choices: Choices) -> Plan:
        manifest, resolved = pack.manifest, choices.resolve(pack.manifest)
        current = self.lock.receipt(manifest.id)
        installed = {each.target: each for each in (current.resources if current else ())}
        steps = [
            self._seed(each, installed, choices) if each.mode == SEED else self._managed(each, installed, choices)
            for each in resolved
        ]
        steps += [
            self._retired(installed[target]) for target in sorted(installed.keys() - {r.target for r in resolved})
        ]
        desired = Receipt(
            id=manifest.id,
            version=manifest.version,
            digest=pack.digest,
            installed_by=current.installed_by if current else choices.installed_by,
            resources=[each.model_copy(update={"kind": each.portable_kind}) for each in resolved],
        )
        writes = {s.resource.target: pack.contents[s.resource.source] for s in steps if s.action in (CREATE, UPDATE)}
        return self._plan(manifest.id, _change(current, desired), desired, steps, writes)

    def uninstall(self, pack: str, keep_modified: bool) -> Plan:
        if (current := self.lock.receipt(pack)) is None:
            close = suggestion(pack, (each.id for each in self.lock.packs))
            raise UsageError.of("pack_not_installed", f"No pack `{pack}` is installed. {close}")
        steps = [self._retired(each, "keep it as your own with `--keep-modified`") for each in current.resources]
        if keep_modified:
            steps = [Step(s.resource, PRESERVE, s.current_digest) if s.action == IN_CONFLICT else s for s in steps]
        return self._plan(pack, "uninstall", None, steps, {})

    def _plan(
        self, pack: str, change: str, desired: Receipt | None, steps: Sequence[Step], writes: dict[str, bytes]
    ) -> Plan:
        current, old = self.lock.receipt(pack), self.live(LOCK_FILE)
        new = old if old is not None and change == "current" else self.lock.bytes_with(pack, desired)
        action = CREATE if old is None else UNCHANGED if old == new else UPDATE
        changes = dict.fromkeys(each.resource.target for each in steps if each.action == DELETE) | writes
        changes |= {} if action == UNCHANGED else {LOCK_FILE: new}
        lock = {"target": LOCK_FILE, "action": action, "digest": bytes_digest(new)}
        return Plan(change, current, desired, list(steps), lock, changes, self._seen)

    def _digest(self, target: str) -> str | None:
        return None if (content := self.live(target)) is None else bytes_digest(content)

    def _managed(self, new: Resource, installed: dict[str, Resource], choices: Choices) -> Step:
        live, old, adopted = self._digest(new.target), installed.get(new.target), choices.adopt.get(new.target)
        owner = self.lock.owners.get(new.target)
        if adopted and owner:
            raise UsageError(Problem(INVALID, f"{owner} manages this already; drop the adoption.", file=new.target))
        if adopted and adopted != live:
            message = "This is no longer the file that was chosen for adoption. Review it, and assess the pack again."
            raise RowcallError(Problem(STALE, message, file=new.target))
        if old and old.mode == MANAGED:
            if live == new.digest:
                return Step(new, UNCHANGED if live == old.digest else ADOPT, live)
            return (
                Step(new, UPDATE, live)
                if live == old.digest
                else Step(new, IN_CONFLICT, live, f"{_EDITED}, or copy in this version's.")
            )
        elsewhere = f"send the pack's file elsewhere with `--override {new.target}=PATH`."
        if owner:
            return Step(new, IN_CONFLICT, live, f"The pack {owner} manages this file. Uninstall that, or {elsewhere}")
        if live in (None, new.digest) or adopted:
            return Step(new, CREATE if live is None else ADOPT if live == new.digest else UPDATE, live, None, adopted)
        reason = (
            f"No pack manages this file, and it differs. Let the pack replace it with `--adopt {new.target}={live}`, or"
        )
        return Step(new, IN_CONFLICT, live, f"{reason} {elsewhere}")

    def _seed(self, new: Resource, installed: dict[str, Resource], choices: Choices) -> Step:
        """A seed is sown once: not again where the user removed it, nor beside its earlier self."""
        live = self._digest(new.target)
        earlier = (each.target for each in installed.values() if each.mode == SEED and each.source == new.source)
        is_settled = new.target in (*installed, *choices.preserve_seeds, *self.lock.owners) or any(
            map(self._digest, earlier)
        )
        return Step(new, PRESERVE if live or is_settled else CREATE, live)

    def _retired(self, old: Resource, otherwise: str = "move yours away") -> Step:
        live = self._digest(old.target)
        if old.mode == SEED or live in (None, old.digest):
            return Step(old, PRESERVE if old.mode == SEED else DELETE, live)
        return Step(old, IN_CONFLICT, live, f"{_EDITED}, or {otherwise}.")


def _change(current: Receipt | None, desired: Receipt) -> str:
    if current is None:
        return "install"
    if current.digest == desired.digest:
        return "current" if set(current.resources) == set(desired.resources) else "reconfigure"
    return DOWNGRADE if precedence(desired.version) < precedence(current.version) else "upgrade"
