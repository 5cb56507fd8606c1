"""Answers `forecast hours`."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import tzinfo

import polars as pl

from forecast.offers.selection import current_pools
from forecast.outlook.hours import HOUR_FIELDS
from spotcast.commands.hours import Request
from spotcast.render import charts, hours
from spotcast.render.answer import Answer
from spotcast.render.numbers import moment
from spotcast.render.pictures import hours_picture
from spotcast.render.tables import grid
from spotcast.render.text import Prose
from spotcast.service.answering import answer_query
from spotcast.service.history import hour_profiles
from spotcast.service.service import Service
from spotcast.service.view import View


def run(request: Request, service: Service) -> Answer:
    """Fits the daily and weekly cycles of each type in each region."""

    def work(view: View) -> Answer:
        selection = current_pools(view.outlook, request.scope, view.now)
        profiles, notices = hour_profiles(service, view, selection.pools)
        summary = hours.summary(profiles)
        table = _table(profiles, summary, view.now, request.tz)
        answer = view.answer(profiles.select(HOUR_FIELDS), [*selection.notices, *notices], table, summary)
        return replace(answer, draw=hours_picture(request.plot, profiles, answer, request.tz))

    return answer_query(request, service, work, HOUR_FIELDS, fitted=False)


def _table(profiles: pl.DataFrame, summary: str, now: int, tz: tzinfo) -> Iterator[str]:
    yield Prose(summary)
    yield grid(profiles, hours.columns(profiles))
    yield from charts.heat_map(profiles, now, tz)
    yield Prose(f"A time is named only where its cycle held on unseen weeks. As of {moment(now, tz)}.")
