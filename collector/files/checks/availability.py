"""What a file's rows say of spot capacity: probes, and in an export also runs.

A price file can have columns like Available by chance. So bad counts cost it only its probes, unless the user named
those columns or some rows hold only a probe. Yes means all that were requested, and no means fewer.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from collector.files.bad_rows import Rule
from collector.files.checks.spool import Spool
from collector.files.columns import values
from collector.files.context import MOST_REQUESTED
from storage.domain.evidence import OUTCOMES, PROBES, REFUSED, RUNS, SITE, Evidence
from storage.domain.frames import pool_account
from storage.domain.times import Interval

_LONGEST_RUN_ID = 200
_SPOOLED = ["pool", "time", "requested", "available", "run_id", "until", "outcome"]
_TOTALS = """
    SELECT count(*) - count(run_id), count(run_id), min(time), max(coalesce(until, time)), list(DISTINCT pool)
    FROM evidence
"""


class Observations:
    """The probes and runs of one chunk, read but not yet checked."""

    def __init__(self, written: pl.DataFrame, records: pl.DataFrame, until: pl.Series | None, latest: int) -> None:
        """`records` has each row's `pool` and `time`. `until` is when each run ended, in a file that has runs."""
        self._written, self._latest = written, latest
        self.assumes_one = "requested" not in written.columns
        requested: pl.Expr | pl.Series = pl.lit(1.0)
        if not self.assumes_one:
            requested = values.read_counts(written["requested"])
        rows = records.with_columns(
            requested=requested,
            available=values.read_counts(written["available"]),
            answer=values.read_words(written["available"], values.YES_OR_NO),
            run_id=pl.lit(None, pl.String),
            until=pl.lit(None, pl.Int64),
            outcome=pl.lit(None, pl.String),
        )
        if until is not None:
            rows = rows.with_columns(
                run_id=written["run"].cast(pl.String).str.strip_chars().str.strip_prefix("'").replace("", None),
                until=until,
                outcome=written["outcome"].cast(pl.String).str.strip_chars().str.to_lowercase().replace("", None),
            )
        # A request for several that was refused shows only that there were fewer.
        is_refused = pl.col("outcome").eq_missing(REFUSED) & pl.col("available").is_null()
        self.rows = rows.with_columns(
            is_counted=pl.col("answer").is_null() & ~is_refused,
            available=pl.when("answer")
            .then("requested")
            .when(~pl.col("answer"), pl.col("requested") == 1)
            .then(0)
            .otherwise("available"),
        )

    def are_blank(self) -> pl.Series:
        """Which rows say nothing of what was available, as some rows of a price file may."""
        unread = self.rows["available"].is_null() & self.rows["is_counted"]
        if not unread.any():
            return unread
        return unread & values.is_unknown(self._written["available"])

    def are_sound(self) -> pl.Series:
        """Which rows break no rule."""
        return ~pl.select(pl.any_horizontal(rule.breaks.fill_null(False) for rule in self.rules())).to_series()

    def rules(self) -> Iterator[Rule]:
        """What can be wrong with a row, besides its time and its place."""
        is_probe = self.rows["run_id"].is_null()
        requested, available = self.rows["requested"], self.rows["available"]
        if not self.assumes_one:
            is_whole = _is_whole(requested) & requested.is_between(1, MOST_REQUESTED)
            kind = f"is not a whole number from 1 to {MOST_REQUESTED:,}"
            yield Rule(kind, is_probe & ~is_whole, self._written["requested"], "requested count")
        is_counted, cells = is_probe & self.rows["is_counted"], self._written["available"]
        yield Rule("is not a whole number, 0 or more", is_counted & ~_is_whole(available), cells, "available count")
        kind = "is more than was requested"
        if self.assumes_one:
            kind = "is over 1, and no column says how many were requested (see --column requested=NAME)"
        yield Rule(kind, is_counted & (available > requested), cells, "available count")
        if "run" in self._written.columns:
            yield from self._run_rules()

    def _run_rules(self) -> Iterator[Rule]:
        run_id, until, outcome = self.rows["run_id"], self.rows["until"], self.rows["outcome"]
        is_run = run_id.is_not_null()
        is_a_runs = outcome.is_in(OUTCOMES).fill_null(False)
        kind = f"is not {', '.join(OUTCOMES[:-1])} or {OUTCOMES[-1]}"
        yield Rule(kind, is_run & ~is_a_runs, self._written["outcome"], "outcome")
        is_possible = ((until >= self.rows["time"]) & (until <= self._latest)).fill_null(False)
        yield Rule("is not a time from the run's start to now", is_run & ~is_possible, self._written["until"], "end")
        yield Rule(f"is over {_LONGEST_RUN_ID} characters long", run_id.str.len_chars() > _LONGEST_RUN_ID, run_id, "id")

    def spooled(self, kept: pl.Series) -> pl.DataFrame:
        """Those rows, as the spool takes them."""
        return self.rows.filter(kept).select(_SPOOLED).cast({pl.Float64: pl.Int64}, strict=False)


def _is_whole(counts: pl.Series) -> pl.Series:
    return (counts.is_finite() & (counts >= 0) & (counts == counts.floor())).fill_null(False)


@dataclass(frozen=True)
class EvidenceFile:
    """The checked probes and runs of one file, ready to store."""

    probes: int
    runs: int
    sites: pl.DataFrame
    span: Interval
    batches: Iterator[Evidence]


def spooled_evidence(spool: Spool, pools: pl.DataFrame) -> EvidenceFile | None:
    """What waits in the spool, or None if nothing does. `pools` has a row for each `pool`."""
    probes, runs, first, last, seen = spool.query(_TOTALS, pools.select("pool")).row(0)
    if not seen:
        return None
    sites = pools.filter(pl.col("pool").is_in(seen)).with_columns(pool_account(pl.col("account"))).select(SITE).unique()
    return EvidenceFile(probes, runs, sites, (first, last), _batches(spool, pools))


def _batches(spool: Spool, pools: pl.DataFrame) -> Iterator[Evidence]:
    sites = pools.select("pool", *SITE, pl.when(~pl.col("product_assumed")).then("product"))
    for batch in spool.evidence_batches():
        rows = batch.join(sites, "pool")
        is_run = pl.col("run_id").is_not_null()
        runs = rows.filter(is_run).rename({"time": "start"})
        yield Evidence(rows.filter(~is_run).select(PROBES.names()), runs.select(RUNS.names()))
