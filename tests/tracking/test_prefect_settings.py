"""Schedules and credentials that Prefect refuses."""

import json
import subprocess
import sys

import pytest
from prefect.client.schemas.schedules import CronSchedule

from rowcall.contracts.errors import DefinitionError
from tests.support.prefect_server import Server

USABLE = ["0 2 * * *", "*/5 * * * mon-fri", "0 0 L * *", "0 6 * JAN wed#2", "0 0 ? * 7", "@daily"]
UNUSABLE = ["0 25 * * *", "60 * * * *", "0 0 32 * *", "0 0 * 13 *", "0 0 * * 8", "*/0 * * * *", "0 0 * * someday"]
UNUSABLE += ["R 2 * * *", "H 2 * * *", "0 0 15W * *", "@reboot"]


@pytest.mark.parametrize("schedule", USABLE)
def test_check_passes_a_schedule_that_prefect_takes(space, schedule):
    CronSchedule(cron=schedule)
    space.table({"id": "string"}, schedule=schedule)
    assert space.check()["status"] == "ok"


@pytest.mark.parametrize("schedule", UNUSABLE)
def test_check_refuses_a_schedule_that_prefect_refuses(space, schedule):
    with pytest.raises(ValueError, match=r"cron|Random"):
        CronSchedule(cron=schedule)
    space.table({"id": "string"}, schedule=schedule)
    with pytest.raises(DefinitionError, match=r"sources/s.yaml:\d+ /schedule"):
        space.check()


def test_up_refuses_it_too(space):
    space.table({"id": "string"}, schedule="0 25 * * *")
    code, _, printed = space.command("up")
    assert code == 2
    assert "hour (0-23)" in printed


def test_checking_a_schedule_does_not_import_prefect(space):
    space.table({"id": "string"}, schedule="0 2 * * *")
    program = "import sys, rowcall; rowcall.Workspace(sys.argv[1]).check(); print('prefect' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program, space.path], text=True) == "False\n"


@pytest.mark.slow
def test_a_wrong_credential_is_named(space, tmp_path):
    space.table({"id": "string"})
    with Server(tmp_path / "prefect", PREFECT_SERVER_API_AUTH_STRING="team:right") as server:

        def outcome(command, credential):
            process = space.process(command, "--json", env=server.environment | {"PREFECT_API_AUTH_STRING": credential})
            printed, logged = process.communicate()
            assert credential not in printed + logged
            return json.loads(printed)

        for command in ("ingest", "up"):
            (error,) = outcome(command, "team:hush")["errors"]
            assert error["code"] == "prefect_refused"
            assert "PREFECT_API_AUTH_STRING" in error["message"]
        assert outcome("ingest", "team:right")["status"] == "completed"
