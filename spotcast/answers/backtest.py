"""Answers `forecast backtest`."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import polars as pl

from forecast.advice.job import Job
from forecast.advice.move import Move
from forecast.advice.roaming import Position
from forecast.backtest import measures, origins
from forecast.backtest.all_in import try_all_in
from forecast.backtest.moves import try_moving
from forecast.offers.selection import allowed_pools
from forecast.prices.model.output import MODEL_NAMES
from spotcast.commands.backtest import Request
from spotcast.render.answer import Answer
from spotcast.render.numbers import UNKNOWN, clock, count, dollars
from spotcast.render.tables import Column, grid, number_column, text_column
from spotcast.render.text import Prose, Row
from spotcast.service.answering import answer_query
from spotcast.service.fitting import Past
from spotcast.service.service import Service
from spotcast.service.view import View
from storage.domain.codes import Code
from storage.domain.errors import BadInput, Notice, plural
from storage.domain.times import DAY, spell_duration


class _Results(NamedTuple):
    """What one origin gave."""

    trial: measures.Trial | None
    all_in: pl.DataFrame
    moved: list[pl.DataFrame]  # empty unless moves are tested
    notices: list[Notice]


def run(request: Request, service: Service) -> Answer:
    """Answers again from each origin, and compares with what came next."""
    scope = request.scope
    job = longest = Job(request.duration, within=request.within, risk=request.risk, wait_cost=request.wait_cost)
    move = Move(request.move_time, request.data, request.transfer_rate)
    position = Position(data_gb=request.data or 0, usd_per_gb=request.transfer_rate)
    if request.tests_moves:
        if job.duration <= DAY:
            raise BadInput("A job is asked to move once a day, so --move-time needs a longer --duration, such as 2w.")
        longest = replace(job, duration=job.duration + move.time * (job.duration // DAY))

    def work(view: View) -> Answer:
        selection = allowed_pools(view.outlook, scope)
        pool_ids = selection.pools["pool_id"].to_list()
        span = service.store.time_span(pool_ids, view.now - request.period_until(view.now, request.since), view.now)
        chosen = origins.choose_origins(span, longest, request.origins)

        def try_at(origin: int) -> _Results:
            first, last = origins.stretch_needed(origin, longest)
            records = service.store.records(pool_ids, first, min(last, view.now))
            truth = origins.true_series(selection.pools, records, view.outlook.coverage)
            later = service.store.evidence(last - first, min(last, view.now))
            # The origin's models forecast from each later day's prices, which is far quicker than a training a day.
            past = Past(service.store, shows_models=True)
            outlook_at = lru_cache(maxsize=1)(past.outlook_at)
            return _Results(
                origins.try_origin(outlook_at(origin), scope, job, origin, truth),
                try_all_in(outlook_at(origin), scope, job, origin, truth, later, position),
                [try_moving(outlook_at, scope, job, move, origin, truth)] if request.tests_moves else [],
                past.notices(),
            )

        results: list[_Results] = []
        # One origin's prices are read while another's models train.
        with service.bar("Backtesting") as progress, ThreadPoolExecutor(2) as threads:
            progress(0, len(chosen))
            for result in threads.map(try_at, chosen):
                results.append(result)
                progress(len(results), len(chosen))

        trials, moved = [result.trial for result in results], [one for result in results for one in result.moved]
        rows = measures.measures(trials, job, moved, [result.all_in for result in results])
        notices = [*selection.notices, *results[0].notices]
        used = [origin for origin, trial in zip(chosen, trials, strict=True) if trial]
        if len(used) < request.origins:
            message = (
                f"Only {len(used)} of {request.origins} origins could be used. They must be a day apart, "
                "and have prices that were checked within --max-age."
            )
            notices.append(Notice(Code.FEW_ORIGINS, message))
        return view.answer(rows, notices, _table(request, rows, used))

    return answer_query(request, service, work, measures.MEASURE_FIELDS, fitted=False)


def _table(request: Request, rows: pl.DataFrame, origins: Sequence[int]) -> Iterator[str]:
    columns = [
        text_column("Measure", "measure"),
        text_column("Horizon", "horizon"),
        Column("spotcast", lambda row: _figure(row["measure"], row["value"])),
        Column("Baseline", lambda row: _figure(row["measure"], row["baseline"])),
        Column("Ours is", _against_baseline),
        number_column("Samples", "samples", count),
    ]
    of_models = rows["measure"].is_in([f"{kind}_of_{model}" for model in MODEL_NAMES for kind in ("error", "weight")])
    yield grid(rows.filter(~of_models), columns)
    if of_models.any():
        yield _models_table(rows)
    first, last = clock(origins[0], request.tz, "%Y-%m-%d"), clock(origins[-1], request.tz, "%Y-%m-%d")
    move = f" A move takes {spell_duration(request.move_time)}." if request.tests_moves else ""
    yield Prose(
        f"From {plural(len(origins), 'origin')}, {first} to {last}, each seeing only the prices before it, for jobs "
        f"of {spell_duration(request.duration)}.{move} See --help for the measures."
    )


def _models_table(rows: pl.DataFrame) -> str:
    """A line for each model, and for each horizon its error with its weight in the mix."""
    weights = rows.filter(rows["measure"].str.starts_with("weight_of_"))
    values = {(row["measure"], row["horizon"]): row["value"] for row in rows.iter_rows(named=True)}

    def cell(horizon: str, row: Row) -> str:
        error, weight = (values[f"{kind}_of_{row['model']}", horizon] for kind in ("error", "weight"))
        return UNKNOWN if error is None else f"{error:.2%} ({weight:.0%})"

    models = weights["measure"].unique(maintain_order=True).str.strip_prefix("weight_of_").to_frame("model")
    horizons = weights["horizon"].unique(maintain_order=True)
    columns = [Column(f"{horizon} error (weight)", partial(cell, horizon)) for horizon in horizons]
    return grid(models, [text_column("Model", "model"), *columns])


def _figure(measure: str, number: float | None) -> str:
    if number is None:
        return UNKNOWN
    if measure.startswith("cost_vs"):
        return dollars(number)
    if measure.startswith("error"):
        return f"{number:.2%}"
    if measure.endswith("hours"):
        return f"{number:.0f} h"
    if measure == "moves_per_job":
        return f"{number:.1f}"
    if measure == "spike_brier":
        return f"{number:.4f}"
    return f"{number:.1%}"


def _against_baseline(row: Row) -> str:
    lower_is_better = row["measure"].startswith(("error", "cost_vs", "spike_brier"))
    if not (lower_is_better and row["samples"]):
        return ""
    if not row["baseline"]:
        return "higher" if row["value"] else "the same"
    change = row["value"] / row["baseline"] - 1
    if abs(change) < 0.0005:
        return "the same"
    return f"{abs(change):.1%} {'higher' if change > 0 else 'lower'}"
