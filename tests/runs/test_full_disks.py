"""A disk that fills during a run is named. Each run gets a small disk of its own, which only it can see."""

import gzip
import json
import os
import shutil
import subprocess

import pytest

from tests.support.space import COMMAND

ROWS = "id,v\n" + "".join(f"{number},{number**7}\n" for number in range(60_000))
MOUNTED = [
    "unshare",
    "--map-root-user",
    "--mount",
    "sh",
    "-c",
    'mount -t tmpfs -o "$1" tmpfs "$0" && shift && exec "$@"',
]


@pytest.fixture
def disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    if not shutil.which("unshare") or subprocess.run([*MOUNTED, folder, "size=1m", "true"]).returncode:
        pytest.skip("this machine does not let a user mount a small disk")
    return folder


def error_of_ingest(space, disk, mount_options, variable):
    """The one error of a run in which the environment variable names the small disk."""
    command = [*MOUNTED, disk, mount_options, *COMMAND, "ingest", "--json", "-C", space.path]
    run = subprocess.run(command, env=os.environ | {variable: str(disk)}, capture_output=True, text=True)
    assert run.returncode == 1
    assert "Traceback" not in run.stderr
    (error,) = json.loads(run.stdout)["errors"]
    assert error["code"] == "disk_full"
    return error["message"]


@pytest.mark.parametrize(
    ("adapters", "mount_options"),
    [([], "size=200k"), ([{"type": "csv"}], "size=200k"), ([], "nr_inodes=1")],
    ids=["analytics file", "CSV file", "marker"],
)
@pytest.mark.slow
def test_a_full_output_disk_is_named_and_the_load_is_kept(space, disk, adapters, mount_options):
    space.table({"id": "string", "v": "string"}, dataset={"adapters": adapters})
    space.write("inbox/f.csv", ROWS)
    assert f"the output folder, {disk}, is full" in error_of_ingest(space, disk, mount_options, "ROWCALL_OUTPUT")
    assert space.ingest()["batches"] == []
    assert space.column("select count(*) from t") == [60_000]


@pytest.mark.slow
@pytest.mark.parametrize("cause", ["download", "unpacking", "line notes", "no more files"])
def test_a_full_temporary_disk_is_named_and_the_file_is_not_blamed(space, disk, cause):
    content = (ROWS + "".join(f"x{row}\n" for row in ROWS.splitlines()[1:])).encode()
    path = space.write("inbox/f.csv", gzip.compress(content) if cause == "unpacking" else content)
    space.table({"id": "string", "v": "string"}, path=path.as_uri() if cause == "download" else "inbox/*")
    mount_options = "nr_inodes=3" if cause == "no more files" else "size=200k"
    assert f"the temporary folder, {disk}, is full" in error_of_ingest(space, disk, mount_options, "TMPDIR")
    assert space.batches() == []
    assert space.ingest()["batches"][0]["mappings"]["t"]["created"] == 120_000
