"""How two values of each kind of field are compared: the levels of agreement, from the best down, as Splink's SQL."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

SAME, CLOSE, SWAPPED, SIMILAR, DIFFERENT = "same", "close", "swapped", "similar", "different"
AGREEMENT_LEVELS = (SAME, CLOSE, SWAPPED, SIMILAR, DIFFERENT)
Kind = Literal["name", "date", "email", "code", "text"]


class Level(NamedTuple):
    name: str
    condition: str
    """SQL over the two values, `{a}` and `{b}`."""
    usual_share: float
    """How often two records of one subject agree this far, until training says otherwise."""


# The first test spares most pairs the second, which is several times slower.
_ONE_SLIP = "(levenshtein({a}, {b}) <= 2 AND damerau_levenshtein({a}, {b}) <= 1)"
_EDITS = "levenshtein({a}, {b}) / greatest(length({a}), length({b}))"
_DAY_FOR_MONTH = "{a} = left({b}, 4) || right({b}, 2) || substr({b}, 5, 2)"
# Namesakes have addresses that differ only in their digits.
_SAME_DIGITS = "regexp_replace({a}, '[^0-9]', '', 'g') = regexp_replace({b}, '[^0-9]', '', 'g')"
_SHORTENED = "starts_with({a}, {b}) OR starts_with({b}, {a})"
_BETWEEN: dict[Kind, list[Level]] = {
    "name": [
        Level(CLOSE, f"jaro_winkler_similarity({{a}}, {{b}}) >= 0.93 OR {_ONE_SLIP}", 0.1),
        Level(SIMILAR, f"jaro_winkler_similarity({{a}}, {{b}}) >= 0.82 OR {_SHORTENED}", 0.04),
    ],
    "date": [Level(CLOSE, f"{_ONE_SLIP} OR {_DAY_FOR_MONTH}", 0.05), Level(SIMILAR, "hamming({a}, {b}) <= 2", 0.01)],
    "email": [Level(CLOSE, f"CASE WHEN levenshtein({{a}}, {{b}}) <= 2 THEN {_SAME_DIGITS} END", 0.05)],
    "code": [Level(CLOSE, _ONE_SLIP, 0.05)],
    "text": [
        Level(CLOSE, f"{_EDITS} <= 0.15 OR {_ONE_SLIP}", 0.1),
        Level(SIMILAR, f"{_EDITS} <= 0.35 OR {_SHORTENED}", 0.04),
    ],
}
_USUALLY_DIFFERENT: dict[Kind, float] = {"name": 0.02, "date": 0.02, "email": 0.25, "code": 0.2, "text": 0.15}


@dataclass(frozen=True)
class Comparison:
    """One field to compare."""

    field: str
    """Its name for people, which may be a user's text."""
    column: str
    """The column of its tidied values. Only this name goes into SQL."""
    kind: Kind
    swaps_with: str | None = None
    """A column that its value is sometimes put in by mistake."""
    implied_by: tuple[str, ...] = ()
    """Columns that all but settle its value, as a postcode does a town. Where one agrees, this adds no evidence."""

    @property
    def levels(self) -> list[Level]:
        between = list(_BETWEEN[self.kind])
        if self.swaps_with:
            between.insert(1, Level(SWAPPED, f"jaro_winkler_similarity({{a}}, {self.swaps_with}_r) >= 0.9", 0.01))
        different = Level(DIFFERENT, "ELSE", _USUALLY_DIFFERENT[self.kind])
        same = Level(SAME, "{a} = {b}", 1 - sum(level.usual_share for level in (*between, different)))
        return [same, *between, different]

    def as_settings(self, m: list[float], u: list[float] | None, weighs_rarity: bool = False) -> dict[str, Any]:
        """Splink's settings, given each level's share among duplicates (`m`) and among all pairs (`u`)."""
        a, b = f"{self.column}_l", f"{self.column}_r"
        implied = (f"({a} = {b} AND levenshtein({column}_l, {column}_r) <= 1)" for column in self.implied_by)
        silent = {"sql_condition": " OR ".join([f"{a} IS NULL OR {b} IS NULL", *implied]), "is_null_level": True}
        levels: list[dict[str, Any]] = [
            {"sql_condition": level.condition.format(a=a, b=b), "m_probability": m[place]}
            | ({"u_probability": u[place]} if u else {})
            for place, level in enumerate(self.levels)
        ]
        if weighs_rarity:
            levels[0]["tf_adjustment_column"] = self.column
        return {"output_column_name": self.column, "comparison_levels": [silent, *levels]}
