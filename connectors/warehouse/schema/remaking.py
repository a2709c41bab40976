"""Makes a dataset's tables anew, for a change that its stored records cannot follow."""

from collections.abc import Sequence

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import erasures, ledger, metadata, registry
from rowcall.connectors.warehouse.stores.records import store_of
from rowcall.contracts.datasets.evolution import Evolution, is_written_alike
from rowcall.contracts.datasets.read_contracts import ReadContract
from rowcall.contracts.definitions.model import Mistake, Mistakes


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


def clear(warehouse: Warehouse, change: Evolution) -> None:
    """Deletes what is left of a dataset's records once its own tables are dropped."""
    ledger.forget(warehouse, change.before)
    store = store_of(warehouse, change.before)
    for table in (store.live, store.past) if change.before.storage == "records" else ():
        warehouse.execute(table.delete().where(*store.own(table)))
