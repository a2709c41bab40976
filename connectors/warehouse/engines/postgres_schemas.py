"""Chooses and creates the three schemas of a Postgres warehouse, and checks that they are nobody else's."""

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.engines.postgres_session import Session
from rowcall.connectors.warehouse.schema.postgres_views import VIEW_MARK, unusable
from rowcall.connectors.warehouse.stores import metadata
from rowcall.connectors.warehouse.tables import ANALYTICS, META, SCHEMA
from rowcall.contracts.definitions.settings import Schemas
from rowcall.contracts.errors import UsageError

# The search path without Rowcall's other schemas. A role named like one would otherwise get the live tables put there.
_SEARCH_PATH = "SELECT name FROM unnest(current_schemas(false)) AS name WHERE name <> ALL (%(others)s)"
_SET_PATH = """
    SELECT set_config('search_path', string_agg(quote_ident(name), ','), false) FROM unnest(%(path)s::text[]) AS name
"""
_STATE = """
    SELECT has_schema_privilege(n.oid, 'USAGE') AND has_schema_privilege(n.oid, 'CREATE'),
        count(c.oid), count(*) FILTER (WHERE starts_with(obj_description(c.oid, 'pg_class'), %(mark)s))
    FROM pg_namespace n LEFT JOIN pg_class c ON relnamespace = n.oid WHERE nspname = %(name)s GROUP BY n.oid
"""


def choose(session: Session, named: Schemas) -> dict[str, str]:
    """Return each schema's name by its key in `schemas`, and put the live schema first on the search path."""
    others = [SCHEMA, ANALYTICS, named.internal, named.analytics]
    path = [name for (name,) in session.rows(_SEARCH_PATH, others=others)]
    live = named.live or next(iter(path), "public")
    session.rows(_SET_PATH, path=[live, *path])
    return {"live": live, "internal": named.internal, "analytics": named.analytics}


def claim(warehouse: Warehouse, session: Session) -> None:
    """For a new warehouse: make the schemas that are missing, and refuse those that are someone else's."""
    ((may_create,),) = session.rows("SELECT has_database_privilege(current_database(), 'CREATE')")
    for key, name in warehouse.schemas.items():
        if not (state := session.rows(_STATE, name=name, mark=VIEW_MARK)):
            if not may_create:
                raise unusable(key, name, "does not exist, and this role may not create it. Have it made")
            warehouse.execute(f"CREATE SCHEMA {warehouse.name(name)}")
            continue
        ((is_allowed, relations, rowcalls_views),) = state
        if not is_allowed:
            raise unusable(key, name, "does not let this role use it and create in it. Grant both")
        if key == "internal" and relations:
            raise unusable(key, name, "holds tables that Rowcall did not make. Move them")
        if key == "analytics" and rowcalls_views:
            raise unusable(key, name, "holds the views of another warehouse. Drop them if that one is gone")


def check_unchanged(warehouse: Warehouse, session: Session) -> None:
    """Refuse settings that abandon a schema in use, since its old views would keep showing newly restricted values."""
    schemas = warehouse.schemas
    if not warehouse.has_table(META):
        return
    # A warehouse in storage format 1 did not record its schemas, and always used the default names.
    usual = {"analytics": ANALYTICS} if metadata.APPLIED_DIGEST.find(warehouse) else {}
    used = metadata.POSTGRES_SCHEMAS.read(warehouse) or usual
    for key, name in used.items():
        if name != schemas[key] and session.rows(_STATE, name=name, mark=VIEW_MARK):
            message = (
                f"The warehouse in `{schemas['internal']}` has `{name}` as its `{key}` schema, not `{schemas[key]}`."
                " Name that one under `schemas` in rowcall.yaml, or rename it in Postgres. A second warehouse needs"
                " its own `internal` schema too."
            )
            raise UsageError.of("schema_unusable", message)
