"""One collection from the public catalogue. All is downloaded and checked before anything is stored."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import polars as pl

from collector.aws.capacity import advisor
from collector.events import Event, fetch_optional, recently_fetched
from collector.failures import CallFailed
from collector.public import history, specs
from collector.public.downloads import Downloads
from collector.public.layout import Refused
from collector.public.versions import Newest, get_earlier, get_newest, within_allowance
from collector.recorder import Recorder
from collector.report import RETENTION, Access, CollectRequest, NoRegion, Progress, Report, no_progress
from storage.db.store import Holdings, Store
from storage.domain import times
from storage.domain.clouds.aws import AWS
from storage.domain.codes import Code
from storage.domain.errors import BadInput, Notice, SpotcastError, plural, some_of
from storage.domain.frames import POLL, PUBLIC, PUBLIC_CATALOGUE, PUBLIC_DATE, SPOT_PRICES, Attempt
from storage.domain.instance_types import Accelerators, matching_types, select_types, unknown_type
from storage.domain.policies import CLOSED_BY_ORGANISATION
from storage.domain.products import LINUX
from storage.domain.times import DAY

HISTORY = 21 * DAY
_EARLIER_VERSIONS = "history for forecasts"
_BANDS = "interruption bands"
_UNDATED = "nothing said when the catalogue was built, so it counts from its first download, and may be older"


def collect(store: Store, request: CollectRequest, access: Access, progress: Progress = no_progress) -> Report:
    """Stores the accelerator types' prices, and those of any others that are asked for. See `registry.Collector`."""
    if request.product != LINUX:
        raise BadInput(
            f"The public catalogue has only Linux prices. For {request.product}, use an AWS account, without --public."
        )
    now, downloads = times.now(), Downloads(store.database.files.database)
    newest = _get_newest(store, downloads, access, now)
    held = store.holdings()
    regions = _regions(newest.rows, request, held)
    hardware = specs.read_specs(newest.rows, held)
    known = dict(hardware.select("instance_type", "accelerator").iter_rows())
    markets = _markets(newest.rows, request, held, regions, known, hardware)

    prices, failure = _prices(newest, markets, request, held, downloads, access, progress)
    recorder = Recorder(store, AWS, now, regions, origin=PUBLIC)
    recorder.record(
        [
            *specs.offerings(newest.rows, hardware, held),
            *prices,
            *_attempts(newest, request, held, regions, now),
            Attempt(AWS, "", _EARLIER_VERSIONS, now, failure),
            *_notices(newest.rows, request, access, regions, known),
        ]
    )
    if access.advisor_url and request.since and ("", LINUX) not in recently_fetched(held.attempts, AWS, _BANDS, now):
        fetch = partial(advisor.fetch_bands, access.advisor_url, LINUX, access.timeout / 2, now)
        recorder.record(list(fetch_optional(Attempt(AWS, "", _BANDS, now, subject=LINUX), fetch)))
    progress(1, 1)
    return recorder.report()


def collect_specs(store: Store, request: CollectRequest, access: Access) -> Report:
    """Stores the newest version alone, which has the specs."""
    return collect(store, CollectRequest(limits=request.limits, since=0), access)


def _get_newest(store: Store, downloads: Downloads, access: Access, now: int) -> Newest:
    last = downloads.last_check()
    try:
        newest = get_newest(access, last, downloads.rows(last.name) if last else None, now)
    except Refused as refusal:
        raise SpotcastError(
            f"The public catalogue {refusal}. Nothing was stored. Try again later, or check `public_url`."
        ) from refusal
    except CallFailed as failure:
        if store.database.exists():  # so that the next query doesn't wait for it too
            store.add_collected(PUBLIC, now, attempts=[Attempt(AWS, "", PUBLIC_CATALOGUE, now, f"it {failure}")])
        raise SpotcastError(f"The public catalogue {failure}.") from failure
    downloads.keep_check(newest.check, newest.rows, last)
    return newest


def _regions(rows: pl.DataFrame, request: CollectRequest, held: Holdings) -> list[str]:
    """The allowed regions that have prices. Of an account's that are known, only those count, and any that is named."""
    priced = set(rows.drop_nulls("usd_per_hour")["region"].unique())
    regions = priced
    if priced.intersection(held.regions):
        closed = held.attempts.filter(pl.col("error").str.contains(CLOSED_BY_ORGANISATION), part=SPOT_PRICES)
        regions = priced & ({*held.regions}.difference(closed["region"]) | request.limits.named_regions)
    if allowed := sorted(filter(request.limits.allows_region, regions)):
        return allowed
    if request.limits.named_regions:
        raise BadInput(
            f"The public catalogue has no prices for {some_of(request.limits.named_regions)}. "
            f"It has {some_of(priced, 40)}."
        )
    raise NoRegion


def _markets(
    rows: pl.DataFrame,
    request: CollectRequest,
    held: Holdings,
    regions: list[str],
    known: Accelerators,
    hardware: pl.DataFrame,
) -> pl.DataFrame:
    """The regions and types to store. One that was stored stays in: only its silence shows that it was withdrawn."""
    stored = held.coverage.filter(source=PUBLIC).select(history.PLACE)
    known = dict.fromkeys(stored["instance_type"]) | dict(known)
    asked = select_types(request.patterns, known)
    if request.requirement:
        asked = request.requirement.select(asked if request.patterns else known, hardware)
    # Models learn from all of these, and most later questions are about them.
    names = [*select_types((), known), *asked]
    markets = pl.concat([rows.select(history.PLACE), stored]).unique()
    return markets.filter(pl.col("instance_type").is_in(names), pl.col("region").is_in(regions))


def _prices(
    newest: Newest,
    markets: pl.DataFrame,
    request: CollectRequest,
    held: Holdings,
    downloads: Downloads,
    access: Access,
    progress: Progress,
) -> tuple[list[Event], str | None]:
    """The prices that the store lacks, and why any earlier versions are still missing."""
    check = newest.check
    commits = [commit for commit in newest.earlier if commit.time >= check.checked_at - min(request.since, HISTORY)]
    known_times = {check.time, *(commit.time for commit in commits)}
    if not access.public_history_url and newest.previous_time and newest.previous_time < check.time:
        known_times.add(newest.previous_time)  # nothing will ever come between the two
    lacking = history.find_lacking(markets, held.coverage, sorted(known_times))

    needed = [commit for commit in commits if any(commit.time in missing for missing in lacking)]
    needed = within_allowance(commits, needed, newest, downloads)
    is_wanted = pl.col("instance_type").is_in(markets["instance_type"].unique().to_list())
    versions, failure = get_earlier(needed, newest, is_wanted, downloads, access, progress)
    versions[check.time] = newest.rows.filter(is_wanted)
    return list(history.to_store(lacking, sorted(known_times), versions)), check.list_failure or failure


def _attempts(
    newest: Newest, request: CollectRequest, held: Holdings, regions: list[str], now: int
) -> Iterator[Attempt]:
    """Finding nothing new is a success, or the alerts would fire between the catalogue's rebuilds."""
    checked_at = newest.check.checked_at
    yield Attempt(AWS, "", PUBLIC_CATALOGUE, checked_at)
    # A version that was stored before its date was known keeps the later time that it was given.
    is_dated = newest.check.is_dated and not (held.coverage.filter(source=PUBLIC)["until"] > newest.check.time).any()
    yield Attempt(AWS, "", PUBLIC_DATE, now, None if is_dated else _UNDATED)
    for region in regions:
        yield Attempt(AWS, region, SPOT_PRICES, checked_at)
    if request.since >= HISTORY:
        accelerators = replace(request, patterns=(), requirement=None)
        for subject in {request.public_subject, accelerators.public_subject}:
            yield Attempt(AWS, "", POLL, checked_at, subject=subject)


def _notices(
    rows: pl.DataFrame, request: CollectRequest, access: Access, regions: list[str], known: Accelerators
) -> Iterator[Notice]:
    if HISTORY < request.since != RETENTION:
        yield Notice(Code.SINCE_CUT, "The public catalogue is read 21 days back. `forecast import` loads older files.")
    if not access.is_query and (access.own_usage or access.scoring.patterns):
        yield Notice(Code.SOURCE_UNAVAILABLE, "Placement scores and your own usage need an account, so none were read.")
    if odd := rows["odd_rows"][0]:
        yield Notice(Code.UNUSABLE_RECORDS, f"Left out {plural(odd, 'unreadable row')} of the public catalogue.")
    if absent := request.limits.named_regions.difference(regions):
        yield Notice(Code.REGIONS_MISSING, f"The public catalogue has no prices for {some_of(absent)}.")
    for pattern in request.patterns:
        types = matching_types(pattern, known)
        priced_in = rows.filter(pl.col("instance_type").is_in(types)).drop_nulls("usd_per_hour")["region"]
        if not types:
            yield unknown_type(f"The public catalogue has no instance type {pattern!r}.", pattern, known)
        elif priced_in.is_empty():
            yield Notice(Code.TYPE_NOT_OFFERED, f"The public catalogue has no spot prices for {pattern}.")
        elif not set(priced_in).intersection(regions):
            message = f"The regions collected have no spot prices for {pattern}."
            yield Notice(Code.TYPE_NOT_OFFERED, f"{message} It is offered in {some_of(priced_in, 12)}.")
