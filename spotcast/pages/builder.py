"""Chooses the types that a report is about, and puts its page together."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from forecast.advice.start import where_to_start
from forecast.offers.market import Market, TypeOffers, find_market
from forecast.offers.scope import Scope
from forecast.spend.costs import MonthsSpend
from forecast.spend.watched import this_month
from spotcast.pages.banners import about_prices, banners, section_warnings
from spotcast.pages.context import Context
from spotcast.pages.decisions import budget_status, for_jobs, job_troubles
from spotcast.pages.page import Page, TypeSection
from spotcast.pages.plan_section import plan_section
from spotcast.pages.side_by_side import side_by_side
from spotcast.pages.spend_section import spend_section
from spotcast.pages.type_section import type_section
from spotcast.render.numbers import moment
from spotcast.render.spending import month_name
from spotcast.render.text import sentences
from spotcast.service.watched_jobs import NO_JOBS, months_spend
from storage.domain.codes import Code
from storage.domain.errors import BadInput, Hint, Notice, Remedy, plural, some_of
from storage.domain.products import EC2_NAMES
from storage.domain.times import MINUTE, Interval, spell_duration

# A section fills a page. These are the most where types were named, and where none were.
MOST_NAMED, MOST_UNNAMED = 30, 10
_ABOUT_THROUGHPUT = (Code.THROUGHPUT_UNKNOWN, Code.THROUGHPUT_ASSIGNED, Code.THROUGHPUT_UNUSED)


class Report(NamedTuple):
    """A page, and what to tell whoever asked for it."""

    page: Page
    notices: list[Notice]
    why_no_types: Notice | None


def build_report(context: Context, scope: Scope, past_month: Interval | None = None) -> Report:
    """About the scope's types, or else the plan's and the jobs', or else the most expensive."""
    view, settings = context.view, context.settings
    spend = _spend(context, scope, past_month)
    jobs, about_jobs = (spend.jobs, spend.notices) if spend else ([], [])
    jobs_types = sorted({each.place.instance_type.lower() for each in jobs if each.place})
    plan, about_plan = plan_section(context, context.plan, scope) if context.plan else (None, [])
    planned = [phase.pattern for phase in context.plan.phases] if context.plan else []
    scope = scope.of_types(*(scope.names or dict.fromkeys([*planned, *jobs_types])))

    market = find_market(context.inquiry(scope))
    types, left_out = _choose_types(market, MOST_NAMED if scope.names else MOST_UNNAMED)
    why_none = None if types else market.no_answer().reason
    notices = [*view.notices, *(market.warnings if types else market.no_answer().notices), *left_out]
    on_the_page = [*notices, *about_prices(view, scope, jobs_types)]
    if why_none:
        # With no current price left, whatever the page has rests on stale ones.
        on_the_page.append(replace(why_none, code=Code.OLD_PRICES) if why_none.code == Code.STALE_PRICES else why_none)

    by_type = where_to_start(types, context.job, view.now).by_type
    table, of_others = side_by_side(context, [each[0].ranking for each in by_type], scope) if types else (None, [])
    in_use = {each.place for each in jobs if each.is_running and each.place}
    sections = [type_section(context, choices, scope, in_use) for choices in by_type]
    general = [
        *section_warnings(on_the_page),
        *(notice.message for notice in of_others),
        *_said_of_every_type(sections),
    ]
    month = past_month or this_month(view.now)
    budget = [budget_status(spend, settings.monthly_budget, month_name(month), bool(past_month))] if spend else []
    under_way = [] if past_month else jobs
    plans = [plan.decision] if plan else []
    page = Page(
        as_of=moment(view.now, settings.tz),
        about=_about(context, scope, types),
        banners=banners(on_the_page),
        statuses=[*job_troubles(under_way), *budget],
        decisions=[
            *for_jobs(under_way),
            *plans,
            *(each.decision for each in sections),
            *(each.to_commit for each in sections if each.to_commit),
        ],
        spend=spend and spend_section(spend, month, bool(past_month), settings.monthly_budget),
        plan=plan,
        side_by_side=table,
        types=[replace(each, warnings=[text for text in each.warnings if text not in general]) for each in sections],
        warnings=list(dict.fromkeys(general)),
    )
    return Report(
        page,
        [*notices, *about_jobs, *about_plan, *(each for each in of_others if each.code in _ABOUT_THROUGHPUT)],
        why_none,
    )


def _spend(context: Context, scope: Scope, past_month: Interval | None) -> MonthsSpend | None:
    """None where there are no jobs. For a past month that is an error, since its spend was asked for."""
    settings, view = context.settings, context.view
    if not (past_month or settings.jobs or view.outlook.runs.height):
        return None
    spend = months_spend(context.service, view, settings, scope, context.job.risk, past_month)
    if past_month and not (spend.jobs or settings.jobs or settings.own_usage):
        raise BadInput(NO_JOBS)
    return spend


def _choose_types(market: Market, most: int) -> tuple[list[TypeOffers], list[Notice]]:
    """The most expensive first, since that is where money goes. Types with accelerators come before the others."""

    def position(each: TypeOffers) -> tuple[bool, float, str]:
        return not each.spec.accelerator, -min(offer.usd_per_hour for offer in each.offers), each.instance_type

    types = sorted(market.types, key=position)
    if len(types) <= most:
        return types, []
    names = some_of((each.instance_type for each in types[most:]), 3)
    message = f"This covers the {most} most expensive of {len(types):,} types, and leaves out {names}."
    return types[:most], [Notice(Code.TYPES_LEFT_OUT, message, Hint(Remedy.NAME_TYPES, str(MOST_NAMED)))]


def _said_of_every_type(sections: Sequence[TypeSection]) -> list[str]:
    if len(sections) < 2:
        return []
    return [text for text in sections[0].warnings if all(text in each.warnings for each in sections)]


def _about(context: Context, scope: Scope, types: Sequence[TypeOffers]) -> str:
    """What all the figures take for granted."""
    words, job = [f"Prices are in US dollars, for {EC2_NAMES.get(scope.product, scope.product)}."], context.job
    if checked := [offer.priced_at for each in types for offer in each.offers if offer.pool and offer.priced_at]:
        words.append(
            f"At that time they were up to {spell_duration(max(context.view.now - min(checked), MINUTE))} old."
        )
    if types:
        words.append(f"Advice is for a job of {plural(job.nodes, 'node')} for {spell_duration(job.duration)}.")
    if limits := [str(replace(layer, origin="")).strip(" ()") for layer in scope.limits.layers if str(layer)]:
        words.append(f"Limits: {'; '.join(limits)}.")
    return sentences(*words)
