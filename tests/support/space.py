"""A workspace to build in a test, driven through the public API and the command."""

import contextlib
import io
import json
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest
import yaml

from rowcall import Workspace
from rowcall.cli import run

COMMAND = [sys.executable, "-m", "rowcall"]


def nonzero(counts):
    return {name: count for name, count in counts.items() if count}


def custom(body, **options):
    return {"type": "custom", "body": body, **options}


def subject(*identifiers, **options):
    """MDM input with an identifier for each named column, whose type is the column's name."""
    listed = ", ".join(f'{{"uri": "u", "type": "{name}", "value": "{{{{ msg.{name} }}}}"}}' for name in identifiers)
    return custom(f'{{"identifiers": [{listed}]}}', **options)


class Space(Workspace):
    def __init__(self, path, warehouse=None):
        super().__init__(path)
        self.warehouse = warehouse
        self.settings()

    def write(self, name, content):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = yaml.safe_dump(content, sort_keys=False) if isinstance(content, dict) else content
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def edit(self, name, old, new):
        text = (self.path / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new))

    def settings(self, **settings):
        self.write("rowcall.yaml", settings | ({"warehouse": self.warehouse} if self.warehouse else {}))

    def dataset(self, name, fields, key=("id",), **options):
        listed = [
            {"name": each, **({"type": spec} if isinstance(spec, str) else spec)} for each, spec in fields.items()
        ]
        natural_key = {"strategy": "field", "fields": list(key)} if key else {"strategy": "row"}
        self.write(f"datasets/{name}.yaml", {"natural_key": natural_key, "fields": listed, **options})

    def mapping(self, name, target, template, **options):
        is_built_in = target in ("legal_entity", "beneficial_owner", "message", "action_log", "document")
        where = {"resource_type": target} if is_built_in else {"generic_table_id": target}
        config = custom(template) if isinstance(template, str) else {"type": "fields", "fields": template}
        self.write(
            f"mappings/{name}.yaml",
            {**where, "template_config": config if template else {"type": "identity"}, **options},
        )

    def source(self, *mappings, name="s", path="inbox/*", **options):
        self.write(f"sources/{name}.yaml", {"path": path, "mappings": list(mappings), **options})

    def table(self, fields, key=("id",), dataset=None, **source):
        """The dataset `t`, loaded through its identity mapping."""
        self.dataset("t", fields, key, **dataset or {})
        self.source("t", **source)

    def load(self, content, name="f.csv", **options):
        """Deliver one file, and return its batch."""
        self.write(f"inbox/{name}", content)
        return next(batch for batch in self.ingest(**options)["batches"] if batch["file"] == f"inbox/{name}")

    def counts(self, content, name="f.csv", **options):
        """Deliver one file, and return the counts of its last mapping."""
        batch = self.load(content, name, **options)
        assert "errors" not in batch, batch["errors"]
        return nonzero(list(batch["mappings"].values())[-1])

    def refusal(self, content, name="f.csv"):
        batch = self.load(content, name)
        assert (batch["status"], batch["mappings"]) == ("failed", {})
        return " ".join(f"{error['code']}: {error['message']}" for error in batch["errors"])

    def rows(self, query):
        return self.sql(query).rows()

    def column(self, query):
        return self.sql(query).to_series().to_list()

    def rejected(self, *keys, **filters):
        return [tuple(each[key] for key in keys or ("line", "code")) for each in self.rejections(**filters)]

    def command(self, *arguments):
        """The exit code, stdout and stderr of a command run in this process."""
        out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", newline="", write_through=True), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            code = run([*map(str, arguments), "-C", str(self.path)])
        return code, out.buffer.getvalue().decode(), err.getvalue()

    def json(self, *arguments):
        code, out, _ = self.command(*arguments, "--json")
        return code, json.loads(out, parse_float=Decimal)

    def process(self, *arguments, **options):
        command = [*COMMAND, *arguments, "-C", str(self.path)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)

    def output_bytes(self):
        return b"".join(path.read_bytes() for path in Path(self.path / "out").rglob("*") if path.is_file())


def slow(*values):
    """A case of a parametrized test that is left to `make test-slow`."""
    return pytest.param(*values, marks=pytest.mark.slow)


# Each warehouse with each kind of storage.
STORAGES = pytest.mark.parametrize(
    ("new_space", "storage"),
    [("duckdb", "table"), slow("duckdb", "records"), slow("postgres", "table"), slow("postgres", "records")],
    indirect=["new_space"],
)
