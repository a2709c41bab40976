"""What a schema must get right before it validates anything."""

from rowcall.contracts import limits
from rowcall.contracts.schemas import Schema
from rowcall.contracts.schemas.graph import IN_PLACE, REFERENCES, SchemaError, applied, children, walk
from rowcall.contracts.schemas.single import check_form

DEPTH = 64
TOO_LARGE = (
    f"With its references written out, the schema passes {DEPTH} levels or {limits.DEFINITION_NODES:,} parts."
    " Simplify it."
)


def check_schema(root: Schema) -> None:
    """Raises `SchemaError`."""
    check_form(root)
    _Survey(root).size(root, 0)


class _Survey:
    def __init__(self, root: Schema) -> None:
        self.root = root
        self.formed = {id(each) for each in walk(root)}
        self.sizes: dict[int, int] = {}
        self.ending: set[int] = set()

    def size(self, schema: Schema, depth: int) -> int:
        """How many schemas a validation may visit. Recursion counts once, since the value's depth bounds it."""
        if isinstance(schema, dict) and id(schema) not in self.sizes and depth <= DEPTH:
            self.sizes[id(schema)] = 1
            self._check_ends(schema, ())
            self.sizes[id(schema)] += sum(self.size(each, depth + 1) for _, each in applied(self.root, schema))
            for _, stored in children(schema):
                self.size(stored, depth + 1)
        if depth > DEPTH or self.sizes.get(id(schema), 1) > limits.DEFINITION_NODES:
            raise SchemaError(TOO_LARGE)
        return self.sizes.get(id(schema), 1)

    def _check_ends(self, schema: Schema, trail: tuple[int, ...]) -> None:
        if not isinstance(schema, dict) or id(schema) in self.ending:
            return
        if id(schema) in trail:
            raise SchemaError("The schema's references go round in a circle; remove one.")
        if len(trail) > DEPTH:
            raise SchemaError(TOO_LARGE)
        self._check_part(schema)
        for keyword, each in applied(self.root, schema):
            if keyword in IN_PLACE:
                self._check_ends(each, (*trail, id(schema)))
        self.ending.add(id(schema))

    def _check_part(self, schema: Schema) -> None:
        if id(schema) not in self.formed:
            raise SchemaError("A reference leads to something that is not in a schema's place. Move it under `$defs`.")
        if schema is not self.root and {"$id", "$schema"} & schema.keys():
            raise SchemaError("Only a whole schema may have `$id` or `$schema`. Remove it, or give that part a file.")
        if not all(schema.get(keyword, "#").startswith("#") for keyword in REFERENCES):
            raise SchemaError("This schema may refer only to its own parts, as in `#/$defs/name`.")
