"""Makes the archives beside this file: each scenario's workspace as Rowcall 0.1.0 leaves it, on each engine.

    git worktree add ../release 31700cb
    cp -r tests/format_1 ../release/tests/
    sed -i 's/tests.support/tests/; s/flows.fetch/flows.ingest/' ../release/tests/format_1/*.py
    (cd ../release && python -m tests.format_1.make "$OLDPWD/tests/format_1")

They stand for what users have, so make them again only to add to a scenario.
"""

import importlib.util
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.format_1 import owners, resent, scenario, snapshots, travellers
from tests.support import postgres
from tests.support.space import Space


def anonymous(member):
    return None if member.name.endswith(".lock") else member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def make(play, archive, url=None):
    with tempfile.TemporaryDirectory() as folder:
        space = Space(Path(folder), url)
        play(space)
        if url:
            dump = [postgres.programs() / "pg_dump", "--no-owner", "--file", space.path / "dump.sql", url]
            subprocess.run(dump, check=True)
        (space.path / "rowcall.yaml").unlink()
        with tarfile.open(archive, "w:xz") as packed:
            packed.add(folder, ".", filter=anonymous)


if __name__ == "__main__":
    assert not importlib.util.find_spec("rowcall.flows.revert"), "run this in a checkout of 0.1.0"
    os.environ["LOGNAME"] = "loader"
    stories = {"": scenario, "owners_": owners, "resent_": resent, "snapshots_": snapshots, "travellers_": travellers}
    with postgres.Cluster() as cluster:
        for prefix, story in stories.items():
            make(story.play, Path(sys.argv[1], f"{prefix}duckdb.tar.xz"))
            make(story.play, Path(sys.argv[1], f"{prefix}postgres.tar.xz"), cluster.new_database())
