"""The mdbase cases for data contracts and type packs, and its schemas of the file formats."""

import copy
import json
import os
import shutil
from pathlib import Path

import jsonschema
import pytest
import yaml

from rowcall import RowcallError
from tests.support.interfaces import TEXT, inline, install, interface, load, markdown, record, sha, write_pack

SUITES = ("data-contracts/data-contracts.yaml", "type-packs/type-packs.yaml")


def cases():
    if "ROWCALL_TEST_DATA" not in os.environ:
        return [pytest.param(None, None, id="all")]
    folder = Path(os.environ["ROWCALL_TEST_DATA"], "conformance/mdbase/tests/v0.3")
    groups = [group for suite in SUITES for group in yaml.safe_load((folder / suite).read_text())["groups"]]
    return [pytest.param(group.get("setup", {}), case, id=case["name"]) for group in groups for case in group["tests"]]


@pytest.fixture(scope="module")
def mdbase(test_data):
    return test_data / "conformance/mdbase"


def front_matter(text):
    return yaml.safe_load(text.split("---\n")[1])


class Runner:
    def __init__(self, space, mdbase, setup, given):
        self.space, self.mdbase, self.setup, self.given = space, mdbase, setup, given
        for key, folder in (("contracts", "_contracts/"), ("types", "_types/"), ("files", "")):
            for name, text in setup.get(key, {}).items():
                space.write(folder + name, text)

    def place(self, path, folder):
        text = (self.mdbase / path).read_text()
        self.space.write(f"{folder}/{Path(path).name}", text)
        return front_matter(text)

    def data_contract_digest(self):
        return self.space.interface(self.place(self.given["contract"], "_contracts")["id"])

    def data_contract_implementation_digest(self):
        self.place(self.given["type"], "_types")
        (implementation,) = self.data_contract_digest()["implementations"]
        return implementation

    def data_contract_registry_validate(self):
        for path in self.given["paths"]:
            self.place(path, "_contracts")
        return {"valid": self.space.check()["status"] == "ok"}

    def data_contract_implementation_validate(self):
        name = self.place(self.given["type"], "_types")["name"]
        contract = self.place(self.given["contract"], "_contracts")["id"]
        if "record" not in self.given:
            return {"valid": "view" in self.space.try_interface(contract, name, {})}
        row = yaml.safe_load((self.mdbase / self.given["record"]).read_text())
        self.space.approve_interface(contract, name)
        trial = self.space.try_interface(contract, name, row)
        (batch,) = load(self.space, name, [row])["batches"]
        assert batch["mappings"].get(name, {}).get("created", 0) == (not trial["errors"])
        views = self.space.read_interface(contract).views()
        assert views == ([] if trial["errors"] else [trial["view"]])
        return {"valid": bool(views), "message": " ".join(each["message"] for each in trial["errors"])}

    def get_data_contracts(self):
        found = self.space.interface(f"{self.given['contract']}@{self.given['version']}")
        return {"implementations": [{"type": each["type"]} for each in found["implementations"]]}

    def get_contract_view(self):
        row, name = (
            front_matter(self.setup["files"][self.given["path"]]),
            f"{self.given['contract']}@{self.given['version']}",
        )
        load(self.space, row["type"], [row])
        self.space.approve_interface(name)
        (view,) = self.space.read_interface(name).views()
        return {"view": view}

    def pack(self):
        return shutil.copytree(
            (self.mdbase / self.given["pack"]).parent, self.space.path.parent / "pack", copy_function=shutil.copyfile
        )

    def assess_type_pack(self):
        install(self.space, pack := self.pack())
        self.space.write(self.given["install_then_modify"], "Edited.\n")
        found = self.space.assess_pack(pack)
        return found | {"valid": True, "actions": [each["action"] for each in found["resources"]]}

    def apply_type_pack(self):
        manifest, choices, runs = self.pack() / "mdbase-pack.yaml", {}, []
        if self.given.get("corrupt_digest"):
            content = yaml.safe_load(manifest.read_text())
            content["resources"][0]["digest"] = sha("other")
            manifest.write_text(yaml.safe_dump(content))
        if self.given.get("adopt_conflicts"):
            conflicts = [each for each in self.space.assess_pack(manifest)["resources"] if each["action"] == "conflict"]
            choices = {"adopt": {each["target"]: each["current_digest"] for each in conflicts}}
        for _ in range(self.given.get("repeat", 1)):
            assessment = self.space.assess_pack(manifest, **choices)["assessment_digest"]
            if "mutate_after_assess" in self.given:
                self.space.write(self.given["mutate_after_assess"], "Edited.\n")
            done = self.space.apply_pack(manifest, assessment, **choices)
            runs.append(
                {"valid": True, "status": done["status"], "actions": [each["action"] for each in done["resources"]]}
            )
        return {
            "valid": True,
            "runs": runs,
            "lock_exists": (self.space.path / "mdbase.lock.yaml").exists(),
            "implementations": sum(len(each["implementations"]) for each in self.space.interfaces()),
        }

    def targets_exist(self):
        resources = yaml.safe_load((self.mdbase / self.given["pack"]).read_text())["resources"]
        return [(self.space.path / each["target"]).exists() for each in resources]


@pytest.mark.parametrize(("setup", "case"), cases())
def test_case(mdbase, space, setup, case):
    runner, expected = Runner(space, mdbase, setup, case["input"]), dict(case["expect"])
    try:
        found = getattr(runner, case["operation"])()
    except RowcallError as error:
        found = {"valid": False, "error": {"code": error.problems[0].code}, "message": error.problems[0].message}
    if "targets_exist" in expected:
        found["targets_exist"] = runner.targets_exist()
    assert expected.pop("error_contains", "") in found.get("message", "")
    assert {key: found.get(key) for key in expected} == expected, found.get("message")


def published(mdbase, name):
    return jsonschema.Draft202012Validator(json.loads((mdbase / f"schemas/v0.3/{name}.schema.json").read_text()))


def test_what_rowcall_writes_fits_the_published_schemas(mdbase, space, tmp_path):
    files = {
        "_contracts/task.md": interface(record({"title": TEXT})),
        "datasets/t.yaml": "natural_key: {fields: [id]}\nfields: [{name: id, type: string}]\n",
        "mappings/m.yaml": "generic_table_id: t\ntemplate_config: {type: custom, file: m.liquid}\n",
        "mappings/m.liquid": '{"id": "{{ msg.id }}"}',
    }
    install(space, pack := write_pack(tmp_path / "pack", files))
    (pack / "mdbase-pack.yaml").unlink()
    space.build_pack(pack, id="ex.pack", version="1.0.0")
    for name, path in (("type-pack", pack / "mdbase-pack.yaml"), ("type-pack-lock", space.path / "mdbase.lock.yaml")):
        assert list(published(mdbase, name).iter_errors(yaml.safe_load(path.read_text()))) == []


def variants(content, at=()):
    """The content with one thing removed, added or spoiled. A wrapped schema's own insides are left alone."""

    def changed(key, *value):
        whole = part = copy.deepcopy(content)
        for step in at:
            part = part[step]
        part.update({key: value[0]}) if value else part.pop(key)
        return whole

    part = content
    for step in at:
        part = part[step]
    yield from (
        changed(key, {}) for key in ("x-note", "x-", "contractType", "data_schema", "behavior") if key not in part
    )
    for key, value in part.items():
        yield from (changed(key), changed(key, 7), changed(key, ""), changed(key, None))
        if isinstance(value, dict) and key != "value":
            yield from variants(content, (*at, key))


@pytest.mark.parametrize(
    "subject",
    [
        {"contract_type": "record", "record_schema": inline({}), "name": "A"},
        {"contract_type": "action", "input_schema": inline({}), "behavior": {"idempotency": "none"}},
    ],
    ids=["record", "action"],
)
def test_an_interface_loads_if_the_published_schema_takes_it(mdbase, space, subject):
    schema = published(mdbase, "data-contract")
    for content in variants({"kind": "mdbase.contract", "id": "ex.a", "version": "1.0.0-rc.1"} | subject):
        space.write("_contracts/a.md", markdown(content))
        try:
            is_taken = bool(space.catalog())
        except RowcallError as error:
            is_taken = {each.code for each in error.problems} != {"invalid_data_contract"}
        assert is_taken == schema.is_valid(content), content
