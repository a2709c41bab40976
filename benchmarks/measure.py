"""Whole-process time and peak memory. The sides of a comparison take turns, and each gives its median."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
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


def timed(*arguments, folder, **variables):
    """Run Python, and return the cost and what it printed."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"} | variables
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, *arguments], cwd=folder, env=environment, stdout=out, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        out.seek(0), errors.seek(0)
        if process.returncode not in (0, 3):
            raise RuntimeError(f"{arguments} failed: {out.read().decode()}{errors.read().decode()}")
        return Cost(seconds, usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)), out.read()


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

    def export(self, rows, changed=0.0):
        """Made in a process of its own, as a child's peak memory starts from its parent's."""
        path = self.folder / f"clinic_{rows}_{changed}.csv"
        if not path.exists():
            timed(HERE / "generate.py", str(rows), path, "--changed", str(changed), folder=self.folder)
        return path

    def medians(self, *sides):
        """Each side returns the costs of its steps; the answer is each side's steps, as medians."""
        samples = []
        for _ in range(self.runs):
            samples.append([side() for side in sides])
            for used in self.folder.glob("scratch-*"):
                shutil.rmtree(used)
        return [
            [Cost(*map(median, zip(*step, strict=True))) for step in zip(*side, strict=True)]
            for side in zip(*samples, strict=True)
        ]


def speed(work, ours, peer, theirs):
    return work, str(ours), f"{peer}: {theirs}", f"{theirs.seconds / ours.seconds:.2f} times as fast"


def slowdown(work, ours, baseline, theirs):
    return work, str(ours), f"{baseline}: {theirs}", f"{ours.seconds / theirs.seconds:.2f} times the time"
