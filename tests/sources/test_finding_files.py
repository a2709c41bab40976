"""Which files a source finds, in which order, and that a folder which cannot be listed is no empty inbox."""

import json
import os
import subprocess
from datetime import UTC, datetime, timedelta

import asyncssh
import pytest

from tests.support.postgres import free_port
from tests.support.remote_servers import PASSWORD_ONLY, SECRET, s3_server, set_environment, sftp_server, web_server
from tests.support.space import COMMAND

FIELDS = {"id": "string", "v": "string"}
TODAY = datetime.now(UTC).date()


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    set_environment(monkeypatch)


class ClosedFolders(asyncssh.SFTPServer):
    def scandir(self, path):
        if b"closed" in path:
            raise asyncssh.SFTPPermissionDenied("Permission denied")
        return super().scandir(path)


@pytest.fixture
def sftp(space):
    for name in ("out/2026-03-01/a.csv", "out/2026-03-02/deep/b.csv", "out/closed/a.csv"):
        space.write(f"served/{name}", "id,v\n1,a\n")
    with sftp_server(space.path / "served", free_port(), ClosedFolders) as url:
        yield url


def loaded_files(report):
    assert report["status"] == "completed", report
    return [batch["file"] for batch in report["batches"]]


def failure(report):
    (error,) = report["errors"]
    assert (report["status"], error["code"]) == ("failed", "source_unreachable")
    return error["message"]


def days_ago(count):
    return TODAY - timedelta(days=count)


@pytest.mark.parametrize(
    "names",
    [
        ["part_9.csv", "part_10.csv", "part_011.csv"],
        ["9/b.csv", "10/a.csv"],
        ["a.csv", "a1.csv", "a_1.csv"],
        ["d_20260228235959.csv", "d_20260301.csv", "d_202603010900.csv", "d_20260301100000.csv"],
        ["d_2026-03-01.csv", "d_2026-03-01_2.csv", "d_2026-03-01_10.csv", "d_2026-03-02.csv"],
    ],
)
def test_files_load_in_the_natural_order_of_their_names(space, names):
    space.table(FIELDS, path="inbox/**/*.csv")
    for name in reversed(names):
        space.write(f"inbox/{name}", f"id,v\n1,{name}\n")
    assert loaded_files(space.ingest()) == [f"inbox/{name}" for name in names]
    assert space.column("select v from t") == names[-1:]


def as_a_user(space, *arguments):
    """Root reads every folder, unless it gives up that right."""
    rights = "-dac_override,-dac_read_search"
    prefix = ["setpriv", f"--bounding-set={rights}", f"--inh-caps={rights}"] * (os.geteuid() == 0)
    run = subprocess.run([*prefix, *COMMAND, *arguments, "--json", "-C", space.path], capture_output=True)
    return json.loads(run.stdout)


@pytest.mark.parametrize(("path", "mode"), [("in/box/*.csv", 0o300), ("in/box/f.csv", 0o600), ("in/**", 0)])
def test_a_local_folder_that_is_denied_fails_the_run(space, path, mode):
    space.table(FIELDS, path=path)
    folder = space.write("in/box/f.csv", "id,v\n1,a\n").parent
    folder.chmod(mode)
    try:
        assert "in/box: Permission denied" in failure(as_a_user(space, "ingest"))
    finally:
        folder.chmod(0o700)


def test_a_denied_local_folder_that_the_path_does_not_lead_to_is_left_alone(space):
    space.table(FIELDS, path="in/{date}/f.csv")
    space.write("in/2026-03-01/f.csv", "id,v\n1,a\n")
    (space.path / "in/lost+found").mkdir(mode=0)
    assert loaded_files(as_a_user(space, "ingest")) == ["in/2026-03-01/f.csv"]


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("out/closed/*.csv", "permission is denied"),
        ("out/*/a.csv", "permission is denied"),
        ("typo/*.csv", "is not there"),
        ("typo/a.csv", "is not there"),
    ],
)
def test_an_sftp_folder_that_is_denied_or_missing_fails_the_run(space, sftp, path, reason):
    space.table(FIELDS, path=f"{sftp}/{path}", storage_options=PASSWORD_ONLY)
    assert reason in failure(space.ingest())


@pytest.mark.parametrize(
    ("path", "names"),
    [
        ("out/{date}/a.csv", ["2026-03-01/a.csv"]),
        ("out/{date}/deep/?.csv", ["2026-03-02/deep/b.csv"]),
        ("out/2*/**/*.csv", ["2026-03-01/a.csv", "2026-03-02/deep/b.csv"]),
        ("out/later.csv", []),
    ],
)
def test_only_the_sftp_folders_that_the_path_leads_to_are_listed(space, sftp, path, names):
    space.table(FIELDS, path=f"{sftp}/{path}", storage_options=PASSWORD_ONLY)
    assert [name.partition("/out/")[2] for name in loaded_files(space.ingest())] == names


@pytest.mark.parametrize("path", ["*.csv", "out/d_*.csv", "out/*.csv", "out/f.csv"])
def test_a_missing_bucket_fails_the_run_and_an_empty_prefix_does_not(space, path):
    with s3_server() as (bucket, options, _):
        space.table(FIELDS, path=f"{bucket}-typo/{path}", storage_options=options)
        assert "NoSuchBucket" in failure(space.ingest())
        space.table(FIELDS, path=f"{bucket}/{path}", storage_options=options)
        assert loaded_files(space.ingest()) == []


@pytest.mark.parametrize("path", ["out/**/*.csv", "out/d=*/*.csv", "*/*/[ab].csv"])
def test_files_in_the_folders_of_a_bucket_are_found(space, path):
    with s3_server() as (bucket, options, put):
        for name in ("out/d=1/a.csv", "out/d=2/b.csv", "out/d=2/b.txt"):
            put(name, "id,v\n1,a\n")
        put("out/d=1/", "")
        space.table(FIELDS, path=f"{bucket}/{path}", storage_options=options)
        assert loaded_files(space.ingest()) == [f"{bucket}/out/d=1/a.csv", f"{bucket}/out/d=2/b.csv"]


@pytest.mark.parametrize("path", ["*.csv", "out/*.csv", "out/d_*.csv"])
def test_a_bucket_that_may_not_be_listed_fails_the_run(space, path):
    denial = b"<Error><Code>AccessDenied</Code></Error>"

    def deny(request):
        request.wfile.write(b"HTTP/1.0 403 Forbidden\r\nContent-Length: %d\r\n\r\n%s" % (len(denial), denial))

    with web_server(deny) as url:
        options = {"key": "k", "secret": SECRET, "endpoint_url": url}
        space.table(FIELDS, path=f"s3://drops/{path}", storage_options=options)
        assert "permission is denied" in failure(space.ingest())


@pytest.mark.parametrize("status", [403, 404])
def test_a_wildcard_with_no_index_page_fails_the_run(space, status):
    with web_server(lambda _: status) as url:
        space.table(FIELDS, path=f"{url}/out/*.csv")
        failure(space.ingest())


def test_the_links_of_an_index_page_are_fetched_with_the_urls_query(space):
    index = '<a href="../">up</a> <a href="?C=N;O=D">sort</a> <a href="./">here</a> <a href="a.csv">a</a>'
    pages = {"/out/": index, "/out/a.csv?key=1": "id,v\n1,a\n"}
    with web_server(lambda request: pages.get(request.path, 404)) as url:
        space.table(FIELDS, path=f"{url}/out/**?key=1")
        assert loaded_files(space.ingest()) == [f"{url}/out/a.csv"]


def test_urls_that_differ_in_a_query_with_brackets_are_each_a_file(space):
    with web_server(lambda request: f"id,v\n{request.path.rpartition('=')[2]},a\n") as url:
        space.table(FIELDS, path=[f"{url}/f.csv?filter[status]={status}" for status in ("open", "held")])
        assert len(loaded_files(space.ingest())) == 2
    assert space.column("select id from t order by id") == ["held", "open"]


@pytest.mark.parametrize(
    ("path", "date_format", "absent"),
    [
        ("/out/d_{date}.csv", "%Y-%m-%d", 404),
        ("/out/{date}/d.csv", "%Y%m%d", 404),
        ("/out/d_{date}.csv", "%Y-%m-%d", 403),
        ("/export?day={date}&key=${DROP_SECRET}", "%Y%m%d", 400),
    ],
)
def test_a_dated_path_with_no_index_page_is_fetched_by_date(space, path, date_format, absent):
    pages = {
        path.replace("{date}", f"{day:{date_format}}").replace("${DROP_SECRET}", SECRET): f"id,v\n{day},a\n"
        for day in map(days_ago, (30, 3, 0))
    }
    with web_server(lambda request: pages.get(request.path, absent)) as url:
        space.table(FIELDS, path=url + path)
        assert len(loaded_files(space.ingest())) == 2
        assert loaded_files(space.ingest()) == []
        assert len(loaded_files(space.backfill("s", days_ago(31), days_ago(29)))) == 1
    days = [(str(day), day) for day in map(days_ago, (30, 3, 0))]
    assert space.rows("select id, occurred_at::date from t order by id") == days
    assert SECRET not in str(space.batches())


def test_fetching_by_date_goes_back_to_the_newest_file_and_to_a_refused_one(space):
    pages = {f"/{days_ago(count)}.csv": f"id,v\n{count},a\n" for count in (20, 15, 1)}
    pages[f"/{days_ago(15)}.csv"] = 403
    with web_server(lambda request: pages.get(request.path, 404)) as url:
        space.table(FIELDS, path=url + "/{date}.csv")
        space.backfill("s", days_ago(20), days_ago(20))
        assert [batch["status"] for batch in space.ingest()["batches"]] == ["failed", "completed"]
        pages[f"/{days_ago(15)}.csv"] = "id,v\n15,a\n"
        assert loaded_files(space.ingest()) == [f"{url}/{days_ago(15)}.csv"]


def test_a_server_that_refuses_every_date_fails_the_run(space):
    with web_server(lambda _: 403) as url:
        space.table(FIELDS, path=url + "/{date}.csv")
        assert "HTTP 403" in failure(space.ingest())
