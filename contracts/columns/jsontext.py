"""Check, split and write columns of JSON text.

Polars' and DuckDB's own decoders turn numbers into floats, so `0.10` and long decimals would change.
These functions cut the text with regular expressions instead, one level at a time.
"""

import json
import re

import polars as pl

from rowcall.contracts import limits
from rowcall.contracts.columns import values
from rowcall.contracts.columns.series import compute, in_python, joined, patched, where
from rowcall.contracts.columns.values import NUMBER, Kind

WHITE = " \t\r\n"
STRING = r'"(?:[^"\\]|\\.)*"'
_GAP = r"[ \t\r\n]*"
_HEX = "[0-9a-fA-F]"
_ESCAPE = rf'\\(?:["\\/bfnrt]|u(?:[0-9a-cA-CefEF]{_HEX}|[dD][0-7]|[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]){_HEX}{{2}})'
_STRICT_STRING = rf'"(?:[^"\\\x00-\x1f]|{_ESCAPE})*"'
_KIND_BY_OPENING = {'"': Kind.STRING, "{": Kind.OBJECT, "[": Kind.ARRAY, "t": Kind.BOOL, "f": Kind.BOOL, "n": Kind.NIL}
_KIND_BY_FIRST_BYTE = pl.Series(
    [_KIND_BY_OPENING.get(chr(byte), Kind.NUMBER).value for byte in range(256)], dtype=pl.UInt8
)
_TOO_DEEP = f"it is nested more than {limits.JSON_DEPTH} levels deep"
_WORTH_A_PATTERN = 16
_CLOSERS = {"[": b"]", "{": b"}"}
_starts_with_word = re.compile(r'[^"]*"\w').match
_ESCAPES = {char: values.quote(char)[1:-1] for char in ['"', "\\", *map(chr, range(32))]}


def _balanced(depth: int) -> str:
    inner = f"|{_balanced(depth - 1)}" if depth > 1 else ""
    return rf'[\[{{](?:{STRING}|[^"\[\]{{}}]{inner})*[\]}}]'


def _grammar(depth: int) -> str:
    scalar = f"{_STRICT_STRING}|{NUMBER}|true|false|null"
    if not depth:
        return f"{_GAP}(?:{scalar}){_GAP}"
    item = _grammar(depth - 1)
    member = f"{_GAP}{_STRICT_STRING}{_GAP}:{item}"
    containers = rf"\[(?:{_GAP}|{item}(?:,{item})*)\]|\{{(?:{_GAP}|{member}(?:,{member})*)\}}"
    return f"{_GAP}(?:{scalar}|{containers}){_GAP}"


VALUE = rf'(?:{STRING}|{_balanced(limits.JSON_DEPTH)}|[^"\[\]{{}}, \t\r\n]+)'


def errors(text: pl.Series) -> pl.Series:
    """Check that each text is JSON. Returns the reason for each invalid text, and null for each valid one."""
    suspect = text
    # The exact grammar grows fourfold with each level, so deeper values go to Python's parser.
    for depth in (1, 3):
        if suspect.null_count() < suspect.len():
            suspect = where(~suspect.str.contains(f"^{_grammar(depth)}$"), suspect)
    if suspect.null_count() == suspect.len():
        return suspect
    reasons = in_python(suspect, _error_in)
    too_deep = reasons.is_null() & ~suspect.str.contains(f"^{_GAP}{VALUE}{_GAP}$")
    return where(~too_deep.fill_null(False), reasons, _TOO_DEEP)


def _error_in(text: str) -> str | None:
    try:
        value = values.load_json(text)
        if "\\u" in text:
            values.dump_json(value).encode()
    except json.JSONDecodeError as error:
        return f"{error.msg.removesuffix(' at').lower()} at character {error.pos + 1}"
    except UnicodeEncodeError:
        return "it holds half of a surrogate pair"
    except RecursionError:
        return _TOO_DEEP
    except ValueError as error:
        return str(error)
    return None


def unpack(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Convert valid, trimmed JSON texts to a `Column`'s two series: the kinds, and the texts with strings unquoted."""
    raw = text.cast(pl.Binary)
    kinds = _KIND_BY_FIRST_BYTE.gather(raw.bin.get(0).fill_null(ord("n")))
    if (is_string := kinds == Kind.STRING).any():
        inner = where(is_string, raw.bin.slice(1).bin.head(-1), raw).cast(pl.String)
        if (is_escaped := is_string & raw.bin.contains(b"\\")).any():
            inner = where(is_escaped, patched(text, is_escaped, lambda rows: rows.str.json_decode(pl.String)), inner)
        text = inner
    return kinds, where(kinds != Kind.NIL, text)


def split_objects(text: pl.Series) -> dict[str, pl.DataFrame]:
    """Split JSON objects into a frame for each key: each `row` that has the key, and its `value` as JSON text."""
    objects = text.to_frame("text").with_row_index("row").drop_nulls()
    by_key: dict[str, list[pl.DataFrame]] = {}
    if objects.height >= _WORTH_A_PATTERN:
        objects = _split_alike(objects, by_key)
    if objects.height:
        _split_each(objects, by_key)
    return {key: pl.concat(frames, rechunk=True) for key, frames in by_key.items()}


def _split_each(objects: pl.DataFrame, by_key: dict[str, list[pl.DataFrame]]) -> None:
    member = pl.col("text").str.extract_all(f"{STRING}{_GAP}:{_GAP}{VALUE}")
    members = objects.select("row", member=member).explode("member")
    members = members.drop_nulls("member").with_columns(key=pl.col("member").str.extract(f"^{STRING}", 0))
    for (spelling,), rows in members.partition_by("key", as_dict=True, include_key=False).items():
        value = pl.col("member").str.strip_prefix(str(spelling)).str.strip_chars_start(WHITE + ":")
        by_key.setdefault(values.load_json(str(spelling)), []).append(rows.select("row", value=value))


def _split_alike(objects: pl.DataFrame, by_key: dict[str, list[pl.DataFrame]]) -> pl.DataFrame:
    """Split objects with the first object's keys into `by_key`, by searching for the keys: four times a regex's speed.

    Returns the objects left unsplit: those with other keys, and those where a wrong cut gave a piece that is no value.
    """
    model = objects["text"].head(1)
    members = model.str.extract_all(f"[{{,]?{_GAP}(?:,{_GAP})?{STRING}{_GAP}:{_GAP}{VALUE}").item()
    prefixes = members.str.extract(f'^[^"]*{STRING}{_GAP}:{_GAP}', 0).to_list()
    if not prefixes:
        return objects
    rest = objects["text"].cast(pl.Binary)
    ending = model.item().removeprefix(members.str.join("").item()).encode()
    is_alike, pieces = rest.bin.starts_with(prefixes[0].encode()) & rest.bin.ends_with(ending), []
    rest = rest.bin.slice(len(prefixes[0].encode()))
    for prefix in map(str.encode, prefixes[1:]):
        cut = rest.bin.find(prefix)
        pieces.append(compute(pl.col("rest").bin.head(pl.col("cut")), rest=rest, cut=cut))
        rest = compute(pl.col("rest").bin.slice(pl.col("cut") + len(prefix)), rest=rest, cut=cut)
    pieces.append(rest.bin.head(-len(ending)))
    texts = [where(is_alike, piece).cast(pl.String, strict=False) for piece in pieces]
    # A quote before a letter can only open a string, so such keys are never found inside one.
    has_clean_cuts = all(_starts_with_word(prefix) for prefix in prefixes)
    for piece in texts:
        is_alike &= _is_one_value(piece, has_clean_cuts)
    for prefix, piece in zip(prefixes, texts, strict=True):
        key = values.load_json(prefix.strip(WHITE + "{,:"))
        by_key.setdefault(key, []).append(pl.DataFrame({"row": objects["row"], "value": piece}).filter(is_alike))
    return objects.filter(~is_alike)


def _is_one_value(piece: pl.Series, has_clean_cuts: bool) -> pl.Series:
    """Whether each piece is one JSON value. If no cut can be inside a string, flat containers skip the full check."""
    opener = (piece.item(0) or "")[:1]
    if not has_clean_cuts or opener not in _CLOSERS:
        return piece.str.contains(f"^{VALUE}$").fill_null(False)
    raw = piece.cast(pl.Binary)
    is_flat = raw.bin.starts_with(opener.encode()) & raw.bin.ends_with(_CLOSERS[opener])
    is_flat &= ~raw.bin.slice(1).bin.contains(opener.encode())
    return is_flat.fill_null(False) | _is_one_value(where(~is_flat, piece), False)


def quoted(text: pl.Series) -> pl.Series:
    return where(text.is_not_null(), joined(['"', escaped(text), '"'], text.len()))


def escaped(text: pl.Series) -> pl.Series:
    return patched(text, ~text.str.contains(r'^[^"\\\x00-\x1f]*$'), lambda rows: rows.str.replace_many(_ESCAPES))


def compact(text: pl.Series) -> pl.Series:
    """Rewrite JSON text as `dump_json` would write it: with no white space between tokens and no needless escapes."""
    has_gaps = text.str.contains(f'^(?:{STRING}|[^" \\t\\r\\n])*[ \\t\\r\\n]')
    text = patched(text, has_gaps, lambda rows: rows.str.extract_all(f'(?:{STRING}|[^" \\t\\r\\n])+').list.join(""))
    return patched(text, text.str.contains(r"\\[u/]"), lambda rows: in_python(rows, _respelled))


def _respelled(text: str) -> str:
    return values.dump_json(values.load_json(text))
