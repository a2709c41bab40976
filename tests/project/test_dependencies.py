"""What `pyproject.toml` declares is enough: every package that is imported, at the lowest version that it allows."""

import ast
import json
import os
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import polars as pl
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.postgres import free_port
from tests.support.remote_servers import PASSWORD_ONLY, s3_server, set_environment, sftp_server, web_server
from tests.support.space import subject

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = [line for extra in ("dask", "s3", "sftp", "http", "match") for line in PROJECT["optional-dependencies"][extra]]
REQUIREMENTS = [Requirement(line) for line in (*PROJECT["dependencies"], *EXTRAS)]
IMPORT_ALL = """
import importlib, pkgutil, rowcall
for module in pkgutil.walk_packages(rowcall.__path__, "rowcall."):
    if module.name != "rowcall.__main__":
        importlib.import_module(module.name)
"""


def imported_packages():
    for folder in ("rowcall", "flows", "tasks", "connectors", "contracts"):
        for node in (node for path in (ROOT / folder).rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


def test_every_package_that_is_imported_is_declared():
    declared, providers = (
        {canonicalize_name(requirement.name) for requirement in REQUIREMENTS},
        packages_distributions(),
    )
    packages = set(imported_packages()) - sys.stdlib_module_names - {"rowcall"}
    assert "polars" in packages
    assert [name for name in packages if declared.isdisjoint(map(canonicalize_name, providers[name]))] == []


def lowest(requirement):
    pins = [f"=={bound.version}" for bound in requirement.specifier if bound.operator in (">=", "==")]
    return requirement.name + "".join(f"[{extra}]" for extra in requirement.extras) + "".join(pins)


@pytest.mark.slow
def test_files_load_on_the_lowest_versions_that_are_allowed(on_postgres, tmp_path, monkeypatch):
    space, python = on_postgres, tmp_path / "lowest/bin/python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "lowest"], check=True)
    install = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-compile"]
    subprocess.run([*install, "--only-binary", ":all:", *map(lowest, REQUIREMENTS)], check=True)

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        done = subprocess.run([python, *arguments], cwd=space.path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    set_environment(monkeypatch)
    run("-c", IMPORT_ALL)
    space.dataset("t", {"id": "string"}, adapters=[{"type": "csv"}])
    space.mapping("m", "t", {"id": "{{ msg.id }}"}, mdm_input_config=subject("id"))
    space.source("m", schedule="0 2 * * *")
    space.write("inbox/a.csv", "id\nZoë à la crème\n".encode("windows-1252"))
    pl.DataFrame({"id": ["from parquet"]}).write_parquet(space.path / "inbox/b.parquet")
    pl.DataFrame({"id": ["from a workbook"]}).write_excel(space.path / "inbox/c.xlsx")
    served = space.write("served/f.jsonl", '{"id": "from SFTP"}\n').parent
    with (
        s3_server() as (bucket, s3_options, put),
        sftp_server(served, free_port()) as sftp,
        web_server(lambda _: "id\nfrom HTTP\n") as web,
    ):
        put("out/f.csv", "id\nfrom S3\n")
        space.source("m", name="s3", path=f"{bucket}/out/f*.csv", storage_options=s3_options)
        space.source("m", name="sftp", path=f"{sftp}/*.jsonl", storage_options=PASSWORD_ONLY)
        space.source("m", name="web", path=f"{web}/f.csv")
        run("-m", "rowcall", "check")
        report = json.loads(run("-m", "rowcall", "ingest", "--json"))
    assert [batch["mappings"]["m"]["created"] for batch in report["batches"]] == [1] * 6
    assert "Zoë à la crème" in run("-m", "rowcall", "sql", "select id from t")
    run("-m", "rowcall", "init", "example")
    assert "Completed." in run("-m", "rowcall", "ingest", "-C", "example")
