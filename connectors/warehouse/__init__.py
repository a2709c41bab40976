"""The warehouse: the database, DuckDB or Postgres, that holds all that Rowcall has loaded and logged."""

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import sqlalchemy as sa

from rowcall.connectors import PRIVATE_FOLDER
from rowcall.connectors.warehouse.base import Access, Warehouse
from rowcall.connectors.warehouse.engines import duck
from rowcall.connectors.warehouse.schema import formats
from rowcall.contracts.definitions.settings import Settings, from_environment
from rowcall.contracts.errors import UsageError


@contextmanager
def open_warehouse(root: Path, settings: Settings, access: Access) -> Iterator[Warehouse]:
    """Connect to the workspace's warehouse. A writer waits for other writers, and creates or upgrades the tables.

    A reader of a warehouse that does not exist yet gets an empty one.
    """
    with _connect(root, settings, access) as warehouse:
        if access is Access.READ and not formats.is_current(warehouse):
            with duck.connect(None, Access.WRITE) as empty:
                formats.bring_up_to_date(empty)
                yield empty
        elif access is Access.REHEARSE:
            with warehouse.transaction(keep=False):
                formats.bring_up_to_date(warehouse)
                yield warehouse
        else:
            formats.bring_up_to_date(warehouse)
            yield warehouse


def _connect(root: Path, settings: Settings, access: Access) -> AbstractContextManager[Warehouse]:
    default = f"duckdb:///{PRIVATE_FOLDER}/warehouse.duckdb"
    text = from_environment(os.environ.get("ROWCALL_WAREHOUSE") or settings.warehouse or default)
    # libpq reads the URL itself, but knows no driver's name, as in postgresql+psycopg://.
    if scheme := re.match(r"postgres(ql)?(\+\w+)?://", text):
        from rowcall.connectors.warehouse.engines import postgres

        return postgres.connect(f"postgresql://{text[scheme.end() :]}", access, settings)
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("unknown")
    if url.get_backend_name() == "duckdb" and url.database and url.database != ":memory:" and not url.host:
        return duck.connect(root / Path(url.database).expanduser(), access, settings.wait_for_run)
    message = "`warehouse` must be a URL such as duckdb:///warehouse.duckdb or postgresql://user@host/database."
    raise UsageError.of("invalid_warehouse", message)
