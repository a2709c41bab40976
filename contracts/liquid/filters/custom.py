"""The eleven filters beyond stock Liquid. Those on text are written for columns; one value is a column of one."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import polars as pl
import polars_hash

from rowcall.contracts.columns import jsontext
from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.column import Column
from rowcall.contracts.columns.series import by_group, compute, in_python, is_blank, joined, patched, repeat, where
from rowcall.contracts.columns.values import JsonText, Kind, decode, dump_json, quote, to_text
from rowcall.contracts.liquid.filters import clock
from rowcall.contracts.liquid.filters.spec import Filter, Partial
from rowcall.contracts.liquid.setting import OCCURRED_AT, SEED, Setting, UnfitValueError
from rowcall.contracts.parsing.formats import DATE_PARTS, TIME_PARTS, pattern_of

_NORTH_AMERICAN = r"^(?:\+?1[-. ]?)?(?:\([2-9][0-9]{2}\)|[2-9][0-9]{2})[-. ]?[0-9]{3}[-. ]?[0-9]{4}$"
_MISTAKEN_REGIONS = {"UK": "GB", "GBR": "GB", "EN": "GB", "USA": "US", "EL": "GR"}


def _on_text(
    function: Callable[..., pl.Series],
    arguments: tuple[int, int],
    reason: str | Callable[[Setting, pl.Series], pl.Series],
    kind: Kind = Kind.STRING,
    implicit: str | None = None,
    check: Callable[[str], object] | None = None,
    reads_time: bool = False,
) -> Filter:
    def run(setting: Setting, text: pl.Series, *rest: pl.Series) -> pl.Series:
        if implicit == SEED:
            return function(setting, *rest)
        return where(~is_blank(text), function(setting, text, *rest), "")

    def columns(setting: Setting, *values: Column) -> Partial:
        texts = [value.printed() for value in values]
        result = run(setting, *texts)
        why = reason if isinstance(reason, str) else reason(setting, texts[0]) if result.has_nulls() else None
        return Partial(Cells(result if kind is Kind.STRING else result.replace("", None), kind), result.is_null(), why)

    @lru_cache(maxsize=65_536)
    def remembered(setting: Setting, *texts: str) -> str | None:
        result: str | None = run(setting, *(pl.Series([text]) for text in texts)).item()
        return result

    def single(setting: Setting, *values: Any) -> Any:
        if (result := remembered(setting, *map(to_text, values))) is None:
            raise UnfitValueError(
                reason if isinstance(reason, str) else reason(setting, pl.Series([to_text(values[0])])).item()
            )
        return decode(kind, result if result or kind is Kind.STRING else None)

    return Filter(
        single, *arguments, columns, implicit=implicit, check=check, takes_text=implicit != SEED, reads_time=reads_time
    )


def _e164(_setting: Setting, text: pl.Series, regions: pl.Series | None = None) -> pl.Series:
    def in_region(region: str, rows: pl.Series) -> pl.Series:
        numbers, region = text.gather(rows), region.strip().upper() or "US"
        # phonenumbers takes 25 microseconds a number; the usual spelling of the usual region needs no lookup.
        is_usual = numbers.str.contains(_NORTH_AMERICAN) & (region in ("US", "CA"))
        usual = joined(["+1", numbers.str.replace_many(dict.fromkeys("+-. ()", "")).str.tail(10)], numbers.len())
        return patched(
            where(is_usual, usual, numbers), ~is_usual, lambda rest: in_python(rest, lambda x: _dial(x, region))
        )

    return by_group(repeat("", text.len()) if regions is None else regions, in_region)


def _dial(text: str, region: str) -> str | None:
    import phonenumbers

    try:
        number = phonenumbers.parse(text, region)
    except phonenumbers.NumberParseException:
        return None
    if phonenumbers.is_possible_number_with_reason(number) != phonenumbers.ValidationResult.IS_POSSIBLE:
        return None
    dialled = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)
    return None if dialled.startswith(("+10", "+11")) else dialled


def _check_region(region: str) -> None:
    import phonenumbers

    if (code := region.strip().upper()) not in {"", *phonenumbers.SUPPORTED_REGIONS}:
        meant = _MISTAKEN_REGIONS.get(code)
        advice = f"did you mean `{meant}`?" if meant else "write a two-letter ISO country code, such as GB"
        raise ValueError(f"there is no region `{region}`; {advice}")


def _uuid(_setting: Setting, seeds: pl.Series) -> pl.Series:
    return compute(polars_hash.col("seed").uuidhash.uuid5(), seed=seeds)


def _random(_setting: Setting, seeds: pl.Series, bounds: pl.Series) -> pl.Series:
    bound = pl.col("bound").cast(pl.UInt64, strict=False)
    drawn = polars_hash.col("seed").nchash.xxh3_64() % pl.when(bound > 0).then(bound)
    return compute(drawn.cast(pl.String), seed=seeds, bound=bounds)


def _now(setting: Setting, _value: object) -> str:
    return setting.now.isoformat().replace("+00:00", "Z")


def _to_json(_setting: Setting, value: object, leaves_blank: bool = False) -> JsonText | None:
    """`leaves_blank` is set where a `default` follows, which would never apply to `null` or `""`."""
    if leaves_blank and value in (None, ""):
        return None
    return JsonText(dump_json(to_text(value) if isinstance(value, str) else value))


def _to_json_columns(_setting: Setting, value: Column, leaves_blank: Column | None = None) -> Column:
    text = patched(value.json(), value.is_kind(Kind.JSON), jsontext.quoted)
    return Cells(where(~text.is_in(["null", '""']), text) if leaves_blank else text, Kind.JSON)


def _json_escape(setting: Setting, value: Any) -> str:
    return to_text(value) if setting.writes_data else quote(to_text(value))[1:-1]


def _json_escape_columns(setting: Setting, value: Column) -> Column:
    return Cells(value.printed() if setting.writes_data else jsontext.escaped(value.printed()))


FILTERS = {
    "parse_date": _on_text(
        clock.parse_date,
        (0, 2),
        clock.why_no_date,
        check=lambda form: pattern_of(form, DATE_PARTS),
    ),
    "convert_time": _on_text(
        clock.convert_time,
        (0, 1),
        clock.unless_too_fine("the value is not a time in that format; correct the value or the format"),
        check=lambda form: pattern_of(form, TIME_PARTS),
    ),
    "tz_offset": _on_text(
        clock.tz_offset,
        (0, 1),
        "this needs a time zone's name, such as America/New_York, and a date that exists there",
        reads_time=True,
    ),
    "date": _on_text(
        clock.date, (1, 1), clock.unless_too_fine(clock.NOT_ONE_DATE), check=clock.check_date_format, reads_time=True
    ),
    "age": _on_text(clock.age, (0, 0), clock.why_no_age, Kind.NUMBER, OCCURRED_AT),
    "e164": _on_text(
        _e164,
        (0, 1),
        'the value is not a whole phone number; correct it, or name its country, as in `e164: "GB"`',
        check=_check_region,
    ),
    "uuid": _on_text(_uuid, (0, 0), "", implicit=SEED),
    "random": _on_text(_random, (1, 1), "`random` needs a whole number above zero", Kind.NUMBER, SEED),
    "now": Filter(
        _now,
        columns=lambda setting, value: Cells(repeat(_now(setting, None), value.height)),
        can_fail=False,
        reads_time=True,
    ),
    "to_json": Filter(_to_json, columns=_to_json_columns, can_fail=False),
    "json_escape": Filter(_json_escape, columns=_json_escape_columns, can_fail=False, takes_text=True),
}
UNREPEATABLE = frozenset({"now", "uuid", "random"})
