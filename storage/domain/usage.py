"""What a cloud says of the account's own instances, and the runs that follow from it.

Sources tell of an instance piece by piece, in any order and more than once. So each piece is kept as a sighting, and
an instance's runs are worked out afresh from all of its sightings.

How a run ends:
- Taken back for capacity, it is interrupted, even if its owner ended it during the two minutes' warning.
- Stopped by its owner, a price cap or a fault experiment, it lasted at least that long. CloudTrail alone can't tell the
  last two from an interruption.
- Ended by Karpenter, Auto Scaling or EKS with no eviction on record, it is replaced, perhaps during the warning.
- No longer listed and with no known end, it lasted until it was last seen, and is gone unless listings were steady.

A stopped instance that starts again is a new run. A launch that is refused for capacity, or gets fewer than it asked
for, is a probe. A dry run is none, and neither is a refusal on demand, for a quota or for a price cap.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import NamedTuple

import polars as pl

from storage.domain.evidence import GONE, INTERRUPTED, REPLACED, RUNNING, STOPPED
from storage.domain.frames import METERED, OWN_ACCOUNT, OWN_RUNS, SPOT
from storage.domain.products import LINUX
from storage.domain.times import DAY, MINUTE, Interval

# The kinds of sighting, besides a run's outcomes.
LAUNCHED = "launched"
STARTED = "started"  # perhaps not for the first time
PROVOKED = "provoked"  # evicted by its owner's doing, such as a price cap
REFUSED = "refused"
MISSED = "missed"  # a launch whose record doesn't say what it launched

# Who told of it. Where several tell of one launch or refusal, the first of these knows most about the whole call.
FLEET_CALL, INSTANCE_CALL, LISTING = range(3)

# The parts of a collection that list every spot instance there is, and every other one.
SPOT_REQUESTS, INSTANCES = "spot requests", "instances"
# The part that reads past events. How far it has come is kept for each name of event.
TRAIL = "CloudTrail events"
# Endings come first, so that a reading that is cut short leaves few launches without theirs.
EVENT_NAMES = (
    "BidEvictedEvent",
    "TerminateInstances",
    "StopInstances",
    "StartInstances",
    "CreateFleet",
    "RunInstances",
)
RETENTION = 90 * DAY
# The parts that read Capacity Manager.
SPOT_METER, ON_DEMAND_METER, RESERVED_METER = METERS = (
    "spot hours from Capacity Manager",
    "on-demand hours from Capacity Manager",
    "reserved hours from Capacity Manager",
)
# An instance that vanishes between two listings this close together has ended when it was last seen, near enough.
STEADY_LISTING = 35 * MINUTE

# Sources can differ by this much on when something happened, and a new instance can take as long to be listed.
_LAG = 5 * MINUTE
# An owner who stops an instance this shortly before its eviction is heeding the warning.
_WARNING = 2 * MINUTE
_ORDER_WITHIN_A_SECOND = [LAUNCHED, STARTED, RUNNING, INTERRUPTED, PROVOKED, REPLACED, STOPPED, GONE]


class Site(NamedTuple):
    """As much as one source says of what ran where."""

    instance_type: str | None = None
    zone: str | None = None
    zone_id: str | None = None
    product: str | None = None
    purchase: str | None = None
    subnet: str | None = None  # a digest

    @property
    def has_zone(self) -> bool:
        """Whether it names a zone in either way."""
        return bool(self.zone or self.zone_id)


class Sighting(NamedTuple):
    """One fact about an instance, or about a refusal to launch some on spot."""

    subject: str  # the digest of the instance's id, or of the call or request that was refused
    kind: str
    time: int
    source: int
    site: Site = Site()
    requested: int | None = None  # of a refusal, as in PROBES
    available: int | None = None


@dataclass(frozen=True)
class Usage:
    """Sightings from one part of a collection, to be stored together with how far that part has been read."""

    provider: str
    region: str
    part: str
    sightings: Sequence[Sighting]
    covered: Sequence[Interval]  # all that has been read so far
    subnets: Sequence[Site] = ()  # each with its zone
    metered: pl.DataFrame = field(default_factory=METERED.to_frame)


@dataclass(frozen=True)
class UsageHeld:
    """What a collector needs to know of its earlier collections."""

    covered: Mapping[tuple[str, str], Sequence[Interval]]  # by region and part
    last_refused: Mapping[str, int]  # by the digest of a spot request


@dataclass
class _Run:
    start: int
    until: int
    ending: str = RUNNING  # the kind of sighting that ended it


def digest(identifier: str) -> str:
    """Stands for an id without revealing it. It is the same in every store, so that exports can be merged."""
    return blake2b(identifier.encode(), digest_size=12).hexdigest()


def runs_of(
    provider: str, region: str, sightings: Iterable[Sighting], listings: Mapping[str, Sequence[Interval]]
) -> pl.DataFrame:
    """The OWN_RUNS of the instances sighted. `listings` says when SPOT_REQUESTS and INSTANCES were steadily listed."""
    by_instance: dict[str, list[Sighting]] = defaultdict(list)
    for sighting in sightings:
        by_instance[sighting.subject].append(sighting)

    rows = []
    for instance, seen in by_instance.items():
        site = _site_of(seen)
        if site.instance_type is None:
            continue  # its launch has not been read
        place = (provider, site.instance_type, region, site.zone, site.zone_id, OWN_ACCOUNT, site.product or LINUX)
        purchase = site.purchase or SPOT
        listed = listings.get(SPOT_REQUESTS if purchase == SPOT else INSTANCES, ())
        for number, run in enumerate(_follow(seen)):
            run_id = digest(f"{instance} {number}")
            rows.append((*place, run_id, run.start, run.until, _outcome(run, listed), purchase))
    return pl.DataFrame(rows, OWN_RUNS, orient="row")


def _site_of(seen: Sequence[Sighting]) -> Site:
    """Each field from whichever sighting has it. A listing knows the product best."""
    known: dict[str, str] = {}
    for sighting in sorted(seen, key=lambda sighting: (sighting.source, sighting.time)):
        known |= {name: value for name, value in sighting.site._asdict().items() if value}
    return Site(**known)


def _follow(seen: Sequence[Sighting]) -> list[_Run]:
    """One instance's runs, oldest first."""
    in_order = sorted(seen, key=lambda one: (one.time, _ORDER_WITHIN_A_SECOND.index(one.kind), one.source))
    launches = [sighting for sighting in in_order if sighting.kind == LAUNCHED]
    later = [sighting for sighting in in_order if sighting.kind != LAUNCHED]
    runs = []
    if launches:
        launch = min(launches, key=lambda sighting: sighting.source)
        # A request is older than its instance if it had to wait, or has had other instances before.
        began_later = bool(later) and later[0].kind == STARTED and later[0].time > launch.time + _LAG
        if launch.source != LISTING or not began_later:
            runs.append(_Run(launch.time, launch.time))

    for sighting in later:
        if sighting.kind == STARTED:
            _start(runs, sighting)
        elif runs:
            _update(runs[-1], sighting)
    return runs


def _start(runs: list[_Run], sighting: Sighting) -> None:
    if runs and runs[-1].ending == RUNNING:
        # A spot request may only be repeating its status, but other sources show that the instance had stopped unseen.
        is_request = sighting.source == LISTING and sighting.site.purchase in (SPOT, None)
        if is_request or sighting.time <= runs[-1].start + _LAG:
            return
        runs[-1].ending = GONE
    runs.append(_Run(sighting.time, sighting.time))


def _update(run: _Run, sighting: Sighting) -> None:
    """The first ending counts, unless another soon after it tells better why the run ended."""
    since_the_end = sighting.time - run.until
    if run.ending == RUNNING:
        run.ending = sighting.kind
        if sighting.kind != GONE:
            run.until = max(run.until, sighting.time)
    elif sighting.kind == PROVOKED and since_the_end <= _LAG:
        run.ending = PROVOKED
    elif sighting.kind == REPLACED and run.ending == STOPPED and since_the_end <= _LAG:
        run.ending = REPLACED
    elif sighting.kind == INTERRUPTED and run.ending in (STOPPED, REPLACED) and since_the_end <= _WARNING:
        run.ending = INTERRUPTED


def _outcome(run: _Run, listings: Sequence[Interval]) -> str:
    listed_at = max((until for _, until in listings), default=0)
    is_unlisted = run.until < listed_at and run.start + _LAG < listed_at
    if run.ending == GONE or (run.ending == RUNNING and is_unlisted):
        return STOPPED if any(since <= run.until < until for since, until in listings) else GONE
    return STOPPED if run.ending == PROVOKED else run.ending
