"""One collection from AWS: first every region's spot prices, in parallel, and then all that adds to them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from collector.aws.auth.client import Client, Session
from collector.aws.auth.identity import account_digest
from collector.aws.capacity import advisor
from collector.aws.capacity.quotas import quota_sources
from collector.aws.capacity.scores import score_events
from collector.aws.prices.on_demand import on_demand_sources
from collector.aws.prices.region_fetcher import RegionFetcher
from collector.aws.prices.sagemaker import sagemaker_events
from collector.aws.regions import choose_regions
from collector.aws.usage.collection import OwnUsage
from collector.events import Event, fetch_optional, recently_fetched
from collector.recorder import Recorder
from collector.report import RETENTION, Access, CollectRequest, Progress, Report, no_progress
from storage.db.store import Holdings, Store
from storage.domain import times
from storage.domain.clouds.aws import AWS
from storage.domain.codes import Code
from storage.domain.errors import BadInput, Notice, did_you_mean, some_of
from storage.domain.frames import Attempt
from storage.domain.instance_types import (
    Accelerators,
    by_family,
    ec2_pattern,
    matching_types,
    select_types,
    unknown_type,
)
from storage.domain.products import EC2_NAMES

_BANDS = "interruption bands"


def collect(store: Store, request: CollectRequest, access: Access, progress: Progress = no_progress) -> Report:
    """Stores AWS's spot price history, and whatever else the account may read. See `registry.Collector`."""
    if request.product not in EC2_NAMES:
        suggestion = did_you_mean(request.product, EC2_NAMES)
        raise BadInput(f"Can't collect the product {request.product!r}. Choose from {some_of(EC2_NAMES)}.{suggestion}")
    session = _sign_in(store, request, access)
    held = store.holdings()
    recorder, clients = _begin(store, held, session, request, progress)
    if request.since > RETENTION:
        request = replace(request, since=RETENTION)
        message = "AWS keeps 90 days of history, so no more was asked for. `forecast import` loads older files."
        recorder.notices.append(Notice(Code.SINCE_CUT, message))
    type_names = session.type_names()
    stored_names = held.offerings.filter(provider=AWS, region="")["instance_type"]
    if set(type_names) != set(stored_names) and not store.database.is_outdated():  # not worth a migration
        store.set_type_names(AWS, type_names)

    fetchers = [RegionFetcher(ec2, region, request, held, type_names, recorder.now) for region, ec2 in clients.items()]
    recorder.run([fetcher.events() for fetcher in fetchers])

    reached = [result.region for result in recorder.results.values() if result.records or not result.error]
    if reached:
        store.remember_account(None)  # where STS didn't answer, only now are the credentials known to work
        _collect_extras(store, recorder, session, request, access, reached, type_names)
    progress(1, 1)
    return recorder.report()


def collect_specs(store: Store, request: CollectRequest, access: Access) -> Report:
    """Stores each region's zones and types, without prices."""
    session = _sign_in(store, request, access)
    held = store.holdings()
    recorder, clients = _begin(store, held, session, request, no_progress)
    fetchers = [RegionFetcher(ec2, region, request, held, (), recorder.now) for region, ec2 in clients.items()]
    recorder.run([fetcher.catalogue() for fetcher in fetchers])
    return recorder.report()


def _sign_in(store: Store, request: CollectRequest, access: Access) -> Session:
    """Finds the credentials, and tells the store whose they are."""
    session = Session(access.timeout, request.limits, access.terminal)
    if account := account_digest(session):
        store.remember_account(account)
    return session


def _begin(
    store: Store, held: Holdings, session: Session, request: CollectRequest, progress: Progress
) -> tuple[Recorder, dict[str, Client]]:
    """Chooses the regions. Returns the collection's recorder, and an EC2 client for each region to ask."""
    choice = choose_regions(session, request.limits, held.regions)
    if choice.enabled is not None and choice.enabled != held.regions:
        store.set_enabled_regions(AWS, choice.enabled)
    recorder = Recorder(store, AWS, times.now(), [*choice.regions, *choice.refused], progress)
    recorder.notices += choice.notices
    for region, cause in choice.refused.items():
        recorder.results[region].error = cause
    return recorder, {region: session.ec2(region) for region in choice.regions}


def _collect_extras(
    store: Store,
    recorder: Recorder,
    session: Session,
    request: CollectRequest,
    access: Access,
    regions: Sequence[str],
    type_names: Sequence[str],
) -> None:
    """Fetches on-demand prices and the evidence on capacity, and explains the patterns that found no spot prices."""
    held, now = store.holdings(), recorder.now
    with_prices = _types_with_prices(held, request.product)
    every_type = {**by_family([*type_names, *held.specs["instance_type"]]), **with_prices}
    # A type that fails the requirement was not asked for, so it is no wonder that it has no prices.
    asked_for = () if request.requirement else request.patterns
    unmatched = [pattern for pattern in asked_for if not matching_types(pattern, with_prices)]
    types = select_types(request.patterns, with_prices)
    if request.requirement:
        types = request.requirement.select(types if request.patterns else with_prices, held.specs)
    if unmatched:
        # Their on-demand prices tell where else they are sold.
        types += select_types(unmatched, every_type)

    # Quotas and bands only add columns, so they get less time than prices.
    short_timeout = access.timeout / 2
    is_by_hand = not (access.is_query or request.is_routine)  # perhaps because a quota has just been raised
    usage = OwnUsage(session, regions, store.usage_held(AWS), held.attempts, access, now) if access.own_usage else None
    recorder.run(
        [
            *on_demand_sources(session, request.product, types, regions, held, now),
            sagemaker_events(session, request.sagemaker, held, now),
            *quota_sources(session, regions, held, short_timeout, now, even_if_fresh=is_by_hand),
            _band_events(access.advisor_url, request.product, held, short_timeout, now),
            score_events(session, regions, access.scoring, held, now),
            *(usage.sources() if usage else ()),
        ]
    )
    if usage:
        recorder.notices += usage.notices()

    if unmatched:
        held = store.holdings()
        any_failed = bool(recorder.report().failed)
        sold = by_family(held.sold_in["instance_type"].unique())
        at_sagemaker = {ec2_pattern(pattern) for pattern in request.sagemaker if matching_types(pattern, sold)}
        for pattern in (each for each in unmatched if each not in at_sagemaker):
            notice = _explain_unmatched(pattern, every_type, held)
            # If the type exists, a region that failed may well have it.
            if notice.code == Code.UNKNOWN_TYPE or not any_failed:
                recorder.notices.append(notice)


def _band_events(url: str | None, product: str, held: Holdings, timeout: float, now: int) -> Iterator[Event]:
    if not url or product not in advisor.PRODUCTS.values():
        return
    if ("", product) not in recently_fetched(held.attempts, AWS, _BANDS, now):
        attempt = Attempt(AWS, "", _BANDS, now, subject=product)
        yield from fetch_optional(attempt, partial(advisor.fetch_bands, url, product, timeout, now))


def _types_with_prices(held: Holdings, product: str) -> Accelerators:
    names = set(held.pools.filter(provider=AWS, product=product)["instance_type"])
    specs = held.specs.filter(provider=AWS).select("instance_type", "accelerator")
    return by_family(names) | {name: accelerator for name, accelerator in specs.iter_rows() if name in names}


def _explain_unmatched(pattern: str, every_type: Accelerators, held: Holdings) -> Notice:
    types = matching_types(pattern, every_type)
    if not types:
        return unknown_type(f"AWS has no instance type {pattern!r}.", pattern, every_type)
    message = f"The regions collected have no spot prices for {pattern}."
    elsewhere = held.sold_in.filter(pl.col("instance_type").is_in(types), provider=AWS)["region"]
    if not elsewhere.is_empty():
        message += f" It is offered in {some_of(elsewhere, 12)}."
    return Notice(Code.TYPE_NOT_OFFERED, message)
