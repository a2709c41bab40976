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


def test_the_tutorial(tmp_path):
    script = "\n".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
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
