"""The command as a user meets it."""

import shutil
import subprocess
import sys
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import pytest

from rowcall import UsageError, Workspace
from tests.support.space import COMMAND, Space, custom

ROOT = Path(__file__).parents[2]


def copied(space, folder):
    shutil.copytree(folder, space.path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    for path in (space.path, *space.path.rglob("*")):
        path.chmod(0o755)
    if space.warehouse:
        space.write("rowcall.yaml", (space.path / "rowcall.yaml").read_text() + f"warehouse: {space.warehouse}\n")


def test_synthea(either, test_data):
    copied(either, test_data / "workloads/synthea")
    for name in ("patients.csv", "encounters.csv"):
        either.write(f"inbox/{name}", (test_data / "data/synthea" / name).read_bytes())
    assert either.command("ingest")[0] == 0
    query = (
        "select count(*), sum(cost), count(distinct legal_entity_id) from encounters join legal_entities using"
        " (legal_entity_id) where last_name is not null"
    )
    assert either.rows(query) == [(604, Decimal("2259172.04"), 27)]
    numbers = [line.split(",")[3] for line in (either.path / "inbox/patients.csv").read_text().splitlines()[1:]]
    assert [each for each in numbers if each.encode() in either.output_bytes()] == []
    assert either.column("select distinct id_type from legal_entity_identifications") == ["patient_id"]
    assert either.json("ingest") == (0, {"status": "completed", "batches": []})


def test_the_clinic_workspace_is_wholly_compiled():
    checked = Workspace(ROOT / "benchmarks/clinic").check()
    assert ([each["compiled"] for each in checked["mappings"].values()], checked["warnings"]) == ([True, True], [])


def test_a_blank_identifier_type_is_a_rejection_with_its_line(space):
    space.dataset("t", {"id": "string"})
    space.mapping(
        "m",
        "t",
        None,
        mdm_input_config=custom('{"identifiers": [{"uri": "u", "type": "{{ msg.kind }}", "value": "{{ msg.id }}"}]}'),
    )
    space.source("m")
    space.write("inbox/f.csv", "id,kind\n1,k\n2,\n3,k\n")
    code, printed, _ = space.command("ingest")
    assert code == 3
    assert all(
        part in printed for part in ("inbox/f.csv:3", "`identifiers[].type` is blank", "Next: rowcall rejects list")
    )
    (listed,) = space.json("rejects", "list", "--stage", "mdm")[1]["rejections"]
    assert (listed["id"], listed["file"], listed["line"], listed["mapping"]) == ("R1", "inbox/f.csv", 3, "m")
    assert space.column("select id from t order by 1") == ["1", "3"]


def test_each_command_answers_in_words_and_in_json(tmp_path):
    space = Space(tmp_path)
    (space.path / "rowcall.yaml").unlink()
    assert space.command("init")[0] == 0
    assert space.command("init")[0] == 2
    assert space.command("ingest")[0] == 0
    shutil.copy(space.path / "later/orders_2026-03-02.csv", space.path / "inbox")
    batch = space.json("ingest")[1]["batches"][0]["batch_id"]
    commands = {
        "check": "mappings",
        "catalog": "ordered_on",
        "try order --file later/orders_2026-03-02.csv": "too_precise",
        "batches": batch[:8],
        f"batches {batch[:8]}": "validate",
        "rejects list --mapping order": "not_in_enum",
        "rejects show R2": "4.129",
        f"rejects export {tmp_path}/back.csv": "back.csv",
        "rejects replay R1 --dry-run": "`status` must be",
        "backfill shop --from 2026-03-01 --to 2026-03-01": "unchanged",
        "why orders A1003": "shipped",
        "entity show 0017": "Example Caf",
        "entity verify 0017 --last-name Lee": "not_verified",
        "entity conflicts": "conflicts",
        "rejects discard --code too_precise": "iscarded",
        "rebuild": "orders.csv",
    }
    for command, expected in commands.items():
        code, printed, _ = space.command(*command.split())
        json_code, document = space.json(*command.split())
        assert (code, expected in printed, expected in str(document)) == (json_code, True, True), command
    assert space.json("sql", "select sum(total) as t, count(*) as n, min(ordered_on) as d from orders")[1]["rows"] == [
        {"t": Decimal("369.05"), "n": 7, "d": "2026-02-27"}
    ]


@pytest.mark.parametrize(
    "command",
    ["ingest --nope", "ingest ss", "ingest --file gone.csv", "ingest --dataset t", "backfill s --from x --to y", "rejects show R9",
     "rejects list --stage reed", "batches abc", "why tt 1", "try t", "frobnicate"],
)  # fmt: skip
def test_bad_usage_is_exit_code_2_and_an_error_document(space, command):
    space.table({"id": "string"})
    code, printed = space.json(*command.split())
    assert (code, sorted(printed["errors"][0])) == (2, ["code", "message", "pointer"])


def test_options_may_come_first_and_a_cell_cannot_drive_the_terminal(space):
    space.table({"id": "int"})
    space.load("id\n\x1b[2J\n")
    shown = subprocess.run([*COMMAND, "-C", space.path, "rejects", "show", "R1"], capture_output=True, text=True)
    assert "\\x1b[2J" in shown.stdout


def test_an_untracked_run_never_imports_prefect_and_help_imports_no_engine(space):
    space.table({"id": "string"})
    for arguments, unwanted in ((["--help"], "polars"), (["ingest", "-C", str(space.path)], "prefect")):
        program = f"import sys, rowcall.cli; rowcall.cli.run({arguments}); sys.exit({unwanted!r} in sys.modules)"
        assert subprocess.run([sys.executable, "-c", program], capture_output=True).returncode == 0


def test_python_takes_what_is_natural_and_names_what_is_not(space):
    space.table({"id": "int"}, path="inbox/{date}.csv")
    space.write("inbox/2026-03-01.csv", "id\n1\n")
    assert len(space.ingest(["s"])["batches"]) == 1
    assert len(space.backfill("s", "2026-03-01", datetime(2026, 3, 1, 9), dry_run=True)["batches"]) == 1
    assert space.read("t", version=space.publish("t", "id")["contractVersion"]).height == 1
    for wrong in (
        lambda: space.discard([]),
        lambda: space.ingest(dry_run="no"),
        lambda: space.ingest(source="s"),
        lambda: space.replay(status="all"),
        lambda: space.rejections(mappings="t"),
        lambda: space.read("t", version="one"),
        lambda: space.batches(limit=-1),
        lambda: space.backfill("s", None, None),
        lambda: space.sql(None),
        lambda: Workspace(None),
    ):
        with pytest.raises(UsageError):
            wrong()


def test_the_next_step_is_one_that_helps(space):
    space.dataset("t", {"id": "int", "v": "string"})
    space.mapping("m", "t", {"id": "{{ msg.id }}", "v": "{{ msg.id }}"})
    space.source("m")
    space.load("id\n1\nx\n")
    space.mapping("m", "t", {"id": "{{ msg.id }}", "v": "{{ msg.new }}"})
    for command in ("rejects replay R1", "ingest s --again"):
        code, printed, _ = space.command(*command.split())
        assert (code, f"Next: rowcall {command} -C" in printed, "dismiss" in printed) == (1, True, False)
    space.dataset("t", {"id": "int", "w": {"type": "string", "renamed_from": "v"}}, schema_version=2)
    printed = space.command("plan")[1]
    assert ("`v` was renamed to `w`" in printed, "rowcall apply" in printed) == (True, False)
