"""The docs' commands work, and their links and limits are true."""

import os
import re
import subprocess
import sys
from pathlib import Path

from rowcall import Workspace
from rowcall.contracts import limits

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


def followed(page, folder):
    script = "\n".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.run(["sh", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True)


def test_the_walk_through_of_a_changing_dataset(tmp_path):
    done = followed("contracts.md", tmp_path)
    assert (done.returncode, "exit code 1" in done.stdout, 'RENAME COLUMN "carrier"' in done.stdout) == (0, True, True)
    assert "Version 1 of loads is stale" in (tmp_path / "told.txt").read_text()
    for name in ("before.csv", "after.csv"):
        assert (tmp_path / name).read_text() == "load_no,carrier,pallets\nL1,Northway,12\nL2,Eastline,30\n"
    assert Workspace(tmp_path).read("loads").row(1) == ("L2", "Eastline", 30, "D4")


def test_the_tutorial(tmp_path):
    done = followed("tutorial.md", tmp_path)
    assert (done.returncode, done.stderr, "exit code 3" in done.stdout) == (0, "", True)
    assert Workspace(tmp_path).sql("select total::text from orders order by order_no").to_series().to_list() == [
        "42.00",
        "20.00",
        "0.00",
        "7.25",
    ]


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!https:)([^)]+)\)", page.read_text())]
    assert len(links) > 20
    for page, link in links:
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in [
            title.lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", target.read_text())
        ], link


def test_every_limit_is_stated():
    page = (ROOT / "docs/limits.md").read_text()
    for name, limit in vars(limits).items():
        if name.isupper():
            assert any(
                text in page for text in (f" {limit:,}", f" {limit / 2**20:g} MiB", f" {limit / 2**30:g} GiB")
            ), name
