"""Runs functions in a second Python process, so that they need not take turns with this one's threads.

`multiprocessing` would run the user's script again in it, and a fork would hang on Polars' threads.
"""

import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from threading import Lock
from typing import TypeVar

Result = TypeVar("Result")

_MOST_BYTES = 8 * 2**20
"""Sending more than this with each call would cost what the process gains."""
# Handing short steps to other threads costs more than it gains.
_ONE_THREAD = {"POLARS_MAX_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class SecondProcess:
    """Takes one call at a time. It ends when it is closed, or when this process ends in any way."""

    def __init__(self, module: str) -> None:
        """Returns at once, while the process imports `module`."""
        program = f"import {module}, {__name__}; {__name__}.serve()"
        # Imports ignore an entry that is no string, as a script may have added.
        paths = (path for path in sys.path if isinstance(path, str))
        environment = os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(paths)}
        self._lock, self._process = Lock(), None
        with suppress(OSError):
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", program],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                # A traceback may quote a cell.
                stderr=subprocess.DEVNULL,
                env=environment,
            )

    def call(self, work: Callable[[], Result]) -> Result | None:
        """What `work` returns there. If it raises or the process is lost, this and each later call gives None."""
        with self._lock:
            if (process := self._process) and len(message := pickle.dumps(work)) <= _MOST_BYTES:
                assert process.stdin
                assert process.stdout
                with suppress(OSError, EOFError, ValueError, pickle.UnpicklingError):
                    process.stdin.write(message)
                    process.stdin.flush()
                    result: Result = pickle.load(process.stdout)
                    return result
            self.close()
            return None

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()


def serve() -> None:
    """The second process: answers calls, and ends at the first error, which the end of its input is too."""
    gc.freeze()
    calls, results, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr
    while True:
        results.write(pickle.dumps(pickle.load(calls)()))
        results.flush()
