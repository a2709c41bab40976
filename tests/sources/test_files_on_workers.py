"""Dask workers fetch and map the files that they can reach, and the flow's machine does the rest."""

import gzip
import logging
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rowcall.connectors.sources.addresses import address_of
from rowcall.connectors.sources.arrival import Arrival
from rowcall.connectors.sources.remote import RemoteFile, Server
from rowcall.contracts.definitions.source import Source
from rowcall.flows.workers import Workers
from tests.support.loopback import running
from tests.support.remote_servers import SECRET, set_environment
from tests.support.space import subject

ON_ONE_CLUSTER = pytest.mark.xdist_group("files on workers")


@pytest.fixture(scope="module")
def dask():
    """A cluster whose worker has `WORKER_SECRET` of its own, takes every file as settled, and has small blocks."""
    from distributed import Client, LocalCluster

    def adjust():
        from rowcall.connectors.readers import block
        from rowcall.connectors.sources import files

        block.BLOCK_BYTES, files.CLOCK_GRAIN_SECONDS = 2_000, -1

    options = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}
    options["env"] = {"WORKER_SECRET": SECRET, "no_proxy": "127.0.0.1"}
    with LocalCluster(scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **options) as cluster:
        with Client(cluster, set_as_default=False) as client:
            client.run(adjust)
        yield cluster.scheduler_address


@pytest.fixture
def on_workers(space, dask, caplog, monkeypatch):
    """Gives the names of the files that a worker has fetched and mapped."""
    set_environment(monkeypatch)
    caplog.set_level(logging.DEBUG, "rowcall")
    space.settings(dask=dask)
    space.dataset("t", {"id": "string", "n": "int"})
    space.mapping("m", "t", None, mdm_input_config=subject("p"))
    return lambda: sorted({record.args[0].rpartition("/")[2] for record in caplog.records if "a worker" in record.msg})


def rows(prefix, count):
    return "id,n,p\n" + "".join(f"{prefix}{n},{'x' if n == 2 else n},p{n % 3}\n" for n in range(count))


@pytest.mark.slow
@ON_ONE_CLUSTER
def test_a_large_file_and_one_that_is_refused_are_left_to_the_flow(space, on_workers):
    space.source("m")
    space.write("inbox/a.csv", rows("a", 5))
    space.write("inbox/b.csv", "id,n,q\n1,1,1\n")
    space.write("inbox/c.csv", rows("c", 1_000))
    space.write("inbox/d.csv.gz", gzip.compress(rows("d", 1_500).encode()))
    space.write("inbox/e.csv", rows("e", 300))
    batches = space.ingest()["batches"]
    assert on_workers() == ["a.csv", "e.csv"]
    assert [error["code"] for error in batches[1]["errors"]] == ["missing_column"]
    assert space.rows("select id[1], count(*), count(distinct legal_entity_id) from t group by 1 order by 1") == [
        *[("a", 4, 2), ("c", 999, 3), ("d", 1_499, 3), ("e", 299, 3)]
    ]
    assert space.rejected("line") == [(4,)] * 4


@pytest.mark.slow
@ON_ONE_CLUSTER
@pytest.mark.parametrize(("variable", "fetched"), [("WORKER_SECRET", ["a.csv", "b.csv"]), ("DROP_SECRET", [])])
def test_a_worker_fetches_with_its_own_secret_or_not_at_all(space, on_workers, monkeypatch, variable, fetched):
    downloads = []

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            if self.headers["X-Key"] != SECRET:
                return self.send_error(403)
            downloads.extend([self.path] if self.command == "GET" and self.path.endswith(".csv") else [])
            return super().send_head()

        def log_message(self, *_):
            pass

    monkeypatch.setenv(variable, SECRET)
    folder = space.write("served/a.csv", rows("a", 5)).parent
    space.write("served/b.csv", rows("b", 5))
    with running(ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder))) as server:
        options = {"headers": {"X-Key": f"${{{variable}}}"}}
        space.source("m", path=f"http://127.0.0.1:{server.server_port}/*.csv", storage_options=options)
        space.ingest()
    assert (on_workers(), sorted(downloads)) == (fetched, ["/a.csv", "/b.csv"])
    assert space.column("select count(*) from t") == [8]


@pytest.mark.parametrize(
    ("url", "options", "is_told"),
    [
        (
            "s3://drops/a.csv",
            {"key": "${KEY}", "secret": "${SECRET}", "endpoint_url": "http://minio", "anon": False},
            True,
        ),
        ("https://host/a.csv", {"headers": {"Authorization": "Bearer ${TOKEN}"}, "timeout": 5}, True),
        ("s3://drops/a.csv", {"secret": "hush"}, False),
        ("s3://drops/a.csv", {"secret": 1234}, False),
        ("s3://drops/a.csv", {"endpoint_url": "http://me:hush@minio"}, False),
        ("s3://drops/a.csv", {"endpoint_url": "http://minio/?token=hush"}, False),
        ("https://host/a.csv", {"headers": {"Authorization": "Bearer hush"}}, False),
        ("https://host/a.csv", {"auth": ["me", "hush"]}, False),
        ("https://me:hush@host/a.csv", {}, False),
        ("https://host/a.csv?token=hush", {}, False),
        ("sftp://host/a.csv", {}, False),
    ],
)
def test_no_secret_goes_to_a_worker(tmp_path, url, options, is_told):
    source = Source.model_construct(storage_options=options)
    arrival = Arrival("a.csv", None, RemoteFile(Server(tmp_path, url, {}), url))
    assert (address_of(arrival, source) is not None) == is_told


def test_no_path_of_the_source_goes_with_a_block(space, monkeypatch):
    def submit(work):
        shipped.append(pickle.dumps(work))
        return pool.submit(work)

    shipped = []
    monkeypatch.setattr("rowcall.flows.run.open_workers", lambda _: nullcontext(Workers(submit, 1)))
    paths = {"path": "inbox/{date}/*_hush.csv", "manifest": "inbox/{date}/hush.json", "archive": "hush"}
    space.table({"id": "string"}, mode="snapshot", parts={"complete_when": "inbox/{date}/hush.done"}, **paths)
    space.write("inbox/2026-03-01/a_hush.csv", "id\n1\n")
    with ThreadPoolExecutor(1) as pool:
        space.ingest()
    assert [work.replace(b"a_hush.csv", b"").count(b"hush") for work in shipped] == [0]
