"""Takes the writer's lock on Postgres, so that loads of different sources can have it in turns.

A load marks its presence with advisory locks, which end with its session. Only the holder of the writer's lock adds
the mark of its definitions, so what it sees of those stays true.
"""

import time
import zlib

from rowcall.connectors.warehouse.base import VISIT, Sharing
from rowcall.connectors.warehouse.engines.postgres_locks import WRITER, RunLock, held_by_others
from rowcall.connectors.warehouse.engines.postgres_session import Session
from rowcall.connectors.warehouse.engines.waiting import for_another_run, wait_for
from rowcall.contracts.definitions.settings import Settings

_RUN, _DEFINITIONS, _SOURCE = "run", "definitions", "source"
_NEXT = "next"
"""Held by the run whose turn comes next, so that the one before cannot take the lock straight back."""
_DOOR = "door"
"""Held by a run that waits for the loads to end, so that new ones do not keep it waiting for ever."""
_GIVING_WAY_SECONDS = 5
_QUIET_SECONDS = 5


class Turns:
    def __init__(self, session: Session, schema: str, settings: Settings, sharing: Sharing | None) -> None:
        self.session, self.schema, self.settings, self.sharing = session, schema, settings, sharing
        self._writer, self._next = RunLock.of(session, schema, WRITER), self._lock(_NEXT)
        self._sources: dict[str, RunLock] = {}

    def enter(self) -> None:
        """Waits for the first turn, and until the runs that this one cannot go beside have ended."""
        door, sharing = self._lock(_DOOR), self.sharing or Sharing()
        self._sources = {name: self._lock(_SOURCE, name) for name in sorted(sharing.sources | sharing.parents)}

        def attempt() -> str | None:
            # Every run takes them in the same order, so no two wait for each other.
            if busy := next((lock for lock in self._sources.values() if not lock.take()), None):
                return for_another_run(busy.holder())
            obstacle = self._obstacle(door)
            if not obstacle and not self._take():
                return for_another_run(self._writer.holder())
            # Once more, since a load may have come in before the lock was free.
            if obstacle := obstacle or self._obstacle(door):
                self._next.release()
                self._writer.release()
                return for_another_run(obstacle)
            return None

        wait_for(attempt, self.settings.wait_for_run, "wait_for_run", longest_pause=0.1)
        if sharing.run_id:
            self._lock(_RUN, sharing.run_id).share()
            self._lock(_DEFINITIONS, sharing.definitions).share()
        for name in sharing.parents - sharing.sources:
            self.free(name)
        door.release()

    def _obstacle(self, door: RunLock) -> str | None:
        """Names a session that this run must wait for, whoever has the writer's lock. Shuts the door if it must."""
        if self.sharing == VISIT:
            return None
        held = held_by_others(self.session)
        if door.number in held:
            return held[door.number]
        own = self._lock(_DEFINITIONS, self.sharing.definitions if self.sharing else "").number
        unlike = next((name for number, name in held.items() if number >> 32 == own >> 32 and number != own), None)
        if unlike:
            door.take()
        return unlike

    def pause(self) -> None:
        self._writer.release()

    def resume(self, goes_last: bool) -> None:
        """Waits for the next turn. With `goes_last`, it lets the runs that wait go first, for some seconds."""
        started, limit = time.monotonic(), self.settings.once_begun().wait_for_run

        def attempt() -> str | None:
            if self._take():
                return None
            if goes_last and time.monotonic() - started < _GIVING_WAY_SECONDS:
                self._next.release()
            return for_another_run(self._writer.holder())

        wait_for(attempt, limit, "wait_for_run", longest_pause=0.03, quiet_seconds=_QUIET_SECONDS)

    def _take(self) -> bool:
        if not (self._next.take() and self._writer.take()):
            return False
        self._next.release()
        return True

    def free(self, source: str) -> None:
        if source in self._sources:
            self._sources[source].release()

    def has_other_loads(self) -> bool:
        return self._lock(_RUN).number >> 32 in {number >> 32 for number in held_by_others(self.session)}

    def running(self, run_ids: set[str]) -> set[str]:
        held = held_by_others(self.session)
        return {run_id for run_id in run_ids if self._lock(_RUN, run_id).number in held}

    def _lock(self, kind: str, name: str = "") -> RunLock:
        """The locks of one kind share the upper half of their number."""
        upper = zlib.crc32(f"rowcall {kind} {self.schema}".encode()) >> 1
        return RunLock(self.session, upper << 32 | zlib.crc32(name.encode(errors="replace")))
