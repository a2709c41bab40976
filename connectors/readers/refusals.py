"""How a reader refuses a whole file: `raise refusal(code, message)`."""

from rowcall.contracts import limits
from rowcall.contracts.errors import FileRefusedError

refusal = FileRefusedError.of


def check_width(count: int) -> None:
    if count > limits.COLUMNS:
        raise refusal("too_many_columns", f"The file has {count:,} columns; the limit is {limits.COLUMNS:,}.")
