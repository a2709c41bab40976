"""Kills a command at a chosen point: `python -m tests.support.model.killing POINT SETTINGS ARGUMENT…`.

A point is the moment before a statement to the warehouse, or before a file is renamed into place.
"""

import json
import os
import pkgutil
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from unittest.mock import patch

from rowcall.cli import run

POINTS = ("rowcall.connectors.warehouse.base.Warehouse.turn", "os.replace")
SETTINGS = (
    "rowcall.connectors.outputs.projection.ROWS_PER_PAGE",
    "rowcall.connectors.readers.block.BLOCK_BYTES",
    "rowcall.connectors.spool.MEMORY_BYTES",
    "rowcall.flows.fetch.SMALL_BYTES",
    "rowcall.tasks.outputs.WORTH_PATCHING_BYTES",
)
"""The constants that fixtures change, which the killed process must share."""


@contextmanager
def at_each_point(action):
    def after_action(function):
        def call(*arguments, **keywords):
            action()
            return function(*arguments, **keywords)

        return call

    with ExitStack() as patches:
        for name in POINTS:
            patches.enter_context(patch(name, after_action(pkgutil.resolve_name(name))))
        yield


def kill(space, command, point):
    """Runs the command in a process of its own. Returns False if it ended before the point."""
    settings = json.dumps({name: pkgutil.resolve_name(name) for name in SETTINGS})
    arguments = [sys.executable, "-m", __name__, str(point), settings, *command, "-C", space.path]
    done = subprocess.run(arguments, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    return done.returncode == -signal.SIGKILL


def main(point, settings, *arguments):
    for name, value in json.loads(settings).items():
        patch(name, value).start()
    points = count(1)
    with at_each_point(lambda: next(points) == int(point) and os.kill(os.getpid(), signal.SIGKILL)):
        return run(list(arguments))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
