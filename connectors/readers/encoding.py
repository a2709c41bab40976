"""Which encoding a file is read in. A guess or an `encoding` option that would garble the text refuses the file."""

import codecs
import re
from pathlib import Path

from rowcall.connectors.readers.block import refusal

UTF8 = "utf-8"
_SAMPLE_BYTES = 2**16
_UNDECLARED = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_LETTER = rb"[A-Za-z\xc0-\xff]"
_words = re.compile(rb"[A-Za-z\x80-\xff]+").findall
_is_garbled = re.compile(
    b"|".join((
        rb"([\x80-\xff])(?!\1)[\x80-\xff]{3}|^[\xc0-\xff]{3}$",  # another alphabet
        rb"[\xc2-\xc5][\x80-\xbf]|\xe2[\x80-\xbf]{2}",  # UTF-8
        rb"[\x83\x88\x98\xa4\xa6\xa8\xaf\xb8]|\xa5[A-Za-z]",  # signs that text has no use for
        rb"[a-z][\x8a\x8c\x8e\x9f\xc0-\xd6\xd8-\xde]|\x9f[a-z]",  # an accented capital within a word
        rb"[\x82-\x84\x86-\x89\x93\x94\x98\xa3-\xa9\xb3\xb9\xbc-\xbe](?<=%b.)%b" % (_LETTER, _LETTER),  # a sign there
    ))
).search  # fmt: skip


def encoding_of(path: Path, declared: str | None) -> str:
    sample = _sample(path)
    if declared:
        _check_declared(sample, declared)
        return declared
    if found := _detected(sample):
        return found
    # What is left is UTF-8 with some damaged bytes, which cost only their lines, or an encoding that must be named.
    lines = [_is_utf8(line + b"\n") for line in sample.splitlines() if not line.isascii()]
    if lines.count(False) > max(lines.count(True), 1):
        raise refusal(
            "encoding_unknown",
            "The file is not UTF-8, UTF-16 or Windows-1252 text. Set `encoding` on the source, such as shift_jis,"
            " gb18030, windows-1251, windows-1250 or mac_roman.",
        )
    return UTF8


def _sample(path: Path) -> bytes:
    """From where the file stops being plain ASCII, since encodings differ only there."""
    with path.open("rb") as file:
        first = sample = file.read(_SAMPLE_BYTES)
        while sample and sample.isascii() and 0 not in first[:2]:
            sample = file.read(_SAMPLE_BYTES)
        return sample + file.read(_SAMPLE_BYTES) or first


def _is_utf8(sample: bytes) -> bool:
    try:
        codecs.getincrementaldecoder(UTF8)().decode(sample, final=len(sample) < _SAMPLE_BYTES)
    except UnicodeDecodeError:
        return False
    # UTF-16 without its mark is valid UTF-8 too, with a NUL beside each letter.
    return 0 not in sample[:2]


def _detected(sample: bytes) -> str | None:
    if sample.startswith(codecs.BOM_UTF8) or _is_utf8(sample):
        return UTF8
    if not (candidates := [name for name in _UNDECLARED if _is_believable(sample, name)]):
        return None
    from charset_normalizer import from_bytes

    # Its usual threshold turns away sound files that are rich in signs such as £.
    best = from_bytes(sample, cp_isolation=candidates, threshold=10.0).best()
    return codecs.lookup(best.encoding).name if best else None


def _is_believable(sample: bytes, encoding: str) -> bool:
    """Almost any bytes decode as Windows-1252 or as UTF-16, so that they do so proves nothing."""
    is_wide = sample.count(0) * 8 > len(sample) or sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if is_wide or encoding != "cp1252":
        return is_wide and encoding != "cp1252"
    words = [word for word in _words(sample) if not word.isascii()]
    return sum(bool(_is_garbled(word)) for word in words) * 10 < len(words)


def _check_declared(sample: bytes, declared: str) -> None:
    found = _detected(sample)
    is_wide = declared.startswith(("utf-16", "utf-32"))
    # ASCII suits every narrow encoding, and Windows-1252 is no more than a guess.
    if found is None or (not is_wide and (found == "cp1252" or (found == UTF8 and sample.isascii()))):
        return
    if _text(sample, declared) != _text(sample, found):
        raise refusal(
            "encoding_mismatch", f"`encoding` is {declared}, but the file reads as {found}. Correct or remove it."
        )


def _text(sample: bytes, encoding: str) -> str | None:
    try:
        return codecs.getincrementaldecoder(encoding)("replace").decode(sample).removeprefix("\ufeff")
    except UnicodeError:
        return None
