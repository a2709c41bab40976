"""Interfaces, types and packs to build in a test."""

import hashlib
import json

import pytest
import yaml

from rowcall import RowcallError

TEXT = {"type": "string"}


def markdown(front_matter):
    return f"---\n{yaml.safe_dump(front_matter, sort_keys=False)}---\n\nFor people.\n"


def inline(schema):
    return {"dialect": "json-schema-2020-12", "value": schema}


def record(properties, *required, **more):
    return {"type": "object", "required": list(required), "properties": properties, **more}


def interface(schema, id="ex.task", version="1.0.0", **more):
    head = {"kind": "mdbase.contract", "contract_type": "record", "id": id, "version": version}
    return markdown(head | {"record_schema": schema if "dialect" in schema else inline(schema)} | more)


def type_file(name, schema, **more):
    return markdown({"kind": "mdbase.type", "name": name, "schema": inline(schema)} | more)


def claim(fields, contract="ex.task", version="1.0.0", **more):
    return {"contract": contract, "version": version, "fields": fields, **more}


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def load(space, dataset, content, name=None):
    """Load CSV text, or a list of JSON rows, through the identity mapping."""
    suffix, content = ("csv", content) if isinstance(content, str) else ("jsonl", lines(*content))
    path = space.write(f"files/{name or dataset}.{suffix}", content)
    return space.ingest(dataset=dataset, file=path)


def sha(content):
    return "sha256:" + hashlib.sha256(content if isinstance(content, bytes) else content.encode()).hexdigest()


def problems(call, *arguments, **options):
    with pytest.raises(RowcallError) as caught:
        call(*arguments, **options)
    return caught.value.problems


def codes(call, *arguments, **options):
    return [each.code for each in problems(call, *arguments, **options)]


def write_pack(folder, files, version="1.0.0", id="ex.pack", seeds=()):
    """Each file's source is its target."""
    kinds = {"_contracts": "contract", "_types": "type", "datasets": "dataset", "mappings": "mapping"}
    resources = []
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
        kind = "template" if name.endswith(".liquid") else kinds.get(name.split("/")[0], "schema")
        mode = "seed" if name in seeds else "managed"
        resources.append({"kind": kind, "mode": mode, "source": name, "target": name, "digest": sha(content)})
    manifest = {"kind": "mdbase.type-pack", "id": id, "version": version, "resources": resources}
    (folder / "mdbase-pack.yaml").write_text(yaml.safe_dump(manifest))
    return folder


def install(space, pack, allow_downgrade=False, **choices):
    assessment = space.assess_pack(pack, **choices)["assessment_digest"]
    return space.apply_pack(pack, assessment, allow_downgrade=allow_downgrade, **choices)


def actions(result):
    return {each["target"]: each["action"] for each in result["resources"]}


def tree(folder):
    """Every file and folder but Rowcall's private ones."""
    paths = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    return {
        name: path.is_file() and path.read_bytes() for name, path in paths.items() if not name.startswith(".rowcall")
    }
