"""Parsing of dates, times and durations into microseconds. Zones are converted to UTC."""

import contextlib
import datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from parzax.tables._numbers import MISSING_WORDS

DAY = 86_400e6

_HEAD_ROWS = 200
_POSIX_MAX_YEAR = 2068  # `strptime` reads 68 as 2068, and 69 as 1969
_MAX_YEARS_AHEAD = 10  # a two-digit year further in the future may be a century earlier

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTH_NUMBERS = {
    name[:length]: str(number)
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, 9)
}
_MONTH = "|".join(_MONTH_NUMBERS)
_DATE = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
    rf"(?P<first>\d{{4}}|\d\d?|{_MONTH})(?:st|nd|rd|th)?(?P<separator>[-/.年]|\.? )"
    rf"(?:(?P<middle>\d\d?|{_MONTH})(?:st|nd|rd|th)?(?:[-/.月]|[.,]? ))?(?P<last>\d{{4}}|\d\d?)日?"
)
_SECONDS = r"(?::(?P<second>\d\d(?:[.,]\d+)?))?"
_CLOCK = (
    rf"(?P<hour>\d\d?):(?P<minute>\d\d){_SECONDS} ?(?:(?P<meridiem>[ap])\.?m\.?)?"
    r" ?(?P<zone>(?:z|utc|gmt)?(?:(?P<zone_hours>[-+]\d\d):?(?P<zone_minutes>\d\d)?)?)"
)
_TIME = rf"^(?:{_DATE})?(?:(?:^|t|,? +){_CLOCK})?$"
_DURATIONS = (
    # As pandas, Python and spreadsheets write them: `-1 days +23:00:00`, `1 day, 2:00:00`, `26:00`.
    r"^(?:(?P<day>-?\d+) days?,? ?)?"
    rf"(?:(?P<sign>[-+]?)(?P<hour>\d+):(?P<minute>[0-5]\d){_SECONDS})?$",
    # ISO 8601, as Polars writes it: `P1DT2H`.
    r"^(?P<sign>-?)p(?:(?P<day>\d+)d)?"
    r"(?:t(?:(?P<hour>\d+)h)?(?:(?P<minute>\d+)m)?(?:(?P<second>\d+(?:\.\d+)?)s)?)?$",
)


class Times(NamedTuple):
    """A parsed column of times."""

    values: np.ndarray  # NaN for a missing value, and infinity for a cell that is no time
    zoned: bool = False  # whether any cell names its zone
    has_day_order: bool = False  # whether any is like 01/02/2024, where `day_first` matters
    ambiguous_century_row: int | None = None  # the first row that needs `max_year`


class _Dates(NamedTuple):
    days: np.ndarray  # since 1970: 0 for a time of day alone, and NaN for an impossible date
    has_day_order: np.ndarray
    has_ambiguous_century: np.ndarray


class _DateField(NamedTuple):
    number: np.ndarray
    length: np.ndarray
    is_month_name: np.ndarray


def parse_times(cells: pa.Array, day_first: bool, max_year: int | None = None) -> Times:
    """Parse a column of text, or of Arrow's dates, times and timestamps.

    Args:
        cells: The column.
        day_first: Whether `01/02/2024` is in February.
        max_year: The latest year that two digits stand for.
    """
    if pa.types.is_temporal(cells.type):
        return Times(_cast_to_microseconds(cells), zoned=bool(getattr(cells.type, "tz", None)))
    with contextlib.suppress(pa.ArrowInvalid):  # ISO 8601 needs no pattern
        cells[:_HEAD_ROWS].cast(pa.timestamp("us"))
        return Times(_cast_to_microseconds(cells.cast(pa.timestamp("us"))))
    text, codes = _encode_lowercase(cells)
    fields, is_match = _extract_fields(text, _TIME)
    dates = _compute_dates(fields, day_first, max_year)
    values = dates.days * DAY + np.round(_compute_utc_seconds(fields) * 1e6)
    values[np.isnan(values) | ~is_match] = np.inf
    values[_find_missing(text)] = np.nan
    is_ambiguous = dates.has_ambiguous_century[codes]
    return Times(
        values[codes],
        zoned=bool(_get_lengths(fields["zone"]).any()),
        has_day_order=bool(dates.has_day_order.any()),
        ambiguous_century_row=int(is_ambiguous.argmax()) if is_ambiguous.any() else None,
    )


def parse_durations(cells: pa.Array) -> np.ndarray:
    """Return microseconds: NaN for a missing value, and infinity for a cell that is no duration."""
    if pa.types.is_duration(cells.type) or pa.types.is_time(cells.type):
        return _cast_to_microseconds(cells)
    text, codes = _encode_lowercase(cells.cast(pa.large_string()))
    values = np.full(len(text), np.inf)
    has_digit = _to_mask(pc.match_substring_regex(text, r"\d"))
    for pattern in _DURATIONS:
        fields, is_match = _extract_fields(text, pattern)
        days, hours, minutes, seconds = (
            _parse_digits(fields[name]) for name in ("day", "hour", "minute", "second")
        )
        signs = np.where(_to_mask(pc.equal(fields["sign"], "-")), -1, 1)
        microseconds = days * DAY + np.round((3600 * hours + 60 * minutes + seconds) * 1e6)
        values = np.where(is_match & has_digit, signs * microseconds, values)
    values[_find_missing(text)] = np.nan
    return values[codes]


def _compute_dates(fields: dict[str, pa.Array], day_first: bool, max_year: int | None) -> _Dates:
    first, middle, last = (_parse_date_field(fields[name]) for name in ("first", "middle", "last"))
    is_dotted = _to_mask(pc.equal(fields["separator"], "."))
    has_day = middle.length > 0
    is_year_first = (first.length == 4) & ~first.is_month_name
    has_full_year = is_year_first | (last.length == 4)
    has_month_name = first.is_month_name | middle.is_month_name
    has_day_order = has_day & ~(is_year_first | has_month_name | is_dotted)
    is_month_first = first.is_month_name | ~has_day | (has_day_order & (not day_first))

    latest_year = max_year or _POSIX_MAX_YEAR
    expanded_year = latest_year - (latest_year - last.number) % 100
    year = np.select([is_year_first, has_full_year], [first.number, last.number], expanded_year)
    is_month_last = is_year_first & ~has_day
    month = np.select([is_month_last, is_month_first], [last.number, first.number], middle.number)
    day = np.select(
        [~has_day, is_year_first, is_month_first], [1, last.number, middle.number], first.number
    )

    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    dates = months.astype("M8[D]") + (day - 1).astype("m8[D]")
    is_valid = (month >= 1) & (month <= 12) & (dates.astype("M8[M]") == months)
    # These conditions reject `10-12`, `2020.5` and the version number `1.2.10`.
    is_valid &= has_day | (has_full_year & ~is_dotted)
    is_valid &= has_full_year | ((last.length == 2) & (~is_dotted | (first.length == 2)))
    days = np.select([first.length == 0, is_valid], [0, dates.astype(float)], np.nan)
    is_far_ahead = year > datetime.date.today().year + _MAX_YEARS_AHEAD
    has_ambiguous_century = is_valid & ~has_full_year & is_far_ahead & (max_year is None)
    return _Dates(days, has_day_order, has_ambiguous_century)


def _compute_utc_seconds(fields: dict[str, pa.Array]) -> np.ndarray:
    names = ("hour", "minute", "second", "zone_hours", "zone_minutes")
    hour, minute, second, zone_hours, zone_minutes = (_parse_digits(fields[name]) for name in names)
    hour = np.where(_get_lengths(fields["meridiem"]), hour % 12, hour)
    hour += 12 * _to_mask(pc.equal(fields["meridiem"], "p"))
    offset = 3600 * zone_hours + 60 * np.copysign(zone_minutes, zone_hours)
    seconds = 3600 * hour + 60 * minute + second - offset
    return np.where((minute < 60) & (second < 61), seconds, np.nan)


def _encode_lowercase(cells: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Return the distinct cells in lower case, and each row's index among them."""
    encoded = cells.fill_null("").dictionary_encode()
    return pc.utf8_lower(pc.utf8_normalize(encoded.dictionary, "NFKC")), encoded.indices.to_numpy()


def _extract_fields(text: pa.Array, pattern: str) -> tuple[dict[str, pa.Array], np.ndarray]:
    """Return the named groups of `pattern`, and a mask of the cells that match it."""
    matches = pc.extract_regex(text, pattern)
    groups = [group.fill_null("") for group in matches.flatten()]
    return dict(zip(matches.type.names, groups, strict=True)), _to_mask(matches.is_valid())


def _find_missing(text: pa.Array) -> np.ndarray:
    return _to_mask(pc.is_in(text, pa.array([*MISSING_WORDS, "nat"], text.type)))


def _parse_date_field(text: pa.Array) -> _DateField:
    name_indices = pc.index_in(text, pa.array(list(_MONTH_NUMBERS), text.type))
    month_numbers = pa.array(_MONTH_NUMBERS.values(), text.type).take(name_indices)
    return _DateField(
        number=_parse_digits(pc.coalesce(month_numbers, text)).astype(int),
        length=_get_lengths(text),
        is_month_name=_to_mask(name_indices.is_valid()),
    )


def _parse_digits(text: pa.Array) -> np.ndarray:
    text = pc.if_else(pc.equal(text, ""), "0", pc.replace_substring(text, ",", "."))
    return text.cast(pa.float64()).to_numpy()


def _get_lengths(text: pa.Array) -> np.ndarray:
    return pc.binary_length(text).to_numpy()


def _to_mask(flags: pa.Array) -> np.ndarray:
    return flags.to_numpy(zero_copy_only=False)


def _cast_to_microseconds(cells: pa.Array) -> np.ndarray:
    if pa.types.is_time(cells.type):
        target_type = pa.time64("us")
    elif pa.types.is_duration(cells.type):
        target_type = pa.duration("us")
    else:
        target_type = pa.timestamp("us", getattr(cells.type, "tz", None))
    integers = cells.cast(target_type, safe=False).cast(pa.int64())
    return integers.to_numpy(zero_copy_only=False).astype(float)
