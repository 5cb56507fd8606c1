"""Prices, counts and times as people write them. What can't be read is null."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import reduce

import polars as pl

from storage.domain.clouds.aws import AWS
from storage.domain.clouds.azure import AZURE
from storage.domain.clouds.gcp import GCP
from storage.domain.times import DAY

FIRST_SPOT_PRICE = 1_230_768_000  # 2009, when spot began
_ISO = "%Y-%m-%dT%H:%M:%S%.f"
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_CLOCK = (
    r"(?:,?[ t_] *(?P<hour>\d\d?)(?::?(?P<minute>\d\d)(?::?(?P<second>\d\d)(?:[.,]\d+)?)?)? ?(?P<half>[ap]m)?)?"
    r" ?(?P<utc>z|utc|gmt)? ?(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?(?: \(?utc\)?)?$"
)
_DATES = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<year>20\d\d)(?P<month>\d\d)(?P<day>\d\d)",
    r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4}|\d\d)",
    r"(?:[a-z]+,? )?(?P<day>\d\d?)[ -](?P<month>[a-z]{3})[a-z]*\.?[ -](?P<year>\d{4}|\d\d)",
    r"(?:[a-z]+,? )?(?P<month>[a-z]{3})[a-z]*\.? (?P<day>\d\d?),? (?P<year>\d{4})",
)
_BY_ORDER = {
    "dmy": r"(?P<day>\d\d?)[-/](?P<month>\d\d?)[-/](?P<year>\d{4}|\d\d)",
    "mdy": r"(?P<month>\d\d?)[-/](?P<day>\d\d?)[-/](?P<year>\d{4}|\d\d)",
    "ymd": r"(?P<year>\d\d)[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)",
}
# A spreadsheet counts days from 30 December 1899.
_SPREADSHEET_DAYS, _DAYS_TO_1970 = (39_000, 75_000), 25_569
# Padding, byte order marks and a terminal's colours.
_INVISIBLE = r"[\x00\ufeff]|\x1b\[[0-9;]*m"
PROVIDER_SPELLINGS = {"aws|amazon|ec2": AWS, "azure|microsoft|ms azure": AZURE, "gcp|gce|google": GCP}
DOLLAR_WORDS = ["usd", "$", "us$", "us dollar", "us dollars"]
YES_OR_NO = dict.fromkeys(["true", "t", "yes", "y"], True) | dict.fromkeys(["false", "f", "no", "n"], False)
UNKNOWN_WORDS = ["", "nan", "na", "n/a", "#n/a", "null", "none", "-", "__hive_default_partition__"]


def _cleaned(text: pl.Series) -> pl.Series:
    return text.str.normalize("NFKC").str.strip_chars(" \t\n\x00\"'").str.to_lowercase()


def is_unknown(values: pl.Series) -> pl.Series:
    """Which cells are empty, or say so with a word such as N/A."""
    return _cleaned(values.cast(pl.String)).is_in(UNKNOWN_WORDS).fill_null(True)


def read_text(values: pl.Series, spreadsheet_text: bool) -> pl.Series:
    """Names, without padding or quotes. In `spreadsheet_text`, a leading ' may be guarding a formula."""
    text = values.cast(pl.String).str.replace_all(_INVISIBLE, "").str.normalize("NFC")
    text = text.str.replace_all(r"\r\n?", "\n").str.strip_chars()
    # After a space, a cell's quotes are left in it.
    text = text.str.replace(r'^"+([^"]*)"+$', "$1").str.strip_chars()
    if spreadsheet_text:
        text = text.str.replace(r"^'([=+\-@'])", "$1")
    return text.set(text.str.to_lowercase().is_in(UNKNOWN_WORDS).fill_null(False), None)


def read_prices(values: pl.Series) -> pl.Series:
    """Dollars, from numbers or from text such as $1.50, 1,5 or 1.5 USD/hr."""
    if values.dtype.is_numeric() and values.dtype != pl.Float32:
        return values.cast(pl.Float64)
    # A 32-bit 32.7726 is 32.772598 as a number, but right as text.
    text = values.cast(pl.String)
    plain = text.cast(pl.Float64, strict=False)
    if plain.null_count() == text.null_count():
        return plain
    bare = _cleaned(text).str.replace(r"^(?:usd|us\$|\$) ?", "")
    bare = bare.str.replace(r" ?(?:usd|\$)? ?(?:(?:/|per) ?(?:h|hr|hour))?$", "")
    # No instance costs $1,234 an hour, so that is a decimal comma, unless other prices have a decimal point.
    has_points = bare.str.contains(r"^\d*\.\d+$").any()
    is_decimal = bare.str.contains(r"^\d*,\d+(?:e[-+]?\d+)?$") & ~(bare.str.contains(r"^[1-9]\d*,\d{3}$") & has_points)
    return bare.str.replace(",", ".").zip_with(is_decimal.fill_null(False), bare).cast(pl.Float64, strict=False)


def read_counts(values: pl.Series) -> pl.Series:
    """Numbers of instances, from numbers or from text such as 4, 4.0 or 4,0. They may still be fractions."""
    if values.dtype.is_numeric():
        return values.cast(pl.Float64).fill_nan(None)
    text = values.cast(pl.String)
    counts = text.cast(pl.Float64, strict=False)
    if counts.null_count() > text.null_count():
        # 1,000 could be one or a thousand, and stays unread.
        counts = _cleaned(text).str.replace(r",(\d\d?)$", ".$1").cast(pl.Float64, strict=False)
    return counts.fill_nan(None)


def read_words(values: pl.Series, meanings: Mapping[str, bool]) -> pl.Series:
    """What each cell means, if it is one of those words in any case."""
    text = values.cast(pl.String)
    distinct = text.drop_nulls().unique()
    meant = _cleaned(distinct).replace_strict(meanings, default=None, return_dtype=pl.Boolean)
    return text.replace_strict(distinct, meant, default=None, return_dtype=pl.Boolean)


class AmbiguousDate(Exception):
    """A date such as 03/04/2024, in a file that does not settle the order of day and month."""

    def __init__(self, text: str) -> None:
        self.text = text


@dataclass
class TimeReader:
    """Reads the times of one file, and remembers from chunk to chunk whether days come before months."""

    date_order: str | None
    zone: tzinfo | None
    latest: int
    saw_no_offset: bool = False
    repeated: str | None = None  # a time that the clocks showed twice

    def read(self, values: pl.Series) -> pl.Series:
        """Whole seconds since 1970."""
        if values.dtype == pl.Date:
            values = values.cast(pl.Datetime("ms"))
        if isinstance(values.dtype, pl.Datetime):
            if values.dtype.time_zone:
                return values.dt.epoch("s")
            return self._localised(values)
        if values.dtype.is_numeric() and not values.dtype.is_integer():
            values = values.cast(pl.Float64).round(6)
        text = values.cast(pl.String)
        # Most files are as AWS wrote them.
        for layout in (f"{_ISO}%#z", f"{_ISO.replace('T', ' ')}%#z"):
            if text.head(1).str.to_datetime(layout, time_zone="UTC", strict=False).count():
                quick = text.str.to_datetime(layout, time_zone="UTC", strict=False).dt.epoch("s")
                if quick.null_count() == text.null_count():
                    return quick
        distinct = text.drop_nulls().unique(maintain_order=True)
        return text.replace_strict(distinct, self._from_text(distinct), default=None, return_dtype=pl.Int64)

    def _from_text(self, written: pl.Series) -> pl.Series:
        text = _cleaned(written).str.replace(r"^/date\((\d+)(?:[+-]\d{4})?\)/$", "$1")
        # p.m., 31. 1. 2024, and the Finnish 21.00
        text = text.str.replace(r"([ap])\. ?m\.?", "${1}m").str.replace(r"^(\d+)\. (\d+)\. (\d+)\.?", "$1.$2.$3")
        text = text.str.replace(r" (\d\d?)\.(\d\d)\.(\d\d)$", " $1:$2:$3").str.replace(r" (\d\d?)\.(\d\d)$", " $1:$2")
        times = self._from_number(text)
        for date in _DATES:
            if times.has_nulls():
                times = times.fill_null(self._from_parts(text, date))
        if not times.has_nulls():
            return times
        if self.date_order:
            return times.fill_null(self._from_parts(text, _BY_ORDER[self.date_order]))
        return times.fill_null(self._infer_order(text, written))

    def _infer_order(self, text: pl.Series, written: pl.Series) -> pl.Series:
        """Reads dates like 03/04/2024 in the one order that makes all of them possible."""
        readings = {order: self._from_parts(text, date) for order, date in _BY_ORDER.items()}
        is_possible = {
            order: read.is_between(FIRST_SPOT_PRICE, self.latest).fill_null(False) for order, read in readings.items()
        }
        is_a_date = reduce(operator.or_, is_possible.values())
        orders = [order for order, possible in is_possible.items() if possible.sum() == is_a_date.sum()]
        chosen = readings[orders[0] if orders else "dmy"]
        doubtful = is_a_date & reduce(
            operator.or_, (readings[order].ne_missing(chosen) for order in orders or readings)
        )
        if doubtful.any():
            raise AmbiguousDate(written.filter(doubtful)[0])
        self.date_order = orders[0] if len(orders) == 1 else None
        return chosen

    def _from_number(self, text: pl.Series) -> pl.Series:
        """Epoch seconds down to nanoseconds, or a spreadsheet's day number. Not 1.7E+09, which has lost its digits."""
        whole = text.str.extract(r"^(\d{10})(?:\d{3}){0,3}(?:[.,]\d+)?$").cast(pl.Int64)
        days = text.str.extract(r"^(\d{5}(?:[.,]\d+)?)$").str.replace(",", ".").cast(pl.Float64)
        days = days.set(~days.is_between(*_SPREADSHEET_DAYS), None)
        seconds = ((days - _DAYS_TO_1970) * DAY).round().cast(pl.Int64)
        return whole.fill_null(self._localised((seconds * 1000).cast(pl.Datetime("ms"))))

    def _from_parts(self, text: pl.Series, date: str) -> pl.Series:
        parts = text.str.extract_groups(f"^{date}{_CLOCK}").struct.unnest()

        def number(name: str) -> pl.Expr:
            return pl.col(name).cast(pl.Int64, strict=False)

        month = pl.coalesce(number("month"), pl.col("month").replace_strict(_MONTHS, range(1, 13), default=None))
        year = pl.when(number("year") < 100).then(number("year") + 2000).otherwise(number("year"))
        of_12_hours = pl.when(number("hour") <= 12).then(number("hour") % 12 + 12 * (pl.col("half") == "pm"))
        hour = pl.when(pl.col("half").is_null()).then(number("hour").fill_null(0)).otherwise(of_12_hours)
        clock = pl.format(
            "{}-{}-{} {}:{}:{}",
            year,
            month,
            "day",
            hour,
            pl.col("minute").fill_null("0"),
            pl.col("second").fill_null("0"),
        )
        ahead = (3600 * number("hours") + 60 * number("minutes").fill_null(0)) * pl.when(sign="-").then(-1).otherwise(1)
        wall, offset = parts.select(
            wall=clock.str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="ms", strict=False),
            offset=pl.coalesce(ahead, pl.when(pl.col("utc").is_not_null()).then(0)),
        )
        return (wall.dt.epoch("s") - offset).fill_null(self._localised(wall.set(offset.is_not_null(), None)))

    def _localised(self, wall: pl.Series) -> pl.Series:
        self.saw_no_offset |= bool(wall.count())
        if self.zone is None:
            return wall.dt.epoch("s")
        if (offset := self.zone.utcoffset(None)) is not None:  # Polars knows no fixed offset such as +05:30
            return wall.dt.epoch("s") - int(offset.total_seconds())
        local = wall.dt.replace_time_zone(str(self.zone), ambiguous="null", non_existent="null")
        if local.null_count() > wall.null_count():
            earliest = wall.dt.replace_time_zone(str(self.zone), ambiguous="earliest", non_existent="null")
            if (twice := wall.filter(local.is_null() & earliest.is_not_null())).len():
                self.repeated = f"{twice[0]:%Y-%m-%d %H:%M}"
            local = earliest
        return local.dt.epoch("s")

    def were_skipped(self, values: pl.Series, times: pl.Series) -> pl.Series:
        """Which of the values are no `times` only because the clocks jumped over them."""
        if self.zone is None or not times.has_nulls():
            return pl.repeat(False, times.len(), eager=True)
        return times.is_null() & replace(self, zone=None).read(values).is_not_null()
