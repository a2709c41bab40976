"""A small shop's first two days, which leave some of everything that a warehouse stores.

It uses only what Rowcall 0.1.0 has, since `make.py` plays it with that release.
"""

import io
import json
from datetime import datetime
from unittest.mock import patch

import xlsxwriter

from tests.support.space import custom, subject

SALT = "0123456789abcdef01234567"
PEOPLE = "id,name,email,ssn\n" + "".join(f"P{n},Person {n},p{n}@example.org,900-00-{n:04}\n" for n in range(1, 13))
FIELDS = {
    "id": "int",
    "text": {"type": "string", "queryable": True},
    "mail": {"type": "email", "queryable": True},
    "state": {"type": "enum", "values": ["open", "shut"], "required": True},
    "big": "long",
    "price": {"type": "decimal", "precision": 10, "scale": 2},
    "ratio": "double",
    "flag": "boolean",
    "day": "date",
    "hour": "time",
    "moment": "timestamp",
    "token": "uuid",
}
VALUES = {
    "text": "café",
    "mail": "a@example.org",
    "state": "open",
    "big": 5_000_000_000,
    "price": "12.50",
    "ratio": 0.25,
    "flag": True,
    "day": "2026-02-01",
    "hour": "14:30:05.25",
    "moment": "2026-02-01T08:00:00.5Z",
    "token": "00000000-0000-4000-8000-00000000000a",
    "extra": {"b": 1, "a": {"z": [1, 2], "y": None}},
}
# A dataset with no `json` field, and one of each storage with one.
TYPED = {"plain": ({}, "table"), "nested": ({"extra": "json"}, "table"), "shared": ({"extra": "json"}, "records")}


def things(price):
    """Three rows: one whose price is given, one of blanks, and one whose state is not allowed."""
    rows = [{"id": 1} | VALUES | {"price": price}, {"id": 2, "state": "shut"}, {"id": 3} | VALUES | {"state": "lost"}]
    return "".join(json.dumps(row) + "\n" for row in rows)


def workbook():
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        book.set_properties({"created": datetime(2026, 3, 1)})
        sheet = book.add_worksheet()
        for line, cells in enumerate([("sku", "count"), ("S1", 4), ("S2", 500), ("S3", 6)]):
            sheet.write_row(line, 0, cells)
    return content.getvalue()


def declare(space):
    hook = {"type": "webhook", "url": "${HOOK_URL}", "after_load": False}
    people = {"id": "string", "name": {"type": "string", "max_length": 20}}
    people["ssn"] = {"type": "string", "sensitivity": "restricted"}
    space.dataset("people", people, adapters=[{"type": "csv"}])
    space.mapping("person", "people", None, mdm_input_config=subject("id", "email"))
    entity = """{"first_name": "{{ msg.name | truncate: 20 }}", "address": {"town": "Ely", "street": "Mill Lane"},
        "identifications": [{"uri": "u", "id_type": "id", "id_number": "{{ msg.id }}"}]}"""
    space.write("mappings/entity.yaml", {"resource_type": "legal_entity", "template_config": custom(entity)})
    space.source("entity", "person", name="people", path="inbox/people_{date}.csv")
    for name, (more, storage) in TYPED.items():
        space.dataset(name, FIELDS | more, storage=storage)
    space.source(*TYPED, name="things", path="inbox/things_{date}.jsonl")
    space.dataset("stock", {"sku": "string", "count": {"type": "int", "maximum": 100}}, ["sku"], adapters=[hook])
    space.source("stock", name="stock", path="inbox/stock_{date}.xlsx")


def second_people():
    return PEOPLE.replace("Person 1,", "Person One,") + "P13,A name that is far too long,p13@example.org,\n"


def play(space):
    declare(space)
    # The salt is fixed so that ids can be pinned. No file counts as small, so that the line cache is used.
    with patch("secrets.token_hex", lambda _: SALT), patch("rowcall.flows.fetch.SMALL_BYTES", 0):
        space.write("inbox/people_2026-03-01.csv", PEOPLE)
        space.write("inbox/things_2026-03-01.jsonl", things("12.50"))
        space.write("inbox/stock_2026-03-01.xlsx", workbook())
        space.ingest()
        space.merge_entities("id:P2", "id:P3", "the same person")
        space.erase(entity="id:P4")
        space.publish("plain")
        space.write("inbox/things_2026-03-02.jsonl", things("13.00"))
        for day in (2, 3):
            space.write(f"inbox/people_2026-03-0{day}.csv", second_people() if day == 3 else PEOPLE)
            space.ingest()
