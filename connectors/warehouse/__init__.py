"""The warehouse: the database, DuckDB or Postgres, that holds all that Rowcall has loaded and logged."""

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import sqlalchemy as sa

from rowcall.connectors import PRIVATE_FOLDER
from rowcall.connectors.warehouse.base import Access, Sharing, Warehouse
from rowcall.connectors.warehouse.engines import duck
from rowcall.connectors.warehouse.schema import formats
from rowcall.connectors.warehouse.stores import long_values
from rowcall.contracts.definitions.settings import Settings, from_environment
from rowcall.contracts.errors import UsageError

Address = Path | str
"""Where a warehouse is: a DuckDB file, or a Postgres URL, which may hold a password."""


@contextmanager
def open_warehouse(
    root: Path, settings: Settings, access: Access, sharing: Sharing | None = None
) -> Iterator[Warehouse]:
    """Connect to the workspace's warehouse. A writer waits for other writers, and creates or upgrades the tables.

    A reader of a warehouse that does not exist yet gets an empty one.
    """
    with connect(own_address(root, settings), access, settings, sharing) as warehouse:
        if access is Access.READ and not formats.is_current(warehouse):
            with duck.connect(None, Access.WRITE) as empty:
                formats.bring_up_to_date(empty)
                yield empty
        elif access is Access.REHEARSE:
            with warehouse.transaction(keep=False):
                formats.bring_up_to_date(warehouse)
                long_values.make_room(warehouse, warehouse)
                yield warehouse
        else:
            formats.bring_up_to_date(warehouse)
            long_values.make_room(warehouse, warehouse)
            yield warehouse


def own_address(root: Path, settings: Settings) -> Address:
    default = f"duckdb:///{PRIVATE_FOLDER}/warehouse.duckdb"
    return address_of(root, os.environ.get("ROWCALL_WAREHOUSE") or settings.warehouse or default, "warehouse")


def address_of(root: Path, given: str, option: str) -> Address:
    """Read a warehouse's URL, filling in each `${NAME}`. `option` is the setting or flag that gave it."""
    text = from_environment(given)
    # libpq reads the URL itself, but knows no driver's name, as in postgresql+psycopg://.
    if scheme := re.match(r"postgres(ql)?(\+\w+)?://", text):
        # libpq would take the end of such a password for a host or a port, and quote it in its error.
        if re.match(r"[^:/@]*:[^?]*[/@][^?]*@", rest := text[scheme.end() :]):
            message = (
                f"In `{option}`, write a password's or a name's @ as %40 and its / as %2F, or give it as `${{NAME}}`."
            )
            raise UsageError.of("invalid_warehouse", message)
        return f"postgresql://{rest}"
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("unknown")
    if url.get_backend_name() == "duckdb" and url.database and url.database != ":memory:" and not url.host:
        return root / Path(url.database).expanduser()
    message = f"`{option}` must be a URL such as duckdb:///warehouse.duckdb or postgresql://user@host/database."
    raise UsageError.of("invalid_warehouse", message)


def connect(
    address: Address, access: Access, settings: Settings, sharing: Sharing | None = None
) -> AbstractContextManager[Warehouse]:
    """Connect to a database as it is, without creating or upgrading Rowcall's tables."""
    if isinstance(address, Path):
        return duck.connect(address, access, settings.wait_for_run)
    from rowcall.connectors.warehouse.engines import postgres

    return postgres.connect(address, access, settings, sharing)
