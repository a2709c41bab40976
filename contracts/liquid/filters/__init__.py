"""Every filter by name. To add one, put its `Filter` in the `FILTERS` of one of these modules."""

from rowcall.contracts.liquid.filters import arithmetic, arrays, custom, text
from rowcall.contracts.liquid.filters.spec import Filter

FILTERS: dict[str, Filter] = text.FILTERS | arrays.FILTERS | arithmetic.FILTERS | custom.FILTERS
