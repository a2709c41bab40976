"""On the PYTHONPATH of a Prefect runner, this holds a run inside DuckDB as it begins its analytics file.

It does so once, if the workspace has a file named `stall`, and writes the process's id to `stalled`.
"""

import os
import sys
from pathlib import Path


def stall(event, arguments):
    if event == "os.mkdir" and str(arguments[0]).endswith(".analytics.duckdb.draft"):
        workspace = Path(arguments[0]).parents[1]
        if (workspace / "stall").exists():
            import duckdb

            (workspace / "stall").write_text(str(os.getpid()))
            (workspace / "stall").rename(workspace / "stalled")
            duckdb.connect(config={"threads": 1}).execute("select sum(hash(range)) from range(20000000000)")


if "PREFECT__FLOW_RUN_ID" in os.environ:
    sys.addaudithook(stall)
