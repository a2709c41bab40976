"""Dates of any form in a path: how they are read, ordered, backfilled and drafted, and a path that matches nothing."""

from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from random import Random

import pytest

from rowcall import Workspace
from rowcall.connectors.sources import files
from rowcall.connectors.sources.companions import Companions
from rowcall.contracts.definitions.source import upload_source
from rowcall.contracts.parsing.path_dates import path_pattern
from rowcall.tasks.draft.file_dates import file_date
from rowcall.tasks.draft.names import series_pattern
from tests.support.postgres import free_port
from tests.support.remote_servers import PASSWORD_ONLY, s3_server, set_environment, sftp_server, web_server

FIELDS = {"id": "string", "v": "string"}


def loaded_files(report):
    assert report["status"] == "completed", report
    return [batch["file"] for batch in report["batches"]]


@pytest.mark.parametrize(
    "form",
    [
        *("%m-%d-%Y", "%d%m%y", "%-d.%-m.%Y", "%Y/%m/%d", "%d %B %Y", "%a_%d%b%Y", "%Y%j", "%G-W%V-%u", "%F_%T"),
        *("%Y%m%d%H%M%S", "%D %I.%M%p", "%Y-%m", "%b%y", "%Y", "%G-W%V", "%Y_%U", "%Y%m%d[%%]"),
    ],
)
def test_what_strftime_writes_is_read_back(form):
    pattern, random = path_pattern(f"in/x_{{date:{form}}}_*.csv"), Random(form)
    assert list(pattern.mistakes()) == []
    for _ in range(50):
        moment = datetime(2001, 1, 8) + timedelta(days=365 * random.randrange(30), seconds=random.randrange(30_000_000))
        name = f"in/x_{moment:{form}}_7.csv"
        date = pattern.date_in(name)
        assert fnmatchcase(name, pattern.glob)
        assert date.touches(moment.date(), moment.date())
        assert not date.touches(*[(date.start + timedelta(days=max(date.days, 1))).date()] * 2)
        assert date.days or f"{date.start:{form}}" == f"{moment:{form}}"


@pytest.mark.parametrize(
    ("pattern", "name", "instant"),
    [
        ("{date:%Y%m%dT%H%MZ}", "20260301T0930Z", "2026-03-01 09:30"),
        ("{date:%Y%m%dT%H%M}", "20260301T0930", "2026-03-01 14:30"),
        ("{date:%F_%H%z}", "2026-03-01_09+0100", "2026-03-01 08:00"),
        ("{date:%s}", "1772357400", "2026-03-01 09:30"),
        ("{date:%Y/%m}/{date}_{date:%H}", "2026/04/20260331_09", "2026-03-31 13:00"),
        ("{date}_{date}", "20260301_20260307", "2026-03-01 05:00"),
        ("{date:%d%b%Y}", "01MAR2026", "2026-03-01 05:00"),
        ("{date:%m-%d-%Y}", "3-1-2026", "2026-03-01 05:00"),
        ("{date:%m-%d-%Y}", "02-30-2026", None),
    ],
)
def test_the_instant_that_a_name_gives_in_new_york(pattern, name, instant):
    date = path_pattern(pattern).date_in(name)
    assert (date and f"{date.instant('America/New_York'):%F %R}") == instant


@pytest.mark.parametrize(
    ("form", "advice"),
    [("%m-%d", "needs a year"), ("%Y-%M-%d", "%M is the minute"), ("%Y-%Q", "`%Q`"), ("%Y-W%V", "%G"), ("", "year")],
)
def test_a_form_that_gives_no_date_fails_check(space, form, advice):
    space.table(FIELDS, path=f"inbox/{{date:{form}}}.csv")
    assert advice in space.command("check")[2]


def test_files_load_in_the_order_of_their_dates_and_a_backfill_picks_them_by_date(space):
    space.table(FIELDS, path="inbox/{date:%m-%d-%Y}/f_{date:%H%M}.csv", mode="snapshot")
    names = ["inbox/12-31-2025/f_2300.csv", "inbox/01-02-2026/f_0100.csv", "inbox/01-02-2026/f_0930.csv"]
    for name in names:
        space.write(name, f"id,v\n1,{name}\n")
    assert loaded_files(space.ingest()) == names
    assert space.rows("select v, occurred_at from t") == [(names[-1], datetime(2026, 1, 2, 9, 30, tzinfo=UTC))]
    assert loaded_files(space.backfill("s", "2026-01-02", "2026-01-02", dry_run=True)) == names[1:]
    space.ingest(file=space.write("elsewhere/01-03-2026/f_0000.csv", "id,v\n1,a\n"))
    assert space.column("select day(occurred_at) from t") == [3]


def test_a_backfill_takes_each_month_that_its_range_touches(space):
    space.table(FIELDS, path="inbox/{date:%b %Y}.csv")
    for month in ("Jan", "February", "Mar", "Apr"):
        space.write(f"inbox/{month} 2026.csv", "id,v\n1,a\n")
    report = space.backfill("s", "2026-02-28", "2026-03-01", dry_run=True)
    assert loaded_files(report) == ["inbox/February 2026.csv", "inbox/Mar 2026.csv"]


def test_a_server_with_no_index_page_is_asked_for_this_month_and_the_last(space):
    last = datetime.now(UTC).replace(day=1) - timedelta(days=1)
    with web_server(lambda request: "id,v\n1,a\n" if request.path == f"/{last:%Y/%m}.csv" else 404) as url:
        space.table(FIELDS, path=url + "/{date:%Y/%m}.csv")
        assert loaded_files(space.ingest()) == [f"{url}/{last:%Y/%m}.csv"]


@pytest.mark.slow
def test_dated_folders_and_near_misses_on_s3_and_sftp(space, monkeypatch):
    set_environment(monkeypatch)
    names = ["out/31.12.2025/a.csv", "out/02.01.2026/a.csv"]
    (space.path / "served").mkdir()
    with s3_server() as (bucket, options, put), sftp_server(space.path / "served", free_port()) as server:
        for name in names:
            put(name, "id,v\n1,a\n")
            space.write(f"served/{name}", "id,v\n1,a\n")
        for url, login in ((bucket, options), (server, PASSWORD_ONLY)):
            space.table(FIELDS, path=url + "/out/{date}/a.csv", storage_options=login)
            assert "The nearest is" in space.command("ingest")[2]
            space.table(FIELDS, path=url + "/out/{date:%d.%m.%Y}/a.csv", storage_options=login)
            assert [name[-len(names[0]) :] for name in loaded_files(space.ingest())] == names


def test_a_path_that_matches_nothing_names_the_nearest_file_that_no_source_reads(space):
    space.table(FIELDS, path="inbox/claims_{date}.csv")
    space.source("t", name="other", path=["inbox/other*.csv", "elsewhere/*.csv"])
    space.write("inbox/other.csv", "id,v\n1,a\n")
    assert "nearest" not in space.command("ingest", "s")[2]
    for name in ("notes.txt", "claims_03-22-2020.csv", "zebra.csv"):
        space.write(f"inbox/{name}", "id,v\n1,a\n")
    code, _, warned = space.command("ingest", "s")
    assert (code, "The nearest is inbox/claims_03-22-2020.csv" in warned) == (0, True)


@pytest.mark.parametrize(
    ("path", "pattern", "expected"),
    [
        ("in/{date}/*.csv", "in/{date}/_SUCCESS", [None, "in/20260301/_SUCCESS", "in/20260301/_SUCCESS"]),
        ("in/{date}/*.csv", "in/{date}/*.ctl", [None, None, "in/20260301/b.ctl"]),
        ("in/*/*.csv", "in/*/_SUCCESS", [None, "in/20260301/_SUCCESS", "in/20260301/_SUCCESS"]),
        ("in/*/*.csv", "in/*/*.ctl", [None, None, "in/20260301/b.ctl"]),
        ("in/{date}/*.csv", "in/{date:%b-%Y}.txt", ["in/FEB-2026.txt", None, None]),
    ],
)
def test_a_companion_has_its_files_date_and_wildcards(space, path, pattern, expected):
    for name in ("20260228/b.csv", "20260301/a.csv", "20260301/b.csv", "20260301/b.ctl", "20260301/_SUCCESS"):
        space.write(f"in/{name}", "")
    space.write("in/FEB-2026.txt", "")
    source = upload_source("t", path=path)
    listed = files.arrivals(space.path, source)[0]
    companions = Companions(space.path, source, pattern, listed)
    assert [(found := companions.of(file)) and found.name for file in listed] == expected


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("03-22-2020.csv", "{date:%m-%d-%Y}.csv"),
        ("a_22032020.csv", "a_{date:%d%m%Y}.csv"),
        ("a 3.4.2020.csv", "a {date:%-d.%-m.%Y}.csv"),
        ("a_2026_03_01.csv", "a_{date:%Y_%m_%d}.csv"),
        ("a_01MAR2026.csv", "a_{date:%d%b%Y}.csv"),
        ("a_2026-03-01T09:30:00Z.json", "a_{date:%Y-%m-%dT%H:%M:%SZ}.json"),
        ("a_20260301_0930.csv", "a_{date:%Y%m%d_%H%M}.csv"),
        ("a_20260301_0001.csv", "a_{date}_[0-9]*.csv"),
        ("a_2026-10.csv", "a_{date:%Y-%m}.csv"),
        ("a Oct 2026.csv", "a {date:%b %Y}.csv"),
        ("a_2026-W09.csv", "a_{date:%G-W%V}.csv"),
        ("a_2026-02-31.csv", "a_[0-9]*.csv"),
        ("a_0042.csv", "a_[0-9]*.csv"),
    ],
)
def test_the_drafted_pattern(name, pattern):
    assert series_pattern(name, file_date(name)) == pattern


def test_a_draft_says_when_it_guessed_the_order_of_day_and_month(space):
    sample = space.write("drops/03-04-2020/claims.csv", "id\n1\n")
    code, printed, _ = space.command("init", "--from", sample)
    assert (code, "If the day is, write {date:%d-%m-%Y}" in " ".join(printed.split())) == (0, True)
    space.write("drops/13-04-2020/claims.csv", "id\n1\n")
    settled = Workspace.init(space.path / "settled", sample)
    assert loaded_files(settled.ingest()) == ["inbox/03-04-2020/claims.csv"]
    assert settled.sql("select month(occurred_at) from claims").item() == 4


@pytest.mark.parametrize(("folders", "day"), [("2026/03/22", 22), ("year=2026/month=03", 1)])
def test_a_draft_takes_its_date_from_several_folders(space, folders, day):
    drafted = Workspace.init(space.path / "drafted", space.write(f"drops/{folders}/claims.csv", "id\n1\n"))
    assert loaded_files(drafted.ingest()) == [f"inbox/{folders}/claims.csv"]
    assert drafted.sql("select occurred_at::date::text from claims").item() == f"2026-03-{day:02}"
