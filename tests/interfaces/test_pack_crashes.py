"""A pack's change is whole or absent, however it ends."""

import errno
import itertools
import shutil
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from rowcall import RowcallError, Workspace
from tests.support.interfaces import TEXT, claim, codes, install, interface, record, tree, write_pack

TASK = record({"title": TEXT})
A = "_contracts/a.md"
SETUP = {"dataset": "mine", **claim({"title": "id"}, version="2.0.0")}


@pytest.fixture
def upgrade(space, tmp_path):
    """The arguments of an upgrade that updates, deletes, creates in a new folder, and edits a dataset."""
    space.dataset("mine", {"id": "string"})
    space.write("setup.yaml", SETUP)
    install(space, write_pack(tmp_path / "old", {A: interface(TASK), "schemas/old.json": "{}"}))
    newer = write_pack(tmp_path / "new", {A: interface(TASK, version="2.0.0"), "templates/new.liquid": "{}"}, "2.0.0")
    assessment = space.assess_pack(newer, setups="setup.yaml")["assessment_digest"]
    return ["pack", "apply", str(newer), "--setup", "setup.yaml", "--assessment", assessment]


@pytest.mark.slow
def test_a_kill_before_each_write(space, upgrade):
    script = Path(__file__).parents[1] / "support/kill_at_each_write.py"
    done = subprocess.run([sys.executable, script, space.path, *upgrade], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    *killed, finished = (Workspace(f"{space.path}-{number + 1}") for number in range(int(done.stdout.split()[-1])))
    old, new = tree(space.path), tree(finished.path)
    assert sum(tree(each.path) not in (old, new) for each in killed) > 10
    commands = (
        Workspace.catalog,
        lambda each: each.sql("select 1"),
        Workspace.packs,
        lambda each: each.try_mapping("mine", {}),
    )
    for each, command in zip(killed, itertools.cycle(commands)):
        with suppress(RowcallError):
            command(each)
    states = ["old" if tree(each.path) == old else "new" if tree(each.path) == new else "mixed" for each in killed]
    assert [state for state, _ in itertools.groupby(states)] == ["old", "new"]


def before_replacing(monkeypatch, name, act):
    replace = Path.replace

    def replacing(self, target):
        if Path(target).name == name:
            act()
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", replacing)


def test_a_full_disk_leaves_the_old_files(space, upgrade, monkeypatch):
    def fail():
        raise OSError(errno.ENOSPC, "No space left on device")

    before = tree(space.path)
    before_replacing(monkeypatch, "mine.yaml", fail)
    code, printed = space.json(*upgrade)
    assert (code, printed["errors"][0]["code"], tree(space.path)) == (1, "type_pack_apply_failed", before)


def test_readers_wait_and_recovery_spares_later_edits(space, upgrade, monkeypatch, tmp_path):
    seen = []
    reader = threading.Thread(target=lambda: seen.append(space.catalog()))

    def halfway():
        shutil.copytree(space.path, tmp_path / "crashed")
        reader.start()
        reader.join(0.1)

    before = tree(space.path)
    before_replacing(monkeypatch, "mine.yaml", halfway)
    assert space.json(*upgrade)[1]["cleanup_deferred"] is False
    reader.join()
    assert seen == [space.catalog()]

    monkeypatch.undo()
    crashed = Workspace(tmp_path / "crashed")
    (crashed.path / A).write_text("Edited since.")
    assert (codes(crashed.catalog), (crashed.path / A).read_text()) == (["type_pack_apply_failed"], "Edited since.")
    (crashed.path / A).unlink()
    assert (crashed.packs()[0]["version"], tree(crashed.path)) == ("1.0.0", before)
