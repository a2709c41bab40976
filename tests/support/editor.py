"""What an editor makes of a workspace's YAML files."""

import json
import re

import jsonschema

from rowcall.contracts.definitions.document import Document


def loaded(text):
    """As YAML 1.2, which editors and Rowcall read, and PyYAML does not."""
    document = Document.of(lambda: text, "text")
    assert document.problems == []
    return document.content


def schemas_of(workspace):
    """Each schema by the files that it describes."""
    listed = workspace.schemas()["schemas"]
    return {each["describes"]: json.loads((workspace.path / each["file"]).read_text()) for each in listed}


def complaints(schema, content):
    return [error.message for error in jsonschema.Draft7Validator(schema).iter_errors(content)]


def linked_schema(path):
    first = re.match(r"# yaml-language-server: \$schema=(.*)\n", path.read_text())
    return json.loads((path.parent / first[1]).read_text())


def parts_of(schema):
    """The schema and every object in it."""
    if isinstance(schema, dict):
        yield schema
    for part in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from parts_of(part)


def keys_of(schema):
    """Each key that it offers, at any depth, with its own schema."""
    closed = (part for part in parts_of(schema) if part.get("additionalProperties") is False)
    return [pair for part in closed for pair in part["properties"].items()]
