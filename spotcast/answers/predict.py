"""Answers `forecast predict`."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import tzinfo

import polars as pl

from forecast.offers.selection import current_pools
from forecast.outlook import paths
from spotcast.commands.predict import Request
from spotcast.render import charts
from spotcast.render.answer import Answer
from spotcast.render.charts import PastOf
from spotcast.render.numbers import moment, rate
from spotcast.render.pictures import price_picture
from spotcast.render.tables import TYPE, ZONE, grid, number_column, time_column
from spotcast.render.text import Prose, sentences
from spotcast.service import batches
from spotcast.service.answering import answer_query
from spotcast.service.service import Service
from spotcast.service.view import View
from storage.domain.errors import BadInput
from storage.domain.frames import POOL_FIELDS
from storage.domain.times import DAY, HOUR

_ROWS_PER_POOL_IN_A_TABLE = 14
# Pictures show as much of the past as of the future, and at least this.
_LEAST_PAST = 3 * DAY


def run(request: Request, service: Service) -> Answer:
    """Reads the outlook's forecasts at every whole hour up to the horizon."""

    def work(view: View) -> Answer:
        selection = current_pools(view.outlook, request.scope, view.now)
        row_count = selection.pools.height * request.horizon // HOUR
        if batches.can_stream(request.format, request.plot):
            parts = batches.by_rows(selection.pools, request.horizon // HOUR)
        elif row_count <= service.max_rows:
            parts = iter([selection.pools])
        else:
            raise BadInput(f"That would be {row_count:,} rows. Name fewer types or regions, or a shorter --horizon.")
        forecasts = (paths.predict(pools, view.now, request.horizon) for pools in parts)
        rows = next(forecasts)
        notices = selection.notices + paths.caveats(selection.pools, view.now, view.now + request.horizon)

        def past_of(forecast: pl.DataFrame) -> pl.DataFrame:
            pool = selection.pools.join(forecast.head(1), POOL_FIELDS, "semi", nulls_equal=True).head(1)
            return service.past_steps(view, pool, max(request.horizon, _LEAST_PAST))

        answer = view.answer(rows, notices, _table(rows, past_of, view.now, request.tz))
        draw = price_picture(request.plot, rows, answer, request.tz, past_of)
        return replace(answer, later_rows=forecasts, draw=draw)

    fields = [*POOL_FIELDS, "time", "usd_per_hour", "low_usd_per_hour", "high_usd_per_hour"]
    return answer_query(request, service, work, fields, fitted=True)


def _table(rows: pl.DataFrame, past_of: PastOf, now: int, tz: tzinfo) -> Iterator[str]:
    hours = rows["time"].unique().sort().to_list()
    step = next(step for step in (1, 3, 6, 12, 24, 168, len(hours)) if len(hours) <= _ROWS_PER_POOL_IN_A_TABLE * step)
    # Counted back from the horizon, which is the hour that was asked about.
    shown = [hours[0], *hours[::-step]]
    columns = [
        TYPE,
        ZONE,
        time_column("Time", "time", tz),
        number_column("Median", "usd_per_hour", rate),
        number_column("Low", "low_usd_per_hour", rate),
        number_column("High", "high_usd_per_hour", rate),
    ]
    yield grid(rows.filter(rows["time"].is_in(shown)), columns)
    yield from charts.forecast(rows, past_of, tz)
    thinned = f"Shown every {step} hours; JSON and CSV have every hour." if step > 1 else ""
    yield Prose(sentences("USD per hour. Low to high is an 80% band.", thinned, f"As of {moment(now, tz)}."))
