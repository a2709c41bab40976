"""The field types. To add one, write its `FieldType` and list it here."""

from rowcall.contracts.types import moments, numbers, parties, texts
from rowcall.contracts.types.base import FieldType

TYPES: dict[str, FieldType] = {
    "string": texts.STRING,
    "email": texts.EMAIL,
    "enum": texts.ENUM,
    "int": numbers.INT,
    "long": numbers.LONG,
    "decimal": numbers.DECIMAL,
    "double": numbers.DOUBLE,
    "boolean": texts.BOOLEAN,
    "date": moments.DATE,
    "time": moments.TIME,
    "timestamp": moments.TIMESTAMP,
    "uuid": texts.UUID,
    "json": texts.JSON,
    "entity": parties.ENTITY,
}
NUMBERS = ("int", "long", "decimal", "double")
NOT_IN_KEYS = ("json", "double", "entity")
