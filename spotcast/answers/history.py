"""Answers `forecast history`."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import tzinfo

import polars as pl

from forecast.offers.selection import allowed_pools
from forecast.prices.history.summary import HISTORY_FIELDS, price_history
from spotcast.commands.history import Request
from spotcast.render import charts
from spotcast.render.answer import Answer
from spotcast.render.numbers import moment, rate
from spotcast.render.pictures import price_picture
from spotcast.render.tables import TYPE, ZONE, grid, number_column, time_column
from spotcast.render.text import Prose
from spotcast.service import batches
from spotcast.service.answering import answer_query
from spotcast.service.service import Service
from spotcast.service.view import View
from storage.domain import times
from storage.domain.clouds import max_age_of
from storage.domain.codes import Code
from storage.domain.errors import BadInput, Notice
from storage.domain.times import iso

_ROWS_ON_SCREEN = 12


def run(request: Request, service: Service) -> Answer:
    """Lists each pool's prices, from the one in force at the start of the period."""
    request.period_until(times.now(), request.since)  # a wrong one is refused before anything is collected

    def work(view: View) -> Answer:
        period = request.period_until(view.now, request.since)
        selection = allowed_pools(view.outlook, request.scope)
        pools, notices = selection.pools, selection.notices
        streams = batches.can_stream(request.format, request.plot)
        if streams:
            parts = batches.with_steps(service.store, view, pools, period)
        else:
            parts = iter([(pools, service.past_steps(view, pools, period))])
        histories = (price_history(some, their_steps, view.now - period) for some, their_steps in parts)
        # The first that has rows, so that `steps` is empty only if the whole answer is.
        steps = next((rows for rows in histories if rows.height), pl.DataFrame())
        if not (streams or service.can_collect) and steps.height > service.max_rows:
            raise BadInput(f"That would be {steps.height:,} rows. Name fewer types or regions, or a shorter --since.")

        max_age = pools.select(max_age_of(request.max_age).max()).item()
        if steps.is_empty() or view.now - max(pools["price_checked_at"]) > max_age:
            last = iso(max(pools["last_record_at"]))
            message = f"The stored history ends at {last}. Add `--as-of {last}` to count --since back from there."
            notices = selection.narrowed(steps, [Notice(Code.STALE_PRICES, message)]).notices
        answer = view.answer(steps.select(HISTORY_FIELDS), notices, _table(steps, view.now, request.tz))
        later_rows = (rows.select(HISTORY_FIELDS) for rows in histories)
        return replace(answer, later_rows=later_rows, draw=price_picture(request.plot, steps, answer, request.tz))

    return answer_query(request, service, work, HISTORY_FIELDS, fitted=False)


def _table(steps: pl.DataFrame, now: int, tz: tzinfo) -> Iterator[str]:
    yield from charts.history(steps, tz)
    columns = [TYPE, ZONE, time_column("Time", "time", tz), number_column("$/hour", "usd_per_hour", rate)]
    yield grid(steps, columns, most_on_screen=_ROWS_ON_SCREEN)
    yield Prose(f"Each price holds until the pool's next row. As of {moment(now, tz)}.")
