"""Guesses a drafted field's type: the narrowest that every value fits and that loses nothing."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from rowcall.contracts.columns.column import Column
from rowcall.contracts.columns.series import is_blank, where
from rowcall.contracts.columns.values import CONTAINERS, Kind
from rowcall.contracts.definitions.builtin import GOVERNMENT_IDENTIFIERS
from rowcall.contracts.definitions.field import Field
from rowcall.contracts.definitions.model import snake_case
from rowcall.contracts.parsing import Locale, currencies, numbers
from rowcall.contracts.types import conversion

SECRETS = re.compile(
    "|".join((*GOVERNMENT_IDENTIFIERS, "social_security", "drivers", "password", "iban", "card_number"))
)
KEYS = re.compile(r"(^|_)(id|key|uuid|sku|code|no|number|ref)$")
_SSN = r"(?:^|[^0-9-])[0-9]{3}-[0-9]{2}-[0-9]{4}(?:$|[^0-9-])"
_NUMBERS = ("long", "decimal")
_TYPES = (*_NUMBERS, "boolean", "date", "timestamp", "time", "uuid", "email", "json")
_CODES = re.compile(
    r"(^|_)(id|code|zip|postal|postcode|plz|phone|fax|mobile|ssn|sku|no|nr|number|ref|key|barcode|fips|account"
    r"|(ean|gtin|upc|isbn)_?[0-9]*)$"
)
_MEASURES = re.compile(r"(^|_)(at|ts|time|timestamp|epoch|ms|amount|total|cents|bytes|count)$")
_AMOUNTS = re.compile(r"(^|_)(amount|total|price|cost|fee|balance)s?$")
_CODE_DIGITS = 8
_CHOICES = {"dates": ("dmy", "mdy"), "decimal_mark": (".", ",")}
_DEPENDS_ON = {"date": "dates", "timestamp": "dates", "long": "decimal_mark", "decimal": "decimal_mark"}
_MOST_PLACES = 18

Candidates = list[tuple[str, Locale]]


def all_candidates(given: Locale) -> Candidates:
    """Every type that a column may have, each with every date order or decimal mark that is still possible."""
    candidates = []
    for kind in _TYPES:
        candidates.append((kind, given))
        if (option := _DEPENDS_ON.get(kind)) and getattr(given, option) is None:
            changes: list[dict[str, Any]] = [{option: choice} for choice in _CHOICES[option]]
            candidates += [(kind, replace(given, **change)) for change in changes]
    return candidates


@dataclass
class Guess:
    """What is known of one column from its values so far, above all which types they all fit."""

    header: str
    name: str
    candidates: Candidates
    is_json: bool
    values: int = 0
    scale: int = 0
    has_structure: bool = False
    hashes: list[pl.Series] = field(default_factory=list)
    currencies: set[str] = field(default_factory=set)
    quoted_places: set[int] = field(default_factory=set)
    """How many decimal places the numbers in JSON strings have."""
    truths: set[bool] = field(default_factory=set)
    widths: set[int] = field(default_factory=set)
    """The distinct lengths of the values that are strings of digits. Any other value adds a 0."""
    places: set[int] = field(default_factory=set)
    has_fine_seconds: bool = False
    holds_secrets: bool = False
    only_counts: bool = True
    """Whether each value is a yes, a no, or a number of a digit or two."""

    def see(self, column: Column, may_be_key: bool) -> None:
        text = where(~is_blank(column.text), column.text.str.strip_chars())
        self.values += text.count()
        self.has_structure |= column.holds(*CONTAINERS)
        self.holds_secrets = self.holds_secrets or _holds_secrets(text)
        self.only_counts &= text.str.contains("(?i)^(?:[0-9]{1,2}|true|false|yes|no|y|n)$").all()
        self.has_fine_seconds |= text.str.contains(":[0-9]{2}[.,][0-9]{7}").any()
        if may_be_key:
            self.hashes.append(text.hash())
        if _CODES.search(self.name) or text.str.contains(r"^(0[0-9]+|\+[0-9]+)$").any():
            self._rule_out(*_NUMBERS, "boolean", "date", "timestamp")
        if not text.str.contains(r"^[\[{]").all():
            self._rule_out("json")
        if any(kind in _NUMBERS for kind, _ in self.candidates):
            self.currencies.update(currencies.marks_in(text.unique()).drop_nulls().unique())
            is_digits = text.str.contains("^[0-9]+$") & ~column.is_kind(Kind.NUMBER)
            self.widths.update((text.str.len_bytes() * is_digits).filter(text.is_not_null()).unique())
        self.candidates = [candidate for candidate in self.candidates if self._fits(column, text, *candidate)]

    @property
    def _is_a_long_code(self) -> bool:
        """Whether all values are long digit strings of equal length, such as EANs. A later one may start with 0."""
        return len(self.widths) == 1 and min(self.widths) >= _CODE_DIGITS and not _MEASURES.search(self.name)

    @property
    def roomy_scale(self) -> int:
        """The scale to draft: more decimal places than the sample shows, since the next file may have more."""
        is_money = self.currencies or self.places - {0} == {2} or _AMOUNTS.search(self.name)
        if is_money and self.scale <= 2:
            return 4
        return 9 if self.scale <= 6 else _MOST_PLACES

    def _rule_out(self, *kinds: str) -> None:
        self.candidates = [candidate for candidate in self.candidates if candidate[0] not in kinds]

    def _fits(self, column: Column, text: pl.Series, kind: str, locale: Locale) -> bool:
        candidate = Field(name=self.name, type=kind, scale=_MOST_PLACES, currency=sorted(self.currencies))
        if conversion.convert(column.take(text.is_not_null().arg_true().head(20)), candidate, locale).row_errors:
            return False
        values, row_errors = conversion.convert(column, candidate, locale)
        if not row_errors and kind == "boolean":
            is_spelled_out = text.str.contains("(?i)^(true|false)$").any()
            self.truths |= {True, False} if is_spelled_out else set(values.drop_nulls().unique())
        return not row_errors and (kind not in _NUMBERS or self._is_a_quantity(column, text, kind, locale))

    def _is_a_quantity(self, column: Column, text: pl.Series, kind: str, locale: Locale) -> bool:
        """Whether the values are safe to store as numbers. Mixed currencies are not, nor versions like 1.1 and 1.10."""
        is_text, text = ~column.is_kind(Kind.NUMBER), currencies.without(text, sorted(self.currencies))
        digits = where(is_text, numbers.plain_digits(text, locale), text)
        places = digits.str.extract(r"\.([0-9]+)$").str.len_bytes().fill_null(0)
        has_exponent = text.str.contains("[eE]").any()
        self.scale = _MOST_PLACES if has_exponent else min(max([self.scale, *places.unique()]), _MOST_PLACES)
        self.places.update(places.unique())
        if self.is_json:
            self.quoted_places.update(places.filter(is_text & text.is_not_null()).unique())
        fractions = digits.filter(is_text & (places > 0)).unique()
        is_lossless = fractions.str.strip_chars_end("0").n_unique() == fractions.len() and len(self.currencies) < 2
        # JSON has numbers of its own. Of those in strings, only amounts are believed, which have fixed places.
        is_meant = len(self.quoted_places) < 2 and 0 not in self.quoted_places
        return is_lossless and is_meant and (kind == "decimal" or not (self.scale or self.currencies))

    def type(self, options: dict[str, Any]) -> str:
        """Returns the first type that fits under `options`. A boolean needs true and false: `F` alone may be a sex."""
        kinds = [
            kind
            for kind, locale in self.candidates
            if (kind not in _DEPENDS_ON or getattr(locale, _DEPENDS_ON[kind]) == options.get(_DEPENDS_ON[kind]))
            and (kind != "boolean" or len(self.truths) == 2)
            and not (kind in _NUMBERS and self._is_a_long_code)
        ]
        if self.has_structure:
            return "json"
        return kinds[0] if kinds and self.values else "string"


def _holds_secrets(text: pl.Series) -> bool:
    """Whether a value has the form of a social security number, or is JSON with a key or type that names a secret."""
    if text.str.contains(_SSN).any():
        return True
    nested = text.filter(text.str.contains(r"^[\[{]"))
    words = nested.str.extract_all(r'"[A-Za-z][A-Za-z_ \'-]{1,40}"').explode().drop_nulls().unique()
    return any(SECRETS.search(snake_case(word.replace("'", ""))) for word in words)


def proven_options(guesses: list[Guess]) -> dict[str, str]:
    """Returns the date order and decimal mark, each only if some column's values require it and no column conflicts."""
    options = {}
    for option in _CHOICES:
        allowed = ({getattr(locale, option) for _, locale in guess.candidates} - {None} for guess in guesses)
        proven = {choice for choices in allowed if len(choices) == 1 for choice in choices}
        if len(proven) == 1:
            options[option] = proven.pop()
    return options
