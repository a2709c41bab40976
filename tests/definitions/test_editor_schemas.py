"""The JSON Schemas that editors use take what Rowcall takes, and flag what it refuses."""

import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from rowcall import DefinitionError, Workspace
from tests.support.editor import complaints, keys_of, linked_schema, loaded, schemas_of
from tests.support.space import Space

ROOT = Path(__file__).parents[2]
SCHEMA = "{type: object, properties: {a: {type: string}}}"
SOUND = {
    "rowcall.yaml": "timezone: UTC",
    "datasets/t.yaml": "natural_key: {fields: [id]}\nfields: [{name: id, type: string}]",
    "mappings/m.yaml": "generic_table_id: t\ntemplate_config: {type: identity}",
    "sources/s.yaml": "path: inbox/*\nmappings: [m]",
    "agents/a.yaml": f"endpoint: ${{URL}}\nmodel: m\nprompt: p\ninput_schema: {SCHEMA}\noutput_schema: {SCHEMA}",
}
SETTINGS, DATASET, MAPPING, SOURCE, AGENT = SOUND
# A file, some of its text, and what takes that text's place. With no text, it is added.
SPELLINGS = [
    (SETTINGS, "", "notifyOn: failed\nx-owner: {team: data}\nwarehouse:\nidentity: {limits: {id: 3}, blocked: [0]}"),
    (DATASET, "natural_key: {fields: [id]}", "naturalKey: {fields: id, x-why: 1}\ncontractId: t\ntitle: 2026"),
    (DATASET, "type: string", "type: string, maxLength: 9, sensitivity: null"),
    (DATASET, "", "adapters: [{type: csv, columns: [{no: id}]}, {type: webhook, url: '${URL}', backoff: 0.5, timeout: 1m}]"),
    (MAPPING, "template_config", "mdmInputConfig: {type: null}\ntemplateConfig"),
    (SOURCE, "[m]", "m\nmax_rejected: 2.5%\nmaxDeleted: 100\nexpect_every: 1d 2h\nsettle: 0\naliases: {id: ID}"),
    (AGENT, "input_schema", "timeout: 90\ninputSchema"),
]  # fmt: skip
MISTAKES = [
    (SETTINGS, "timezone", "time_zone"),
    (SETTINGS, "", "notify_on: [error]"),
    (SETTINGS, "", "identity: {limits: {id: 0}}"),
    (DATASET, "natural_key: {fields: [id]}", ""),
    (DATASET, "natural_key: {fields: [id]}", "naturalKey: {feilds: [id]}"),
    (DATASET, "string", "varchar"),
    (DATASET, ", type: string", ""),
    (DATASET, "type: string", "type: string, requried: true"),
    (DATASET, "[{name: id, type: string}]", "{id: string}"),
    (DATASET, "", "adapters: [{type: parquet}]"),
    (DATASET, "", "adapters: [{type: webhook}]"),
    (DATASET, "", "adapters: [{type: csv, batch_size: 5}]"),
    (DATASET, "", "implements: [{contract: example.task, fields: {}}]"),
    (MAPPING, "identity", "liquid"),
    (MAPPING, "type: identity", "type: system, path: contact"),
    (MAPPING, "", "resource_type: patient"),
    (MAPPING, "", "for_each: lines"),
    (MAPPING, "", "tests: [{row: {id: 1}}]"),
    (SOURCE, "[m]", "[]"),
    (SOURCE, "path: inbox/*", "path:"),
    (SOURCE, "", "mode: full"),
    (SOURCE, "", "expect_every: nightly"),
    (SOURCE, "", "max_rejected: 0.05"),
    (AGENT, "prompt: p", ""),
    (AGENT, "", "concurrency: 100"),
]


@pytest.fixture(scope="module")
def schemas(tmp_path_factory):
    return schemas_of(Space(tmp_path_factory.mktemp("schemas")))


def verdicts(space, schemas, name, old, new):
    """Whether Rowcall takes the edited file, and whether its schema does."""
    for each, text in SOUND.items():
        space.write(each, text)
    text = space.write(name, SOUND[name].replace(old, new) if old else f"{SOUND[name]}\n{new}").read_text()
    (schema,) = (schema for files, schema in schemas.items() if Path(name).match(files))
    try:
        is_sound = bool(space.catalog())
    except DefinitionError:
        is_sound = False
    return is_sound, not complaints(schema, loaded(text))


@pytest.mark.parametrize("edit", SPELLINGS, ids=lambda edit: edit[2][:30])
def test_every_spelling_that_loads_is_valid(space, schemas, edit):
    assert verdicts(space, schemas, *edit) == (True, True)


@pytest.mark.parametrize("edit", MISTAKES, ids=lambda edit: edit[2] or f"no {edit[1]}")
def test_a_mistake_is_flagged(space, schemas, edit):
    assert verdicts(space, schemas, *edit) == (False, False)


def test_each_schema_is_sound_and_describes_every_key(schemas):
    for schema in schemas.values():
        jsonschema.Draft7Validator.check_schema(schema)
        assert [key for key, part in keys_of(schema) if not part["description"]] == []
    assert "snapshot" in schemas["sources/*.yaml"]["properties"]["mode"]["enum"]


@pytest.mark.parametrize("name", ["benchmarks/clinic", "workloads/clinic", "workloads/synthea"])
def test_a_whole_workspace_is_valid(request, schemas, name):
    folder = (request.getfixturevalue("test_data") if name.startswith("workloads") else ROOT) / name
    found = {
        path: complaints(schema, loaded(path.read_text()))
        for files, schema in schemas.items()
        for path in folder.glob(files)
    }
    assert found == {path: [] for path in folder.rglob("*.yaml")} != {}


@pytest.mark.parametrize("sample", [None, "Customer ID;Total;a}}b\n7;1,50;x\n"])
def test_init_points_each_definition_at_its_schema(space, tmp_path, sample):
    made = Workspace.init(tmp_path / "made", sample and space.write("orders.csv", sample))
    paths = [path for path in made.path.rglob("*.yaml") if path.name != "prefect.yaml"]
    assert [complaints(linked_schema(path), loaded(path.read_text())) for path in paths] == [[]] * (4 if sample else 5)
    assert {each["status"] for each in made.schemas(check=True)["schemas"]} == {"current"}


def test_stale_schemas_are_reported_and_written_again_even_beside_broken_definitions(space):
    def statuses(*flags):
        code, printed = space.json("schemas", *flags)
        return code, [each["status"] for each in printed["schemas"]][:2]

    space.write("rowcall.yaml", "timezone: [")
    assert statuses("--check") == (1, ["missing", "missing"])
    assert statuses() == (0, ["written", "written"])
    space.edit(".schemas/dataset.json", '"storage"', '"former"')
    assert statuses("--check") == (1, ["current", "stale"])
    assert "without --check" in space.command("schemas", "--check")[1]
    assert statuses() == (0, ["current", "written"])
    assert statuses("--check") == (0, ["current", "current"])


def test_schemas_needs_a_workspace_that_it_can_write_in(space):
    space.write(".schemas", "in the way")
    assert space.json("schemas")[1]["errors"][0]["code"] == "file_unwritable"
    (space.path / "rowcall.yaml").unlink()
    assert space.json("schemas")[1]["errors"][0]["code"] == "no_workspace"


def test_other_commands_do_not_import_the_generator(space):
    space.table({"id": "string"})
    program = (
        "import sys, rowcall.cli; codes = [rowcall.cli.run([each]) for each in ('--help', 'check', 'ingest')];"
        "sys.exit(any(codes) or 'rowcall.contracts.workspace.editor_schemas' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], cwd=space.path, capture_output=True).returncode == 0
