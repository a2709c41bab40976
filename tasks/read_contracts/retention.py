"""What erasure needs of holds and pruning, until it calls their stores."""

import sqlalchemy as sa

from rowcall.connectors.warehouse.schema.tables import CONTENTS
from rowcall.connectors.warehouse.stores.holds import held
from rowcall.connectors.warehouse.stores.records import RecordStore

__all__ = ["drop_unused_contents", "held"]


def drop_unused_contents(documents: RecordStore) -> None:
    tables = (documents.live, documents.past)
    unused = (~sa.exists().where(table.c.content_digest == CONTENTS.c.digest) for table in tables)
    documents.warehouse.execute(CONTENTS.delete().where(*unused))
