"""Makes the archives beside this file: the scenario's workspace as Rowcall 0.1.0 leaves it, on each engine.

    git worktree add ../release 31700cb
    cp -r tests/format_1 ../release/tests/
    (cd ../release && python -m tests.format_1.make "$OLDPWD/tests/format_1")

They stand for what users have, so make them again only to add to the scenario.
"""

import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from rowcall.connectors.warehouse.schema import formats
from tests.format_1 import scenario
from tests.support import postgres
from tests.support.space import Space


def anonymous(member):
    return None if member.name.endswith(".lock") else member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def make(archive, url=None):
    with tempfile.TemporaryDirectory() as folder:
        space = Space(Path(folder), url)
        scenario.play(space)
        if url:
            dump = [postgres.programs() / "pg_dump", "--no-owner", "--file", space.path / "dump.sql", url]
            subprocess.run(dump, check=True)
        (space.path / "rowcall.yaml").unlink()
        with tarfile.open(archive, "w:xz") as packed:
            packed.add(folder, ".", filter=anonymous)


if __name__ == "__main__":
    assert formats.current_format() == 1, "run this in a checkout of 0.1.0"
    os.environ["LOGNAME"] = "loader"
    make(Path(sys.argv[1], "duckdb.tar.xz"))
    with postgres.Cluster() as cluster:
        make(Path(sys.argv[1], "postgres.tar.xz"), cluster.new_database())
