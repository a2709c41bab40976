"""A running `rowcall up`, its pages, and a way to stop a run in the middle of its outputs."""

import os
from pathlib import Path
from typing import NamedTuple

from tests.support.prefect_server import Api, eventually
from tests.support.receiver import Receiver
from tests.support.space import Space, subject


def define(space, **source):
    space.dataset("t", {"id": "string", "n": "int"}, adapters=[{"type": "csv"}])
    space.mapping("m", "t", None, mdm_input_config=subject("p"))
    space.source("m", path="inbox/{date}.csv", **source)


def able_to_stall(environment):
    folders = [str(Path(__file__).with_name("stalling")), *filter(None, [environment.get("PYTHONPATH")])]
    return environment | {"PYTHONPATH": os.pathsep.join(folders)}


def stalled(space):
    """Waits for the run that was told to stall, and returns its process's id."""
    eventually((marker := space.path / "stalled").exists, 180)
    process_id = int(marker.read_text())
    marker.unlink()
    return process_id


def submit(page):
    """Sends a run's form, and returns the run."""
    with page.expect_response("**/create_flow_run") as submitted:
        page.get_by_role("button", name="Submit").click()
    assert submitted.value.ok, submitted.value.text()
    return submitted.value.json()


class Up(NamedTuple):
    space: Space
    api: Api
    receiver: Receiver

    @property
    def ui(self):
        return self.api.url.removesuffix("/api")

    def deployments(self):
        return {deployment["name"]: deployment for deployment in self.api.post("deployments/filter")}

    def deployment_id(self, name):
        return eventually(lambda: self.deployments().get(name))["id"]

    def start(self, deployment, **parameters):
        return self.api.post(f"deployments/{self.deployment_id(deployment)}/create_flow_run", parameters=parameters)

    def ended(self, run):
        return self.api.ended(run)

    def finished(self, deployment):
        ended, ids = {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED"]}}, [self.deployment_id(deployment)]
        return eventually(lambda: self.api.runs(deployment_id={"any_": ids}, state=ended), 180)[-1]

    def roll_call(self, page, run):
        """Opens a run's artifact, and returns the element that holds it."""
        page.goto(f"{self.ui}/artifacts/artifact/{self.api.markdown(run)['id']}")
        (heading := page.get_by_role("heading", name="Roll call")).wait_for()
        return heading.locator("..")
