"""The frames for the metrics that the daemon gives of itself. They need no outlook, so they tell when that fails."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import NamedTuple

import polars as pl
from prometheus_client import ProcessCollector

from exporter.table import Source, Sources
from storage.domain.frames import SPOT_PRICES
from storage.domain.times import DAY

# A source that has not been tried for this long is no longer wanted, and its last failure is history.
_STILL_TRIED = 2 * DAY


class StepRecord(NamedTuple):
    """How one of the daemon's steps has been going."""

    failures: int
    is_failing: bool
    seconds: float | None  # that its last run took


def step_sources(steps: Mapping[str, StepRecord]) -> Sources:
    """A row for each step."""
    schema = {"step": pl.String, "failures": pl.Int64, "is_failing": pl.Int64, "seconds": pl.Float64}
    return {Source.STEPS: pl.DataFrame([(name, *record) for name, record in steps.items()], schema, orient="row")}


def process_sources(database_bytes: int | None, backup_every: int | None, last_backup_at: int | None) -> Sources:
    """The process and its files."""
    facts = {
        "version": version("spotcast"),
        "memory_bytes": _resident_bytes(),
        "database_bytes": database_bytes,
        "backup_every": backup_every,
        "last_backup_at": last_backup_at,
    }
    return {Source.PROCESS: pl.DataFrame([facts])}


def _resident_bytes() -> float | None:
    """Only Linux tells."""
    families = ProcessCollector(registry=None).collect()
    return next((each.samples[0].value for each in families if each.name == "process_resident_memory_bytes"), None)


def attempt_sources(attempts: pl.DataFrame | None, providers: Sequence[str], now: int) -> Sources:
    """How each source of the `providers` that the daemon collects from is going."""
    newest = dict.fromkeys(providers, 0)
    sources = {}
    if attempts is not None:
        ours = attempts.filter(pl.col("provider").is_in(providers))
        succeeded = ours.filter(part=SPOT_PRICES).drop_nulls("succeeded_at")
        newest |= dict(succeeded.group_by("provider").agg(pl.col("succeeded_at").max()).iter_rows())
        sources[Source.FEEDS] = (
            ours.filter(pl.col("attempted_at") >= now - _STILL_TRIED)
            .group_by("provider", source=pl.col("part").str.replace_all(r"\W+", "_"), maintain_order=True)
            .agg(is_failing=pl.col("error").is_not_null().any().cast(pl.Int64))
        )
    schema = {"provider": pl.String, "succeeded_at": pl.Int64}
    sources[Source.COLLECTED_PROVIDERS] = pl.DataFrame(list(newest.items()), schema, orient="row")
    return sources
