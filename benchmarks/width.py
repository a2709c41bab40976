"""Other work than the clinic's load, small and large, by command, Python and tracked flow. One run each."""

import json

from benchmarks import width_data as data
from benchmarks.loads import MILLION
from benchmarks.measure import HERE, timed
from rowcall import Workspace
from tests.support.prefect_server import Server

HEADINGS = ("Work", "Command", "Python", "Flow", "Peak", "Against the clinic's load")
SMALL = 1_000
FIRST, LATE, LAST = (f"inbox/clinic_2026-03-0{day}.csv" for day in (1, 2, 3))
CALL = "import json, rowcall; print(json.dumps(rowcall.Workspace().{}, default=str))"


class Caller:
    def __init__(self, bench, rows, way, **variables):
        self.bench, self.rows, self.way, self.variables = bench, rows, way, variables

    def workspace(self, template=None):
        self.folder = self.bench.scratch(template)
        (self.folder / "inbox").mkdir()

    def deliver(self, make, name, **options):
        data.declare(self.folder, make(self.rows, self.folder / name, **options) or {})

    def edit(self, name, old, new):
        (self.folder / name).write_text((self.folder / name).read_text().replace(old, new))

    def call(self, command, method):
        arguments = (
            ("-c", CALL.format(method)) if self.way == "Python" else ("-m", "rowcall", *command.split(), "--json")
        )
        cost, printed = timed(*arguments, folder=self.folder, **self.variables)
        return cost, json.loads(printed)

    def ingest(self, outcome, command="ingest", method="ingest()"):
        cost, report = self.call(command, method)
        assert any(counts[outcome] for batch in report["batches"] for counts in batch["mappings"].values())
        return cost


def clinic(caller):
    caller.workspace(HERE / "clinic")
    caller.edit("sources/clinic.yaml", "mappings:", "mode: snapshot\nmappings:")
    caller.deliver(data.shuffled, FIRST)
    yield "The clinic's export, shuffled", caller.ingest("created")
    caller.deliver(data.shuffled, LAST, night=1)
    yield "Its next snapshot, shuffled anew: 2% changed, 1% gone", caller.ingest("removed")
    yield from mending(caller)
    if caller.way == "Flow":
        return
    (key,) = Workspace(caller.folder).sql("select min(appointment_id) from appointments").row(0)
    for work, command, method in (
        ("`why`", f"why appointments {key}", f'why("appointments", "{key}")'),
        ("`copy` to another DuckDB file", "copy --to duckdb:///new.duckdb", 'copy("duckdb:///new.duckdb")'),
        ("`publish`", "publish appointments", 'publish("appointments")'),
        ("`read` to Parquet", "read appointments --out a.parquet", 'export("appointments", "a.parquet")'),
        ("`erase` of one record", f"erase appointments {key} --yes", f'erase("appointments", "{key}")'),
    ):
        yield work, caller.call(command, method)[0]


def mending(caller):
    caller.deliver(data.shuffled, LATE, night=2)
    yield "A snapshot that comes a night late", caller.ingest("stale")
    batch = Workspace(caller.folder).batches()[1]["batch_id"]
    for action in ("revert", "restore"):
        cost, report = caller.call(f"batches {action} {batch}", f'{action}("{batch}")')
        assert report["batches"][0]["changes"]["appointments"]["changed"]
        yield f"`batches {action}` of the last", cost
    caller.deliver(data.shuffled, LAST, night=3)
    yield "The last, sent again with corrections", caller.ingest("updated")
    caller.edit("mappings/appointment.liquid", "department | upcase", "department | downcase")
    backfill = "backfill clinic --from 2026-03-03 --to 2026-03-03", 'backfill("clinic", "2026-03-03", "2026-03-03")'
    yield "Its backfill, which changes every record", caller.ingest("updated", *backfill)
    yield "`reload` of the three", caller.ingest("read", "reload appointments", 'reload("appointments")')


def files(caller):
    caller.workspace(HERE / "clinic")
    caller.deliver(data.as_saved_by_hand, FIRST)
    yield "The export with a title, semicolons and Windows-1252", caller.ingest("created")
    caller.workspace(HERE / "clinic")
    caller.edit("sources/clinic.yaml", "{date}.csv", "{date}_*.csv\nmode: snapshot\nparts: true")
    caller.deliver(data.in_parts, "inbox/clinic_2026-03-01_N.csv")
    yield "The export in four parts", caller.ingest("created")


def shapes(caller):
    for work, make, name in (
        ("300 columns", data.wide, "inbox/f.csv"),
        ("Cells of 10 kB, with line breaks", data.long_text, "inbox/f.csv"),
        ("Orders with lines, as nested JSON", data.nested, "inbox/f.jsonl"),
    ):
        caller.workspace()
        caller.deliver(make, name)
        yield work, caller.ingest("created")


def rejections(caller):
    caller.workspace(HERE / "clinic")
    caller.deliver(data.half_bad, FIRST)
    yield "Half the rows rejected", caller.ingest("rejected")
    caller.edit("datasets/appointments.yaml", "cancelled]", "cancelled, lost]")
    caller.edit("datasets/appointments.yaml", "title:", "schema_version: 2\ntitle:")
    yield (
        "Replay of a tenth of the rows",
        caller.ingest("created", "rejects replay --code not_in_enum", 'replay(code="not_in_enum")'),
    )


def merges(caller):
    caller.workspace(HERE / "clinic")
    caller.deliver(data.members, "inbox/register_1.csv", is_linked=False)
    caller.ingest("created")
    caller.deliver(data.shuffled, FIRST)
    caller.ingest("created")
    caller.deliver(data.members, "inbox/register_2.csv", is_linked=True)
    cost, report = caller.call("ingest", "ingest()")
    assert report["batches"][0]["entities"]["entities_merged"] > caller.rows // 5
    yield "Merges that stamp every record again", cost


def measured(caller):
    costs = {}
    for job in (clinic, files, shapes, rejections, merges):
        costs |= job(caller)
        caller.bench.clear_scratch()
    return costs


def compare(bench):
    with Server(bench.folder / "width-prefect") as server:
        ways = {"Command": {}, "Python": {}, "Flow": {"PREFECT_API_URL": server.url}}
        costs = [
            [measured(Caller(bench, rows, way, **variables)) for rows in (SMALL, MILLION)]
            for way, variables in ways.items()
        ]
    large = costs[0][1]
    usual = next(iter(large.values())).seconds
    for work, cost in large.items():
        times = (
            " / ".join(f"{each[work].seconds:.1f}" for each in sizes) + " s" if work in sizes[0] else ""
            for sizes in costs
        )
        yield work, *times, f"{cost.gibibytes:.1f} GiB", f"{cost.seconds / usual:.2f}"
