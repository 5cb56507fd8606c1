"""From a request to its job and its inquiry of the market, with the rate card and a way to ask for blocks."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import polars as pl

from forecast.advice.job import Job, Risk
from forecast.advice.transfer import Transfer
from forecast.offers.inquiry import BlockInquiry, Inquiry
from forecast.offers.market import Market, find_market, scope_to_collect
from forecast.offers.scope import Scope
from forecast.plan.plan import Plan
from spotcast.config.settings import Settings
from spotcast.launchers.order import Rules
from spotcast.request.jobs import JobQuery, Launching
from spotcast.request.shared import PriceQuery
from spotcast.service.public_prices import opt_in_regions
from spotcast.service.service import Service
from spotcast.service.view import View
from storage.domain.blocks import FindBlocks
from storage.domain.clouds import traits
from storage.domain.codes import Code
from storage.domain.errors import BadInput, Notice, did_you_mean
from storage.domain.limits import Limit
from storage.domain.products import LINUX
from storage.domain.regions import PLACES


def job_of(request: JobQuery, now: int, least_seconds: int) -> tuple[Job, list[Notice]]:
    """The job that a request describes, and a note of how its deadline was read. That must leave `least_seconds`."""
    deadline, how_read = request.deadline_from(now, request.deadline, least_seconds)
    job = Job(request.duration, request.nodes, deadline=deadline, budget=request.budget, memory_gb=request.memory)
    return replace(job, transfer=_transfer(request), risk=request.risk), how_read


def standing_job(settings: Settings, risk: Risk) -> Job:
    """The job in the settings, which the report and the metrics advise on."""
    return Job(settings.duration, settings.nodes, within=settings.within, risk=risk, wait_cost=settings.wait_cost)


def _transfer(request: JobQuery) -> Transfer | None:
    if request.data_region is None or request.data is None:
        return None
    provider, region = data_site(request.data_region, request.provider)
    return Transfer(request.data, region, provider, request.transfer_rate)


def data_site(region: str, providers: Sequence[str]) -> tuple[str, str]:
    """The cloud and the region that --data-region names."""
    if region not in PLACES:
        raise BadInput(
            f"--data-region: {region!r} is not a region that we know.{did_you_mean(region, PLACES)}",
            option="data_region",
        )
    provider = PLACES[region].provider
    # us-east1 is a real region of one cloud, and more often a slip for another's us-east-1.
    lookalike = re.sub(r"(\d+)$", r"-\1", region)
    if lookalike in PLACES and provider not in providers:
        raise BadInput(
            f"--data-region: {region} is a region of {traits(provider).title}. Did you mean {lookalike}? "
            f"If not, add {provider} to --provider.",
            option="data_region",
        )
    return provider, region


def launcher_rules(request: Launching, scope: Scope, service: Service, view: View, pools: pl.DataFrame) -> Rules | None:
    """None unless a document is asked for. `pools` are the scope's current ones."""
    if request.launch is None:
        return None
    return Rules(
        request.launch,
        request.launch_template,
        # A daemon may use another account than its caller.
        trusts_zone_names=service.can_collect and not view.outlook.simulated,
        opt_in_regions=opt_in_regions(view.outlook, scope),
        pools=pools,
        scope=scope,
        outlook=view.outlook,
    )


def inquiry_for(job: Job, scope: Scope, service: Service, view: View) -> Inquiry:
    """For every way to buy that needs no call to a cloud."""
    data_region = job.transfer.region if job.transfer else None
    return Inquiry(view.outlook, scope, view.now, service.rate_card, data_region=data_region)


def scope_of_plan(plan: Plan, scope: Scope, service: Service, wants_blocks: bool = False) -> Scope:
    """The types of the phases that need prices, within the plan's regions. For a block, prices tell where a type is."""
    unpriced = [phase.pattern for phase in plan.phases if phase.needs_forecast or not phase.on_demand or wants_blocks]
    limits = replace(scope.limits, layers=(*scope.limits.layers, Limit(plan.regions, origin="the plan")))
    return scope_to_collect(replace(scope, limits=limits).of_types(*unpriced), service.rate_card)


def market_with_blocks(inquiry: Inquiry, job: Job, find: FindBlocks | None) -> Market:
    """The market, with the job's Capacity Blocks if they can be asked for."""
    if find:
        inquiry = replace(inquiry, blocks=BlockInquiry(find, partial(job.need_of_block, now=inquiry.now)))
    return find_market(inquiry)


@contextmanager
def finding_blocks(
    request: PriceQuery, scope: Scope, service: Service, view: View, is_running: bool = False
) -> Iterator[tuple[FindBlocks | None, list[Notice]]]:
    """Gives a way to ask for blocks if the request wants them, or else a warning if it wants them in vain."""
    reasons = {
        "a daemon never calls AWS for its callers. Ask without a daemon": not service.can_collect,
        "the simulated market has none": view.outlook.simulated or service.demo,
        "AWS tells only of today's offers, and --as-of is about the past": request.as_of is not None,
        "they are not stored, and --offline calls nobody": request.offline,
        "they need an AWS account, and --public uses none": request.settings.public,
        "their fees leave out the licence that other products than Linux need": scope.product != LINUX,
        "they are for a job that has not started": is_running,
    }
    if not request.settings.capacity_blocks:
        yield None, []
    elif reason := next((reason for reason, applies in reasons.items() if applies), None):
        message = f"Capacity Blocks were not asked for, so they are unknown: {reason}."
        yield None, [Notice(Code.BLOCKS_NOT_ASKED, message)]
    else:
        with service.finding_blocks(scope.limits) as find:
            yield find, []
