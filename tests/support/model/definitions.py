"""The workspace under test: its definitions, the fixes that they go through, and the text of its files."""

import json
from typing import NamedTuple

from tests.support.space import custom


class Source(NamedTuple):
    path: str
    mappings: tuple[str, ...]
    mode: str = "changes"
    is_timed: bool = False
    """Whether each row has its time in the column `at`."""
    marker: str | None = None
    """For a snapshot in parts, the file that says that it is complete."""

    @property
    def is_dated(self):
        return "{date" in self.path


SOURCES = {
    "full": Source("inbox/full_{date}.csv", ("patient", "visit"), "snapshot"),
    "timed": Source("inbox/timed_{date}.csv", ("patient", "visit"), "snapshot", is_timed=True),
    # At six o'clock, which no other file or row has, so that it never matters when a snapshot was complete.
    "parts": Source(
        "inbox/{date:%Y-%m-%d_%H}/part_*.csv",
        ("patient", "visit"),
        "snapshot",
        marker="inbox/{date:%Y-%m-%d_%H}/_SUCCESS",
    ),
    "changes": Source("inbox/changes_{date}.csv", ("patient", "visit")),
    "events": Source("inbox/events_*.csv", ("visit", "patient"), is_timed=True),
    "crm": Source("inbox/crm_{date}.csv", ("contact",)),
    "orders": Source("inbox/orders_{date}.jsonl", ("order", "item"), is_timed=True),
}
DATASETS = {"visit": "visits", "order": "orders", "item": "items"}
"""The dataset of each mapping. The other mappings describe entities."""
ENTITY_FIELDS = ("first_name", "middle_name", "last_name", "email")
PROVIDER_IDENTIFIERS = ("doctor", "licence")
DESCRIBING = [name for name, source in SOURCES.items() if "order" not in source.mappings]
"""The sources whose rows give entities fields."""
# No mapping reads this column. It makes a file long enough to span small blocks.
PADDING = {"padding": "." * 400}


class Fixes(NamedTuple):
    """The edits that are made to the mappings."""

    scales_values: bool = False
    upcases_keys: bool = False
    drops_member: bool = False
    drops_email: bool = False
    drops_last_name: bool = False
    filters_sevens: bool = False
    reads_x: bool = False
    """Without it, the value `x` rejects its row."""
    reads_ref: bool = False
    """Without it, a row whose id is in `ref` is rejected with its key unknown."""
    moves_orders: bool = False
    """Gives the orders the other kind of storage, which needs a reload."""


def fixed_cells(mapping, cells, fixes):
    """The cells to change so that the unfixed mapping makes of a row what the fixed one does."""
    changed = {}
    if mapping in DATASETS and cells["v"]:
        changed["v"] = cells["v"].replace("x", "9" if fixes.reads_x else "x") + "00" * fixes.scales_values
    if mapping in ("visit", "item"):
        key = cells["id"] or cells["ref"] * fixes.reads_ref
        changed["id"] = key.upper() if fixes.upcases_keys else key
    if mapping == "visit" and fixes.drops_member:
        changed["member"] = ""
    if mapping == "visit" and fixes.drops_email:
        changed["email"] = ""
    if mapping == "patient" and fixes.drops_last_name:
        changed["last"] = ""
    if mapping in ("patient", "visit", "item") and fixes.filters_sevens and cells["v"] == "7":
        changed["skip"] = mapping
    return changed


def declare(space, fixes, storage, webhook_url=None, prefer=None):
    space.settings(identity={"prefer": prefer or {}})
    _declare_datasets(space, fixes, storage, webhook_url)
    _declare_record_mappings(space, fixes)
    _declare_entity_mappings(space, fixes)
    for name, source in SOURCES.items():
        timing = {"occurred_at": "at"} if source.is_timed else {}
        options = {"mode": source.mode, "max_deleted": "100%", "archive": "archive", **timing}
        options |= {"parts": {"complete_when": source.marker}} if source.marker else {}
        space.source(*source.mappings, name=name, path=source.path, **options)


def _declare_datasets(space, fixes, storage, webhook_url):
    csv = {"type": "csv", "columns": ["natural_key", "v", "legal_entity_id"]}
    webhooks = [{"type": "webhook", "url": webhook_url, "batch_size": 100}] if webhook_url else []
    space.write("datasets/legal_entities.yaml", {"adapters": webhooks})
    options = {"storage": storage, "record_types": ["updated", "fee.updated", "deleted"], "adapters": [csv, *webhooks]}
    with_provider = {"adapters": [csv | {"columns": [*csv["columns"], "provider"]}, *webhooks]}
    space.dataset("visits", {"id": "string", "v": "int", "provider": "entity"}, **options | with_provider)
    moved = {"storage": {"table": "records", "records": "table"}[storage]} if fixes.moves_orders else {}
    space.dataset("orders", {"id": "string", "v": "int"}, **options | moved)
    space.dataset("items", {"order_id": "string", "id": "string", "v": "int"}, ("order_id", "id"), **options)


def _declare_record_mappings(space, fixes):
    def key(row):
        return (
            "{{ " + f"{row}.id" + f" | default: {row}.ref" * fixes.reads_ref + " | upcase" * fixes.upcases_keys + " }}"
        )

    def value(row):
        return "{{ " + f"{row}.v" + ' | replace: "x", "9"' * fixes.reads_x + " }}" + "00" * fixes.scales_values

    types = ["patient", *["member"] * (not fixes.drops_member), *["email"] * (not fixes.drops_email)]
    identifiers = [{"uri": "u", "type": name, "value": _cell(name)} for name in types]
    subject = {"first_name": _cell("nickname"), "middle_name": _cell("nickname"), "identifiers": identifiers}
    listed = [{"uri": "u", "type": name, "value": _cell(name)} for name in PROVIDER_IDENTIFIERS]
    space.mapping(
        "visit",
        "visits",
        {"id": key("msg"), "v": value("msg"), "provider": {"identifiers": listed, "last_name": _cell("signed")}},
        record_type=_cell("op"),
        filter_template=_filter("visit", "msg", fixes.filters_sevens),
        mdm_input_config=custom(json.dumps(subject, indent=1), required=False),
    )
    order = {"id": _cell("id"), "v": value("msg")}
    space.mapping("order", "orders", order, record_type=_cell("op"), filter_template=_filter("order", "msg"))
    space.mapping(
        "item",
        "items",
        {"order_id": _cell("id"), "id": key("item"), "v": value("item")},
        for_each="/items",
        parent_key=["order_id"],
        filter_template=_filter("item", "item", fixes.filters_sevens),
    )


def _declare_entity_mappings(space, fixes):
    def template(*types, **fields):
        identifications = [{"uri": "u", "id_type": name, "id_number": _cell(name)} for name in types]
        cells = {field: _cell(column) for field, column in fields.items()}
        return json.dumps({"legal_entity_type": "individual", **cells, "identifications": identifications}, indent=1)

    patient = template("patient", first_name="first", **{} if fixes.drops_last_name else {"last_name": "last"})
    is_skipped = _filter("patient", "msg", fixes.filters_sevens) + '{% if msg.patient == "" %}nobody{% endif %}'
    space.mapping("patient", "legal_entity", patient, filter_template=is_skipped)
    contact = template("crm", "email", last_name="last", email="email")
    space.mapping("contact", "legal_entity", contact, filter_template=_filter("contact", "msg"))


def _cell(column):
    return "{{ msg['" + column + "'] }}"


def _filter(mapping, row, filters_sevens=False):
    """Skips a row whose `skip` cell names the mapping."""
    return "{% if " + f'{row}.skip contains "{mapping}"' + f' or {row}.v == "7"' * filters_sevens + " %}skip{% endif %}"


def path_of(pattern, date):
    return pattern.replace("{date}", "{date:%Y-%m-%d}").format(date=date)


def first_line(source):
    return 1 if SOURCES[source].path.endswith(".jsonl") else 2


def file_text(name, lines):
    lines = [cells | PADDING for cells in lines]
    if name.endswith(".jsonl"):
        return "".join(json.dumps(cells) + "\n" for cells in lines)
    return "".join(",".join(cells) + "\n" for cells in [lines[0], *(cells.values() for cells in lines)])
