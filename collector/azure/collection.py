"""One poll of Azure's current prices. Azure has no history to give, so each poll adds to ours."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from collector.azure import retail
from collector.events import Event
from collector.failures import cause_of, code_of, is_unreachable
from collector.polling import check_regions, failed_without_prices, finish_poll, unknown_types
from collector.recorder import Recorder
from collector.regional_prices import Poll
from collector.report import Access, CollectRequest, Progress, RegionResult, Report, no_progress
from storage.db.store import Store
from storage.domain import times
from storage.domain.clouds.azure import AZURE, AZURE_SIZES
from storage.domain.codes import Code
from storage.domain.errors import Notice
from storage.domain.frames import ON_DEMAND, SPOT_PRICES, Attempt, Catalogue
from storage.domain.instance_types import Accelerators, by_family, select_types, without_retired
from storage.domain.limits import is_glob
from storage.domain.regions import is_restricted, regions_of

# Azure allows few calls a minute. One size in all regions takes about one page, and all sizes in one region this many.
_PAGES_PER_REGION = 12
# The fields by which a listing is filtered.
_REGION, _SIZE = "armRegionName", "armSkuName"
_EVERY_REGION = ""


def collect(store: Store, request: CollectRequest, access: Access, progress: Progress = no_progress) -> Report:
    """Stores Azure's current spot and on-demand prices. See `registry.Collector`."""
    check_regions(AZURE, request)
    if request.product not in retail.PRODUCTS:
        return Report([], [Notice(Code.TYPE_NOT_OFFERED, f"Azure's {request.product} prices are not collected.")])
    last_prices = store.last_prices().filter(provider=AZURE, product=request.product)
    recorder = Recorder(store, AZURE, times.now())
    fetcher = _Fetcher(request, access, last_prices, recorder.now)
    recorder.run([fetcher.events(progress)])
    _record_attempts(store, recorder, request, fetcher.failures, last_prices["region"].to_list())

    recorder.notices += request.limits.unplaced_regions(fetcher.regions)
    if not fetcher.failures:
        stored_sizes = store.last_prices().filter(provider=AZURE)["instance_type"]
        recorder.notices += unknown_types(AZURE, request.patterns, by_family([*AZURE_SIZES, *stored_sizes]))
        if not recorder.results and not recorder.notices:
            message = "Azure listed no spot prices for those sizes and regions."
            recorder.notices.append(Notice(Code.TYPE_NOT_OFFERED, message))
    progress(1, 1)
    return finish_poll(recorder, request)


def _wanted_sizes(request: CollectRequest, known: Accelerators) -> list[str]:
    """The sizes that were asked for. A retired one counts only if the user named it, and not a requirement."""
    from_requirement = replace(request, patterns=()).for_poll_of(AZURE).patterns
    named = () if request.patterns == from_requirement else request.patterns
    return without_retired(select_types(request.patterns, known), named)


def _plan_listings(request: CollectRequest, stored_sizes: Sequence[str]) -> list[dict[str, str]]:
    """The filter of each listing. They go by size or by region, whichever takes fewer calls."""
    known = by_family([*AZURE_SIZES, *stored_sizes])
    regions = sorted(filter(request.limits.allows_region, {*regions_of(AZURE), *request.limits.named_regions}))
    unknown = [name for name in request.patterns if name.startswith("standard_") and not select_types([name], known)]
    sizes = [*_wanted_sizes(request, known), *unknown]

    globs = filter(is_glob, request.patterns)
    may_match_unknown_sizes = any(glob.startswith("*") or glob in unknown for glob in globs)
    if may_match_unknown_sizes or len(sizes) > _PAGES_PER_REGION * len(regions):
        return [{_REGION: region} for region in regions]
    if len(regions) == 1:
        return [{_SIZE: size, _REGION: regions[0]} for size in sizes]
    return [{_SIZE: size} for size in sizes]


class _Fetcher:
    """Fetches a request's listings one after another."""

    def __init__(self, request: CollectRequest, access: Access, last_prices: pl.DataFrame, now: int) -> None:
        self.failures: dict[str, str] = {}  # the cause, by region or _EVERY_REGION
        self.regions: set[str] = set()  # the ordinary ones that sell a wanted size, allowed or not
        self._request = request
        self._access = access
        self._now = now
        self._listings = _plan_listings(request, last_prices["instance_type"].to_list())
        self._poll = Poll(AZURE, request.product, last_prices, now)

    def events(self, progress: Progress) -> Iterator[Event]:
        # Listings by size are held back until the end, so that each region is stored once and not once per size.
        items: list[retail.Item] = []
        for done, wanted in enumerate(self._listings):
            progress(done, len(self._listings))
            try:
                items += self._fetch(wanted)
            except Exception as error:
                if is_unreachable(error) or code_of(error) in ("429", "403"):  # the rest would fail too
                    self._note_failure(self._listings[done:], error)
                    break
                self._note_failure([wanted], error)
            if _SIZE not in wanted:
                yield from self._to_events(items)
                items = []
        yield from self._to_events(items)

    def _fetch(self, wanted: dict[str, str]) -> list[retail.Item]:
        items = list(retail.list_items(self._access.azure_prices_url, wanted, self._access.timeout))
        # Parsed now as a check, so that a row that we can't read fails only its own listing.
        retail.prices_in_force(items, self._request.product, self._now)
        if _SIZE in wanted:
            return items
        return [item for item in items if str(item.get(_REGION)).lower() == wanted[_REGION]]

    def _note_failure(self, listings: Sequence[dict[str, str]], error: Exception) -> None:
        for wanted in listings:
            self.failures[wanted.get(_REGION, _EVERY_REGION)] = cause_of(error)

    def _to_events(self, items: Sequence[retail.Item]) -> Iterator[Event]:
        product = self._request.product
        found = retail.prices_in_force(items, product, self._now)
        sizes = by_family({price.instance_type for prices in found.values() for price in prices})
        wanted_sizes = set(_wanted_sizes(self._request, sizes))
        on_demand = []
        for (region, is_spot), listed in found.items():
            prices = [price for price in listed if price.instance_type in wanted_sizes]
            if prices and not is_restricted(AZURE, region):
                self.regions.add(region)
            if not prices or not self._request.limits.allows_region(region):
                continue
            if is_spot:
                yield self._poll.batch(region, prices)
            else:
                on_demand += [(AZURE, region, size, product, since, until, usd) for size, since, until, usd in prices]
        yield Catalogue(AZURE, "", on_demand=pl.DataFrame(on_demand, ON_DEMAND, orient="row"))


def _record_attempts(
    store: Store, recorder: Recorder, request: CollectRequest, failures: dict[str, str], stored_regions: Sequence[str]
) -> None:
    """Stores how each region fared. If the listing of one size failed, every region lacks that size."""
    regions = {*recorder.results, *failures} - {_EVERY_REGION}
    common_failure = failures.get(_EVERY_REGION)
    if common_failure:
        regions |= {*filter(request.limits.allows_region, stored_regions), *request.limits.named_regions}
        if not regions:
            recorder.results[_EVERY_REGION] = RegionResult(AZURE, _EVERY_REGION, error=common_failure)
    elif not failures:
        regions.update(failed_without_prices(AZURE, store.inventory().attempts, stored_regions, request))
    recorder.record(
        [Attempt(AZURE, region, SPOT_PRICES, recorder.now, failures.get(region, common_failure)) for region in regions]
    )
