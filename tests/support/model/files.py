"""A loaded file, and what each of its rows asserts."""

from copy import deepcopy
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from tests.support.model.definitions import (
    DATASETS,
    ENTITY_FIELDS,
    PROVIDER_IDENTIFIERS,
    SOURCES,
    first_line,
    fixed_cells,
)

ACCEPTED, FILTERED, REJECTED = "accepted", "filtered", "rejected"
STANDING, REVERTED, CORRECTED = "standing", "reverted", "corrected"
IDENTIFIER_COLUMNS = {"visit": ("patient", "member", "email"), "patient": ("patient",), "contact": ("crm", "email")}
FIELD_COLUMNS = {
    "visit": {"first_name": "nickname", "middle_name": "nickname"},
    "patient": {"first_name": "first", "last_name": "last"},
    "contact": {"last_name": "last", "email": "email"},
}


class Position(NamedTuple):
    time: datetime
    file_date: datetime
    arrival: int
    line: int = 0
    mapping: int = 0
    element: int = 0


class Row(NamedTuple):
    """What one mapping made of one line, or of one element of it."""

    position: Position
    source: str
    mapping: str
    status: str
    key: str | None
    """None if it is unknown. For a row that describes an entity, the first identifier."""
    value: int | None
    record_type: str
    identifiers: tuple[str, ...]
    """Each as `type:value`."""
    fields: tuple[str | None, ...]
    """A value for each of ENTITY_FIELDS."""
    fixed_cells: dict[str, str]
    provider: tuple[str, ...] = ()
    """The identifiers in its `entity` field."""
    signed: str | None = None
    """The provider's last name."""

    def about_provider(self):
        """The row as a description of its provider."""
        fields = tuple(self.signed if name == "last_name" else None for name in ENTITY_FIELDS)
        return self._replace(identifiers=self.provider, fields=fields)

    @property
    def dataset(self):
        return DATASETS.get(self.mapping)

    @property
    def subject(self):
        return self.identifiers[0] if self.identifiers else None

    @property
    def content(self):
        """What must differ for the row to be a change. None for a tombstone."""
        if self.record_type == "deleted":
            return None
        return (self.value, self.subject, next(iter(self.provider), None)) if self.dataset else self.fields


@dataclass(eq=False)
class File:
    source: str
    name: str
    date: datetime | None
    arrival: int
    lines: list[dict]
    rows: dict[Position, Row] = field(default_factory=dict)
    """The rows that stand."""
    rejected: set[Position] = field(default_factory=set)
    """The rows that a replay would try."""
    state: str = STANDING
    is_forgotten: bool = False
    """Whether it was set aside while a dataset of its was made anew, and so cannot stand again."""

    @property
    def position(self):
        """A file with no date has that of its arrival, which is after all the dates that are drawn."""
        return Position(self.date or datetime.max, self.date or datetime.max, self.arrival)

    def numbered_lines(self):
        """Each line's position and cells."""
        for line, cells in enumerate(self.lines, first_line(self.source)):
            time = datetime.fromisoformat(cells["at"]) if SOURCES[self.source].is_timed else self.date
            yield self.position._replace(time=time, line=line), cells

    def map(self, fixes, kept_out, is_wanted=lambda _position: True):
        """Maps the wanted rows. One that is rejected now keeps what it asserted before."""
        for line, cells in self.numbered_lines():
            for number, mapping in enumerate(SOURCES[self.source].mappings):
                for element, own_cells in enumerate(cells["items"] if mapping == "item" else [cells]):
                    if is_wanted(position := line._replace(mapping=number, element=element)):
                        parent = cells["id"] if mapping == "item" else None
                        row = _row(position, self.source, mapping, own_cells, parent, fixes)
                        is_kept_out = mapping == "visit" and cells["id"] in kept_out
                        self._store(row._replace(status=FILTERED) if is_kept_out else row)

    def map_afresh(self, mapping, fixes, kept_out):
        """Maps one mapping's rows, keeping nothing of what they asserted before."""
        self.rows = {position: row for position, row in self.rows.items() if row.mapping != mapping}
        self.map(fixes, kept_out, lambda position: SOURCES[self.source].mappings[position.mapping] == mapping)

    def _store(self, row):
        if row.status == REJECTED:
            self.rejected.add(row.position)
            self.rows.setdefault(row.position, row)
        else:
            self.rejected.discard(row.position)
            self.rows[row.position] = row

    def fixed_lines(self, is_erased, names_erased):
        """The lines, edited so that the unfixed mappings make of them the rows that stand."""
        lines = deepcopy(self.lines)
        for position, row in self.rows.items():
            cells = lines[position.line - first_line(self.source)]
            cells = cells["items"][position.element] if row.mapping == "item" else cells
            is_skipped = row.status == FILTERED or is_erased(row)
            cells |= row.fixed_cells | {"skip": cells["skip"] + row.mapping * is_skipped}
            if names_erased(row):
                cells |= dict.fromkeys((*PROVIDER_IDENTIFIERS, "signed"), "")
        return lines


def _row(position, source, mapping, cells, parent, fixes):
    changed = fixed_cells(mapping, cells, fixes)
    cells = cells | changed
    identifiers = tuple(f"{name}:{cells[name]}" for name in IDENTIFIER_COLUMNS.get(mapping, ()) if cells[name])
    fields = tuple(cells.get(FIELD_COLUMNS.get(mapping, {}).get(name)) or None for name in ENTITY_FIELDS)
    if mapping not in DATASETS:
        status = ACCEPTED if identifiers and not cells["skip"] else FILTERED
        key = identifiers[0] if identifiers else None
        return Row(position, source, mapping, status, key, None, "updated", identifiers, fields, changed)
    key = (f"{parent}|{cells['id']}" if parent else cells["id"]) if cells["id"] else None
    record_type, value = cells.get("op") or "updated", int(cells["v"]) if cells["v"].isdigit() else None
    is_sound = key is not None and (value is not None or record_type == "deleted")
    status = FILTERED if cells["skip"] else ACCEPTED if is_sound else REJECTED
    provider = tuple(f"{name}:{cells[name]}" for name in PROVIDER_IDENTIFIERS if cells.get(name))
    row = Row(position, source, mapping, status, key, value, record_type, identifiers, fields, changed)
    return row._replace(provider=provider, signed=cells.get("signed") or None)
