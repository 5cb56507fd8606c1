"""Answers `forecast jobs`."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import tzinfo

from forecast.spend.costs import MonthsSpend, Origin
from spotcast.commands.jobs import Request
from spotcast.render import spending
from spotcast.render.answer import Answer
from spotcast.render.numbers import moment
from spotcast.render.records.fields import to_frame
from spotcast.render.records.jobs import job_fields
from spotcast.render.tables import grid
from spotcast.render.text import Prose, sentences
from spotcast.service.answering import answer_query
from spotcast.service.service import Service
from spotcast.service.view import View
from spotcast.service.watched_jobs import NO_JOBS, months_spend, with_forecasts, with_jobs_types
from storage.domain import times
from storage.domain.errors import BadInput


def run(request: Request, service: Service) -> Answer:
    """Estimates each job from the month's prices and the forecast."""
    settings, risk = request.settings, request.risk
    fields = job_fields(settings.monthly_budget)
    is_this_month = request.past_month(times.now()) is None  # a wrong one is refused before anything is collected
    is_watching_nothing = not settings.jobs and not settings.own_usage
    scope = with_jobs_types(request.scope.of_types(), request, service)
    # With nothing to watch there is nothing to collect.
    collect = bool(scope.patterns) or not is_watching_nothing

    def work(view: View) -> Answer:
        past_month = request.past_month(view.now)
        if not past_month:
            view = with_forecasts(service, view, scope)
        spend = months_spend(service, view, settings, scope, risk, past_month)
        if is_watching_nothing and not spend.jobs and (past_month or view.outlook.runs.is_empty()):
            raise BadInput(NO_JOBS)
        summary = spending.summary(spend, settings.monthly_budget, past_month)
        table = _table(spend, summary, past_month is not None, request.tz)
        rows = to_frame(spend.jobs, job_fields(settings.monthly_budget, is_complete=not spend.gaps))
        return replace(view, now=spend.now).answer(rows, spend.notices, table, summary)

    return answer_query(request, service, work, fields, fitted=is_this_month and collect, scope=scope, collect=collect)


def _table(spend: MonthsSpend, summary: str, is_past: bool, tz: tzinfo) -> Iterator[str]:
    jobs, now = spend.jobs, spend.now
    if summary:
        yield Prose(summary)
    yield grid(jobs, spending.columns(jobs, is_past))
    yield Prose(sentences(f"As of {moment(now, tz)}.", spending.TERMS, "" if is_past else spending.ABOUT_MOVES))
    if any(each.origin is Origin.OBSERVED for each in jobs):
        yield Prose(
            "A job that was seen in your account is named for its type, and for the zone and UTC time of its first "
            "launch. While it runs, it is taken to go on to the end of the month. To give it an end, add a [[job]]."
        )
