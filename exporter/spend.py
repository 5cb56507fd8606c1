"""The frames that the metrics of watched jobs and the budget are read from."""

from collections.abc import Sequence

import polars as pl

from exporter.table import Source, Sources
from forecast.offers.offer import Place
from forecast.spend.month import JobCost, Origin, totals
from storage.domain.frames import POOL_FIELDS

_MOST_OBSERVED = 100
_FIGURES = ["estimated_usd_per_hour", "spike_probability", "estimated_move_saving_usd"]


def spend_sources(jobs: Sequence[JobCost] | None, budget: float | None) -> Sources:
    """`jobs` is None where no job is watched."""
    sources = {Source.BUDGET: pl.DataFrame({"usd": budget})} if budget else {}
    if jobs is None:
        return sources
    # Every launch has a new name, so one has series only while it runs. The month's sums still have them all.
    observed = [each for each in jobs if each.origin is Origin.OBSERVED and each.is_running]
    listed = [*(each for each in jobs if each.origin is Origin.CONFIG), *observed[:_MOST_OBSERVED]]
    running = [each for each in listed if each.is_running]
    # A job that has moved has an entry for each place.
    priced = {
        each.job.name: all(other.is_priced for other in listed if other.job.name == each.job.name) for each in listed
    }
    figures = [(each.job.name, each.usd_per_hour, each.spike_probability, each.move_saving_usd) for each in running]
    sources |= {
        Source.JOBS: pl.DataFrame({"job_name": list(priced), "priced": list(map(int, priced.values()))}),
        Source.RUNNING_JOBS: pl.DataFrame(
            figures, {"job_name": pl.String} | dict.fromkeys(_FIGURES, pl.Float64), orient="row"
        ),
        Source.PLACED_JOBS: _places([(each.job.name, each.place) for each in running]),
        Source.MOVES: _places([(each.job.name, each.move_to) for each in running]),
    }
    if total := totals(jobs):
        sources[Source.MONTH] = pl.DataFrame(
            {"month_estimated_usd": total.spent_usd, "month_projected_usd": total.projected_usd}
        )
    return sources


def _places(named: Sequence[tuple[str, Place | None]]) -> pl.DataFrame:
    rows = [(name, *place) for name, place in named if place]
    return pl.DataFrame(rows, dict.fromkeys(["job_name", *POOL_FIELDS], pl.String), orient="row")
