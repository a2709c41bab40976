"""Finds the file that a path which matches nothing was most likely meant for."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date
from difflib import get_close_matches
from pathlib import Path, PurePosixPath

from rowcall.connectors.sources.arrival import WILDCARD, stars_in
from rowcall.connectors.sources.files import matching
from rowcall.contracts.definitions.source import Source
from rowcall.contracts.errors import FileRefusedError
from rowcall.contracts.parsing.path_dates import path_pattern

_MOST_COMPARED = 500


def nearest_file(root: Path, source: Source, sources: Iterable[Source]) -> str | None:
    """The name most like the source's path, of the files in its folder that none of the `sources` reads."""
    claimed = [path for other in sources for path in (*other.path, *other.companion_paths)]
    for path in source.path:
        for wider in _wider_patterns(path):
            # The path itself could be listed, so the right to list more is not needed.
            with suppress(FileRefusedError):
                names = [file.name for file in matching(root, source, [wider], ())][-_MOST_COMPARED:]
                if names := [name for name in names if _is_stray(name, claimed)]:
                    by_shape = {_shape(name): name for name in names}
                    wanted = _shape(path_pattern(path).spellings(date.today())[0])
                    return by_shape[get_close_matches(wanted, by_shape, n=1, cutoff=0)[0]]
    return None


def _wider_patterns(path: str) -> Iterator[str]:
    """Patterns for any file in the path's folders, any as deep below its first fixed folder, and any in that one."""
    is_web = path.startswith(("http://", "https://"))
    parts = path_pattern(path.partition("?")[0] if is_web else path).glob.split("/")
    # The first three parts of a URL are its scheme and host.
    start = 3 if "://" in path else 0
    wild = [index for index, part in enumerate(parts) if index >= start and WILDCARD.search(part)]
    # A variable may be a whole URL, and the folder of a URL with no wildcard may be any page.
    if (is_web and not wild) or len(parts) <= start or (len(parts) == 1 and "${" in path):
        return
    top = parts[: min(wild, default=len(parts) - 1)]
    choices = ([*parts[:-1], "*"], [*top, *"*" * (len(parts) - len(top))], [*top, "*"])
    yield from dict.fromkeys(map("/".join, choices))


def _is_stray(name: str, claimed: list[str]) -> bool:
    is_definition = PurePosixPath(name).suffix in (".yaml", ".yml")
    return not is_definition and not any(_fits(path, name) for path in claimed)


def _fits(path: str, name: str) -> bool:
    """Whether a name fits a path from its last fixed folder on. What comes before may be written in other ways."""
    fixed = WILDCARD.split(path_pattern(path).glob)[0].rpartition("/")[0].rpartition("/")[2]
    is_in_folder = fixed in name.split("/") or not re.fullmatch(r"\w[\w .-]*", fixed)
    return is_in_folder and stars_in(path, name) is not None


def _shape(name: str) -> str:
    return re.sub("[0-9]", "0", name.lower())
