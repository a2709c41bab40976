"""Writing YAML, and changing one part of a user's file while the rest keeps its bytes, comments included."""

import re
from decimal import Decimal
from typing import Any

import yaml

from rowcall.contracts.columns.values import NUMBER, dump_json, load_json
from rowcall.contracts.definitions.document import Document
from rowcall.contracts.errors import DefinitionError, Problem

_FLOAT = "tag:yaml.org,2002:float"


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


# `1e3` is a number in YAML 1.2, so that text needs quotes.
_Dumper.add_implicit_resolver(_FLOAT, re.compile(f"^{NUMBER}$"), list("-0123456789"))
_Dumper.add_multi_representer(Decimal, lambda dumper, value: dumper.represent_scalar(_FLOAT, dump_json(value)))


def dumped(content: object) -> str:
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)


def document_of(content: bytes, name: str) -> Document:
    return Document.of(lambda: decoded(content, name), name)


def decoded(content: bytes, name: str) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeError:
        message = "The file is not UTF-8; save it as UTF-8."
        raise DefinitionError(Problem("file_unreadable", message, file=name)) from None


def with_value(text: str, name: str, key: str, value: Any) -> str:
    """The text of a YAML map, with one key set. Of a list, only the items that differ are written again."""
    before, value = Document.of(lambda: text, name).content, load_json(dump_json(value))
    if before.get(key) == value:
        return text
    edited = _edited(text, key, before.get(key), value)
    after = Document.of(lambda: edited, name)
    if not after.problems and after.content == before | {key: value}:
        return edited
    if not re.search(r"(?:^|\s)#", text):
        return ("---\n" if text.startswith("---") else "") + dumped(before | {key: value})
    message = f"`{key}` cannot be set without losing this file's comments. Write the file as a plain block of keys."
    raise DefinitionError(Problem("invalid_yaml", message, file=name))


def _edited(text: str, key: str, old: Any, new: Any) -> str:
    root = yaml.compose(text, Loader=yaml.BaseLoader)
    named, node = next((pair for pair in (root.value if root else ()) if pair[0].value == key), (None, None))
    newline = "\r\n" if "\r\n" in text else "\n"

    def written(value: object, column: int) -> str:
        return dumped(value).removesuffix("\n").replace("\n", newline + " " * column)

    if named is None or node is None:
        return text + ("" if text[-1:] in ("", "\n") else newline) + written({key: new}, 0) + newline
    if not (
        isinstance(node, yaml.SequenceNode) and not node.flow_style and isinstance(new, list) and len(old) <= len(new)
    ):
        return text[: named.start_mark.index] + written({key: new}, 0) + text[_end(text, node) :]
    end = _end(text, node) + len(re.split(r"\r?\n", text[_end(text, node) :], maxsplit=1)[0])
    column = node.start_mark.column
    added = "".join(newline + " " * column + written([item], column) for item in new[len(old) :])
    text = text[:end] + added + text[end:]
    for item, was, now in reversed(list(zip(node.value, old, new, strict=False))):
        if was != now:
            text = text[: item.start_mark.index] + written(now, item.start_mark.column) + text[_end(text, item) :]
    return text


def _end(text: str, node: yaml.Node) -> int:
    """The offset where a node's text ends. PyYAML ends a block where the next starts, after any comments."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        return _end(text, node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1])
    return len(text[: node.end_mark.index].rstrip())
