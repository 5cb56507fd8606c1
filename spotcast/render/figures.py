"""PNG and SVG files, drawn with matplotlib."""

from collections.abc import Callable
from datetime import tzinfo
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import polars as pl
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from spotcast.render.answer import Answer
from spotcast.render.charts import PastOf, cheapest_pools, heat_rows, other_clocks, unbroken_steps
from spotcast.render.numbers import moment
from spotcast.render.text import place, printable
from storage.domain.errors import SpotcastError
from storage.domain.frames import POOL_FIELDS
from storage.domain.times import WEEKDAYS

_MOST_TYPES, _MOST_POOLS, _MOST_HEAT_ROWS = 6, 10, 40
# Dollar signs in names are text, not formulas.
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def save(path: Path, draw: Callable[[Figure], str], answer: Answer, tz: tzinfo) -> None:
    """Writes what `draw` puts on a figure, under the subject that it returns."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure(layout="constrained", dpi=120)
        title = f"{draw(figure)}, as of {moment(answer.as_of, tz)}"
        figure.suptitle(f"SIMULATED: {title}" if answer.simulated else title)
        try:
            figure.savefig(path)
        except OSError as error:
            raise SpotcastError(f"Can't write {path}: {error.strerror}. Choose another --plot.") from error


def draw_prices(figure: Figure, prices: pl.DataFrame, tz: tzinfo, past_of: PastOf | None) -> str:
    """A chart for each type, of its cheapest pools' history, or of their forecast after their recent past."""
    types = prices.partition_by("instance_type")
    shown = types[:_MOST_TYPES]
    figure.set_size_inches(11, 1 + 3.4 * len(shown))
    for axes, rows in zip(figure.subplots(len(shown), squeeze=False, sharex=True)[:, 0], shown, strict=True):
        pools, count = cheapest_pools(rows, _MOST_POOLS), rows.n_unique(POOL_FIELDS)
        for rank, pool in enumerate(pools):
            _draw_pool(axes, pool, rank, printable(place(pool.row(0, named=True))))
            if past_of:
                _draw_pool(axes, past_of(pool), rank, label=None)
        if past_of:
            axes.axvline(rows["time"].to_numpy().min().astype("datetime64[s]"), color="grey", linestyle=":")
        which = f": the {len(pools)} cheapest of {count} pools" if count > len(pools) else ""
        axes.set(title=printable(rows["instance_type"][0]) + which, ylabel="USD per hour")
        locator = dates.AutoDateLocator(tz=tz)  # type: ignore[no-untyped-call]
        axes.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator, tz))  # type: ignore[no-untyped-call]
        axes.ticklabel_format(axis="y", useOffset=False)
        axes.grid(alpha=0.25)
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    subject = "Recent prices, median forecast and 80% band" if "low_usd_per_hour" in prices.columns else "Spot prices"
    if len(shown) < len(types):
        subject += f" ({len(shown)} of {len(types)} types)"
    return subject


def _draw_pool(axes: Axes, pool: pl.DataFrame, rank: int, label: str | None) -> None:
    # Cheaper pools lie on top, and thinner, so that one tied with them still shows.
    style: dict[str, Any] = {"color": f"C{rank}", "zorder": 3 - rank / 100, "linewidth": 1.2 if rank == 0 else 2}
    if "until" in pool.columns:
        for n, (times, prices) in enumerate(unbroken_steps(pool)):
            axes.plot(times.astype("datetime64[s]"), prices, label=None if n else label, **style)
    else:
        moments = pool["time"].to_numpy().astype("datetime64[s]")
        axes.plot(moments, pool["usd_per_hour"].to_numpy(), label=label, **style)
        low, high = pool["low_usd_per_hour"].to_numpy(), pool["high_usd_per_hour"].to_numpy()
        axes.fill_between(moments, low, high, color=style["color"], alpha=0.2, linewidth=0)


def draw_hours(figure: Figure, profiles: pl.DataFrame, now: int, tz: tzinfo) -> str:
    """Two heat maps, by hour and by weekday, with a row for each type in each region."""
    drawn, scale = heat_rows(profiles, _MOST_HEAT_ROWS)
    if drawn.is_empty():
        raise SpotcastError("There is too little history to draw. Collect or import at least a week of prices.")
    figure.set_size_inches(12, 2.2 + 0.32 * drawn.height)
    by_hour, by_day = figure.subplots(1, 2, sharey=True, width_ratios=[24, 8])
    for axes, column, reliable, labels in (
        (by_hour, "daily", "reliable", [f"{hour:02}" for hour in range(24)]),
        (by_day, "weekly", "weekly_reliable", [day.title() for day in WEEKDAYS]),
    ):
        cells = np.array([profile or [np.nan] * len(labels) for profile in drawn[column].to_list()])
        image = axes.imshow(cells, cmap="YlOrRd", vmin=0, vmax=scale, aspect="auto")
        axes.set_xticks(range(len(labels)), labels, fontsize="small")
        proven = drawn[reliable].to_numpy()
        axes.scatter(cells[proven].argmin(axis=1), np.flatnonzero(proven), marker="*", color="black")
    by_hour.set(xlabel="Hour (UTC). A star marks the cheapest time of a cycle that held on unseen weeks.")
    by_day.set(xlabel="Day (UTC)")
    if clocks := other_clocks(drawn, now, tz):
        top = by_hour.secondary_xaxis("top", xlabel=f"Hour ({' above '.join(clocks)})")
        hours = ["\n".join(f"{hour:02}" for hour in column) for column in zip(*clocks.values(), strict=True)]
        top.set_xticks(range(24), hours, fontsize="small")
    names = [printable(f"{name} {region}") for name, region in drawn.select("instance_type", "region").iter_rows()]
    by_hour.set_yticks(range(drawn.height), names)
    figure.colorbar(image, ax=by_day, format=PercentFormatter(1), label="Above the cheapest time")
    if drawn.height < profiles.height:
        return f"Price by hour and weekday ({drawn.height} of {profiles.height})"
    return "Price by hour and weekday"
