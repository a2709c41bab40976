"""The errors that Rowcall raises on purpose. None of them carries a cell's value."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from difflib import get_close_matches
from typing import Any, Self


@dataclass(frozen=True)
class Problem:
    """One error or warning as it is shown to the user: a code, a message, and where it is."""

    code: str
    message: str
    pointer: str | None = None
    file: str | None = None
    line: int | None = None
    details: dict[str, Any] | None = field(default=None, compare=False)

    def as_dict(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None or key == "pointer"}

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        where = " ".join(part for part in (place, self.pointer) if part)
        return f"{where}: {self.message}" if where else self.message


class RowcallError(Exception):
    """The command could not do its job."""

    exit_code = 1

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    @classmethod
    def of(cls, code: str, message: str) -> Self:
        return cls(Problem(code, message))

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class UsageError(RowcallError):
    """The command or its options are wrong, so trying again cannot help."""

    exit_code = 2


class DefinitionError(UsageError):
    """The workspace's files are wrong."""


class FileRefusedError(RowcallError):
    """A whole file is refused, so none of its rows are stored. The run goes on with the other files."""


class WarehouseError(RowcallError):
    """The warehouse is locked, full or out of reach; a later try may work."""


def is_panic(error: BaseException) -> bool:
    """Whether an error is a Rust library's panic. Matched by name: each library has its own `BaseException` for it."""
    return type(error).__name__ == "PanicException"


def nearest(name: str, choices: Iterable[str]) -> str | None:
    by_lower = {choice.lower(): choice for choice in choices}
    close = get_close_matches(name.lower(), by_lower, n=1, cutoff=0.55)
    return by_lower[close[0]] if close else None


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence that points at the valid name the user probably meant."""
    names = sorted(choices)
    if close := nearest(name, names):
        return f"Did you mean `{close}`?"
    return f"Choose from: {', '.join(names)}." if names else "There are none."


def json_pointer(*parts: str | int) -> str:
    return "".join("/" + str(part).replace("~", "~0").replace("/", "~1") for part in parts)


def pointer_parts(pointer: str) -> list[str]:
    return [part.replace("~1", "/").replace("~0", "~") for part in pointer.split("/")[1:]]
