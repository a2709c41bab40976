"""Workspaces as Rowcall 0.1.0 left them, in warehouse format 1."""

import subprocess
import tarfile
from pathlib import Path

from tests.support import postgres


def unpack(space, prefix=""):
    """Fill an empty workspace, and its Postgres database if it has one."""
    engine = "postgres" if space.warehouse else "duckdb"
    with tarfile.open(Path(__file__).with_name(f"{prefix}{engine}.tar.xz")) as archive:
        archive.extractall(space.path, filter="data")
    if space.warehouse:
        restore = [postgres.programs() / "psql", "--set", "ON_ERROR_STOP=1", "--file", space.path / "dump.sql"]
        subprocess.run([*restore, space.warehouse], check=True, stdout=subprocess.DEVNULL)
    return space
