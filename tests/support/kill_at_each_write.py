"""`kill_at_each_write.py WORKSPACE ARGUMENT…` runs a command on copies of a workspace, WORKSPACE-1 and so on.

Copy n is killed just before the command's nth write in it. The last copy is the one that finished.
"""

import os
import shutil
import signal
import sys
from itertools import count

import rowcall.flows.admin.packs  # noqa: F401
from rowcall.cli import run
from rowcall.contracts.definitions.model import Model
from rowcall.contracts.schemas.schema_check import check_schema

WRITES = ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod", "os.truncate")


def kill_before(number, folder):
    writes = count(1)

    def hook(event, arguments):
        is_write = event in WRITES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
        if not is_write or not str(arguments[0]).startswith(folder):
            return
        is_idle = os.path.lexists(arguments[0]) == (event == "os.mkdir") and event != "open"
        if not is_idle and next(writes) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


def build(model):
    model.model_rebuild()
    for each in model.__subclasses__():
        build(each)


# What every command does first is done once. Polars and DuckDB must wait, as their threads would not outlive a fork.
build(Model)
check_schema({})
workspace, *arguments = sys.argv[1:]
for number in count(1):
    copy = shutil.copytree(workspace, f"{workspace}-{number}")
    if not os.fork():
        kill_before(number, copy)
        os._exit(run([*arguments, "-C", copy]))
    status = os.waitstatus_to_exitcode(os.wait()[1])
    if status != -signal.SIGKILL:
        print(number)
        sys.exit(status)
