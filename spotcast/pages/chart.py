"""The geometry of a price chart. Each coordinate is a percentage of the plot, so that it fits any width."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple

import polars as pl

from storage.domain.times import Interval

# On-demand is drawn only up to this multiple of the highest price. Further up, it would flatten the lines.
_ON_DEMAND_REACH = 1.5
_MOST_GAPS = 5  # between the prices on the axis


class Prices(NamedTuple):
    """One pool's past steps, and its rows of `predict`."""

    label: str
    past: pl.DataFrame
    forecast: pl.DataFrame


class Line(NamedTuple):
    """One pool's SVG paths."""

    label: str
    past: str
    forecast: str


class Tick(NamedTuple):
    """A label on an axis."""

    at: float
    label: str


class Chart(NamedTuple):
    """A few pools' prices running into their forecasts, with the first one's 80% band."""

    lines: Sequence[Line]
    band: str
    now: float
    on_demand: float | None
    days: Sequence[Tick]
    prices: Sequence[Tick]


class _Scale(NamedTuple):
    period: Interval
    low: float
    high: float

    def x(self, time: float) -> float:
        return round(100 * (time - self.period[0]) / (self.period[1] - self.period[0]), 2)

    def y(self, usd: float) -> float:
        return round(100 * (self.high - usd) / (self.high - self.low), 1)

    def points(self, rows: pl.DataFrame, field: str) -> str:
        pairs = rows.select("time", field).drop_nulls().iter_rows()
        return " ".join(f"{self.x(time):g},{self.y(usd):g}" for time, usd in pairs)


def draw(pools: Sequence[Prices], on_demand: float | None, period: Interval, now: int, tz: tzinfo) -> Chart:
    """Lays out the pools, the first of which has a forecast, over a period that `now` lies in."""
    first = pools[0].forecast
    shown = [rows["usd_per_hour"] for pool in pools for rows in (pool.past, pool.forecast)]
    every_price = pl.concat([*shown, first["low_usd_per_hour"], first["high_usd_per_hour"]]).drop_nulls().to_list()
    if on_demand is not None and on_demand <= _ON_DEMAND_REACH * max(every_price):
        every_price.append(on_demand)
    else:
        on_demand = None
    levels, decimals = _round_prices(min(every_price), max(every_price))
    scale = _Scale(period, levels[0], levels[-1])

    lines = [
        Line(pool.label, _steps(pool.past, scale), f"M{scale.points(pool.forecast, 'usd_per_hour')}") for pool in pools
    ]
    band = f"{scale.points(first, 'high_usd_per_hour')} {scale.points(first.reverse(), 'low_usd_per_hour')}"
    return Chart(
        lines,
        band.strip(),
        scale.x(now),
        None if on_demand is None else scale.y(on_demand),
        list(_weeks(scale, now, tz)),
        [Tick(scale.y(level), f"${level:,.{decimals}f}") for level in levels],
    )


def _round_prices(low: float, high: float) -> tuple[list[float], int]:
    """Evenly spaced round prices that enclose a range, and the decimals that they need."""
    # A flat price gets some room, so that a change in its last digit doesn't look like a leap.
    room = max(0.1 * high - (high - low), 0) / 2
    low, high = max(low - room, 0), high + room
    least = (high - low) / _MOST_GAPS
    power = 10.0 ** math.floor(math.log10(least))
    gap = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
    levels = [gap * n for n in range(math.floor(low / gap), math.ceil(high / gap) + 1)]
    return levels, 0 if gap >= 1 else max(2, -math.floor(math.log10(gap)))


def _steps(past: pl.DataFrame, scale: _Scale) -> str:
    """A price holds until the next. Where none is known, the line breaks."""
    path, reached = [], None
    for time, until, usd in past.select("time", "until", "usd_per_hour").iter_rows():
        start = f"V{scale.y(usd):g}" if time == reached else f"M{scale.x(time):g},{scale.y(usd):g}"
        path.append(f"{start}H{scale.x(until):g}")
        reached = until
    return "".join(path)


def _weeks(scale: _Scale, now: int, tz: tzinfo) -> Iterator[Tick]:
    """A date for each week before and after `now`."""
    today = datetime.fromtimestamp(now, tz)
    first, last = (int((edge - now) / timedelta(weeks=1).total_seconds()) for edge in scale.period)
    for weeks in range(first, last + 1):
        day = today + timedelta(weeks=weeks)
        yield Tick(min(scale.x(day.timestamp()), 100), f"{day.day} {day:%b}")
