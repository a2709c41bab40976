"""The threads that map a file follow the cores and the memory that the process may use."""

import os
import subprocess
import sys

import pytest

LOAD = """
import logging, sys
from rowcall import Workspace
from rowcall.connectors import machine

logging.basicConfig()
logging.getLogger("rowcall").setLevel(logging.DEBUG)
if gibibytes := float(sys.argv[2]):
    machine.usable_memory = lambda: int(gibibytes * 2**30)
Workspace(sys.argv[1]).ingest()
"""


def log_of_load(space, gibibytes=0, **options):
    space.table({"id": "string"})
    space.write("inbox/f.csv", "id\n1\n")
    command = [sys.executable, "-c", LOAD, space.path, str(gibibytes)]
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stderr


@pytest.mark.parametrize(("cores", "gibibytes", "threads"), [(3, 0, 3), (16, 64, 16), (16, 3.5, 6), (16, 1, 2)])
def test_each_core_gets_a_thread_as_far_as_the_memory_goes(space, cores, gibibytes, threads):
    log = log_of_load(space, gibibytes, env=os.environ | {"POLARS_MAX_THREADS": str(cores)})
    assert f"Blocks mapped at once: {threads}\n" in log


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="only Linux binds a process to cores")
def test_a_process_that_is_bound_to_one_core_uses_one_thread(space):
    one = {min(os.sched_getaffinity(0))}
    assert "Blocks mapped at once: 1\n" in log_of_load(space, preexec_fn=lambda: os.sched_setaffinity(0, one))
