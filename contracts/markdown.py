"""Helpers that write Markdown, escaping users' text so that it is not read as markup."""

import re
from collections.abc import Iterable, Sequence


def escaped(text: object) -> str:
    """Escape a value as one line of Markdown. An underscore inside a word is not markup, so it is left alone."""
    plain = "" if text is None else f"{text:,}" if isinstance(text, int) else " ".join(str(text).split())
    return re.sub(r"([\\`*\[\]<>|#&~!$]|(?<![^\W_])_|_(?![^\W_])|^[-+=])", r"\\\1", plain)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [headings, ["---"] * len(headings), *([escaped(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
