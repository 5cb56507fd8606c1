"""Fits the prior for GPU pools to traces of capacity, and prints it for forecast/availability/prior.py.

    python -m scripts.fit_prior TRACE.parquet...

A trace has a row for each probe, with Timestamp, InstanceType, Region, AvailabilityZone and Available. Each trace
counts the same, since its zones share their times and their hardware.
"""

import sys
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl

from forecast.availability.futures import MEMORY_HOURS, Array, chance_at, level_for, normal_quantiles, shortage_while_up
from forecast.availability.prior import Prior

# Hours apart. At the shortest, a zone has forgotten whether it was up, and remembers only its level.
_LAGS = np.array([4, 6, 9, 12, 18, 24, 36, 48, 72])
_ZONE = ["InstanceType", "Region", "AvailabilityZone"]


def fit(traces: Sequence[pl.DataFrame]) -> Prior:
    """By the method of moments."""
    probes = [trace.sort("Timestamp").with_columns(is_up=pl.col("Available") > 0) for trace in traces]
    hourly = [_hourly(trace) for trace in probes]
    share = float(np.mean([np.nanmean(list(zones.values())) for zones in hourly]))

    def correlation(pairs: Sequence[Sequence[tuple[Array, Array]]], lag: int) -> float:
        """That of the levels of some pairs of zones in each trace, from how often both are up."""
        apart = [np.mean([_differ(*pair, lag) for pair in own]) for own in pairs if own]
        return _correlation_of_levels(share, share - float(np.mean(apart)) / 2)

    own = [correlation([[(up, up) for up in zones.values()] for zones in hourly], lag) for lag in _LAGS]
    wandering, lasting = np.polyfit(np.exp(-_LAGS / MEMORY_HOURS), own, 1)
    # What is left of the variance is the coming and going at one level, which is the unit of a level.
    spread, wander = np.sqrt(np.array([lasting, wandering]).clip(0.01) / (1 - lasting - wandering))
    near, far = (
        np.mean([correlation([_pairs(zones, same_region) for zones in hourly], lag) for lag in _LAGS]) / np.mean(own)
        for same_region in (True, False)
    )
    zones = [_losses(trace) for trace in probes]
    lifetime = 1 / np.mean([each["losses"].to_numpy().sum() / each["hours"].to_numpy().sum() for each in zones])
    # A zone that is often short is often lost. What differs beyond that is how quickly it switches.
    switch_rates = [
        np.log(losses / hours / shortage_while_up(own_share, float(wander)))
        for each in zones
        for own_share, hours, losses in each.iter_rows()
    ]
    figures = share, spread, wander, near, np.clip(far, 0.05, near), lifetime, np.std(switch_rates)
    return Prior(*(round(float(figure), 2) for figure in figures))


def _hourly(trace: pl.DataFrame) -> dict[tuple[str, ...], Array]:
    """Each zone's share of probes that succeeded, by hour."""
    hour = pl.col("Timestamp").dt.epoch("s") // 3600
    shares = trace.group_by(*_ZONE, hour=hour - hour.min()).agg(pl.col("is_up").mean())
    found = {}
    for key, zone in shares.sort(_ZONE).group_by(_ZONE, maintain_order=True):
        found[key] = np.full(max(shares["hour"]) + 1, np.nan)
        found[key][zone["hour"].to_numpy()] = zone["is_up"].to_numpy()
    return found


def _pairs(zones: dict[tuple[str, ...], Array], same_region: bool) -> list[tuple[Array, Array]]:
    pairs = [(a, b) for a, b in combinations(zones, 2) if a[0] == b[0] and (a[1] == b[1]) == same_region]
    return [pair for a, b in pairs for pair in ((zones[a], zones[b]), (zones[b], zones[a]))]


def _differ(one: Array, other: Array, lag: int) -> float:
    """The chance that just one of two zones is up, the second that many hours after the first."""
    first, second = one[:-lag], other[lag:]
    return float(np.nanmean(first * (1 - second) + second * (1 - first)))


def _correlation_of_levels(share: float, both_up: float) -> float:
    correlations = np.linspace(0, 0.98, 99)
    spreads = np.sqrt(correlations / (1 - correlations))
    chances = [np.mean(chance_at(level_for(share, each) + each * normal_quantiles(401)) ** 2) for each in spreads]
    return float(np.interp(both_up, chances, correlations))


def _losses(trace: pl.DataFrame) -> pl.DataFrame:
    """For each zone, the `share` of probes that succeeded, the `hours` for which it was up, and its `losses`."""
    is_up, hours = pl.col("is_up"), pl.col("Timestamp").diff(-1).neg().dt.total_seconds() / 3600
    zones = trace.group_by(_ZONE).agg(
        share=is_up.mean(), hours=(is_up * hours).sum(), losses=(is_up & ~is_up.shift(-1)).sum()
    )
    return zones.sort(_ZONE).drop(_ZONE)


if __name__ == "__main__":
    print(fit([pl.read_parquet(Path(name)) for name in sys.argv[1:]]))
