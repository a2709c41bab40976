"""Waits for files that may still be being written. That comes before the writer's lock, so it holds up no other run."""

import logging
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from rowcall.connectors.sources import files
from rowcall.connectors.sources.arrival import Arrival
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.errors import FileRefusedError, Problem
from rowcall.contracts.parsing.zones import zone_named
from rowcall.contracts.workspace.loading import Definitions
from rowcall.flows.run import Run

log = logging.getLogger("rowcall")

PATIENCE = timedelta(minutes=15)
"""How long a file may go on changing, once a run waits for it."""


def wait_to_settle(definitions: Definitions, sources: Sequence[Source]) -> set[str]:
    """Waits for the files that these sources, and those they look up, have now. Returns those that go on changing."""
    looked_up = (other for source in sources for other in definitions.load_order.looked_up_by(source))
    by_id = {source.id: source for source in (*sources, *looked_up) if source.settle}
    # Files that come later are not waited for, or a steady stream of them would never let the run begin.
    listed = [(source, _recent_files(definitions, source)) for source in by_id.values()]
    last_change, changing = time.monotonic() + PATIENCE.total_seconds(), set[str]()
    for source, arrivals in listed:
        while waits := files.unsettled(arrivals, source.settle):
            name = max(waits, key=waits.__getitem__)
            if time.monotonic() + waits[name] - source.settle.total_seconds() > last_change:
                changing.add(name)
            else:
                log.info("%s: waiting %d s for %s to settle", source.id, math.ceil(waits[name]), name)
                time.sleep(waits[name])
            arrivals = [arrival for arrival in arrivals if arrival.name in waits.keys() - changing]
    return changing


def _recent_files(definitions: Definitions, source: Source) -> list[Arrival]:
    """A source's files or, where it cannot be listed, those of its last days. The run itself reports any failure."""
    today = datetime.now(zone_named(definitions.settings.timezone)).date()
    with suppress(FileRefusedError):
        return files.arrivals(definitions.root, source, [today - timedelta(days=1), today])[0]
    return []


def settled(run: Run, source: Source, listed: list[Arrival], changing: set[str]) -> list[Arrival]:
    """The files that have settled. Says why each other one is left. `changing` is what `wait_to_settle` gave."""
    with run.warehouse.unlocked():
        young = files.unsettled(listed, source.settle)
    for name in young:
        if name in changing:
            message = f"{name} is not loaded, since it went on changing while the run waited for it to settle."
            run.errors.append(Problem("file_unsettled", f"{message} If it is always written to, set `settle: 0`."))
        else:
            run.leave_for_next_run(source, name, "file_unsettled", "it changed after this one began")
    return [arrival for arrival in listed if arrival.name not in young]
