"""Decides a text file's encoding from all its bytes, and converts it to UTF-8. A doubtful file is refused."""

import codecs
import re
import shutil
from pathlib import Path
from typing import NamedTuple

import polars as pl

from rowcall.connectors.readers.refusals import refusal
from rowcall.connectors.readers.text import KEEP_BYTES, chunks_of_lines, is_all_utf8

UTF8, WESTERN = "utf-8", "cp1252"
_WIDE = ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
_LEGACY = (*(f"cp{page}" for page in (*range(1250, 1258), 850, 932, 949)), "gb18030", "big5hkscs", "mac-roman")
_SAMPLE_PIECES, _SAMPLE_BYTES = 2_000, 2**16
# Matches non-ASCII bytes inside a word. A symbol outside one, as in £5, would only mislead the encoding detector.
_IN_A_WORD = (
    r"[A-Za-z][^\x00-\x7f\x92]+[A-Za-z]|[^\x00-\x7f]{2}|[\x80-\x8f\xc0-\xff][A-Za-z]{2}"
    r"|[a-z][\x87-\x90\x9a-\x9f]|[a-z]{3}[\xb3\xb9]"
)
_SHOUTED = re.compile(rb"(?=[\xc0-\xde]*[A-Z][\xc0-\xde]*[A-Z])[A-Z\xc0-\xde]{3,}")
_LOWER_CASE = bytes(range(256)).decode("latin-1").lower().encode("latin-1").replace(b"\xfd", b"i", 1)
"""A byte table that lower-cases Windows code pages. Western Ý becomes i, since that byte is İ in Turkish."""
_SIGN_AMONG_CAPITALS = re.compile("[A-Z][€ƒ†‡™š][A-Z]")
"""Matches accented capitals of DOS or old Mac OS text that was decoded as Windows-1252. chardet misses these."""
# Multipliers for chardet's scores. They favour Windows-1252, by far the commonest, and then the encodings most like it.
_WEIGHTS, _USUAL_WEIGHT = {WESTERN: 1, "cp1254": 1, "cp850": 0.88, "mac-roman": 0.88}, 0.55


class Encoding(NamedTuple):
    name: str
    has_some_utf8: bool = False
    """Whether a file taken for Windows-1252 also has lines of UTF-8, which would come out garbled."""


def encoding_of(path: Path, declared: str | None) -> Encoding:
    """Decide a file's encoding. Unless the source has `declared` one, only Unicode and Windows-1252 are accepted."""
    with path.open("rb") as file:
        start = file.read(_SAMPLE_BYTES)
    # Only UTF-16 and UTF-32 open with a NUL or with these marks.
    is_wide = 0 in start[:2] or start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if is_wide and (wide := _likely(start, _WIDE)) in _WIDE:
        if declared and _decoded(start, declared) != _decoded(start, wide):
            raise _mismatch(declared, wide)
        return Encoding(declared or wide)
    if declared in (UTF8, "utf-8-sig") or (not declared and is_all_utf8(path)):
        return Encoding(UTF8)
    sound, damaged = _count_utf8(path)
    has_mark = start.startswith(codecs.BOM_UTF8)
    if declared:
        # Bytes in other encodings can be valid UTF-8 by chance, so overrule `declared` only on strong evidence.
        if has_mark or sound > 10 * damaged or (start and declared in _WIDE and b"\0" not in start):
            raise _mismatch(declared, UTF8 if sound >= damaged else _likely(_sample(path), _LEGACY))
        return Encoding(declared)
    # Mostly valid UTF-8 is read as UTF-8. Only the lines with bad bytes are then rejected.
    if has_mark or sound >= damaged:
        return Encoding(UTF8)
    if (likely := _likely(_sample(path), _LEGACY)) != WESTERN:
        raise refusal(
            "encoding_unknown",
            f"The file is not UTF-8 or UTF-16, and reads more like {likely.replace('cp125', 'windows-125')} than"
            " windows-1252. Set `encoding` on the source to the one that its sender uses.",
        )
    return Encoding(WESTERN, has_some_utf8=sound > 0)


def as_utf8(path: Path, encoding: Encoding, spare: Path) -> Path:
    """The file itself if it is UTF-8, or else a copy that is."""
    if encoding.name == UTF8:
        return path
    with spare.open("w", encoding=UTF8, newline="") as copy:
        if encoding.has_some_utf8:
            lines = (line for chunk in chunks_of_lines(path) for line in chunk.splitlines(keepends=True))
            copy.writelines(_decoded_unless_utf8(line, encoding.name) for line in lines)
        else:
            with path.open(encoding=encoding.name, errors=KEEP_BYTES, newline="") as text:
                shutil.copyfileobj(text, copy, 2**20)
    return spare


def _decoded_unless_utf8(line: bytes, encoding: str) -> str:
    """Decode one line. A line of UTF-8 is decoded as ASCII, so that it keeps its bytes and is rejected."""
    return line.decode("ascii" if is_utf8(line) else encoding, KEEP_BYTES)


def _count_utf8(path: Path) -> tuple[int, int]:
    """Count the characters beyond ASCII that are valid UTF-8, and those that are not."""
    decoder, sound, damaged = codecs.getincrementaldecoder(UTF8)("replace"), 0, 0
    for chunk in chunks_of_lines(path):
        if not chunk.isascii():
            text = decoder.decode(chunk)
            # A replacement character that was already in the file is valid UTF-8, so it is not counted as damage.
            replaced = text.count("\ufffd") - chunk.count("\ufffd".encode()) if "\ufffd" in text else 0
            sound, damaged = sound + len(text) - len(text.encode("ascii", "ignore")) - replaced, damaged + replaced
    return sound, damaged + len(decoder.decode(b"", final=True))


def _sample(path: Path) -> bytes:
    """Some lines with non-ASCII words, for the detector. They are chosen by hash, so their order does not matter."""
    sample = pl.Series([], dtype=pl.String)
    for chunk in chunks_of_lines(path):
        # A JSON file may be one line.
        pieces = pl.Series([chunk.decode("latin-1")]).str.extract_all("[^\r\n]{1,250}").explode()
        sample = pl.concat([sample, pieces.filter(pieces.str.contains(_IN_A_WORD))]).unique()
        sample = sample.gather(sample.hash().arg_sort().head(_SAMPLE_PIECES))
    encoded = (piece.encode("latin-1") for piece in sample.sort())
    lines = b"".join(piece + b"\n" for piece in encoded if not is_utf8(piece))
    # Lower-case the words in capitals. chardet was trained on prose, and mistakes them for Chinese.
    return _SHOUTED.sub(lambda word: word[0][:1] + word[0][1:].translate(_LOWER_CASE), lines)


def is_utf8(text: bytes) -> bool:
    return text.decode(UTF8, "ignore").encode() == text


def _likely(sample: bytes, encodings: tuple[str, ...]) -> str:
    """The likeliest of these encodings, by chardet. One that gives the same text as Windows-1252 counts as that."""
    import chardet

    guesses = chardet.detect_all(
        sample,
        ignore_threshold=True,
        include_encodings=(*encodings, WESTERN),
        compat_names=False,
        empty_input_encoding=WESTERN,
    )
    names = {codecs.lookup(guess["encoding"] or WESTERN).name: guess["confidence"] for guess in reversed(guesses)}
    western = _decoded(sample, WESTERN)
    if _SIGN_AMONG_CAPITALS.search(western):
        return next((name for name in reversed(names) if name in ("cp850", "mac-roman")), "cp850")
    scores = [(WESTERN if _decoded(sample, name) == western else name, score) for name, score in names.items()]
    return max(reversed(scores), key=lambda scored: scored[1] * _WEIGHTS.get(scored[0], _USUAL_WEIGHT))[0]


def _decoded(sample: bytes, encoding: str) -> str:
    return sample.decode(encoding, "replace").removeprefix("\ufeff")


def _mismatch(declared: str, detected: str) -> Exception:
    message = f"`encoding` is {declared}, but the file reads as {detected}. Correct or remove it."
    return refusal("encoding_mismatch", message)
