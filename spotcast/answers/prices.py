"""Answers `forecast prices`."""

from collections.abc import Iterator, Sequence

import polars as pl

from forecast.offers.selection import allowed_pools, current_pools, usable_pools
from forecast.prices.history.summary import PRICE_FIELDS
from spotcast.commands.prices import Request
from spotcast.render import evidence
from spotcast.render.answer import Answer
from spotcast.render.numbers import percent, rate
from spotcast.render.tables import REGION, TYPE, ZONE, Column, Use, age_of_prices, grid, number_column
from spotcast.render.text import Prose, Row, sentences
from spotcast.service.answering import answer_query
from spotcast.service.history import price_summary
from spotcast.service.service import Service
from spotcast.service.view import View
from storage.domain import times
from storage.domain.times import spell_duration


def run(request: Request, service: Service) -> Answer:
    """Sums up each pool's or region's recent prices."""
    scope = request.scope
    request.period_until(times.now(), request.since)  # a wrong one is refused before anything is collected

    def work(view: View) -> Answer:
        period = request.period_until(view.now, request.since)
        selection = usable_pools(current_pools(view.outlook, scope, view.now), scope)
        of_regions = allowed_pools(view.outlook, scope).pools if request.by == "region" else None
        rows, notices = price_summary(service, view, selection.pools, period, of_regions)
        return view.answer(rows, [*selection.notices, *notices], _table(request, rows, period, view.now))

    return answer_query(request, service, work, PRICE_FIELDS, fitted=False)


def _table(request: Request, rows: pl.DataFrame, period: int, now: int) -> Iterator[str]:
    by_region = request.by == "region"
    lines: Sequence[Row] = rows.rows(named=True)
    columns: list[Column[Row]] = [
        TYPE,
        REGION if by_region else ZONE,
        number_column("Current", "usd_per_hour", rate, Use.NEEDED),
        number_column("Mean", "mean_usd_per_hour", rate),
        number_column("p50", "p50_usd_per_hour", rate, Use.LOW),
        number_column("p95", "p95_usd_per_hour", rate, Use.LOW),
        number_column("Min", "min_usd_per_hour", rate, Use.LOW),
        number_column("Max", "max_usd_per_hour", rate),
        number_column("On-demand", "on_demand_usd_per_hour", rate, Use.LOW),
        number_column("Saving", "saving_ratio", percent, Use.HIGH),
        *evidence.columns(lines, evidence.of_row),
    ]
    yield grid(rows, columns)
    covered = " of all of a region's zones" if by_region else ""
    units = f"USD per hour. Mean, p50, p95, min and max are over {spell_duration(period)}{covered}."
    age = age_of_prices(rows["price_checked_at"].drop_nulls(), now, request.tz)
    yield Prose(sentences(units, age, evidence.dates(list(map(evidence.of_row, lines)), request.tz)))
