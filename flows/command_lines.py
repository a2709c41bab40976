"""The command that starts a run, for telling people how to start it again."""

import shlex
from collections.abc import Mapping
from typing import Any

_COMMANDS = {"replay": "rejects replay"}
_FLAGS = {"start": "from", "end": "to"}
_POSITIONAL = {"ingest": "sources", "backfill": "source", "replay": "ids"}


def command_line(run: str, parameters: Mapping[str, Any]) -> str:
    words = ["rowcall", *_COMMANDS.get(run, run).split()]
    for name, value in parameters.items():
        if name == _POSITIONAL.get(run):
            words += [value] if isinstance(value, str) else value
        elif value and name != "workspace":
            words += [f"--{_FLAGS.get(name, name).replace('_', '-')}", *[str(value)] * (value is not True)]
    return shlex.join(words)
