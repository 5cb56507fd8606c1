"""What has been seen of spot capacity: attempts to launch, and instances that ran."""

from dataclasses import dataclass, field

import polars as pl

# Where something was seen. The zone is known by its id, its name in one account, both, or not at all. Unlike a
# pool, a site has no product, since every operating system draws on the same machines.
SITE = ["provider", "instance_type", "region", "availability_zone", "availability_zone_id", "account"]
_SITE = dict.fromkeys(SITE, pl.String())

# At `time`, `available` of the `requested` instances could be had. It is null for a request that wanted all or
# none and was refused, which shows only that there were fewer.
PROBES = pl.Schema(_SITE | dict.fromkeys(["time", "requested", "available"], pl.Int64()))
# What an export calls such a probe.
REFUSED = "refused"

# How a run ended. One that is still running, or that its owner stopped, shows only that it lasted that long.
RUNNING, INTERRUPTED, STOPPED = "running", "interrupted", "stopped"
REPLACED = "replaced"  # an autoscaler ended it, which it also does when warned of an interruption
GONE = "gone"  # it ended at an unknown time after `until`
OUTCOMES = [INTERRUPTED, REPLACED, STOPPED, GONE, RUNNING]  # from the one that tells most
# One instance, from its launch until it ended or was last seen. `run_id` is a digest, and not the instance's id.
RUNS = pl.Schema(
    _SITE
    | {"product": pl.String(), "run_id": pl.String(), "start": pl.Int64(), "until": pl.Int64(), "outcome": pl.String()}
)


@dataclass(frozen=True)
class Evidence:
    """Probes and runs. A launch that succeeded is a run, and not a probe too."""

    probes: pl.DataFrame = field(default_factory=PROBES.to_frame)
    runs: pl.DataFrame = field(default_factory=RUNS.to_frame)
