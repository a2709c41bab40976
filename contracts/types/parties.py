"""The field type `entity`. Its template writes MDM input, which `tasks/parties.py` reads; what is stored is an id."""

from rowcall.contracts.types import texts
from rowcall.contracts.types.base import FieldType

EXAMPLE = '{"identifiers": [{"uri": …, "type": …, "value": …}]}'
ENTITY = FieldType(texts.UUID.convert, "an entity's id", frozenset({"identified_by"}))
