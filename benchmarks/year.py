"""A workspace with a year of five sources, and their mishaps. `python -m benchmarks.year DIR` makes one."""

import random
import sys
from datetime import date, timedelta
from pathlib import Path

import yaml

from rowcall import Workspace

CUSTOMER = '{"uri": "shop", "type": "customer_id", "value": "{{ msg.customer }}"}'
EMAIL = '{"uri": "mail", "type": "email", "value": "{{ msg.email }}"}'
SUBJECTS = {
    "orders": {"body": f'{{"identifiers": [{CUSTOMER}, {EMAIL}]}}'},
    "tickets": {"body": f'{{"identifiers": [{EMAIL}]}}', "required": False},
}
FIELDS = [
    {"name": "id", "type": "string", "required": True},
    {"name": "status", "type": "enum", "values": ["open", "done"], "required": True},
    {"name": "amount", "type": "decimal", "precision": 10, "scale": 2, "minimum": 0},
    {"name": "email", "type": "string"},
    {"name": "note", "type": "string"},
]
CHECKS = [{"measure": "rows", "min": 20}, {"measure": "blanks", "of": "orders.email", "max": "30%", "else": "warn"}]
SOURCES = {
    "orders": {"description": "The shop's orders of each day", "checks": CHECKS, "expect_every": "26h"},
    "payments": {"description": "Settlements from the card processor", "max_rejected": "20%"},
    "shipments": {"description": "Parcels that the carrier took"},
    "stock": {"description": "A full export of the stock", "mode": "snapshot"},
    "tickets": {"description": "The help desk's tickets, on working days"},
}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else yaml.safe_dump(text))


def declare(folder):
    write(folder / "rowcall.yaml", {})
    for name, options in SOURCES.items():
        key = {"strategy": "field", "fields": ["id"]}
        write(folder / f"datasets/{name}.yaml", {"natural_key": key, "fields": FIELDS})
        fields = {field["name"]: f"{{{{ msg.{field['name']} }}}}" for field in FIELDS}
        mapping = {"generic_table_id": name, "template_config": {"type": "fields", "fields": fields}}
        mapping["filter_template"] = '{% if msg.status == "test" %}test row{% endif %}'
        if name in SUBJECTS:
            mapping["mdm_input_config"] = {"type": "custom", **SUBJECTS[name]}
        write(folder / f"mappings/{name}_row.yaml", mapping)
        source = {"path": f"inbox/{name}_{{date}}.csv", "mappings": [f"{name}_row"], **options}
        write(folder / f"sources/{name}.yaml", source)


def rows_of(name, day, age, dice):
    """A day's rows. `age` is in days before today, and places the mishaps."""
    count = (
        300 if name == "stock" else int((260 - age / 4) * (0.6 if day.weekday() > 4 else 1) * dice.uniform(0.9, 1.1))
    )
    for number in range(count):
        is_steady = name == "stock" and dice.random() > 0.1
        key = number if name == "stock" else f"{day - timedelta(days=dice.random() < 0.15):%y%j}-{number}"
        status, amount = dice.choices(["open", "done", "test"], [40, 58, 2])[0], f"{dice.uniform(1, 400):.2f}"
        customer = dice.randrange(40_000)
        email = "" if dice.random() < (0.34 if 60 < age < 70 else 0.08) else f"c{customer}@example.org"
        if is_steady:
            status, amount, email = "open", "10.00", f"c{number}@example.org"
        if name == "orders" and dice.random() < (0.12 if 20 < age < 45 else 0.001):
            customer = email = ""
        if name == "payments" and dice.random() < (0.5 if age == 2 else 0.06 if 150 < age < 175 else 0.001):
            amount = "n.a."
        if name == "tickets" and age < 12 and dice.random() < 0.05:
            status = "parked"
        yield f"{key},{status},{amount},{customer},{email},{'' if is_steady or dice.random() < 0.6 else 'call first'}\n"


def is_sent(name, day, age):
    is_outage = name == "shipments" and (100 < age < 106 or age in (31, 220))
    return not is_outage and not (name == "tickets" and day.weekday() > 4)


def build(folder, days=365):
    declare(folder)
    dice = random.Random(1)
    for age in range(days, 0, -1):
        day = date.today() - timedelta(days=age)
        for name in (name for name in SOURCES if is_sent(name, day, age)):
            rows = "".join(rows_of(name, day, age, dice))
            write(folder / f"inbox/{name}_{day}.csv", "id,status,amount,customer,email,note\n" + rows)
    Workspace(folder).ingest()
    return folder


if __name__ == "__main__":
    build(Path(sys.argv[1]), *map(int, sys.argv[2:]))
