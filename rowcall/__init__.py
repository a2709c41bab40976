"""Contract-driven batch ETL in which every row read ends in one named outcome."""

from rowcall.contracts.errors import DefinitionError, Problem, RowcallError, UsageError, WarehouseError
from rowcall.workspace import Workspace

__all__ = ["DefinitionError", "Problem", "RowcallError", "UsageError", "WarehouseError", "Workspace"]
