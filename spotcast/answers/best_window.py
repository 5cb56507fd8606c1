"""Answers `forecast best-window`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from forecast.advice.choice import Advice, Choice
from forecast.advice.compare import unsized_warnings
from forecast.advice.job import Job
from forecast.advice.move import Move, stay_or_move
from forecast.advice.next import cost_across_regions
from forecast.advice.start import cheaper_larger_size, where_to_launch, where_to_start
from forecast.advice.transfer import BETWEEN_REGIONS, TO_THE_INTERNET
from forecast.advice.unattended import Fallback
from forecast.offers.blocks import Status
from forecast.offers.inquiry import Inquiry
from forecast.offers.market import Market, scope_to_collect
from forecast.offers.running import homes
from spotcast.commands.best_window import Request
from spotcast.launchers.choosing import choose
from spotcast.launchers.order import Rules, unknown_regions
from spotcast.render import caveats, hardware, windows
from spotcast.render.advice import about_following, advise_on_moving, advise_on_starting, near_miss
from spotcast.render.answer import Answer
from spotcast.render.blocks import about_blocks, block_warnings, why_no_block
from spotcast.render.launching import about_document
from spotcast.render.records.fields import to_frame
from spotcast.render.records.windows import WINDOW_FIELDS, Window
from spotcast.render.tables import grid
from spotcast.render.text import Prose, sentences
from spotcast.service.answering import answer_query
from spotcast.service.inquiries import finding_blocks, inquiry_for, job_of, launcher_rules, market_with_blocks
from spotcast.service.public_prices import opt_in_regions
from spotcast.service.service import Service
from spotcast.service.view import View
from storage.domain import blocks, times
from storage.domain.codes import Code
from storage.domain.errors import BadInput, Hint, NoAnswer, Notice, Remedy, plural
from storage.domain.times import spell_duration


class Section(NamedTuple):
    """One paragraph of advice and its table: for one type, or for all of them where there is one answer."""

    choices: Sequence[Choice]
    words: Sequence[str]

    @property
    def types(self) -> int:
        return len({id(choice.ranking) for choice in self.choices})


@dataclass(frozen=True, kw_only=True)
class Advised(Answer):
    """An answer with the results that it was made from, for a page to lay out."""

    view: View
    job: Job
    sections: Sequence[Section]
    assumptions: Sequence[str]


class _Found(NamedTuple):
    sections: Sequence[Section]
    overall: Sequence[Choice]  # empty where each type stands for another running job
    notices: Sequence[Notice]
    opening: Sequence[str] = ()  # which type it is, where several were compared
    document: str | None = None


def run(request: Request, service: Service) -> Answer:
    """Ranks every way to buy each type for the job."""
    request.check_launcher()
    if request.running_in and request.scope.requirement:
        raise BadInput("A running job has a type already. With --running-in, name that TYPE and not the hardware.")
    job, _ = _job(request, times.now())
    if request.as_of is None:
        job.latest_start(times.now())  # an impossible deadline is refused before anything is collected
    scope = scope_to_collect(request.scope, service.rate_card)
    answer = answer_query(request, service, partial(_answer, request, service), WINDOW_FIELDS, fitted=True, scope=scope)
    if answer.error and answer.error.code == Code.TYPE_NOT_OFFERED:
        return replace(answer, error=_suggest_blocks(answer.error, request, scope.patterns))
    return answer


def _job(request: Request, now: int) -> tuple[Job, list[Notice]]:
    job, how_read = job_of(request, now, request.duration)
    job = replace(job, within=request.within, slack=request.slack, wait_cost=request.wait_cost)
    return replace(job, max_price=request.max_price), how_read


def _answer(request: Request, service: Service, view: View) -> Answer:
    job, how_read = _job(request, view.now)
    job.latest_start(view.now)
    inquiry = inquiry_for(job, request.scope, service, view)
    with finding_blocks(request, request.scope, service, view, bool(request.running_in)) as (find, not_asked):
        market = market_with_blocks(inquiry, job, find)
    market = replace(
        market, notices=[*market.notices, *not_asked, *block_warnings(list(market.block_searches.values()))]
    )
    if request.running_in:
        found = _whether_to_move(request, request.running_in, job, inquiry, market)
    else:
        found = _where_to_start(request, job, inquiry, market)
    if rules := launcher_rules(request, request.scope, service, view, inquiry.pools):
        found = _for_launcher(request, found, rules)

    sections = [
        section._replace(words=[*section.words, _blocks(section, market, request)]) for section in found.sections
    ]
    paragraphs = [sentences(*section.words) for section in sections]
    if len(sections) > 1:
        paragraphs = [
            sentences(f"{each.choices[0].ranking.instance_type}: {each.words[0]}", *each.words[1:]) for each in sections
        ]
    most = len(found.overall) if found.document and not request.running_in else request.top
    shown = [choice for section in sections for choice in _top(section.choices, most)]
    overall_ranks = {id(choice): rank for rank, choice in enumerate(found.overall, 1)}
    rows = [Window(each, overall_ranks.get(id(each)), _block_status(each, market, request)) for each in shown]
    notices = [*how_read, *found.notices, *_warnings(sections, shown, view.now)]
    table = _table(request, sections, paragraphs, view.now)
    return Advised(
        view.now,
        view.outlook.simulated,
        to_frame(rows, WINDOW_FIELDS),
        notices,
        "\n".join(paragraphs),
        table,
        document=found.document,
        advised_region=found.overall[0].to_buy.offer.place.region if found.overall else None,
        view=view,
        job=job,
        sections=sections,
        assumptions=list(_assumptions(request)),
    )


def _where_to_start(request: Request, job: Job, inquiry: Inquiry, market: Market) -> _Found:
    place = where_to_launch if request.launch else where_to_start
    by_type, overall, unmet = place(market.types, job, inquiry.now)
    closed = opt_in_regions(inquiry.outlook, request.scope)
    unsized = [each for each in market.types if job.sized_for(each.spec) is None]
    notices = list(unsized_warnings(unsized, market.types, request.scope.names))
    is_one_answer = bool(request.scope.requirement or request.memory or request.launch)
    missed = unmet
    if is_one_answer:
        missed = [] if overall else sorted(unmet, key=lambda ranking: ranking.best.total.expected)[:1]
    notices += (near_miss(each, cost_across_regions(each, closed) if job.budget else None) for each in missed)
    if not overall:
        raise _no_answer(request, market, notices)

    first = overall[0] if is_one_answer else by_type[0][0]
    own = next(choices for choices in by_type if choices[0].ranking is first.ranking)
    words, opening = advise_on_starting(own, request.tz), []
    if not request.launch:
        words += about_following(first.to_buy, cost_across_regions(first.ranking, closed))
    compared = len(by_type) + len(unmet)
    if is_one_answer and (request.scope.requirement or request.memory or compared > 1):
        opening = list(hardware.about_the_winner(first, compared, request.scope.requirement))
        words = [*opening, *words, *hardware.about_the_runner_up(overall)]
        notices += hardware.network_warnings([first.to_buy])
    elif compared == 1:
        words += hardware.about_a_larger_size(cheaper_larger_size(inquiry, first.to_buy))
    sections = [Section(overall if is_one_answer else own, words)]
    if not is_one_answer:
        sections += [Section(choices, advise_on_starting(choices, request.tz)) for choices in by_type[1:]]
    return _Found(sections, overall, [*market.warnings, *notices], opening)


def _no_answer(request: Request, market: Market, notices: list[Notice]) -> NoAnswer:
    """The reason, with what is known of Capacity Blocks, which may be the only way to buy a type."""
    nothing = market.no_answer(notices)
    searches, reason = list(market.block_searches.values()), nothing.reason
    if len(searches) == 1 and not searches[0].fitting:
        reason = replace(reason, message=sentences(reason.message, why_no_block(searches[0], request.tz)))
    if reason.code in (Code.OVER_LIMIT, Code.UNKNOWN_TYPE):
        names = [each.instance_type for each in market.types] or request.scope.patterns
        reason = _suggest_blocks(reason, request, names)
    return NoAnswer.from_notices([*nothing.notices, reason])


def _suggest_blocks(reason: Notice, request: Request, names: Sequence[str]) -> Notice:
    if any(map(blocks.is_usually_sold, names)) and not (request.capacity_blocks or reason.hint):
        return replace(reason, hint=Hint(Remedy.ASK_FOR_BLOCKS))
    return reason


def _whether_to_move(request: Request, zone: str, job: Job, inquiry: Inquiry, market: Market) -> _Found:
    running, not_there = homes(inquiry.outlook, request.scope, zone, inquiry.now)
    if request.launch and len(running) > 1:
        raise BadInput(
            f"{len(running)} of those types are sold in {zone}. With --launch, name the one that is running."
        )
    move = Move(request.move_time, request.data, request.transfer_rate)
    by_type = [stay_or_move(home, market.offers_of(home.offer), job, move, inquiry.now) for home in running]
    sections = [Section(choices, advise_on_moving(choices, request.tz)) for choices in by_type]
    return _Found(sections, by_type[0] if len(by_type) == 1 else [], [*market.warnings, *not_there])


def _top(choices: Sequence[Choice], most: int) -> list[Choice]:
    """The first rows, and a running job's own pool."""
    return [choice for n, choice in enumerate(choices) if n < most or choice.estimate is choice.staying]


def _blocks(section: Section, market: Market, request: Request) -> str:
    ranking = section.choices[0].ranking
    search = market.block_searches.get(ranking.instance_type)
    return about_blocks(ranking, search, request.tz) if search else ""


def _block_status(choice: Choice, market: Market, request: Request) -> Status | None:
    if not request.capacity_blocks:
        return None
    search = market.block_searches.get(choice.ranking.instance_type)
    return Status.FOUND if choice.ranking.best_block else search.why_none if search else Status.UNKNOWN


def _warnings(sections: Sequence[Section], shown: Sequence[Choice], now: int) -> Iterator[Notice]:
    yield from caveats.about_forecasts([choice.estimate for choice in shown], now)
    leaders = [section.choices[0] for section in sections]
    advised = [caveats.Advised(choice.to_buy, choice.ranking) for choice in leaders]
    for choice, each in zip(leaders, advised, strict=True):
        if choice.advice is not Advice.STAY:
            yield from caveats.about_capacity(each)
        yield from caveats.about_price_and_interruptions(each)
    yield from caveats.about_all(advised)


def _for_launcher(request: Request, found: _Found, rules: Rules) -> _Found:
    """The rows, the words and every figure become those of the document. A running job keeps its advice."""
    from spotcast.launchers.writing import write  # and so YAML, which other answers don't wait for

    most_entries = request.top if "top" in request.given else None
    quoted, notices = choose(found.overall, rules, Fallback(request.fallback), most_entries)
    rankings = {choice.ranking.instance_type: choice.ranking for choice in found.overall}
    first = quoted.estimate
    ranking = rankings.get(first.offer.place.instance_type, found.overall[0].ranking)
    closed = rules.opt_in_regions | unknown_regions((each.offer for each in ranking.all_earliest), rules.launcher)
    quote = list(about_document(quoted, cost_across_regions(ranking, closed)))
    document, notes = write(quoted.sketch, rules, quote)
    found = found._replace(notices=[*notices, *found.notices, *notes], document=document)
    if request.running_in:
        return found

    rows = []
    for rank, each in enumerate(quoted.estimates, 1):
        advice = Advice.ON_DEMAND if not each.is_spot else Advice.WAIT if each.start > ranking.now else Advice.START_NOW
        rows.append(Choice(each, advice, rank, rankings.get(each.offer.place.instance_type, ranking)))
    opening = found.opening if ranking is found.overall[0].ranking else []
    return found._replace(sections=[Section(rows, [*opening, *quote])], overall=rows)


def _table(request: Request, sections: Sequence[Section], paragraphs: Sequence[str], now: int) -> Iterator[str]:
    lines = [windows.lines_of(section.choices, request.top) for section in sections]
    every_line = [line for own in lines for line in own]
    columns = windows.columns(every_line, now, request.tz, across_types=sections[0].types > 1)
    for section, words, own in zip(sections, paragraphs, lines, strict=True):
        yield Prose(words)
        yield grid(own, columns, _title(request, section))
    footnote = windows.footnote([line.estimate for line in every_line], now, request.tz)
    yield Prose(sentences(*_assumptions(request), footnote, windows.SEE_HELP))


def _title(request: Request, section: Section) -> str:
    length = spell_duration(request.duration) + (" more" if request.running_in else "")
    rankings = {id(choice.ranking): choice.ranking for choice in section.choices}.values()
    pools = [each.offer.place for ranking in rankings for each in ranking.all_earliest if each.is_spot]
    if len(rankings) > 1:
        cluster = f"{request.memory:g} GB" if request.memory else plural(request.nodes, "node")
        return f"{cluster} for {length}, from {plural(len(pools), 'pool')} of {len(rankings)} types:"
    (ranking,) = rankings
    among = f", from {plural(len(pools), 'pool')} in {plural(len({each.region for each in pools}), 'region')}"
    return f"{ranking.job.nodes} x {ranking.instance_type} for {length}{among if pools else ''}:"


def _assumptions(request: Request) -> Iterator[str]:
    if request.running_in:
        yield f"A move adds {spell_duration(request.move_time)} of paid time (--move-time)."
    if request.data:
        price = f"${BETWEEN_REGIONS:g} per GB between regions, and ${TO_THE_INTERNET:g} between clouds"
        if request.transfer_rate is not None:
            price = f"${request.transfer_rate:g} per GB"
        yield f"Cost includes transfer, at {price} (--transfer-rate)."
    elif request.running_in:
        yield "No data is counted as moving: see --data."
