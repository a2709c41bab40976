"""The `rowcall` command."""

import gc
import io
import os
import re
import sys
from collections.abc import Sequence
from typing import NoReturn

from cyclopts import CycloptsError

from rowcall.cli import (  # noqa: F401
    entities,
    erase,
    governance,
    inspecting,
    interfaces,
    loading,
    packs,
    rejects,
    reporting,
    suggestions,
)
from rowcall.cli.app import app
from rowcall.cli.groups import arrange
from rowcall.cli.terminal import report_error, showing_progress
from rowcall.contracts.errors import RowcallError, UsageError

_INTERRUPTED = 130
_OBJECTS_PER_COLLECTION = 200_000

arrange(app)


def run(arguments: Sequence[str]) -> int:
    """Run one command line, print any error, and return the exit code."""
    as_json = "--json" in arguments
    try:
        with showing_progress():
            result = app(_options_last(arguments), exit_on_error=False, print_error=False, result_action="return_value")
        return result if isinstance(result, int) else 0
    except CycloptsError as error:
        # It quotes stray arguments, and a URL may hold a password.
        reason = re.sub(r"://\S*[^\s'\"\].,]", "://…", str(error))
        return report_error(UsageError.of("invalid_usage", f"{reason} See `rowcall --help`."), as_json)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except Exception as error:
        if os.environ.get("ROWCALL_DEBUG"):
            raise
        from rowcall.tasks.stage import unexpected

        return report_error(error if isinstance(error, RowcallError) else unexpected(error), as_json)


def _options_last(arguments: Sequence[str]) -> list[str]:
    """Move a leading `-C DIR` or `--json` behind the command, where the parser expects it."""
    rest, options = list(arguments), list[str]()
    while rest and rest[0] in ("-C", "--json"):
        count = 2 if rest[0] == "-C" else 1
        options, rest = options + rest[:count], rest[count:]
    end = rest.index("--") if "--" in rest else len(rest)
    return rest[:end] + options + rest[end:] if rest else []


def main() -> NoReturn:
    # A tracked run's log goes to the server; the terminal gets Rowcall's own summary.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    # NumPy's threads for linear algebra, which no load uses, would spin at its import on the cores that read the file.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage; searching them for cycles, then and at exit, is a tenth of a short run.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal that is set to ASCII shows other letters as escapes.
        sys.stdout.reconfigure(errors="backslashreplace")
    code = run(sys.argv[1:])
    gc.freeze()
    sys.exit(code)
