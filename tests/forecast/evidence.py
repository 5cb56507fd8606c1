"""Made-up probes and runs of p4d in us-east-1."""

import polars as pl

from storage.domain.evidence import PROBES, RUNNING, RUNS
from storage.domain.frames import AccountUsage
from tests.prices import P4D

_SITE = {
    "provider": "aws",
    "instance_type": P4D,
    "region": "us-east-1",
    "availability_zone": "us-east-1a",
    "availability_zone_id": None,
    "account": "own",
}


def probes_of(times, available, **changes):
    fixed = _SITE | {"requested": 1} | changes
    probes = pl.DataFrame({"time": times, "available": available})
    return (
        probes.with_columns(pl.lit(value).alias(name) for name, value in fixed.items())
        .select(PROBES.names())
        .cast(PROBES)
    )


def runs_of(name, start, until, outcome=RUNNING, nodes=1, **changes):
    run = _SITE | {"product": "linux", "start": start, "until": until, "outcome": outcome} | changes
    return pl.DataFrame([run | {"run_id": f"{name}{node}"} for node in range(nodes)], RUNS)


def usage_of(*runs, purchase="spot"):
    return AccountUsage(
        pl.concat(runs).with_columns(purchase=pl.lit(purchase), metered_usd_per_hour=pl.lit(None, pl.Float64))
    )
