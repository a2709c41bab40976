"""The clinic's appointments read through an interface, against a plain read of the dataset."""

from functools import partial

from benchmarks.loads import MILLION
from benchmarks.measure import HERE, ingest, slowdown, timed

INTERFACE = """---
kind: mdbase.contract
contract_type: record
id: bench.visit
version: 1.0.0
record_schema:
  dialect: json-schema-2020-12
  value:
    type: object
    required: [id, state, start]
    additionalProperties: false
    properties:
      id: {type: string, minLength: 1, pattern: "^[A-Za-z0-9-]+$"}
      state: {enum: [booked, arrived, fulfilled, cancelled]}
      start: {type: string, format: date-time}
      length: {type: integer, minimum: 1, maximum: 1440}
      price: {type: number, minimum: 0}
      unit: {type: string, maxLength: 100}
      staff: {type: string}
---
"""
IMPLEMENTS = """implements:
  - contract: bench.visit
    version: 1.0.0
    fields: {id: appointment_id, state: status, start: starts_at, length: minutes, price: fee,
             unit: department, staff: provider_id}
"""
READS = ('read_interface("bench.visit").records', 'sql("select * from appointments")')
# The file has more rows than this, since its mapping filters some.
FILE_ROWS = MILLION * 11 // 10


def read(workspace, call, heights):
    cost, printed = timed("-c", f"import rowcall; print(rowcall.Workspace().{call}.height)", folder=workspace)
    heights.add(int(printed))
    return [cost]


def compare(bench, rows=FILE_ROWS):
    # Not under its first name, since scratch folders are removed after each run.
    workspace = bench.scratch(HERE / "clinic").rename(bench.folder / "interfaces")
    (workspace / "_contracts").mkdir()
    (workspace / "_contracts/visit.md").write_text(INTERFACE)
    with (workspace / "datasets/appointments.yaml").open("a") as dataset:
        dataset.write(IMPLEMENTS)
    ingest(workspace, bench.export(rows), "clinic_2026-03-01.csv", rows)
    timed("-m", "rowcall", "interface", "approve", "bench.visit", folder=workspace)
    heights = set()
    (through,), (plain,) = bench.medians(*(partial(read, workspace, call, heights) for call in READS))
    (records,) = heights
    yield slowdown(f"{records:,} records through an interface", through, "plain read", plain)
