"""Checks a schema itself, before it validates anything."""

from rowcall.contracts import limits
from rowcall.contracts.columns.values import dump_json
from rowcall.contracts.schemas import Schema
from rowcall.contracts.schemas.graph import IN_PLACE, REFERENCES, SchemaError, applied, children, walk
from rowcall.contracts.schemas.single_value import check_against_metaschema

DEPTH = 64
TOO_LARGE = (
    f"With its references written out, the schema passes {DEPTH} levels or {limits.DEFINITION_NODES:,} parts."
    " Simplify it."
)


def check_schema(root: Schema) -> None:
    """Raise SchemaError unless this is JSON Schema 2020-12 of bounded size, with local references and no loop."""
    check_against_metaschema(dump_json(root))
    _ReferenceCheck(root).size(root, 0)


class _ReferenceCheck:
    def __init__(self, root: Schema) -> None:
        self.root = root
        self.schema_ids = {id(part) for part in walk(root)}
        self.sizes: dict[int, int] = {}
        self.acyclic: set[int] = set()

    def size(self, schema: Schema, depth: int) -> int:
        """How many schemas a validation may visit. Recursion counts once, since the value's depth bounds it."""
        if isinstance(schema, dict) and id(schema) not in self.sizes and depth <= DEPTH:
            self.sizes[id(schema)] = 1
            self._check_acyclic(schema, ())
            self.sizes[id(schema)] += sum(self.size(part, depth + 1) for _, part in applied(self.root, schema))
            for _, stored in children(schema):
                self.size(stored, depth + 1)
        if depth > DEPTH or self.sizes.get(id(schema), 1) > limits.DEFINITION_NODES:
            raise SchemaError(TOO_LARGE)
        return self.sizes.get(id(schema), 1)

    def _check_acyclic(self, schema: Schema, trail: tuple[int, ...]) -> None:
        if not isinstance(schema, dict) or id(schema) in self.acyclic:
            return
        if id(schema) in trail:
            raise SchemaError("The schema's references go round in a circle; remove one.")
        if len(trail) > DEPTH:
            raise SchemaError(TOO_LARGE)
        self._check_part(schema)
        for keyword, part in applied(self.root, schema):
            if keyword in IN_PLACE:
                self._check_acyclic(part, (*trail, id(schema)))
        self.acyclic.add(id(schema))

    def _check_part(self, schema: Schema) -> None:
        if id(schema) not in self.schema_ids:
            raise SchemaError("A reference leads to something that is not in a schema's place. Move it under `$defs`.")
        if schema is not self.root and {"$id", "$schema"} & schema.keys():
            raise SchemaError("Only a whole schema may have `$id` or `$schema`. Remove it, or give that part a file.")
        if not all(schema.get(keyword, "#").startswith("#") for keyword in REFERENCES):
            raise SchemaError("This schema may refer only to its own parts, as in `#/$defs/name`.")
