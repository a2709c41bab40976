"""Runs `rowcall ingest` and stops it at a chosen point: `interrupted.py FUNCTION CALL ACTION WORKSPACE [SOURCE...]`.

ACTION is `kill`, or `pause`, which prints a line and waits for one.
"""

import importlib
import os
import signal
import sys
from itertools import count

from rowcall.cli import run

target, call, action, workspace, *sources = sys.argv[1:]
module_name, _, name = target.rpartition(":")
owner = importlib.import_module(module_name)
for part in name.split(".")[:-1]:
    owner = getattr(owner, part)
original, calls = getattr(owner, name.split(".")[-1]), count(1)


def interrupting(*arguments, **keywords):
    result = original(*arguments, **keywords)
    if next(calls) == int(call):
        if action == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        print("paused", flush=True)
        sys.stdin.readline()
    return result


setattr(owner, name.split(".")[-1], interrupting)
sys.exit(run(["ingest", *sources, "-C", workspace]))
