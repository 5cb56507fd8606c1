"""Charts made of characters."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from forecast.prices.history.series import Floats, Ints
from spotcast.render.numbers import clock, swing
from spotcast.render.text import place, printable
from storage.domain.frames import POOL_FIELDS
from storage.domain.times import DAY, HOUR, WEEKDAYS

_WIDTH, _HEIGHT = 80, 16
# plotext has one figure, and the daemon has many threads.
_THE_FIGURE = threading.Lock()
_MOST_CHARTS = 3
_MOST_HEAT_ROWS = 24
# plotext's name for each, and how it looks in a legend.
_MARKERS = {"braille": "⠤⠒", "·": "··", "+": "++", "x": "xx"}
_SHADES = "·░▒▓█"
# A negligible cycle must look flat, so the darkest shade never stands for less than this.
LEAST_HEAT_SCALE = 0.05


# Gives the recent steps of the pool that some rows of a forecast are about.
PastOf = Callable[[pl.DataFrame], pl.DataFrame]


class Line(NamedTuple):
    """One unbroken run of prices on a chart."""

    times: Ints
    prices: Floats
    marker: str


def cheapest_pools(rows: pl.DataFrame, most: int) -> list[pl.DataFrame]:
    """Each pool's rows, cheapest on average first."""
    return sorted(rows.partition_by(POOL_FIELDS), key=lambda pool: pool["usd_per_hour"].to_numpy().mean())[:most]


def unbroken_steps(pool: pl.DataFrame) -> Iterator[tuple[Ints, Floats]]:
    """The corners of each stretch of history. Where the price is unknown, nothing is drawn."""
    stretch = (pl.col("time") > pl.col("until").shift()).fill_null(False).cum_sum()
    for steps in pool.with_columns(stretch=stretch).partition_by("stretch"):
        corners = steps.select("time", pl.max_horizontal("until", pl.col("time") + 1)).to_numpy().ravel()
        yield corners, np.repeat(steps["usd_per_hour"].to_numpy(), 2)


def _can_draw() -> bool:
    return (sys.stdout.encoding or "").lower().startswith("utf")


def _draw(title: str, lines: Sequence[Line], tz: tzinfo) -> str:
    with _THE_FIGURE:
        return _draw_alone(title, lines, tz)


def _draw_alone(title: str, lines: Sequence[Line], tz: tzinfo) -> str:
    import plotext

    figure = plotext.figure
    figure.clear()
    plotext.terminal.limit(False, False)
    figure.plot_size(_WIDTH, _HEIGHT)
    for line in reversed(lines):  # the first is drawn on top
        figure.draw(figure.signal(line.times.tolist(), line.prices.tolist(), marker=line.marker).lines())
    ticks = np.linspace(min(line.times[0] for line in lines), max(line.times[-1] for line in lines), 5)
    figure.ruler("x").ticks(ticks.tolist(), [clock(int(time), tz, "%b %d %H:%M") for time in ticks])
    low, high = min(line.prices.min() for line in lines), max(line.prices.max() for line in lines)
    # A wobble of a hundredth of a percent must not fill the chart.
    margin = max(0.0, 0.02 * high - (high - low)) / 2
    levels = np.linspace(low - margin, high + margin, 5)
    figure.ruler("y").lim(levels[0], levels[-1]).ticks(levels.tolist(), [f"{level:#.4g}" for level in levels])
    drawn = figure.build().string(colorless=True)
    return "\n".join([printable(title), *(row.rstrip() for row in drawn.splitlines())])


def _by_type(rows: pl.DataFrame) -> list[tuple[str, pl.DataFrame]]:
    """Nothing where the terminal can't draw, or there would be too many charts."""
    if not _can_draw() or rows["instance_type"].n_unique() > _MOST_CHARTS:
        return []
    return [(own["instance_type"][0], own) for own in rows.partition_by("instance_type")]


def history(steps: pl.DataFrame, tz: tzinfo) -> Iterator[str]:
    """A chart for each type, of its cheapest pools' past prices."""
    for name, rows in _by_type(steps):
        pools = cheapest_pools(rows, len(_MARKERS))
        lines, legend = [], []
        for pool, (marker, sample) in zip(pools, _MARKERS.items(), strict=False):
            lines += [Line(times, prices, marker) for times, prices in unbroken_steps(pool)]
            legend.append(f"{sample} {place(pool.row(0, named=True))}")
        count = rows.n_unique(POOL_FIELDS)
        which = f", the {len(pools)} cheapest of {count} pools" if count > len(pools) else ""
        keys = ("   ".join(legend[first : first + 2]) for first in range(0, len(legend), 2))
        yield _draw(f"{name}{which}, in USD per hour", lines, tz) + "\n" + printable("\n".join(keys))


def forecast(predictions: pl.DataFrame, past_of: PastOf, tz: tzinfo) -> Iterator[str]:
    """A chart for each type, of its cheapest pool's recent prices, and then its median and band."""
    for name, rows in _by_type(predictions):
        (pool,) = cheapest_pools(rows, 1)
        markers = {"usd_per_hour": "braille", "low_usd_per_hour": "·", "high_usd_per_hour": "·"}
        lines = [
            Line(pool["time"].to_numpy(), pool[column].to_numpy(), marker)
            for column, marker in markers.items()
            if not pool[column].has_nulls()
        ]
        if pool.height > 1:
            past = [Line(times, prices, "+") for times, prices in unbroken_steps(past_of(pool))]
            title = f"{name} in {place(pool.row(0, named=True))}, the cheapest pool, in USD per hour"
            key = f"{_MARKERS['+']} past   {_MARKERS['braille']} median   {_MARKERS['·']} 80% band"
            yield f"{_draw(title, [*lines, *past], tz)}\n{key}"


def heat_rows(profiles: pl.DataFrame, most: int) -> tuple[pl.DataFrame, float]:
    """The rows worth drawing, reliable and large cycles first, and the swing that the darkest shade stands for."""
    drawn = (
        profiles.drop_nulls("daily").sort("reliable", "swing_ratio", descending=True, maintain_order=True).head(most)
    )
    daily, weekly = pl.col("swing_ratio"), pl.col("weekly_swing_ratio")
    proven = pl.max_horizontal(daily.filter("reliable").max(), weekly.filter("weekly_reliable").max())
    largest = drawn.select(pl.coalesce(proven, pl.max_horizontal(daily.max(), weekly.max()))).item()
    return drawn, max(LEAST_HEAT_SCALE, largest or 0)


def other_clocks(drawn: pl.DataFrame, now: int, tz: tzinfo) -> dict[str, list[int]]:
    """Hour axes besides UTC: the regions' own, where they share one, and the user's."""
    local = drawn["time_zone"].unique()
    zones = [ZoneInfo(local[0])] if local.len() == 1 and local[0] else []
    clocks = {clock(now, each, "%Z"): clock_hours(now, each) for each in [*zones, tz]}
    return {name: hours for name, hours in clocks.items() if hours != list(range(24))}


def clock_hours(now: int, tz: tzinfo) -> list[int]:
    """Today's UTC hours, on the clock of `tz`."""
    return [datetime.fromtimestamp(now - now % DAY + hour * HOUR, tz).hour for hour in range(24)]


def heat_map(profiles: pl.DataFrame, now: int, tz: tzinfo) -> Iterator[str]:
    """A line of shades for each type in each region, by hour and then by weekday."""
    drawn, scale = heat_rows(profiles, _MOST_HEAT_ROWS)
    if drawn.is_empty() or not _can_draw():
        return

    def shades(profile: list[float] | None, reliable: bool) -> str:
        if not profile:
            return " "
        levels = [min(int(len(_SHADES) * share / scale), len(_SHADES) - 1) for share in profile]
        return "".join(_SHADES[level] for level in levels) + (" " if reliable else "?")

    def axis(hours: Sequence[int]) -> str:
        return "".join(f"{hour:02} " for hour in hours[::3])

    lines = [("UTC", f"{axis(range(24))}  {''.join(day[0].upper() for day in WEEKDAYS)}")]
    lines += [(name, axis(hours)) for name, hours in other_clocks(drawn, now, tz).items()]
    for row in drawn.iter_rows(named=True):
        label = printable(f"{row['instance_type']} {row['region']}")
        lines.append(
            (label, f"{shades(row['daily'], row['reliable'])} {shades(row['weekly'], row['weekly_reliable'])}")
        )
    width = max(len(label) for label, _ in lines)
    which = f" Top {drawn.height} of {profiles.height}." if profiles.height > drawn.height else ""
    key = f"{_SHADES} runs from the cheapest time to {swing(scale)} above it. ? is not reliable.{which}"
    yield "\n".join([*(f"{label:<{width}}  {cells}".rstrip() for label, cells in lines), key])
