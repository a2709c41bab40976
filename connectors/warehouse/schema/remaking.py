"""Makes a dataset's tables anew, for a change that its stored records cannot follow."""

from collections.abc import Sequence

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.schema.postgres_dependents import catalog_rows, regclass
from rowcall.connectors.warehouse.stores import erasures, ledger, metadata, registry
from rowcall.connectors.warehouse.stores.records import store_of
from rowcall.contracts.datasets.evolution import Evolution, is_written_alike
from rowcall.contracts.datasets.read_contracts import ReadContract
from rowcall.contracts.definitions.model import Mistake, Mistakes

_ATTACHED = """
    SELECT format('foreign key %I of %s', conname, conrelid::regclass) AS name FROM pg_constraint
        WHERE contype = 'f' AND {table} IN (conrelid, confrelid)
    UNION ALL SELECT format('policy %I', polname) FROM pg_policy WHERE polrelid = {table}
    UNION ALL SELECT 'row-level security' FROM pg_class WHERE oid = {table} AND relrowsecurity
    UNION ALL SELECT format('trigger %I', tgname) FROM pg_trigger WHERE tgrelid = {table} AND NOT tgisinternal
"""
_GRANTS = """
    SELECT name, format('GRANT %s%s ON %s TO %s%s', privilege_type, ' (' || quote_ident(name) || ')', {table},
        CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
        CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) AS statement
    FROM (SELECT relacl AS acl, NULL AS name FROM pg_class WHERE oid = {table}
        UNION ALL SELECT attacl, attname::text FROM pg_attribute WHERE attrelid = {table}) AS lists, aclexplode(acl)
"""


def is_needed(change: Evolution) -> bool:
    """Whether a reload must make the tables anew. A wrong `schema_version` alone is a mistake to mend."""
    return any(refusal.path != ("schema_version",) for refusal in change.refusals)


def obstacles(warehouse: Warehouse, change: Evolution, contracts: Sequence[ReadContract]) -> Mistakes:
    """What must be settled before a reload may make the tables anew."""
    name = change.after.id
    yield from (refusal for refusal in change.refusals if refusal.path == ("schema_version",))
    if any(not contract.is_withdrawn for contract in contracts):
        datasets = registry.registered(warehouse).values()
        children = [child.id for child in datasets if any(link.dataset == name for link in child.relations)]
        message = (
            f"The read contract of `{name}` promises its readers the present shape. Tell them, and then run `rowcall"
            f" unpublish {name}`, `rowcall reload {name}` and `rowcall publish {name}`."
        )
        if children:
            message += (
                f" First take it out of `relations` in {', '.join(children)}, and afterwards put it back with the new"
                " version and key."
            )
        yield Mistake((), "dataset_in_use", message)
    known_by, former_names = (
        erasures.read(warehouse).fields_of(name),
        metadata.FORMER_NAMES.read(warehouse).get(name, {}),
    )
    alike = [old for old, new in change.kept if is_written_alike(old, new)]
    for old in (old for old in change.before.fields if old not in alike):
        if not known_by.isdisjoint([old.name, *former_names.get(old.name, ())]):
            message = (
                f"The rows of erased subjects are known by `{old.name}`, and would come back without it. Keep that"
                " field with its type, and add the new one beside it."
            )
            yield Mistake(("fields",), "field_in_use", message)


def attachments(warehouse: Warehouse, change: Evolution) -> Mistakes:
    """What users have attached to a Postgres table, and would be lost with it or keep it from being dropped."""
    table = _postgres_table(warehouse, change)
    if table and (rows := catalog_rows(warehouse, _ATTACHED.format(table=table), "name")):
        names = ", ".join(row["name"] for row in rows)
        message = f"The table `{change.after.id}` must be made anew, and has your own {names}."
        yield Mistake((), "dataset_in_use", f"{message} Take that off, and put it back afterwards.")


def grants(warehouse: Warehouse, change: Evolution) -> list[str]:
    """The statements that give a Postgres table's grants to the one that replaces it."""
    if not (table := _postgres_table(warehouse, change)) or change.after.storage != "table":
        return []
    columns = [None, *store_of(warehouse, change.after).live.c.keys()]
    rows = catalog_rows(warehouse, _GRANTS.format(table=table), "name", "statement")
    return [row["statement"] for row in rows if row["name"] in columns]


def _postgres_table(warehouse: Warehouse, change: Evolution) -> str | None:
    is_own = warehouse.serves_analysts and change.before.storage == "table"
    return regclass(warehouse, store_of(warehouse, change.before).live) if is_own else None


def clear(warehouse: Warehouse, change: Evolution) -> None:
    """Deletes what is left of a dataset's records once its own tables are dropped."""
    ledger.forget(warehouse, change.before)
    store = store_of(warehouse, change.before)
    for table in (store.live, store.past) if change.before.storage == "records" else ():
        warehouse.execute(table.delete().where(*store.own(table)))
