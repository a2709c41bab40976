"""The two databases, DuckDB and Postgres, behind one `Warehouse` class."""
