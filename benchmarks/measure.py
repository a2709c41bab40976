"""Whole-process time and peak memory. The sides of a comparison take turns, and each gives its median."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import NamedTuple

HERE = Path(__file__).parent


class Cost(NamedTuple):
    seconds: float
    gibibytes: float

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.gibibytes:.1f} GiB"


# A child's peak memory starts from its parent's, so each is started by a parent that holds nothing.
LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.executable, [sys.executable, *sys.argv[1:]], os.environ), 0)
print(f"\\n{time.perf_counter() - start} {usage.ru_maxrss}", file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def timed(*arguments, folder, **variables):
    """Run Python, and return the cost and what it printed."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"} | variables
    command = [sys.executable, "-S", "-c", LAUNCHER, *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode not in (0, 3):
        raise RuntimeError(f"{arguments} failed: {done.stdout}{done.stderr}")
    seconds, memory = map(float, done.stderr.split()[-2:])
    return Cost(seconds, memory / (2**30 if sys.platform == "darwin" else 2**20)), done.stdout


def ingest(workspace, file, name, rows, **variables):
    """Deliver a file and load it with default settings, checking that every row was read."""
    (workspace / "inbox").mkdir(exist_ok=True)
    os.link(file, workspace / "inbox" / name)
    cost, printed = timed("-m", "rowcall", "ingest", "--json", folder=workspace, **variables)
    assert {counts["read"] for batch in json.loads(printed)["batches"] for counts in batch["mappings"].values()} == {
        rows
    }
    return cost


@dataclass
class Bench:
    folder: Path
    runs: int

    def scratch(self, template=None):
        folder = Path(tempfile.mkdtemp(dir=self.folder, prefix="scratch-"))
        return shutil.copytree(template, folder, dirs_exist_ok=True) if template else folder

    def clear_scratch(self):
        for used in self.folder.glob("scratch-*"):
            shutil.rmtree(used)

    def export(self, rows, *options, changed=0.0):
        """A clinic export. `options` are those of generate.py."""
        path = self.folder / f"clinic_{rows}_{changed}{''.join(options)}.csv"
        if not path.exists():
            timed(HERE / "generate.py", str(rows), path, "--changed", str(changed), *options, folder=self.folder)
        return path

    def medians(self, *sides):
        """Each side returns the costs of its steps; the answer is each side's steps, as medians."""
        samples = []
        for _ in range(self.runs):
            samples.append([side() for side in sides])
            self.clear_scratch()
        return [
            [Cost(*map(median, zip(*step, strict=True))) for step in zip(*side, strict=True)]
            for side in zip(*samples, strict=True)
        ]


def speed(work, ours, peer, theirs):
    return work, str(ours), f"{peer}: {theirs}", f"{theirs.seconds / ours.seconds:.2f} times as fast"


def slowdown(work, ours, baseline, theirs):
    return work, str(ours), f"{baseline}: {theirs}", f"{ours.seconds / theirs.seconds:.2f} times the time"
