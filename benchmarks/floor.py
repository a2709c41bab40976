"""The floor for a first load: a hand-written script that leaves the same files as Rowcall. Time it as a whole process.

    floor.py FILE FOLDER

It writes a warehouse, an analytics file and a sorted CSV, with record and entity ids.
It reads no definitions, validates nothing, keeps no rejections and links no identifiers.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import polars as pl
import polars_hash

col = pl.col
STATUSES = {"filled": "booked", "checked in": "arrived", "checked out": "fulfilled", "charged": "fulfilled"}
FIELDS = ["appointment_id", "status", "starts_at", "minutes", "fee", "department", "provider_id"]
ENVELOPE = """, appointment_id natural_key, timestamptz '2026-03-01' occurred_at, 'updated' _record_type,
    uuid '00000000-0000-0000-0000-000000000001' batch_id, 1 _schema_version,
    timestamptz '2026-03-01' _valid_from, null::timestamptz _valid_to"""


def tables_of(path: str) -> dict[str, pl.DataFrame]:
    status = col("status").str.to_lowercase().str.strip_chars()
    rows = pl.read_csv(path, infer_schema=False, row_index_name="_line").filter(status != "open slot")
    local = (col("date") + " " + col("time")).str.to_datetime("%m/%d/%Y %I:%M %p")
    times = rows.select("date", "time").unique()
    times = times.with_columns(starts_at=local.dt.replace_time_zone("America/New_York").dt.convert_time_zone("UTC"))
    name = col("patient_name").str.split(", ")
    people = rows.unique("patient_id", keep="last").select(
        "patient_id",
        "member_id",
        "phone",
        last_name=name.list.first(),
        first_name=name.list.last(),
        date_of_birth=col("dob").str.to_date("%m/%d/%Y"),
        email=col("email").str.to_lowercase(),
        legal_entity_id=polars_hash.col("patient_id").uuidhash.uuid5(),
    )
    appointments = (
        rows.lazy()
        .join(times.lazy(), on=["date", "time"], maintain_order="left")
        .join(people.lazy().select("patient_id", "legal_entity_id"), on="patient_id", maintain_order="left")
        .with_columns(
            status=status.replace(STATUSES),
            minutes=col("duration").cast(pl.Int32).fill_null(15),
            fee=col("fee").cast(pl.Decimal(12, 2)),
            department=col("department").str.to_uppercase(),
        )
        .select(
            *FIELDS,
            "note",
            "_line",
            "legal_entity_id",
            _digest=pl.struct(*FIELDS, "note").hash(),
            record_id=polars_hash.col("appointment_id").uuidhash.uuid5(),
        )
        .collect()
    )
    identifiers = pl.concat(
        people.select("legal_entity_id", uri=pl.lit(uri), id_type=pl.lit(kind), id_number=kind).drop_nulls()
        for uri, kind in (("clinic", "patient_id"), ("payer", "member_id"))
    )
    return {
        "appointments": appointments,
        "identifiers": identifiers,
        "entities": people.drop("patient_id", "member_id"),
    }


def write_duckdb(tables: dict[str, pl.DataFrame], path: Path, hidden: list[str]) -> None:
    with duckdb.connect() as db:
        db.execute(f"attach '{path}' as out (storage_version 'v1.0.0', recovery_mode no_wal_writes)")
        for name, rows in tables.items():
            rows = rows.drop(hidden, strict=False).rechunk()
            db.register("rows", rows.to_arrow(compat_level=pl.CompatLevel.newest()))
            ids = ", ".join(f"{each}::uuid as {each}" for each in ("legal_entity_id", "record_id") if each in rows)
            envelope = ENVELOPE if name == "appointments" else ""
            db.execute(f"create table out.{name} as select * replace ({ids}) {envelope} from rows")
        db.execute("checkpoint out")


def write_csv(appointments: pl.DataFrame, path: Path) -> None:
    appointments.select("record_id", *FIELDS).sort("appointment_id").write_csv(path)


if __name__ == "__main__":
    tables, folder = tables_of(sys.argv[1]), Path(sys.argv[2])
    folder.mkdir()
    with ThreadPoolExecutor(2) as pool:
        jobs = [
            pool.submit(write_duckdb, tables, folder / "warehouse.duckdb", []),
            pool.submit(write_duckdb, tables, folder / "analytics.duckdb", ["note", "_digest"]),
            pool.submit(write_csv, tables["appointments"], folder / "appointments.csv"),
        ]
    for job in jobs:
        job.result()
