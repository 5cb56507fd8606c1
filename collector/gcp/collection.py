"""One collection from Google Cloud: the machine types once a day, and then a call for each type in each region."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from collector.events import Event, recently_fetched
from collector.failures import cause_of, code_of, is_unreachable
from collector.gcp import replies
from collector.gcp.compute import Compute
from collector.gcp.history import History
from collector.polling import check_regions, failed_without_prices, finish_poll, unknown_types
from collector.recorder import Recorder
from collector.regional_prices import ListedPrice
from collector.report import Access, CollectRequest, Progress, RegionResult, Report, no_progress
from storage.db.store import Holdings, Store
from storage.domain import times
from storage.domain.clouds.gcp import GCP, GCP_TYPES
from storage.domain.codes import Code
from storage.domain.errors import Notice, some_of
from storage.domain.frames import INSTANCE_SPECS, POLL, PREEMPTIONS, SPECS, SPOT_PRICES, Attempt, Catalogue
from storage.domain.instance_types import Accelerators, by_family, select_types, sellers
from storage.domain.limits import is_glob
from storage.domain.products import LINUX
from storage.domain.regions import regions_of
from storage.domain.times import HOUR

_THREADS = 6
# What Google answers for a type that it keeps no history of, or that a region lacks.
_NO_HISTORY_STATUSES = ("400", "404")
# One address serves all regions, so a thread that fails to reach it this often stops waiting for it.
_MAX_UNREACHABLE = 2


def collect(store: Store, request: CollectRequest, access: Access, progress: Progress = no_progress) -> Report:
    """Stores Google's price history, preemption rates and machine types. See `registry.Collector`."""
    check_regions(GCP, request)
    if request.product != LINUX:
        return Report([], [Notice(Code.TYPE_NOT_OFFERED, f"Google's prices are for Linux, and not {request.product}.")])
    held, now = store.holdings(), times.now()
    # Prices change at most daily, and a collection takes hundreds of calls.
    if request.is_routine and _was_polled_within_the_hour(held, request, now):
        return Report([], [])

    compute = Compute(access)
    recorder = Recorder(store, GCP, now)
    if not recently_fetched(held.attempts, GCP, INSTANCE_SPECS, now):
        recorder.run([_fetch_machine_types(compute, now)])
        held = store.holdings()

    types_by_region = _choose_types(held, request)
    recorder.notices += request.limits.unplaced_regions(held.offerings.filter(provider=GCP)["region"].unique())
    regions = list(types_by_region)
    recorder.results = {region: RegionResult(GCP, region) for region in regions}
    has_offerings = GCP in held.offerings["provider"]
    fetcher = _Fetcher(compute, History(store, now), types_by_region, has_offerings, now)
    recorder.run([fetcher.events(regions[first::_THREADS]) for first in range(_THREADS)])

    stored_types = store.last_prices().filter(provider=GCP)["instance_type"]
    described = dict(held.specs.filter(provider=GCP).select("instance_type", "accelerator").iter_rows())
    recorder.notices += unknown_types(GCP, request.patterns, by_family([*GCP_TYPES, *stored_types]) | described)
    any_answered = any(result.listed or result.error for result in recorder.results.values())
    if regions and not any_answered and stored_types.is_empty():
        asked_for = some_of(name for names in types_by_region.values() for name in names)
        recorder.notices.append(Notice(Code.TYPE_NOT_OFFERED, f"Google gave no price history for {asked_for}."))
    progress(1, 1)
    return finish_poll(recorder, request)


def _was_polled_within_the_hour(held: Holdings, request: CollectRequest, now: int) -> bool:
    is_recent = pl.col("succeeded_at").is_between(now - HOUR, now)
    return not held.attempts.filter(is_recent, provider=GCP, part=POLL, subject=request.subject).is_empty()


def _fetch_machine_types(compute: Compute, now: int) -> Iterator[Event]:
    attempt = Attempt(GCP, "", INSTANCE_SPECS, now)
    try:
        rows = [replies.spec(machine) | {"region": region} for region, machine in compute.machine_types()]
    except Exception as error:
        yield attempt.failed(cause_of(error))
        return
    for (region,), specs in pl.DataFrame(rows, {**SPECS, "region": pl.String}).group_by("region"):
        yield Catalogue(GCP, str(region), specs=specs.drop("region").unique("instance_type"))
    yield attempt


def _choose_types(held: Holdings, request: CollectRequest) -> dict[str, list[str]]:
    """The types to ask each region about."""
    # These get an attempt even with nothing to ask, which clears their failure.
    priced_regions = held.pools.filter(provider=GCP)["region"]
    chosen: dict[str, list[str]] = {
        region: [] for region in failed_without_prices(GCP, held.attempts, priced_regions, request)
    }
    for region, offered in sorted(_offered_by_region(held, request).items()):
        if not request.limits.allows_region(region):
            continue
        if types := select_types(request.patterns, offered):
            chosen[region] = types
    return chosen


def _offered_by_region(held: Holdings, request: CollectRequest) -> dict[str, Accelerators]:
    """Each region's types. Without Google's list of them, the well-known and the named ones are tried everywhere."""
    offered: dict[str, Accelerators] = {}
    for (region,), rows in held.offerings.filter(provider=GCP).group_by("region"):
        offered[str(region)] = dict(rows.select("instance_type", "accelerator").iter_rows())
    if offered:
        return offered
    named = filter(_is_full_type_name, request.patterns)
    return dict.fromkeys([*regions_of(GCP), *request.limits.named_regions], by_family([*GCP_TYPES, *named]))


def _is_full_type_name(pattern: str) -> bool:
    return sellers(pattern) == [GCP] and not is_glob(pattern) and pattern.count("-") >= 2


@dataclass(frozen=True)
class _Fetcher:
    """Fetches the history of each type in each region."""

    compute: Compute
    history: History
    types_by_region: Mapping[str, Sequence[str]]
    has_offerings: bool  # whether the types come from Google's own list
    now: int

    def events(self, regions: Sequence[str]) -> Iterator[Event]:
        """One thread's share of the regions."""
        unreachable: list[Exception] = []
        for region in regions:
            if len(unreachable) >= _MAX_UNREACHABLE:
                yield Attempt(GCP, region, SPOT_PRICES, self.now, cause_of(unreachable[-1]))
                continue
            events, failure = self._fetch_region(region)
            yield from events
            if failure and is_unreachable(failure):
                unreachable.append(failure)

    def _fetch_region(self, region: str) -> tuple[list[Event], Exception | None]:
        """What to store, and the error that cut the region short, if any."""
        prices: list[ListedPrice] = []
        days: list[tuple[object, ...]] = []
        refusals = []
        failure = None
        for name in self.types_by_region[region]:
            try:
                reply = self.compute.capacity_history(region, name)
                prices += list(replies.prices(reply, name, self.now))
                days += [(GCP, region, name, LINUX, *day) for day in replies.preemptions(reply, self.now)]
            except Exception as error:
                if code_of(error) not in _NO_HISTORY_STATUSES:
                    failure = error
                    break
                refusals.append(cause_of(error))

        events: list[Event] = []
        if prices:
            events.append(self.history.batch(region, prices))
        events.append(Catalogue(GCP, region, preemptions=pl.DataFrame(days, PREEMPTIONS, orient="row")))
        # A refusal is worth a warning only where Google itself says that it offers the type.
        if self.has_offerings and not failure:
            events.append(Attempt(GCP, region, "history of some types", self.now, refusals[0] if refusals else None))
        events.append(Attempt(GCP, region, SPOT_PRICES, self.now, cause_of(failure) if failure else None))
        return events, failure
