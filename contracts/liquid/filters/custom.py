"""The filters that Rowcall adds to Liquid. Those on text work on columns, and run one value as a one-row column."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import polars as pl
import polars_hash

from rowcall.contracts.columns import jsontext
from rowcall.contracts.columns.cells import Cells
from rowcall.contracts.columns.column import Column
from rowcall.contracts.columns.series import by_group, compute, in_python, is_blank, joined, patched, repeat, where
from rowcall.contracts.columns.values import JsonText, Kind, decode, dump_json, quote, to_text
from rowcall.contracts.liquid.filters import clock
from rowcall.contracts.liquid.filters.spec import Filter, PartialResult
from rowcall.contracts.liquid.options import OCCURRED_AT, SEED, RenderOptions, UnfitValueError
from rowcall.contracts.parsing.formats import DATE_PARTS, TIME_PARTS, pattern_of

_NORTH_AMERICAN = r"^(?:\+?1[-. ]?)?(?:\([2-9][0-9]{2}\)|[2-9][0-9]{2})[-. ]?[0-9]{3}[-. ]?[0-9]{4}$"
_MISTAKEN_REGIONS = {"UK": "GB", "GBR": "GB", "EN": "GB", "USA": "US", "EL": "GR"}


def _on_text(
    function: Callable[..., pl.Series],
    arguments: tuple[int, int],
    reason: str | Callable[[RenderOptions, pl.Series], pl.Series],
    kind: Kind = Kind.STRING,
    hidden_variable: str | None = None,
    check: Callable[[str], object] | None = None,
) -> Filter:
    """Make a filter from a function on columns of text. Blank stays blank; a null result fails with `reason`."""

    def explain(options: RenderOptions, text: pl.Series) -> str | pl.Series:
        return reason if isinstance(reason, str) else reason(options, text)

    def run(options: RenderOptions, text: pl.Series, *rest: pl.Series) -> pl.Series:
        if hidden_variable == SEED:
            return function(options, *rest)
        return where(~is_blank(text), function(options, text, *rest), "")

    def columns(options: RenderOptions, *values: Column) -> PartialResult:
        texts = [value.printed() for value in values]
        result = run(options, *texts)
        cells = Cells(result if kind is Kind.STRING else result.replace("", None), kind)
        return PartialResult(cells, result.is_null(), explain(options, texts[0]) if result.has_nulls() else None)

    @lru_cache(maxsize=65_536)
    def remembered(options: RenderOptions, *texts: str) -> str | None:
        result: str | None = run(options, *(pl.Series([text]) for text in texts)).item()
        return result

    def single(options: RenderOptions, *values: Any) -> Any:
        if (result := remembered(options, *map(to_text, values))) is None:
            why = explain(options, pl.Series([to_text(values[0])]))
            raise UnfitValueError(why if isinstance(why, str) else why.item())
        return decode(kind, result if result or kind is Kind.STRING else None)

    takes_text = hidden_variable != SEED
    return Filter(single, *arguments, columns, hidden_variable=hidden_variable, check=check, takes_text=takes_text)


def _e164(_options: RenderOptions, text: pl.Series, regions: pl.Series | None = None) -> pl.Series:
    def in_region(region: str, rows: pl.Series) -> pl.Series:
        numbers, region = text.gather(rows), region.strip().upper() or "US"
        # phonenumbers takes 25 microseconds a number; the usual spelling of the usual region needs no lookup.
        is_usual = numbers.str.contains(_NORTH_AMERICAN) & (region in ("US", "CA"))
        usual = joined(["+1", numbers.str.replace_many(dict.fromkeys("+-. ()", "")).str.tail(10)], numbers.len())
        numbers = where(is_usual, usual, numbers)
        return patched(numbers, ~is_usual, lambda rest: in_python(rest, lambda number: _dial(number, region)))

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


def _uuid(_options: RenderOptions, seeds: pl.Series) -> pl.Series:
    return compute(polars_hash.col("seed").uuidhash.uuid5(), seed=seeds)


def _random(_options: RenderOptions, seeds: pl.Series, bounds: pl.Series) -> pl.Series:
    bound = pl.col("bound").cast(pl.UInt64, strict=False)
    drawn = polars_hash.col("seed").nchash.xxh3_64() % pl.when(bound > 0).then(bound)
    return compute(drawn.cast(pl.String), seed=seeds, bound=bounds)


def _now(options: RenderOptions, _value: object) -> str:
    return options.clock.read().isoformat().replace("+00:00", "Z")


def _now_columns(options: RenderOptions, value: Column) -> Column:
    return Cells(repeat(_now(options, None), value.height))


def _to_json(_options: RenderOptions, value: object, leaves_blank: bool = False) -> JsonText | None:
    """Write a value as JSON. With `leaves_blank`, nil and empty text give nil, so that a later `default` applies."""
    if leaves_blank and value in (None, ""):
        return None
    return JsonText(dump_json(to_text(value) if isinstance(value, str) else value))


def _to_json_columns(_options: RenderOptions, value: Column, leaves_blank: Column | None = None) -> Column:
    text = patched(value.json(), value.is_kind(Kind.JSON), jsontext.quoted)
    return Cells(where(~text.is_in(["null", '""']), text) if leaves_blank else text, Kind.JSON)


def _json_escape(options: RenderOptions, value: Any) -> str:
    return to_text(value) if options.writes_data else quote(to_text(value))[1:-1]


def _json_escape_columns(options: RenderOptions, value: Column) -> Column:
    return Cells(value.printed() if options.writes_data else jsontext.escaped(value.printed()))


_NO_TIME = partial(clock.unless_too_fine, "the value is not a time in that format; correct the value or the format")
_NO_ZONE = "this needs a time zone's name, such as America/New_York, and a date that exists there"
_NO_PHONE = 'the value is not a whole phone number; correct it, or name its country, as in `e164: "GB"`'

FILTERS = {
    "parse_date": _on_text(clock.parse_date, (0, 2), clock.why_no_date, check=partial(pattern_of, needs=DATE_PARTS)),
    "convert_time": _on_text(clock.convert_time, (0, 1), _NO_TIME, check=partial(pattern_of, needs=TIME_PARTS)),
    "tz_offset": _on_text(clock.tz_offset, (0, 1), _NO_ZONE),
    "date": _on_text(
        clock.date, (1, 1), partial(clock.unless_too_fine, clock.NOT_ONE_DATE), check=clock.check_date_format
    ),
    "age": _on_text(clock.age, (0, 0), clock.why_no_age, Kind.NUMBER, OCCURRED_AT),
    "e164": _on_text(_e164, (0, 1), _NO_PHONE, check=_check_region),
    "uuid": _on_text(_uuid, (0, 0), "", hidden_variable=SEED),
    "random": _on_text(_random, (1, 1), "`random` needs a whole number above zero", Kind.NUMBER, SEED),
    "now": Filter(_now, columns=_now_columns, can_fail=False),
    "to_json": Filter(_to_json, columns=_to_json_columns, can_fail=False),
    "json_escape": Filter(_json_escape, columns=_json_escape_columns, can_fail=False, takes_text=True),
}
UNREPEATABLE = frozenset({"now", "uuid", "random"})
