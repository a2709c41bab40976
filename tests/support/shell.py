"""Runs a page's shell commands, with each `rowcall` in them answered by this process, which saves its start-up."""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from rowcall.cli import run

_PRELUDE = """
rowcall() {{
  printf '%s\\0' "$PWD" "$@" > {post}/call
  echo >&{asks}
  read -r code <&{hears}
  cat {post}/out
  cat {post}/err >&2
  return "$code"
}}
"""


def environment():
    return os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def run_script(script, folder):
    """Stops at the first command that fails."""
    (asked, asks), (hears, told) = os.pipe(), os.pipe()
    with tempfile.TemporaryDirectory() as name, os.fdopen(asked) as calls, os.fdopen(told, "w", buffering=1) as answers:
        post = Path(name)
        command = ["bash", "-ec", _PRELUDE.format(post=post, asks=asks, hears=hears) + script]
        with (post / "stdout").open("w") as out, (post / "stderr").open("w") as err:
            shell = subprocess.Popen(
                command, cwd=folder, env=environment(), stdout=out, stderr=err, pass_fds=(asks, hears)
            )
        os.close(asks)
        os.close(hears)
        for _ in calls:
            print(_answer(post), file=answers)
        code = shell.wait()
        return subprocess.CompletedProcess(script, code, (post / "stdout").read_text(), (post / "stderr").read_text())


def _answer(post):
    folder, *arguments = (post / "call").read_text().split("\0")[:-1]
    with (
        contextlib.chdir(folder),
        (post / "out").open("w") as out,
        (post / "err").open("w") as err,
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        return run(arguments)
