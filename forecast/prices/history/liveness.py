"""What a pool's silence means: unchanged, unknown or withdrawn."""

import polars as pl

from storage.domain.clouds.provider import SILENCE_LIMIT
from storage.domain.frames import MARKET, OWN_ACCOUNT, PUBLIC
from storage.domain.times import DAY

_KEY = [*MARKET, "account"]
_NEVER = 2**62


def _merged(coverage: pl.DataFrame, bridge: int) -> pl.DataFrame:
    """Merges the intervals that overlap, or lie at most `bridge` apart."""
    reached = pl.col("until").cum_max().shift().over(_KEY)
    run = (pl.col("since") > reached + bridge).fill_null(True).cum_sum().alias("run")
    ordered = coverage.sort(*_KEY, "since").with_columns(run)
    return ordered.group_by(*_KEY, "run").agg(pl.col("since").min(), pl.col("until").max())


def _with_intervals(records: pl.DataFrame, pools: pl.DataFrame, intervals: pl.DataFrame) -> pl.DataFrame:
    """Pairs each record with every interval of its pool's coverage."""
    keys = pools.select("pool_id", *MARKET, pl.col("account").replace(OWN_ACCOUNT, ""))
    return records.select("pool_id", "time").join(keys, "pool_id").join(intervals, _KEY)


def _watched_until(records: pl.DataFrame, pools: pl.DataFrame, coverage: pl.DataFrame) -> pl.DataFrame:
    """For each record, the end of the unbroken coverage that it lies in. Files a day apart count as unbroken."""
    spans = _with_intervals(records, pools, _merged(coverage, bridge=DAY))
    inside = spans.filter(pl.col("time").is_between("since", "until"))
    return inside.select("pool_id", "time", watched_until="until")


def current_state(pools: pl.DataFrame, records: pl.DataFrame, coverage: pl.DataFrame) -> pl.DataFrame:
    """Adds `usd_per_hour`, `last_record_at`, `price_checked_at` and `withdrawn` to the pools that have a record."""
    # Records are sorted by pool and time, so each pool's run ends with its newest.
    last = records[records["pool_id"].rle().struct["len"].cum_sum() - 1]
    # AWS adds each pool's last record before a listing's start. So we also know that the price didn't change
    # between the two, and a collected listing covers all earlier time. An imported file covers only its own.
    coverage = coverage.with_columns(since=pl.when(source="import").then("since").otherwise(0))
    # Silence counts toward withdrawal only while a source that repeats prices was being watched.
    repeating = _merged(coverage.filter(pl.col("repeats_since").is_not_null()), bridge=0)
    covered_silence = (pl.col("until") - pl.max_horizontal("since", "time")).clip(0).sum()
    silence = _with_intervals(last, pools, repeating).group_by("pool_id").agg(silence=covered_silence)
    # Each version of the public catalogue repeats every price, so it vouches for no pool that it leaves out.
    watching = coverage.filter(pl.col("source") != PUBLIC)
    state = (
        last.join(_watched_until(last, pools, watching), ["pool_id", "time"], "left")
        .join(silence, "pool_id", "left")
        .select(
            "pool_id",
            "usd_per_hour",
            last_record_at="time",
            price_checked_at=pl.max_horizontal("time", "watched_until"),
            withdrawn=pl.col("silence").fill_null(0) >= SILENCE_LIMIT,
        )
    )
    return pools.join(state, "pool_id", maintain_order="left")


def steps(pools: pl.DataFrame, records: pl.DataFrame, coverage: pl.DataFrame) -> pl.DataFrame:
    """Adds `until` to each record: the time up to which its price is known to have held.

    That is the next record, unless it comes after a long silence. The price then holds for SILENCE_LIMIT, or for as
    long as a source that gives only changes was being watched.
    """
    next_time = pl.when(pl.col("pool_id").shift(-1) == pl.col("pool_id")).then(pl.col("time").shift(-1))
    was_withdrawn = pl.col("pool_id").is_in(pools.filter("withdrawn")["pool_id"].to_list())
    last_until = pl.when(was_withdrawn).then(pl.col("time") + SILENCE_LIMIT).otherwise(_NEVER)
    stepped = records.with_columns(until=next_time)
    is_long = pl.col("until") - pl.col("time") > SILENCE_LIMIT
    if (long_steps := stepped.filter(is_long)).height:
        watched = _watched_until(long_steps, pools, coverage.filter(pl.col("repeats_since").is_null()))
        trusted = pl.max_horizontal(pl.col("time") + SILENCE_LIMIT, "watched_until")
        until = pl.when(is_long).then(pl.min_horizontal("until", trusted)).otherwise("until")
        stepped = stepped.join(watched, ["pool_id", "time"], "left", maintain_order="left")
        stepped = stepped.with_columns(until=until)
    return stepped.select(*records.columns, until=pl.col("until").fill_null(last_until))
