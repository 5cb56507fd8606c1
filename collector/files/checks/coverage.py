"""Works out what a file says beyond its records: the period that it covers, its on-demand prices, and any clashes."""

import math
from collections.abc import Mapping

import polars as pl

from collector.files.checks.spool import Spool
from collector.files.columns.qualifiers import is_spot
from collector.files.context import Refused
from storage.domain.clouds.provider import SILENCE_LIMIT
from storage.domain.codes import Code
from storage.domain.errors import Notice
from storage.domain.frames import COVERAGE, MARKET, ON_DEMAND, POOL_FIELDS, PUBLIC, coverage_account, pool_account
from storage.domain.provenance import Provenance
from storage.domain.regions import zone_label
from storage.domain.times import DAY, HOUR, Interval, iso

COVERAGE_KEY = [*MARKET, "account"]
# AWS repeats an unchanged price daily, give or take.
_DAILY = (20 * HOUR, 30 * HOUR)
_SAMPLE_ROWS = 1_000_000
_ON_DEMAND_EXTREMES = """
    SELECT market, min(lowest) / 1e6 AS lowest, max(highest) / 1e6 AS usd_per_hour,
        min(since) AS since, max(until) AS confirmed_at
    FROM (
        SELECT pool, min(on_demand) AS lowest, max(on_demand) AS highest, min(time) AS since, max(time) AS until
        FROM records WHERE on_demand > 0 GROUP BY pool
    ) JOIN pools USING (pool) GROUP BY market
"""
# Within a run of one price, the two row numbers grow in step.
_ON_DEMAND_RUNS = """
    WITH seen AS (
        SELECT market, time, max(on_demand) AS price
        FROM records JOIN pools USING (pool) WHERE on_demand > 0 GROUP BY market, time
    ), numbered AS (
        SELECT *, row_number() OVER (PARTITION BY market ORDER BY time)
                - row_number() OVER (PARTITION BY market, price ORDER BY time) AS run
        FROM seen
    )
    SELECT market, price / 1e6 AS usd_per_hour, min(time) AS since, max(time) AS confirmed_at
    FROM numbered GROUP BY market, price, run
"""


def _repeats_since(records: pl.DataFrame, end: int) -> int | None:
    """When the file first shows that it keeps repeated prices, or None if it drops them.

    Archives that drop repeats still hold a few stray ones. So the days on which an unchanged price was kept up
    must outnumber the long silences, with those that last to the file's end.
    """
    kept_up = (pl.col("same") & (pl.col("gap") <= _DAILY[1])).fill_null(False)
    run_start = pl.when(~kept_up).then("time").forward_fill()
    daily = records.filter(pl.col("time") - run_start >= _DAILY[0])
    days = daily.select((pl.col("gap") / DAY).sum().ceil()).item()
    last = records.group_by("pool").agg(pl.col("time").max())["time"]
    if days <= int((records["gap"] > SILENCE_LIMIT).sum()) + int((last < end - SILENCE_LIMIT).sum()):
        return None
    return int(daily.select(pl.col("time").min()).item())


def sample_of(pools: pl.DataFrame, spool: Spool) -> pl.DataFrame:
    """The records of whole pools, spread evenly, and the same whatever the order of the rows.

    Each has the `gap` since its pool's last, and whether its price is the `same`.
    """
    every = math.ceil(int(pools["records"].sum()) / _SAMPLE_ROWS)
    chosen = _ranked(pools).select("pool", "rank").filter((pl.col("rank") - 1) % every == 0)
    records = spool.query("SELECT rank AS pool, time, price FROM records JOIN pools USING (pool)", chosen)
    same_pool = pl.col("pool") == pl.col("pool").shift()
    return (
        records.cast({"time": pl.Int64})
        .sort("pool", "time", "price")
        .with_columns(gap=pl.when(same_pool).then(pl.col("time").diff()), same=pl.col("price").diff() == 0)
    )


def _ranked(pools: pl.DataFrame) -> pl.DataFrame:
    return pools.with_columns(rank=pl.struct(*POOL_FIELDS, "account").rank("dense"))


def clashes(
    name: str, pools: pl.DataFrame, sample: pl.DataFrame, skip: bool, sources: Mapping[str, str]
) -> list[Notice]:
    """Warns of different prices for one pool and second. Many show that the file is misread, and refuse it."""
    clashing = sample.filter(~pl.col("same"), gap=0)
    if clashing.is_empty():
        return []
    rank, time = clashing.select("pool", "time").row(0)
    prices = sample.filter(pool=rank, time=time)["price"] / 1e6
    pool = _ranked(pools).filter(rank=rank).row(0, named=True)
    place = zone_label(pool["region"], pool["availability_zone"], pool["availability_zone_id"])
    example = f"{pool['instance_type']} in {place} costs both {prices[0]:g} and {prices[-1]:g} at {iso(time)}"
    seconds = sample.height - int((sample["gap"] == 0).sum())
    if clashing.height >= max(seconds, 2) and (not skip or "market" in sources):
        advice = "The highest may be an on-demand price, so keep only the rows of spot prices."
        if is_spot(sources.get("price", "")):
            advice = "To count only the highest of each second, add --skip-bad-rows."
        raise Refused(
            f"most of its prices share their pool and second with another: {example}. If a column tells them "
            f"apart by time or place, name it, as with `--column time=NAME` or `--column zone=NAME`. {advice}"
        )
    message = f"{name} has several prices for one pool and second, and only the highest counts: {example}."
    return [Notice(Code.PRICES_CLASH, message)]


def file_coverage(
    pools: pl.DataFrame, spool: Spool, sample: pl.DataFrame, span: Interval
) -> tuple[pl.DataFrame, set[str]]:
    """The file's own time span for each market in it, and the regions whose pools all count as withdrawn by that."""
    repeats = _repeats_since(sample, span[1])
    markets = pools.select(*MARKET, coverage_account()).unique()
    coverage = markets.with_columns(since=pl.lit(span[0]), until=pl.lit(span[1]), repeats_since=pl.lit(repeats))
    silent: set[str] = set()
    if repeats is not None:
        # Rounded down to half a day, so that a region just at the limit is not named.
        recently = (span[1] - SILENCE_LIMIT) // (12 * HOUR) * (12 * HOUR)
        sql = f"SELECT DISTINCT region FROM records JOIN pools USING (pool) WHERE time >= {recently}"
        silent = set(pools["region"]) - set(spool.query(sql, pools.select("pool", "region"))["region"])
    return coverage.cast(COVERAGE).with_columns(source=pl.lit("import")), silent


def from_provenance(
    pools: pl.DataFrame, provenance: Mapping[int, str], latest: int
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The coverage and on-demand prices of the markets that an export holds whole."""
    coverage: list[tuple[object, ...]] = []
    on_demand: list[tuple[object, ...]] = []
    markets = pools.with_columns(
        pl.col("records").sum().over(*MARKET, pool_account(pl.col("account"))), coverage_account()
    )
    for pool, records, *market, account in (
        markets.filter(pl.col("pool").is_in(list(provenance))).select("pool", "records", *COVERAGE_KEY).iter_rows()
    ):
        noted = Provenance.from_text(provenance[pool], latest)
        if noted and noted.records == records:
            for since, until, repeats_since, listed in noted.coverage:
                source = "relayed" if listed else "import"
                if (since, until) in noted.public:
                    source = PUBLIC
                coverage.append((*market, account, since, until, repeats_since, source))
            on_demand += [(*market, *run) for run in noted.on_demand]
    return (
        pl.DataFrame(coverage, {**COVERAGE, "source": pl.String}, orient="row"),
        pl.DataFrame(on_demand, ON_DEMAND, orient="row"),
    )


def on_demand_runs(pools: pl.DataFrame, spool: Spool) -> pl.DataFrame:
    """Each run of one on-demand price in a market, from its first sighting to its last."""
    markets = pools.with_columns(market=pl.struct(MARKET).rank("dense"))
    numbers = markets.select("pool", "market")
    extremes = spool.query(_ON_DEMAND_EXTREMES, numbers)
    is_steady = pl.col("lowest") == pl.col("usd_per_hour")
    runs = extremes.filter(is_steady).drop("lowest")
    # Few markets ever change their price, and only those need sorting.
    changing = numbers.join(extremes.filter(~is_steady), "market", "semi")
    if changing.height:
        runs = pl.concat([runs, spool.query(_ON_DEMAND_RUNS, changing)])
    named = runs.join(markets.unique("market"), "market").sort("market", "since")
    return named.select(ON_DEMAND.names()).cast(ON_DEMAND)
