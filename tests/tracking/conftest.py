import os
import shutil

import pytest

from tests.support.postgres import free_port
from tests.support.prefect_server import Api
from tests.support.receiver import receiving
from tests.support.space import Space
from tests.support.up import Up, able_to_stall, define

OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1"]


@pytest.fixture(scope="package")
def up(tmp_path_factory):
    """One `rowcall up` for all these tests, so that its schedule comes due while the others run."""
    space, port = Space(tmp_path_factory.mktemp("up")), free_port()
    define(space)
    space.write("inbox/2026-03-01.csv", "id,n,p\n1,1,a\n2,2,N/A\n3,x,c\n4,4,d\n")
    space.dataset("stock", {"id": "string", "shop": "string"})
    space.source("stock", name="counts", path="counts/*.csv")
    space.write("counts/1.csv", "id,shop\nA,north\nA,south\n")
    space.write("counts/2.csv", "id,shop\nB,north\n")
    space.ingest("counts")
    space.source("m", name="late", path="late/*.csv", schedule="* * * * *", expect_every="1d")
    with receiving() as receiver:
        space.settings(notify=f"json://127.0.0.1:{receiver.server_port}/hush", notify_on="failed")
        process = space.process("up", "--port", str(port), env=able_to_stall(dict(os.environ)))
        try:
            assert process.stdout.readline().startswith("Serving")
            yield Up(space, Api(f"http://127.0.0.1:{port}/api"), receiver)
        finally:
            process.terminate()
            logged = process.communicate(timeout=60)[1]
    assert (process.returncode, "Traceback" in logged) == (0, False), logged


@pytest.fixture(scope="module")
def page():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        opened = browser.new_page(viewport={"width": 1200, "height": 1000})
        opened.set_default_timeout(90_000)
        yield opened
