"""Compiled templates against stock python-liquid, from a row to its fields' values.

Reading is not timed: both sides get their rows already parsed. The nested case is also timed from JSON text,
which both sides then check and parse.
"""

import json
import time
from datetime import datetime
from decimal import Decimal
from random import Random
from statistics import median

import liquid
import phonenumbers
import polars as pl

from benchmarks.generate import clinic_export
from benchmarks.measure import HERE
from rowcall.contracts.columns import jsontext
from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.structures import Objects
from rowcall.contracts.columns.values import Kind
from rowcall.contracts.liquid.message import ColumnMatcher, Message
from rowcall.contracts.liquid.options import RenderOptions
from rowcall.contracts.liquid.template import Mode, Template

COMPILED_ROWS, STOCK_ROWS = 100_000, 5_000
INJECTED = {"source_uri": "clinic.example.org"}

CONTACT = """{% assign name = msg.patient_name | split: ", " %}{
  "last_name": "{{ name | first | upcase }}", "first_name": "{{ name | last }}",
  "email": "{{ msg.email | strip | downcase }}", "phone": "{{ msg.mobile | e164 }}"}"""
INVOICE = """{% assign minutes = msg.duration | default: 15 | plus: 0 %}
{% capture reference %}{{ msg.department | remove: "Dept " }}-{{ msg.provider_id }}/{{-
   msg.appointment_id | slice: -6, 6 }}{% endcapture %}
{ "reference": "{{ reference }}", "net": {{ msg.fee }}, "tax": {{ msg.fee | times: 0.19 | round: 2 }},
  "band": {% if minutes >= 45 %}"long"{% elsif minutes >= 30 %}"usual"{% else %}"short"{% endif %},
  "payer": "{{ msg.member_id | default: "self" }}",
  "is_billed": {% if msg.status contains "Charged" %}true{% else %}false{% endif %} }"""
ORDER = """{ "order_id": "{{ msg.id }}", "city": "{{ msg.ship_to.city | upcase }}",
  "skus": "{{ msg.lines | map: "sku" | join: "," }}",
  "lines": [{% for line in msg.lines %}
    {"number": {{ forloop.index }}, "sku": "{{ line.sku | downcase }}",
     "amount": {{ line.price | times: line.quantity }}}
    {% unless forloop.last %},{% endunless %}{% endfor %}] }"""


def flat_rows():
    random = Random(1)
    mobiles = [
        f"({random.randint(201, 989)}) {random.randint(200, 999)}-{random.randint(0, 9999):04}"
        for _ in range(COMPILED_ROWS)
    ]
    # Stock Liquid does not escape, so the notes lose their quotes and backslashes.
    rows = (
        clinic_export(COMPILED_ROWS)
        .cast(pl.String)
        .fill_null("")
        .with_columns(pl.col("note").str.replace_all(r'["\\]', ""))
    )
    return rows.with_columns(mobile=pl.Series(mobiles))


def nested_rows():
    random = Random(1)

    def order(number):
        lines = [
            {
                "sku": f"SKU-{random.randint(1, 99_999)}",
                "quantity": random.randint(1, 9),
                "price": random.randint(100, 9_999) / 100,
            }
            for _ in range(random.randint(1, 5))
        ]
        return json.dumps({"id": f"O{number}", "ship_to": {"city": f"Town {random.randint(1, 999)}"}, "lines": lines})

    return pl.Series(map(order, range(COMPILED_ROWS)))


def stock(source, rows, from_text):
    environment = liquid.Environment()
    environment.add_filter("parse_date", lambda text, _: datetime.strptime(text, "%m/%d/%Y").date().isoformat())
    environment.add_filter("convert_time", lambda text, _: datetime.strptime(text, "%I:%M %p").time().isoformat())
    environment.add_filter(
        "e164",
        lambda text: phonenumbers.format_number(phonenumbers.parse(text, "US"), phonenumbers.PhoneNumberFormat.E164),
    )
    template, is_nested = environment.from_string(source), isinstance(rows, pl.Series)
    given = (
        rows.head(STOCK_ROWS).to_list() if is_nested else [row | INJECTED for row in rows.head(STOCK_ROWS).to_dicts()]
    )
    given = list(map(json.loads, given)) if is_nested and not from_text else given
    start = time.perf_counter()
    records = [json.loads(template.render(msg=json.loads(row) if from_text else row)) for row in given]
    return STOCK_ROWS / (time.perf_counter() - start), records


def parse_whole(column):
    """Columns parse their JSON when first asked, and keep the result."""
    for key in column.keys():
        parse_whole(column.member(key))
    if column.holds(Kind.ARRAY):
        parse_whole(column.elements().flat)


def compiled(source, rows, from_text):
    template = Template(source, Mode.JSON)
    start = time.perf_counter()
    is_nested = isinstance(rows, pl.Series)
    # `json.loads` checks the text for the other side, and a load checks it too.
    assert not (from_text and jsontext.errors(rows).count())
    row = Cells.from_json(rows) if is_nested else Objects.of(len(rows), {each.name: Cells(each) for each in rows})
    if not from_text:
        parse_whole(row)
        start = time.perf_counter()
    rendered = template.render(len(rows), {"msg": Message(row, ColumnMatcher(), INJECTED)}, RenderOptions())
    fields = [rendered.values.member(key).text for key in rendered.values.keys()]
    seconds = time.perf_counter() - start
    assert fields
    assert (rendered.row_by_row, rendered.failures.count()) == (0, 0)
    return COMPILED_ROWS / seconds, list(map(json.loads, rendered.values.json().head(STOCK_ROWS)))


def check_agreement(ours, theirs):
    """Stock Liquid rounds a float's halves either way, so `tax` may differ by a cent."""
    for one, other in zip(ours, theirs, strict=True):
        assert abs(Decimal(str(one.pop("tax", 0))) - Decimal(str(other.pop("tax", 0)))) <= Decimal("0.01")
        assert one == other


def compare(bench):
    flat, mappings = flat_rows(), HERE / "clinic/mappings"
    cases = {
        "appointment (case, dates, optional key)": ((mappings / "appointment.liquid").read_text(), flat, False),
        "patient (split, date, nested list)": ((mappings / "patient.liquid").read_text(), flat, False),
        "invoice (capture, arithmetic, conditions)": (INVOICE, flat, False),
        "order (loop over nested JSON)": (ORDER, nested_rows(), False),
        "order, from JSON text on both sides": (ORDER, nested_rows(), True),
        "contact (`e164`, every number distinct)": (CONTACT, flat, False),
    }
    for name, case in cases.items():
        runs = [(compiled(*case), stock(*case)) for _ in range(bench.runs)]
        check_agreement(runs[0][0][1], runs[0][1][1])
        ours, theirs = (median(run[side][0] for run in runs) for side in (0, 1))
        yield (
            f"Template: {name}",
            f"{ours:,.0f} rows/s",
            f"python-liquid: {theirs:,.0f} rows/s",
            f"{ours / theirs:.0f} times as fast",
        )
