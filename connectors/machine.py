"""The cores and memory that this process may use. Polars and DuckDB find them out, in a container too."""

from functools import cache

import duckdb
import polars as pl

# What a load takes on `_BASE_THREADS` threads, and what each further one adds while it maps a block.
_BASE_THREADS, _BASE_BYTES, _BYTES_PER_THREAD = 2, 2 * 2**30, 384 * 2**20


def usable_threads() -> int:
    """How many blocks to map at once: one for each core, as far as the memory goes."""
    cores = pl.thread_pool_size()
    if cores <= _BASE_THREADS:
        return cores
    return min(cores, _BASE_THREADS + max(usable_memory() - _BASE_BYTES, 0) // _BYTES_PER_THREAD)


def has_room_for(size: int) -> bool:
    """Whether a load may take this many bytes."""
    return size <= _BASE_BYTES or size <= usable_memory()


@cache
def usable_memory() -> int:
    """In bytes: four fifths of what the machine or the container has, which is DuckDB's default limit."""
    with duckdb.connect() as connection:
        return int(connection.sql("SELECT parse_formatted_bytes(current_setting('memory_limit'))").fetchall()[0][0])
