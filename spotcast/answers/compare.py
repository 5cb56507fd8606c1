"""Answers `forecast compare`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from forecast.advice.compare import compare
from forecast.advice.workload import Workload
from forecast.offers.market import find_market, scope_to_collect
from forecast.offers.scope import Scope
from spotcast.commands.compare import Request
from spotcast.render.answer import Answer
from spotcast.render.comparison import Wording
from spotcast.render.comparison_tables import tables
from spotcast.render.records.comparison import COMPARISON_FIELDS, Compared
from spotcast.render.records.fields import to_frame
from spotcast.render.text import Prose, sentences
from spotcast.render.windows import SEE_HELP, footnote
from spotcast.request.jobs import speeds_of
from spotcast.service.answering import answer_query
from spotcast.service.inquiries import inquiry_for, job_of
from spotcast.service.service import Service
from spotcast.service.view import View
from storage.domain import times
from storage.domain.clouds import EVERY_PROVIDER
from storage.domain.codes import Code
from storage.domain.errors import BadInput, NoAnswer, Notice
from storage.domain.instance_types import EVERY_TYPE
from storage.domain.times import iso


def run(request: Request, service: Service) -> Answer:
    """Prices the workload on each type, and on the rate card's offers."""
    if request.as_of is None:
        _workload(request, times.now())  # a wrong one is refused before anything is collected
    scope = scope_to_collect(request.scope, service.rate_card)
    scope = replace(scope, providers=scope.providers or (EVERY_PROVIDER,))
    return answer_query(
        request, service, partial(_answer, request, scope, service), COMPARISON_FIELDS, fitted=True, scope=scope
    )


def _workload(request: Request, now: int) -> tuple[Workload, list[Notice]]:
    """With the deadline as of `now`, and a note of how that was read. One that can't be met is refused."""
    job, how_read = job_of(request, now, 0 if request.tokens else request.duration)
    if job.deadline is not None and job.deadline <= now:
        raise BadInput(f"The deadline of {iso(job.deadline)} has passed. Give a later --deadline.")
    if not request.tokens:
        job.latest_start(now)
    job = replace(job, accelerators=request.accelerators)
    return Workload(job, request.tokens, request.epochs, speeds_of(request.throughput)), how_read


def _answer(request: Request, scope: Scope, service: Service, view: View) -> Answer:
    workload, how_read = _workload(request, view.now)
    market = find_market(inquiry_for(workload.job, scope, service, view))
    comparison = compare(market, scope.names or (EVERY_TYPE,), workload, view.now)
    if not comparison.ordered:
        raise market.no_answer(comparison.notices if market.types else [])

    wording = Wording(comparison, workload, scope.requirement)
    notices = [*how_read, *market.warnings, *comparison.notices]
    if missed := sentences(*wording.misses()):
        if not comparison.ordered[0].fits:
            raise NoAnswer(Code.OVER_LIMIT, f"No type meets the limits. {missed}", notices)
        notices.append(Notice(Code.OVER_LIMIT, missed))
    ranks = {entry: rank for rank, entry in enumerate(comparison.ordered, 1)}
    listed = comparison.ordered if scope.requirement else comparison.as_asked
    rows = to_frame((Compared(entry, ranks[entry], comparison, workload) for entry in listed), COMPARISON_FIELDS)
    summary = sentences(*wording.verdict())
    answer = view.answer(
        rows, [*notices, *wording.warnings(view.now)], _table(request, wording, workload, summary, view.now), summary
    )
    return replace(answer, advised_region=comparison.ordered[0].estimate.offer.place.region)


def _table(request: Request, wording: Wording, workload: Workload, summary: str, now: int) -> Iterator[str]:
    yield Prose(summary)
    yield from tables(wording, workload)
    if lines := wording.break_evens():
        yield Prose(*lines)
    yield Prose(sentences(footnote([entry.estimate for entry in wording.entries], now, request.tz), SEE_HELP))
