"""Every filter: its meaning for one value, and its Polars form where it has one."""

from rowcall.contracts.liquid.filters import arithmetic, arrays, custom, text
from rowcall.contracts.liquid.filters.spec import Filter

FILTERS: dict[str, Filter] = text.FILTERS | arrays.FILTERS | arithmetic.FILTERS | custom.FILTERS
