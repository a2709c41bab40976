"""Rowcall installed outside the checkout, from a wheel and from a git URL."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FOLDERS = ("rowcall", "flows", "tasks", "connectors", "contracts")


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True, **options).stdout


def test_every_package_is_listed():
    found = {
        ".".join(path.parent.relative_to(ROOT).parts)
        for folder in FOLDERS
        for path in (ROOT / folder).rglob("__init__.py")
    }
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert {name if name.startswith("rowcall") else f"rowcall.{name}" for name in found} == set(listed)


@pytest.mark.parametrize("way", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_init_then_ingest(tmp_path, way):
    source, site, home = (tmp_path / name for name in ("source", "site", "home"))
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, source / folder, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    if way == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", source)
        package = next(source.glob("dist/*.whl"))
    else:
        for step in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-m", "Test"],
        ):
            run("git", *step, cwd=source)
        package = f"git+file://{source}"
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "--target",
        site,
        package,
    )
    # A user's own `flows` folder must not hide Rowcall's.
    (home / "flows").mkdir(parents=True)
    options = {"cwd": home, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert run(
        sys.executable, "-c", "import rowcall.flows.ingest as found; print(found.__file__)", **options
    ).startswith(str(site))
    run(site / "bin/rowcall", "init", **options)
    assert "Completed." in run(site / "bin/rowcall", "ingest", **options)
    assert (site / "rowcall/contracts/system/contact/mdm_input.liquid").exists()
