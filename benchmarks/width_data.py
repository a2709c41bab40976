"""Workspaces and files of other shapes than the clinic's. At `rows` = 1,000,000 each file has about 150 MB."""

import numpy as np
import polars as pl
import yaml

from benchmarks.generate import clinic_export

WORDS = pl.Series(["the", "patient", "reported", "mild", "pain,", "asked", '"second"', "opinion\nand", "left", "früh"])
KINDS = ("string", "int", "decimal", "date", "boolean", "string")


def declare(workspace, files):
    for name, content in files.items():
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_text(yaml.safe_dump(content))


def dataset(key, **fields):
    listed = [
        {"name": name, "type": kind} | ({"precision": 12, "scale": 2} if kind == "decimal" else {})
        for name, kind in fields.items()
    ]
    return {"natural_key": {"strategy": "field", "fields": key}, "fields": listed, "adapters": [{"type": "csv"}]}


def table(**fields):
    return {
        "datasets/t.yaml": dataset(["id"], id="string", **fields),
        "sources/s.yaml": {"path": "inbox/*", "mappings": ["t"]},
    }


def ids(rows):
    return pl.int_range(rows, eager=True).hash(1).cast(pl.String).alias("id")


def wide(rows, path):
    rows, random = max(rows // 16, 1), np.random.default_rng(1)
    kinds = {f"c{index}": KINDS[index % len(KINDS)] for index in range(299)}

    def column(index, kind):
        number = pl.Series(random.integers(0, 10 ** (1 + index % 7), rows))
        return {
            "string": "v" + number.cast(pl.String) + "-x",
            "int": number,
            "decimal": (number / 100).cast(pl.Decimal(12, 2)),
            "date": (number % 20_000).cast(pl.Date),
            "boolean": number % 2 == 0,
        }[kind]

    columns = {name: column(index, kind) for index, (name, kind) in enumerate(kinds.items())}
    ids(rows).to_frame().with_columns(**columns).write_csv(path)
    return table(**kinds)


def long_text(rows, path):
    rows, words = max(rows // 64, 1), 1_500
    drawn = WORDS.gather(np.random.default_rng(1).integers(0, WORDS.len(), rows * words))
    ids(rows).to_frame().with_columns(body=drawn.reshape((rows, words)).arr.join(" ")).write_csv(path)
    return table(body="string")


def nested(rows, path):
    orders, random = max(rows * 2 // 5, 1), np.random.default_rng(1)
    order = np.repeat(np.arange(orders), random.integers(1, 6, orders))
    items = pl.DataFrame({"order": order, "n": random.integers(1, 50_000, order.size)})
    item = pl.struct(
        sku=pl.format("S{}-{}", "n", pl.int_range(pl.len()) % 5),
        qty=pl.col("n") % 9 + 1,
        price=pl.format("{}.50", "n"),
        name=pl.format("Article number {}", "n"),
    )
    who = pl.col("order").hash(1) % (orders // 3 + 1)
    items.group_by("order", maintain_order=True).agg(lines=item).select(
        "lines",
        id=pl.format("O{}", pl.col("order").hash(2)),
        placed=(pl.col("order") * 61_000 + 1_700_000_000_000).cast(pl.Datetime("ms")).dt.to_string("%FT%TZ"),
        customer=pl.struct(email=pl.format("c{}@example.org", who), name=pl.format("Customer {}", who)),
    ).write_ndjson(path)
    customer = [{"uri": "shop", "type": "email", "value": "{{ msg.customer.email }}"}]
    line = {"order_id": "{{ msg.id }}"} | {name: f"{{{{ item.{name} }}}}" for name in ("sku", "qty", "price", "name")}
    return {
        "datasets/orders.yaml": dataset(["id"], id="string", placed="timestamp"),
        "datasets/lines.yaml": dataset(
            ["order_id", "sku"], order_id="string", sku="string", qty="int", price="decimal", name="string"
        ),
        "mappings/order.yaml": {
            "generic_table_id": "orders",
            "template_config": {"type": "fields", "fields": {"id": "{{ msg.id }}", "placed": "{{ msg.placed }}"}},
            "mdm_input_config": {"type": "fields", "fields": {"identifiers": customer}},
        },
        "mappings/line.yaml": {
            "generic_table_id": "lines",
            "for_each": "/lines",
            "parent_key": ["order_id"],
            "template_config": {"type": "fields", "fields": line},
        },
        "sources/s.yaml": {"path": "inbox/*", "mappings": ["order", "line"]},
    }


def half_bad(rows, path):
    """A tenth of the clinic's rows have a status that is not declared, and four tenths a fee that is no number."""
    tenth = pl.int_range(pl.len()).hash(1) % 10
    clinic_export(rows, seed=7).with_columns(
        status=pl.when(tenth == 0).then(pl.lit("Lost")).otherwise(pl.col("status").replace("Open Slot", "Filled")),
        fee=pl.when(tenth.is_between(1, 4)).then(pl.lit("ask")).otherwise("fee"),
    ).write_csv(path)


def shuffled(rows, path, night=0):
    """The clinic's export in no order. A later night's has 2% more changed, and lacks 1%."""
    export = clinic_export(rows, seed=7, changed=0.02 * night)
    export.sample(fraction=0.99 if night else 1.0, shuffle=True, seed=night).write_csv(path)


def as_saved_by_hand(rows, path):
    """The clinic's export in Windows-1252, with a title, semicolons, headings in capitals, and CR LF."""
    text = clinic_export(rows, seed=7).rename(str.upper).write_csv(separator=";", line_terminator="\r\n")
    path.write_bytes(f"Appointments, March\r\n\r\n{text}".encode("cp1252"))


def in_parts(rows, path):
    """The clinic's export as four files, whose names have a number in the place of `N`."""
    for number, part in enumerate(clinic_export(rows, seed=7).iter_slices(rows // 4)):
        part.write_csv(path.with_name(path.name.replace("N", str(number))))


def members(rows, path, is_linked):
    """A register of the clinic's people under other ids, which in its second file names their patient ids too."""
    number = pl.int_range(1, rows // 4 + 2)
    patient = number.cast(pl.String).str.zfill(8) if is_linked else pl.lit("")
    pl.select(member=number, patient=patient).write_csv(path)
    names = [
        {"uri": "register", "id_type": "member", "id_number": "{{ msg.member }}"},
        {"uri": "clinic.example.org", "id_type": "patient_id", "id_number": "{{ msg.patient }}"},
    ]
    return {
        "mappings/member.yaml": {
            "resource_type": "legal_entity",
            "template_config": {"type": "fields", "fields": {"identifications": names}},
        },
        "sources/register.yaml": {"path": "inbox/register*", "mappings": ["member"]},
    }
