"""One collection from AWS: regions in parallel, stored as they arrive, then on-demand prices."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from collector.aws.client import Aws, Client
from collector.aws.on_demand import fetch_on_demand
from collector.aws.region_work import Advance, Event, RegionWork, cause_of, recently_fetched
from collector.aws.regions import choose_regions
from collector.parallel import interleave
from collector.report import RETENTION, Progress, RegionResult, Report, Request, no_progress
from storage import times
from storage.frames import ON_DEMAND_PRICES, SPOT_PRICES, Attempt, Catalogue, Window
from storage.instance_types import Accelerators, by_family, matching_types, select_types, suggest_type
from storage.places import AWS
from storage.problems import BadInput, Notice, did_you_mean, some_of, source_unavailable
from storage.products import EC2_NAMES
from storage.store import Holdings, Store

# The Pricing API allows five calls a second.
_PRICING_THREADS = 3
# A region's whole price list takes about this many calls, where one type's takes one.
_CALLS_PER_PRICE_LIST = 10


def collect(store: Store, request: Request, timeout: float, progress: Progress = no_progress) -> Report:
    if request.product not in EC2_NAMES:
        suggestion = did_you_mean(request.product, EC2_NAMES)
        raise BadInput(f"Can't collect the product {request.product!r}. Choose from {some_of(EC2_NAMES)}.{suggestion}")
    held = store.holdings()
    aws = Aws(timeout)
    choice = choose_regions(aws, request.limits, held.regions)
    run = _Run(store, times.now(), [*choice.regions, *choice.refused], progress)
    run.notices += choice.notices
    if request.since > RETENTION:
        request = replace(request, since=RETENTION)
        message = "AWS keeps 90 days of history, so no more was asked for. `forecast import` loads older files."
        run.notices.append(Notice("since_cut", message))
    if choice.enabled is not None and choice.enabled != held.regions:
        store.set_enabled_regions(AWS, choice.enabled)

    names = aws.type_names()
    if set(names) != set(held.offerings.filter(provider=AWS, region="")["instance_type"]):
        store.set_type_names(AWS, names)
    for region, cause in choice.refused.items():
        run.results[region].error = cause
    work = [RegionWork(aws.ec2(region), region, request, held, names, run.now).events() for region in choice.regions]
    for events in interleave(work):
        run.store(events)

    reached = [result.region for result in run.results.values() if result.records or not result.error]
    if reached:
        held = store.holdings()
        stored = _stored_types(held, request.product)
        real = {**by_family([*names, *held.specs["instance_type"]]), **stored}
        absent = [pattern for pattern in request.patterns if not matching_types(pattern, stored)]
        # A type's on-demand prices also tell where else it is sold.
        priced = select_types(request.patterns, stored) + (select_types(absent, real) if absent else [])
        for events in interleave(_on_demand_work(aws.pricing(), request.product, priced, held, reached, run.now)):
            run.store(events)
        if absent:
            held, any_failed = store.holdings(), bool(run.report().failed)
            reasons = (_why_absent(pattern, real, held) for pattern in absent)
            # A failed region may well have the type.
            run.notices += [notice for notice in reasons if notice.code == "unknown_type" or not any_failed]
    progress(1, 1)
    return run.report()


class _Run:
    def __init__(self, store: Store, now: int, regions: Sequence[str], progress: Progress) -> None:
        self._store, self._progress = store, progress
        self.now = now
        self.results = {region: RegionResult(AWS, region) for region in sorted(regions)}
        self.notices: list[Notice] = []
        self._done = dict.fromkeys(regions, 0.0)
        self._failed_extras: list[Attempt] = []

    def store(self, events: Sequence[Event]) -> None:
        windows = [event for event in events if isinstance(event, Window)]
        catalogues = [event for event in events if isinstance(event, Catalogue)]
        attempts = [event for event in events if isinstance(event, Attempt)]
        self.notices += [event for event in events if isinstance(event, Notice)]
        if windows or catalogues or attempts:
            for region, count in self._store.add_collected("aws", self.now, windows, catalogues, attempts).items():
                self.results[region].new_records += count
        for window in windows:
            self.results[window.region].listed = True
            self.results[window.region].records += window.records.height
        for event in events:
            if isinstance(event, Advance):
                self._done[event.region] += event.share
        for attempt in attempts:
            if attempt.part == SPOT_PRICES:
                self.results[attempt.region].error = attempt.error
                self._done[attempt.region] = 1
            elif attempt.error:
                self._failed_extras.append(attempt)
        # One more unit of work stands for the on-demand prices.
        self._progress(sum(self._done.values()), len(self._done) + 1)

    def report(self) -> Report:
        """Regions that failed in the same way share one notice."""
        failed = {result.region: result.error for result in self.results.values() if result.error}
        regions: dict[tuple[str, str], list[str]] = defaultdict(list)
        for attempt in self._failed_extras:
            if attempt.region not in failed:
                regions[attempt.part, str(attempt.error)].append(attempt.region)
        notices = list(self.notices)
        notices += [source_unavailable(part, names, cause) for (part, cause), names in sorted(regions.items())]
        for cause in sorted(set(failed.values())):
            names = [region for region in failed if failed[region] == cause]
            notices.append(Notice("region_failed", f"{', '.join(names)}: {cause}."))
        return Report(list(self.results.values()), notices)


def _stored_types(held: Holdings, product: str) -> Accelerators:
    names = set(held.pools.filter(provider=AWS, product=product)["instance_type"])
    specs = held.specs.filter(provider=AWS).select("instance_type", "accelerator")
    return by_family(names) | {name: chip for name, chip in specs.iter_rows() if name in names}


def _on_demand_work(
    pricing: Client, product: str, types: Sequence[str], held: Holdings, regions: Sequence[str], now: int
) -> list[Iterator[Event]]:
    if len(types) > _CALLS_PER_PRICE_LIST * len(regions):
        listings = [(region, product, {"regionCode": region}) for region in regions]
    else:
        listings = [("", f"{product} {name}", {"instanceType": name}) for name in types]
    fresh = recently_fetched(held.attempts, ON_DEMAND_PRICES, now)
    due = [listing for listing in listings if listing[:2] not in fresh]

    def fetch(share: Sequence[tuple[str, str, dict[str, str]]]) -> Iterator[Event]:
        for region, subject, wanted in share:
            try:
                yield Catalogue(AWS, region, on_demand=fetch_on_demand(pricing, product, now, wanted))
            except Exception as error:  # the rest would fail in the same way
                yield Attempt(AWS, region, ON_DEMAND_PRICES, now, cause_of(error), subject)
                return
            yield Attempt(AWS, region, ON_DEMAND_PRICES, now, subject=subject)

    return [fetch(due[first::_PRICING_THREADS]) for first in range(_PRICING_THREADS)]


def _why_absent(pattern: str, real: Accelerators, held: Holdings) -> Notice:
    types = matching_types(pattern, real)
    if not types:
        return Notice("unknown_type", f"AWS has no instance type {pattern!r}.{suggest_type(pattern, real)}")
    regions = held.sold_in.filter(pl.col("instance_type").is_in(types), provider=AWS)["region"]
    elsewhere = f" It is offered in {some_of(regions, 12)}." if regions.len() else ""
    return Notice("type_not_offered", f"The regions collected have no spot prices for {pattern}.{elsewhere}")
