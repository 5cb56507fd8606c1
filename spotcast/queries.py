"""The questions that users ask."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from forecast import paths, summary
from forecast.liveness import steps
from forecast.ranking import WINDOW_FIELDS, rank_windows
from forecast.selection import Scope, allowed_pools, current_pools
from forecast.series import in_window
from forecast.windows import Job
from spotcast.advice import near_miss
from spotcast.answer import Answer
from spotcast.service import Service, View
from storage import times
from storage.frames import POOL_FIELDS, SILENCE_LIMIT
from storage.places import zone_label
from storage.problems import BadInput, NoAnswer, Notice, some_of

_PREDICT_FIELDS = [*POOL_FIELDS, "time", "usd_per_hour", "low_usd_per_hour", "high_usd_per_hour"]
_LACK_OF_PRICES = ("no_prices", "unknown_type", "stale_prices")
_WITHOUT_AWS = "Without an account, add --demo for a simulated market, or load a file with `forecast import FILE`."
# A reply of this many rows takes about a gigabyte to build.
_MOST_ROWS = 12_000_000


@dataclass(frozen=True)
class Query:
    scope: Scope
    as_of: int | Literal["latest"] | None = None
    offline: bool = False
    notices: Sequence[Notice] = ()


def best_window(service: Service, query: Query, job: Job, top: int) -> Answer:
    if query.as_of is None:
        job.latest_start(times.now())  # an impossible deadline needs no collecting

    def work(view: View) -> Answer:
        selection = current_pools(view.outlook, query.scope, view.now)
        rankings = rank_windows(selection.pools, job, view.now)
        rows = pl.concat(ranking.windows.head(top) for ranking in rankings)
        misses = [near_miss(ranking, job) for ranking in rankings if ranking.windows.is_empty()]
        notices = selection.narrowed(rows, misses).notices
        notices += paths.caveats(rows, view.now, rows.select(pl.col("end").max()).item())
        notices += _winner_caveats(rows.filter(rank=1), job)
        answered = [ranking for ranking in rankings if not ranking.windows.is_empty()]
        return replace(_answer(view, rows.select(WINDOW_FIELDS), notices), rankings=answered)

    return _ask(service, query, work, WINDOW_FIELDS, fitted=True)


def predict(service: Service, query: Query, horizon: int) -> Answer:
    def work(view: View) -> Answer:
        selection = current_pools(view.outlook, query.scope, view.now)
        count = selection.pools.height * horizon // times.HOUR
        if count > _MOST_ROWS:
            raise BadInput(f"That would be {count:,} rows. Name fewer types or regions, or a shorter --horizon.")
        notices = selection.notices + paths.caveats(selection.pools, view.now, view.now + horizon)
        return _answer(view, paths.predict(selection.pools, view.now, horizon), notices)

    return _ask(service, query, work, _PREDICT_FIELDS, fitted=True)


def prices(service: Service, query: Query, since: int, by_region: bool) -> Answer:
    def work(view: View) -> Answer:
        selection = current_pools(view.outlook, query.scope, view.now)
        allowed = allowed_pools(view.outlook, query.scope).pools if by_region else selection.pools
        former = allowed.join(selection.pools, "pool_id", "anti")
        past = _past(service, view, allowed, since)
        held = (
            past.join(former, "pool_id", "anti")
            .group_by("pool_id")
            .agg(held=(pl.col("until") - pl.col("time")).sum())["held"]
        )
        notices = selection.notices
        if short := (held < 0.9 * since).sum():
            message = (
                f"{short} of {selection.pools.height} pools have prices for only part of the last "
                f"{times.spell_duration(since)}. Their mean, minimum and maximum are for that part."
            )
            notices.append(Notice("short_history", message))
        return _answer(view, summary.price_table(selection.pools, former, past, by_region), notices)

    return _ask(service, query, work, summary.PRICE_FIELDS, fitted=False)


def history(service: Service, query: Query, since: int) -> Answer:
    def work(view: View) -> Answer:
        selection = allowed_pools(view.outlook, query.scope)
        rows = summary.price_history(selection.pools, _past(service, view, selection.pools, since), view.now - since)
        newest = selection.pools.select(pl.col("price_checked_at").max()).item()
        notices = selection.notices
        if rows.is_empty() or view.now - newest > query.scope.max_age:
            last = times.iso(selection.pools.select(pl.col("last_record_at").max()).item())
            message = f"The stored history ends at {last}. Add `--as-of {last}` to count --since back from there."
            notices = selection.narrowed(rows, [Notice("stale_prices", message)]).notices
        return _answer(view, rows, notices)

    return _ask(service, query, work, summary.HISTORY_FIELDS, fitted=False)


def _answer(view: View, rows: pl.DataFrame, notices: list[Notice]) -> Answer:
    return Answer(view.now, view.outlook.simulated, rows, notices)


def _past(service: Service, view: View, pools: pl.DataFrame, since: int) -> pl.DataFrame:
    start = view.now - since
    records = service.store.records(pools["pool_id"].to_list(), start, view.now)
    return in_window(steps(pools, records, view.outlook.coverage), start, view.now)


def _ask(service: Service, query: Query, work: Callable[[View], Answer], fields: list[str], fitted: bool) -> Answer:
    if query.as_of is None:
        view = service.view(query.scope, query.offline, fitted)
    else:
        view = service.view_as_of(None if query.as_of == "latest" else query.as_of, fitted)
    earlier = [*query.notices, *view.notices]
    if query.as_of == "latest" and times.now() - view.now > query.scope.max_age:
        message = f"The newest stored prices are of {times.iso(view.now)}. This is the answer for then, not for today."
        earlier.append(Notice("old_prices", message))
    try:
        answer = work(view)
    except NoAnswer as nothing:
        empty = _answer(view, pl.DataFrame(schema=fields), earlier + nothing.notices)
        return replace(empty, exit_status=nothing.exit_status, error=_with_way_out(nothing.reason, query, view))
    if view.not_collected:
        earlier.append(Notice("not_collected", f"Answering from stored prices. {view.not_collected.message}"))
    return replace(answer, notices=earlier + answer.notices)


def _with_way_out(reason: Notice, query: Query, view: View) -> Notice:
    if reason.code not in _LACK_OF_PRICES:
        return reason
    if isinstance(query.as_of, int) and view.outlook.pools.is_empty():
        message = f"No prices are stored from before {times.iso(query.as_of)}. `forecast status` shows what is."
        return Notice(reason.code, message)
    if view.outlook.simulated:
        return reason
    if view.not_collected:
        way_out = f" {_WITHOUT_AWS}" if view.not_collected.code == "no_credentials" else ""
        return Notice(reason.code, f"{reason.message} {view.not_collected.message}{way_out}")
    if query.as_of is None and query.offline:
        return Notice(reason.code, f"{reason.message} `forecast collect` fetches prices from AWS. {_WITHOUT_AWS}")
    if view.outlook.pools.is_empty() and query.as_of:
        return Notice(reason.code, f"{reason.message} {_WITHOUT_AWS}")
    return reason


def _winner_caveats(winners: pl.DataFrame, job: Job) -> Iterator[Notice]:
    def places(rows: pl.DataFrame) -> str:
        zones = rows.select("region", "availability_zone", "availability_zone_id").iter_rows()
        return some_of((zone_label(*zone) for zone in zones), 3)

    if (foreign := winners.filter("name_is_foreign")).height:
        message = f"{places(foreign)}: the zone name is from an imported file, and can be another zone in your account."
        yield Notice("imported_zone_name", message)
    if (quiet := winners.filter(pl.col("price_checked_at") - pl.col("last_record_at") > SILENCE_LIMIT)).height:
        message = (
            f"{places(quiet)}: no record for over two days. The source drops repeated prices, "
            "so the price is taken as unchanged, but the pool may have been withdrawn."
        )
        yield Notice("quiet_pool", message)
    if (unpriced := winners.filter(pl.col("on_demand_cost_usd").is_null())).height:
        message = f"No recent on-demand price of {some_of(unpriced['instance_type'], 3)} is known, to show the saving."
        yield Notice("on_demand_unknown", message)
    if job.budget and winners["cost_high_usd"].has_nulls():
        yield Notice("budget_unchecked", "With no range to go by, --budget was held against the expected cost.")
