"""The frames that the metrics of watched jobs and the budget are read from."""

from collections.abc import Sequence

import polars as pl

from exporter.table import Source, Sources
from forecast.offers.offer import Place
from forecast.spend.costs import JobCost, MonthsSpend, Origin, fallback_of, rows_by_name
from forecast.spend.gaps import GAPS
from storage.domain.frames import CAPACITY_BLOCK, ON_DEMAND_PURCHASE, POOL_FIELDS, SPOT

_MOST_OBSERVED = 100
_FIGURES = [
    "priced",
    "estimated_usd_per_hour",
    "spike_probability",
    "estimated_move_saving_usd",
    "running",
    "remaining",
    "finish_probability",
    "must_go_on_demand",
]


def spend_sources(spend: MonthsSpend | None, budget: float | None) -> Sources:
    """`spend` is None where no job is watched."""
    sources = {Source.BUDGET: pl.DataFrame({"usd": budget})} if budget else {}
    if spend is None:
        return sources
    by_name = rows_by_name(spend.jobs)
    # Names that were seen come and go, so one has series only while it runs. The month's sums still have them all.
    described = [rows for rows in by_name.values() if rows[0].origin is Origin.CONFIG]
    observed = [rows for rows in by_name.values() if rows[0].origin is Origin.OBSERVED and _running(rows)]
    jobs = [*described, *observed[:_MOST_OBSERVED]]
    running = [going[0] for rows in jobs if (going := _running(rows))]
    columns = {"job_name": pl.String} | dict.fromkeys(_FIGURES, pl.Float64)
    sources |= {
        Source.JOBS: pl.DataFrame(list(map(_figures, jobs)), columns, orient="row"),
        Source.PLACED_JOBS: _places([(each.job.name, each.place) for each in running]),
        Source.MOVES: _places([(each.job.name, each.move_to) for each in running]),
        Source.FALLBACKS: _places([(each.job.name, each.place) for each in filter(None, map(fallback_of, jobs))]),
        Source.NEXT_STEPS: _next_steps(spend.jobs),
        Source.GAPS: pl.DataFrame({"cause": list(map(str, GAPS)), "applies": [int(gap in spend.gaps) for gap in GAPS]}),
    }
    if spend.is_known:
        purchases = [SPOT, ON_DEMAND_PURCHASE, CAPACITY_BLOCK]
        spent = [float(spend.by_purchase.get(purchase, 0)) for purchase in purchases]
        sources[Source.PURCHASES] = pl.DataFrame({"purchase": purchases, "usd": spent})
        sums = {"month_estimated_usd": spend.spent_usd, "month_projected_usd": spend.projected_usd}
        sources[Source.MONTH] = pl.DataFrame(sums)
    return sources


def _running(rows: Sequence[JobCost]) -> list[JobCost]:
    return [each for each in rows if each.is_running]


def _figures(rows: Sequence[JobCost]) -> tuple[object, ...]:
    going = _running(rows)
    hourly = [each.usd_per_hour for each in going if each.usd_per_hour is not None]
    is_up = next((each.is_up for each in rows if each.is_up is not None), None)
    progress = next((each.progress for each in reversed(rows) if each.progress), None)
    return (
        rows[0].job.name,
        float(all(each.is_priced for each in rows)),
        sum(hourly) if hourly else None,
        going[0].spike_probability if going else None,
        going[0].move_saving_usd if going else None,
        None if is_up is None else float(is_up),
        progress and progress.remaining,
        progress and progress.finish_probability,
        progress and float(progress.must_go_on_demand),
    )


def _next_steps(jobs: Sequence[JobCost]) -> pl.DataFrame:
    rows = []
    for each in jobs:
        if each.progress and (step := each.progress.first_step):
            where = (step.estimate.offer.purchase, *step.estimate.offer.place) if step.estimate else (None,) * 7
            rows.append((each.job.name, step.action, *where))
    return pl.DataFrame(rows, dict.fromkeys(["job_name", "action", "purchase", *POOL_FIELDS], pl.String), orient="row")


def _places(named: Sequence[tuple[str, Place | None]]) -> pl.DataFrame:
    rows = [(name, *place) for name, place in named if place]
    return pl.DataFrame(rows, dict.fromkeys(["job_name", *POOL_FIELDS], pl.String), orient="row")
