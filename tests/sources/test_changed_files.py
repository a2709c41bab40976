"""A file is loaded again when its content changes, whatever its modification time says."""

import os

TEXT = {"id": "string", "v": "string"}


def test_an_old_modification_time_hides_nothing(space, monkeypatch):
    monkeypatch.setattr("rowcall.connectors.sources.files.CLOCK_GRAIN_SECONDS", 0)
    space.table(TEXT)
    for value in "ab":
        os.utime(space.write("inbox/f.csv", f"id,v\n1,{value}\n"), (10**9, 10**9))
        space.ingest()
        assert space.column("select v from t") == [value]
    assert space.ingest() == {"status": "completed", "batches": []}
