"""Rewrites Rowcall's messages, which put names in backticks, for places other than a terminal."""

import re

from rowcall.contracts.markdown import escaped

_NAME = re.compile(r"`([^`\n]+)`")
# A table and a paragraph disagree on what a bar or a backslash means inside code.
_NAME_FIT_FOR_CODE = re.compile(r"`[^`|\\]+`")


def as_plain(message: str) -> str:
    """The message with its names in quotation marks."""
    return _NAME.sub(r"“\1”", message)


def as_markdown(message: str) -> str:
    """The message as one line of Markdown, with its names as code and nothing else read as markup."""
    pieces = re.split(r"(`[^`]+`)", " ".join(message.split()).replace("``", "` `"))
    return "".join(piece if _NAME_FIT_FOR_CODE.fullmatch(piece) else _escaped_piece(piece) for piece in pieces)


def _escaped_piece(text: str) -> str:
    return re.sub(r"\S+", lambda word: escaped(word[0]), as_plain(text))
