"""The single values that the warehouse keeps about itself. This file declares every one, with its type."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, TypeVar

import sqlalchemy as sa

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.tables import META

Value = TypeVar("Value")


@dataclass(frozen=True)
class Entry(Generic[Value]):
    """One value, stored as text under its name."""

    name: str
    parse: Callable[[str], Value]
    default: str | None = None
    """What is parsed where nothing is stored."""
    dump: Callable[[Value], str] = str

    def of(self, subject: str) -> "Entry[Value]":
        """The entry for one dataset, webhook or interface."""
        return Entry(f"{self.name} {subject}", self.parse, self.default, self.dump)

    def find(self, warehouse: Warehouse) -> Value | None:
        text = _stored(warehouse).get(self.name, self.default)
        return None if text is None else self.parse(text)

    def read(self, warehouse: Warehouse) -> Value:
        """For an entry that has a default, or that every warehouse stores."""
        stored = _stored(warehouse)
        return self.parse(stored[self.name] if self.default is None else stored.get(self.name, self.default))

    def read_each(self, warehouse: Warehouse) -> dict[str, Value]:
        """The values that were stored through `of`, by subject."""
        prefix, stored = self.name + " ", sorted(_stored(warehouse).items())
        return {name.removeprefix(prefix): self.parse(text) for name, text in stored if name.startswith(prefix)}

    def write(self, warehouse: Warehouse, value: Value) -> None:
        text, stored = self.dump(value), _stored(warehouse)
        if self.name not in stored:
            warehouse.execute(META.insert().values(name=self.name, value=text))
        elif text != stored[self.name]:
            warehouse.execute(META.update().where(META.c.name == self.name).values(value=text))
        _stored(warehouse)[self.name] = text

    def remove(self, warehouse: Warehouse) -> None:
        if self.name in _stored(warehouse):
            warehouse.execute(META.delete().where(META.c.name == self.name))
            del _stored(warehouse)[self.name]


def _json(name: str, default: str) -> Entry[Any]:
    return Entry(name, json.loads, default, json.dumps)


FORMAT = Entry("format_version", int)
ID, HASH_SALT = Entry("warehouse_id", str), Entry("salt", str)
POSTGRES_SCHEMAS = _json("schemas", "{}")
# The copies that led to this warehouse, oldest first: each one's batch id, and the number of its source's last change.
COPIES = _json("copies", "[]")

# What the definitions were when they were last applied.
APPLIED_DIGEST = Entry("applied definitions", str)
IDENTITY_DIGEST = Entry("identity settings", str)
OF_FORMAT_1 = "format 1"
"""What `IDENTITY_DIGEST` holds from the upgrade until the entities are regrouped."""
PREFERRED_SOURCES = _json("preferred sources", "{}")
VIEW_DIGESTS = _json("digests of views", "{}")
FORMER_NAMES = _json("former names", "{}")

# The last numbers given out, which deleted rows must not free.
LAST_REJECTION, LAST_CHANGE = Entry("last rejection", int, "0"), Entry("last change", int, "0")
LAST_IDENTIFIER, LAST_PRIMARY_ID = Entry("last identifier", int, "0"), Entry("last lead", int, "0")
LAST_RULE, LAST_RULE_SET = Entry("last rule", int, "0"), Entry("last set of rules", int, "0")
# With its time of arrival. A load takes a revision's number before the turn in which it stores that revision.
LAST_REVISION = _json("last revision", "null")

ENTITIES_QUEUED_TO = Entry("entities queued to", int)
LAST_FORMAT_1_REVISION = Entry("last revision of format 1", int, "0")
LAST_ANNOUNCED_BATCH = Entry("last announced batch", int, "0")
UNANNOUNCED_BATCHES = _json("earlier batches left to their runs to announce", "[]")
LAST_OPEN_IDENTIFIER = Entry("last identifier whose country is not known", int, "0")
LONG_VALUES = _json("bytes of long values, and of the widest row", "[0, 0]")
SCRUB_STATE = Entry("scrub", str)
ERASED_FIELD_SETS, ERASED_KEY_FIELDS = _json("erased shapes", "{}"), _json("erased keys", "{}")
ERASED_SOURCE_URIS, ERASED_SOURCE_MAPPINGS = _json("uris at erasures", "{}"), _json("mappings at erasures", "{}")

# One for each dataset, webhook or interface.
LAST_CONTENT = Entry("last content", int, "0")
LEDGER_TRIMMED_TO = Entry("ledger trimmed to", datetime.fromisoformat)
PRUNED_TO_BATCH, PRUNED_TO_TIME = Entry("whole from batch", int), Entry("whole from time", datetime.fromisoformat)
WEBHOOK_FAILURE, GONE_WEBHOOK = _json("webhook", "null"), Entry("gone webhook", str)
APPROVAL, REFRESHED_INTERFACE = Entry("approved interface", str), Entry("refreshed interface", str)


def _stored(warehouse: Warehouse) -> dict[str, str]:
    """Read once for each turn: a writer holds the lock, and a reader sees one commit."""
    if warehouse.facts is None:
        warehouse.facts = dict(warehouse.frame(sa.select(META)).iter_rows())
    return warehouse.facts
