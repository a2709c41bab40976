"""Assessing, applying and removing packs."""

import pytest
import yaml

from tests.support.interfaces import (
    TEXT,
    actions,
    claim,
    codes,
    install,
    interface,
    load,
    problems,
    record,
    sha,
    tree,
    type_file,
    write_pack,
)

TASK = record({"title": TEXT}, "title")
A, B, SEED, LOCK = "_contracts/a.md", "schemas/b.json", "_types/starter.md", "mdbase.lock.yaml"
FILES = {A: interface(TASK), B: "{}", SEED: type_file("starter", TASK)}
TICKETS = "# Mine\nnatural_key: {fields: [id]}\nfields:\n  - {name: id, type: string}  # the key\n  - {name: text, type: string}\n"


@pytest.fixture
def pack(tmp_path):
    def make(files=FILES, version="1.0.0", id="ex.pack"):
        return write_pack(tmp_path / f"{id}-{version}", files, version, id, seeds=[SEED])

    return make


def test_a_pack_through_its_versions(space, pack):
    before = tree(space.path)
    code, assessed = space.json("pack", "assess", pack())
    assert (code, assessed["status"], tree(space.path), (space.path / ".rowcall").exists()) == (
        0,
        "install",
        before,
        False,
    )
    assert space.json("pack", "apply", pack(), "--assessment", assessed["assessment_digest"])[0] == 0
    assert sha((space.path / LOCK).read_bytes()) == assessed["lock"]["digest"]

    (space.path / SEED).unlink()
    written = (space.path / LOCK).stat().st_mtime_ns
    again = install(space, pack(), installed_by="org.other")
    assert (again["status"], actions(again)) == ("current", {A: "unchanged", B: "unchanged", SEED: "preserve"})
    assert ((space.path / LOCK).stat().st_mtime_ns, (space.path / SEED).exists()) == (written, False)

    newer = pack({A: interface(TASK, description="More")}, "1.10.0")
    upgraded = install(space, newer)
    assert (upgraded["status"], actions(upgraded)) == ("upgrade", {A: "update", B: "delete", SEED: "preserve"})
    older = pack({A: FILES[A]}, "1.10.0-rc.1")
    assert codes(install, space, older) == ["type_pack_conflict"]
    assert install(space, older, allow_downgrade=True)["status"] == "downgrade"

    moved = install(space, older, overrides={A: "_contracts/ex/a.md"})
    assert (moved["status"], actions(moved)) == ("reconfigure", {"_contracts/ex/a.md": "create", A: "delete"})
    assert space.packs()[0]["resources"][0]["target"] == "_contracts/ex/a.md"
    assert space.assess_pack(pack({A: interface(record({}))}, "1.10.0-rc.1"))["status"] == "conflict"


def test_files_that_are_not_the_packs_to_change(space, pack):
    space.write(A, "Mine.")
    space.write(B, "{}")
    code, found = space.json("pack", "assess", pack(), "--preserve-seed", SEED)
    assert (code, found["applicable"], actions(found)) == (1, False, {A: "conflict", B: "adopt", SEED: "preserve"})
    assert codes(space.assess_pack, pack(), adopt={A: sha("Older.")}) == ["concurrent_modification"]
    assert codes(space.apply_pack, pack(), found["assessment_digest"], adopt={A: sha("Mine.")}) == [
        "concurrent_modification"
    ]
    assert install(space, pack(), adopt={A: sha("Mine.")})["resources"][0]["adopted_digest"] == sha("Mine.")

    assert "ex.pack manages" in space.assess_pack(pack({A: FILES[A]}, id="ex.other"))["resources"][0]["reason"]
    space.write(B, "[]")
    before = tree(space.path)
    assert (
        codes(install, space, pack({A: FILES[A]}, "2.0.0"))
        == codes(space.uninstall_pack, "ex.pack")
        == ["type_pack_conflict"]
    )
    assert tree(space.path) == before
    assert actions(space.uninstall_pack("ex.pack", keep_modified=True)) == {
        A: "delete",
        B: "preserve",
        SEED: "preserve",
    }
    assert ([(space.path / name).exists() for name in (A, B, SEED)], space.packs()) == ([False, True, True], [])


@pytest.mark.parametrize(
    "choices",
    [
        {"overrides": {"_contracts/other.md": "_contracts/b.md"}},
        {"overrides": {A: "../a.md"}},
        {"overrides": {B: "sources/b.yaml"}},
        {"overrides": {B: "datasets/b.yaml", SEED: "datasets/B.yaml"}},
        {"adopt": {SEED: sha("")}},
        {"adopt": {A: "md5:0"}},
        {"preserve_seeds": [A]},
        {"installed_by": "Me"},
        {"overides": {}},
    ],
    ids=str,
)
def test_a_bad_choice(space, pack, choices):
    assert set(codes(space.assess_pack, pack(), **choices)) == {"invalid_type_pack"}


def test_a_lock_cannot_lead_uninstall_to_other_files(space, pack):
    resource = {"kind": "schema", "mode": "managed", "source": B, "target": "rowcall.yaml", "digest": sha("{}\n")}
    receipt = {"id": "ex.pack", "version": "1.0.0", "digest": sha(""), "installed_by": "ex.me", "resources": [resource]}
    space.write(LOCK, {"kind": "mdbase.type-pack-lock", "lock_version": 1, "packs": [receipt]})
    assert (codes(space.uninstall_pack, "ex.pack"), (space.path / "rowcall.yaml").exists()) == (
        ["invalid_type_pack"],
        True,
    )


def test_nothing_is_written_through_a_link(space, pack, tmp_path):
    (tmp_path / "far").mkdir()
    (space.path / "schemas").symlink_to(tmp_path / "far")
    assert (codes(space.apply_pack, pack(), sha("")), tree(tmp_path / "far")) == (["type_pack_conflict"], {})


def test_the_whole_workspace_is_checked_as_it_would_be(space, pack):
    space.write("defs/title.json", '{"type": "string"}')
    space.write(
        "_types/mine.md",
        type_file("mine", record({"t": {"$ref": "../defs/title.json"}}), implements=[claim({"title": "t"})]),
    )
    space.write("shared/m.liquid", '{"t": "{{ msg.t }}"}')
    (space.path / "linked").symlink_to("shared")
    space.write("mappings/m.yaml", "generic_table_id: mine\ntemplate_config: {type: custom, file: ../linked/m.liquid}")
    install(space, pack())
    before = tree(space.path)
    assert codes(install, space, pack({A: interface(TASK, version="2.0.0")}, "2.0.0")) == ["data_contract_not_found"]
    assert (codes(space.uninstall_pack, "ex.pack"), tree(space.path)) == (["data_contract_not_found"], before)


def test_a_reviewed_mapping_goes_in_with_the_pack(space, pack):
    space.write("datasets/tickets.yaml", TICKETS)
    load(space, "tickets", "id,text\nT1,\nT2,SECRET\n")
    setup = {"dataset": "tickets", **claim({"title": "text"})}
    found = space.assess_pack(pack(), setups=[setup])
    assert (found["applicable"], [each["code"] for each in found["errors"]]) == (
        False,
        ["data_contract_record_invalid"],
    )
    assert codes(space.apply_pack, pack(), found["assessment_digest"], setups=[setup]) == [
        "data_contract_record_invalid"
    ]

    space.write("setup.yaml", yaml.safe_dump([setup | {"fields": {"title": "id"}}]))
    _, found = space.json("pack", "assess", pack(), "--setup", "setup.yaml")
    assert "+      title: id" in found["setups"][0]["diff"]
    space.write("datasets/tickets.yaml", TICKETS + "# Edited since\n")
    assert codes(space.apply_pack, pack(), found["assessment_digest"], setups="setup.yaml") == [
        "concurrent_modification"
    ]
    assert not (space.path / A).exists()
    install(space, pack(), setups="setup.yaml")
    assert (space.path / "datasets/tickets.yaml").read_text().startswith(TICKETS + "# Edited since\n")
    assert [each["type"] for each in space.interface("ex.task")["implementations"]] == ["tickets"]


OLD = "{contract: ex.old, version: 1.0.0, fields: {title: id}}"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("datasets/tickets.yaml", f"implements:\n- {OLD} # note\n# between\n{TICKETS}"),
        ("datasets/tickets.yaml", f"\ufeff{TICKETS}implements: [{OLD}] # note".replace("\n", "\r\n")),
        (
            "datasets/tickets.yaml",
            f"{TICKETS}implements:\n  - contract: ex.task\n    version: 0.9.0\n    fields: {{}}\n  # note\n  - {OLD}\n",
        ),
        (
            "datasets/tickets.yml",
            f'{{"natural_key": {{"fields": "id"}}, "fields": [{{"name": "id", "type": "string"}}], "implements": [{OLD}]}}',
        ),
        (
            "_types/t.md",
            type_file("tickets", record({"id": TEXT})).replace("\n---", f"\nimplements: # note\n  - {OLD}\n---"),
        ),
    ],
    ids=["block", "flow", "replaced", "json", "type"],
)
def test_a_reviewed_mapping_keeps_the_rest_of_the_file(space, pack, name, content):
    space.write("_contracts/old.md", interface(TASK, id="ex.old"))
    space.write(name, content)
    binding = {"looks": ["1e3", "no", "", 0.1]}
    files = {
        A: interface(
            TASK,
            binding_schema={
                "dialect": "json-schema-2020-12",
                "value": {"properties": {"looks": {"items": {"not": {"type": ["integer", "boolean", "null"]}}}}},
            },
        )
    }
    install(
        space,
        pack(files),
        setups={"dataset": "tickets", "replaces": "0.9.0", **claim({"title": "id"}, binding=binding)},
    )
    edited = (space.path / name).read_bytes().decode()
    assert [len(each["implementations"]) for each in space.interfaces()] == [1, 1]
    for kept in ("#", "\ufeff", "For people"):
        assert edited.count(kept) == content.count(kept)
    assert edited.count("\r\n") == edited.count("\n") * ("\r" in content)


def test_stored_records_must_fit_what_a_pack_brings(space, pack):
    def version(number, rule=None, fields=("title", "n"), restricted=("n",)):
        properties = {name: {"title": TEXT, "n": {"type": "integer"} | (rule or {})}[name] for name in fields}
        own = {"x-rowcall": {"fields": {name: {"sensitivity": "restricted"} for name in restricted}}}
        content = type_file("t", record(properties), implements=[claim({"title": "title"})], **own)
        return pack({A: FILES[A], "_types/t.md": content}, number)

    def found(kind, *arguments, **options):
        return [each["code"] for each in space.assess_pack(version("2.0.0", *arguments, **options))[kind]]

    install(space, version("1.0.0"))
    load(space, "t", "title,n\nOne,3\n")
    space.approve_interface("ex.task")
    assert found("errors", fields=["title"], restricted=()) == ["incompatible_change"]
    assert (found("errors", {"multipleOf": 2}), found("errors", {"multipleOf": 3})) == (["schema_mismatch"], [])
    assert found("warnings", {"multipleOf": 3}, restricted=()) == ["restricted_field_exposed", "implementation_changed"]
    assert "--leave-records" in problems(space.uninstall_pack, "ex.pack")[0].message
    assert actions(space.uninstall_pack("ex.pack", leave_records=True)) == {A: "delete", "_types/t.md": "delete"}


def test_a_pack_cannot_bring_a_webhook(space, pack):
    hooked = TICKETS + "adapters: [{type: webhook, url: 'http://127.0.0.1:9/${HOME}'}]\n"
    code, printed, told = space.command("pack", "assess", pack({"datasets/tickets.yaml": hooked}))
    assert (code != 0, "may not add or change a webhook" in printed + told) == (True, True)


def test_a_workspaces_own_webhook_is_not_packed_and_stops_no_pack(space, pack, tmp_path):
    own = "adapters: [{type: webhook, url: 'http://127.0.0.1:9/hush'}]\n"
    needs = "implements: [{contract: ex.task, version: 1.0.0, fields: {title: text}}]\n"
    space.write("datasets/tickets.yaml", TICKETS + own + needs)
    assert codes(space.build_pack, id="ex.mine", version="1.0.0", out=tmp_path / "a.zip") == ["invalid_type_pack"]
    assert not (tmp_path / "a.zip").exists()
    assert install(space, pack())["status"] == "install"


def test_a_restricted_key_that_a_pack_would_export_is_named(space, pack):
    restricted = TICKETS.replace("id, type: string", "id, type: string, sensitivity: restricted")
    install(space, pack({"datasets/tickets.yaml": restricted}))
    space.apply()
    later = pack({"datasets/tickets.yaml": restricted + "adapters: [{type: csv, columns: [natural_key]}]\n"}, "2.0.0")
    assert [each["code"] for each in space.assess_pack(later)["warnings"]] == ["restricted_field_exposed"]
