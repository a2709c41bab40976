"""An archive keeps each content, so that overwritten and vanished files can be loaded again."""

import stat

import pyarrow as pa
import pytest

from rowcall import RowcallError, Workspace
from tests.support.nights import DATED, FIELDS, history, live, night
from tests.support.postgres import free_port
from tests.support.remote_servers import PASSWORD_ONLY, s3_server, set_environment, sftp_server
from tests.support.space import slow


@pytest.mark.slow
def test_overwritten_contents_are_kept_privately_and_read_again(space, caplog):
    space.table(FIELDS)
    space.load("id,v\na,1\n")
    space.table(FIELDS, path="**/*.csv*", archive="archive")
    space.ingest()
    space.load("id,v\na,2\nsecret,2\n")
    copies = list((space.path / "archive/s").iterdir())
    assert [stat.S_IMODE(copy.stat().st_mode) for copy in copies] == [0o600] * 2
    assert {pa.input_stream(copy).read() for copy in copies} == {b"id,v\na,1\n", b"id,v\na,2\nsecret,2\n"}

    (copy,) = set(space.erase("t", "secret")["files"]) - {"inbox/f.csv"}
    assert b"secret" in pa.input_stream(space.path / copy).read()
    space.mapping("m", "t", {"id": "{{ msg.id }}", "v": "{{ msg.v }}0"})
    space.source("m", archive="archive")
    space.write("inbox/f.csv", "id,v\na,3\n")
    space.ingest(again=True)
    assert space.column("select v from t_history order by _valid_from") == [10, 20, 30]

    space.source("m")
    space.ingest(again=True)
    assert "stands as it was loaded" in caplog.text


def test_an_emptied_copy_is_damaged_and_no_file_without_rows(space):
    space.table(FIELDS, path=DATED, archive="archive")
    night(space, 1, "a1")
    (copy,) = (space.path / "archive/s").iterdir()
    copy.write_bytes(b"")
    with pytest.raises(RowcallError, match=f"{copy.name} is damaged"):
        space.reload("t")


def test_a_file_is_not_loaded_without_its_copy_and_a_dry_run_makes_none(space):
    space.table(FIELDS, path=DATED, archive="archive")
    night(space, 1, "a1", dry_run=True)
    space.write("archive", "a file, where the folder should be")
    assert "archive_unusable" in str(space.ingest())
    (space.path / "archive").unlink()
    space.ingest()
    assert live(space) == "a1"


@pytest.fixture(params=[slow("sftp"), slow("s3")])
def elsewhere(request, tmp_path, monkeypatch):
    set_environment(monkeypatch)
    if request.param == "s3":
        with s3_server() as (url, options, _):
            yield url, options
    else:
        (tmp_path / "served").mkdir()
        with sftp_server(tmp_path / "served", free_port()) as url:
            yield url, PASSWORD_ONLY


def test_an_archive_on_a_server(space, elsewhere):
    url, options = elsewhere
    space.table(FIELDS, path=DATED, archive=f"{url}/kept", archive_options=options)
    for day in (1, 2):
        night(space, day, f"a{day}")
        (space.path / f"inbox/f_2026-03-0{day}.csv").unlink()
    assert len(space.backfill("s", "2026-03-02", "2026-03-09")["batches"]) == 1
    space.dataset("t", FIELDS, ("id", "v"))
    space.reload("t")
    assert history(space, "a") == [(1, 1), (2, 2)]
    assert space.column("select count(*) from t") == [2]


@pytest.mark.parametrize(("name", "has_archive"), [("stock.csv", True), ("stock_2026-03-01.csv", False)])
def test_a_draft_has_an_archive_for_a_name_with_no_date(tmp_path, name, has_archive):
    (tmp_path / name).write_text("id,v\na,1\n")
    Workspace.init(tmp_path / "shop", tmp_path / name).ingest()
    assert any((tmp_path / "shop").glob("archive/stock/*.zst")) == has_archive
