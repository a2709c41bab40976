"""Regroups the stored entities when the rules that group them have changed: by an upgrade, or in `identity`."""

from rowcall.connectors.warehouse.base import Warehouse
from rowcall.connectors.warehouse.stores import identifier_graph, metadata
from rowcall.connectors.warehouse.stores.identifier_graph import ENTITY_TYPE
from rowcall.connectors.warehouse.stores.ledger import ledger_of
from rowcall.contracts.definitions.builtin import LEGAL_ENTITY, built_in
from rowcall.contracts.definitions.settings import Identity
from rowcall.contracts.digests import digest
from rowcall.contracts.reports import BatchReport
from rowcall.tasks.entities import entity_types
from rowcall.tasks.entities.regrouping import Regrouping, log_regrouping
from rowcall.tasks.entities.rules import judge_afresh


def follow_settings(warehouse: Warehouse, identity: Identity, salt: str, run_id: str) -> BatchReport | None:
    """Regroups every identifier if the rules have changed. Logs what that changed, if anything, and returns it."""
    wanted = digest([identity.limits, sorted(identity.blocked), identity.ranked_sources.get(ENTITY_TYPE)])
    stored = metadata.IDENTITY_DIGEST.find(warehouse)
    if wanted == stored:
        return None
    with warehouse.transaction():
        identifier_graph.save_settings_digest(warehouse, wanted)
        if stored is None:
            return None
        cause = "the upgrade" if stored == metadata.OF_FORMAT_1 else "the new `identity` settings"
        return log_regrouping(warehouse, _regroup_all(warehouse, identity, salt), cause, salt, run_id)


def _regroup_all(warehouse: Warehouse, identity: Identity, salt: str) -> Regrouping:
    ledger = ledger_of(warehouse, built_in(LEGAL_ENTITY))
    entity_types.refresh(ledger, identifier_graph.all_identifiers(warehouse)["primary_id"].drop_nulls())
    refused = identifier_graph.refused_ends(warehouse)
    return Regrouping.of(judge_afresh(ledger, identifier_graph.all_identifiers(warehouse), identity, salt), refused)
