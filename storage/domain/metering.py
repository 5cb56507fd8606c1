"""Completes the account's runs with a cloud's hourly counts of instance-hours and interruptions.

In each pool and hour, only what the count has beyond the runs is added, so nothing counts twice. Those hours go first
to runs whose end was not seen, and the rest become runs of their own.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from storage.domain.clouds import providers_where
from storage.domain.evidence import GONE, INTERRUPTED, REPLACED, RUNNING, STOPPED
from storage.domain.frames import METERED_DAYS, OWN_RUNS, SPOT, AccountUsage
from storage.domain.products import LINUX
from storage.domain.times import DAY, HOUR, MINUTE
from storage.domain.usage import ON_DEMAND_METER, SPOT_METER

_MARKET = ["provider", "region", "instance_type"]
# Sources differ on when an instance starts and ends, so a smaller difference in an hour is noise.
_NOISE_SECONDS, _NOISE_SHARE = 5 * MINUTE, 0.02

_IS_METERED = pl.col("provider").is_in(providers_where(lambda provider: provider.meters_usage))


@dataclass(slots=True)
class _Run:
    start: int
    until: int
    outcome: str
    purchase: str | None = None  # for one that only the count shows


def with_metered(runs: pl.DataFrame, metered: pl.DataFrame, read: pl.DataFrame) -> AccountUsage:
    """From OWN_RUNS, METERED and USAGE_READ."""
    rate = pl.col("usd").sum() / pl.col("hours").sum()
    rates = (
        metered.filter(pl.col("usd") > 0, pl.col("hours") > 0)
        .group_by(*_MARKET, "purchase")
        .agg(metered_usd_per_hour=rate)
    )
    completed, days = [], [METERED_DAYS.to_frame()]
    for part, is_its in {SPOT_METER: pl.col("purchase") == SPOT, ON_DEMAND_METER: pl.col("purchase") != SPOT}.items():
        first, last = read.filter(part=part).select(pl.col("since").min(), pl.col("until").max()).row(0)
        if first is None or last - first < HOUR:
            completed.append(runs.filter(is_its))
            continue
        edges = np.arange(first, last + 1, HOUR)
        counts = metered.filter(is_its, pl.col("time").is_between(first, last - HOUR))
        completed.append(runs.filter(is_its, ~_IS_METERED))
        for seen, counted in _by_pool(runs.filter(is_its, _IS_METERED), counts):
            pool = _Pool(seen, counted, edges)
            completed.append(pool.completed())
            days.append(pool.days())
    every_run = pl.concat(completed).join(rates, [*_MARKET, "purchase"], "left", maintain_order="left")
    by_day = pl.concat(days).group_by("region", "time").sum().sort("region", "time")
    return AccountUsage(every_run, read, by_day)


def _by_pool(runs: pl.DataFrame, counts: pl.DataFrame) -> list[tuple[pl.DataFrame, pl.DataFrame]]:
    """Where some run or count has no zone id, a region's zones are taken together."""
    zone = pl.col("availability_zone_id")
    unplaced = pl.concat(each.filter(zone.is_null()).select(_MARKET) for each in (runs, counts)).unique()

    def split(rows: pl.DataFrame) -> dict[tuple[object, ...], pl.DataFrame]:
        marked = rows.join(unplaced.with_columns(pool=pl.lit("")), _MARKET, "left", maintain_order="left")
        return marked.with_columns(pool=pl.coalesce("pool", zone)).partition_by(*_MARKET, "pool", as_dict=True)

    seen, counted = split(runs), split(counts)
    return [
        (seen.get(key, runs.clear()), counted.get(key, counts.clear())) for key in sorted({*seen, *counted}, key=str)
    ]


class _Pool:
    """One pool's runs, beside its count for each hour between `edges`."""

    def __init__(self, runs: pl.DataFrame, counts: pl.DataFrame, edges: NDArray[np.int64]) -> None:
        self._runs, self._counts, self._edges = runs.select(OWN_RUNS.names()), counts, edges
        hour = (counts["time"].to_numpy() - edges[0]) // HOUR
        self._metered = np.bincount(hour, counts["hours"].to_numpy() * HOUR, len(edges) - 1)
        self._seen = np.diff(_seconds_since(runs["start"], edges) - _seconds_since(runs["until"], edges))
        # Running totals, since the two sources can put one interruption on either side of an hour.
        lost_at = runs.filter(pl.col("until") >= edges[0] - _NOISE_SECONDS, outcome=INTERRUPTED)["until"].sort()
        counted = np.bincount(hour, counts["interruptions"].to_numpy(), len(edges) - 1).cumsum()
        unseen = np.round(counted - np.searchsorted(lost_at, edges[1:] + _NOISE_SECONDS)).clip(0)
        self._unseen_losses = np.diff(np.maximum.accumulate(unseen), prepend=0).astype(int)

    def days(self) -> pl.DataFrame:
        """Its METERED_DAYS, by the hour."""
        region = (self._counts if self._counts.height else self._runs)["region"][0]
        hours = {"metered_hours": self._metered / HOUR, "seen_hours": self._seen / HOUR}
        every_hour = pl.DataFrame({"region": region, "time": self._edges[:-1] // DAY * DAY, **hours}, METERED_DAYS)
        return every_hour.group_by("region", "time").sum()

    def completed(self) -> pl.DataFrame:
        """The runs with the ends that the count shows, and those that it alone shows."""
        if self._counts.is_empty():
            return self._runs
        may_change = pl.col("until").is_between(self._edges[0], self._edges[-1], "left") & (
            pl.col("outcome") != INTERRUPTED
        )
        changing = self._runs.filter(may_change).sort("until", "run_id")
        runs = [_Run(*row) for row in changing.select("start", "until", "outcome").iter_rows()]
        added = self._walk(runs, np.searchsorted(changing["until"], self._edges))
        changed = changing.with_columns(
            until=pl.Series([run.until for run in runs], dtype=pl.Int64),
            outcome=pl.Series([run.outcome for run in runs], dtype=pl.String),
        )
        provider, region, name, zone_id = self._counts.select(*_MARKET, "pool").row(0)
        site = provider, name, region, None, zone_id or None, "", LINUX
        rows = [
            (
                *site,
                f"{name} {region} {zone_id} {run.purchase} {number}",
                run.start,
                run.until,
                run.outcome,
                run.purchase,
            )
            for number, run in enumerate(added)
        ]
        return pl.concat([self._runs.filter(~may_change), changed, pl.DataFrame(rows, OWN_RUNS, orient="row")])

    def _walk(self, runs: list[_Run], first_of_hour: NDArray[np.intp]) -> list[_Run]:
        """Goes through the hours, changing `runs`, which are in the order of their ends. Returns the runs to add."""
        purchases = dict(self._counts.sort("hours").select("time", "purchase").iter_rows())
        added: list[_Run] = []
        going: list[_Run] = []  # the runs that may go on into the next hour
        for index, hour in enumerate(self._edges[:-1].tolist()):
            last_seen = runs[first_of_hour[index] : first_of_hour[index + 1]]
            candidates = [*going, *(run for run in last_seen if run.outcome in (GONE, RUNNING))]
            left, noise = self._metered[index] - self._seen[index], _NOISE_SECONDS + _NOISE_SHARE * self._metered[index]
            for run in candidates:
                wanted = hour + HOUR - run.until
                if wanted > left + min(noise, wanted / 2) and wanted > _NOISE_SECONDS:
                    wanted, run.outcome = max(0, round(left)), STOPPED
                run.until += wanted
                left -= wanted
            while left > noise:
                # A part of an hour is taken to be its end, so that the run can go on.
                seconds = min(round(left), HOUR)
                added.append(_Run(hour + HOUR - seconds, hour + HOUR, GONE, purchases[hour]))
                candidates.append(added[-1])
                left -= seconds
            if self._unseen_losses[index]:
                _interrupt([*candidates, *last_seen], self._unseen_losses[index])
            going = [run for run in candidates if run.outcome in (GONE, RUNNING)]
        return added


def _interrupt(runs: list[_Run], losses: int) -> None:
    """Marks that many of an hour's runs as interrupted. One that seems to go on was relaunched within the hour."""
    likeliest_first = [REPLACED, STOPPED, GONE]
    distinct = {id(run): run for run in runs if run.outcome in likeliest_first}.values()
    for run in sorted(distinct, key=lambda run: likeliest_first.index(run.outcome))[:losses]:
        run.outcome = INTERRUPTED


def _seconds_since(times: pl.Series, edges: NDArray[np.int64]) -> NDArray[np.int64]:
    """At each edge, the sum of the seconds that have passed since each of the times."""
    in_order = times.sort().to_numpy()
    passed = np.searchsorted(in_order, edges)
    return np.asarray(passed * edges - np.concatenate([[0], in_order.cumsum()])[passed])
