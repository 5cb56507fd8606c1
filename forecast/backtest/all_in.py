"""What jobs really cost with interruptions, by playing the rule against the probes that came after each origin."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from forecast.advice.cost import actual_costs
from forecast.advice.estimate import Estimate
from forecast.advice.job import Job
from forecast.advice.ranking import Ranking, rank
from forecast.advice.roaming import Places, Position
from forecast.advice.zones import Basis, name_in_evidence
from forecast.availability import evidence
from forecast.availability.futures import Step
from forecast.availability.play import play, player
from forecast.offers.market import on_spot
from forecast.offers.offer import Offer, Place, Purchase, forecasts_of
from forecast.offers.scope import Scope
from forecast.offers.selection import current_pools
from forecast.outlook.state import Outlook
from forecast.prices.history.series import Flags, Ints, Series
from storage.domain.errors import NoAnswer
from storage.domain.evidence import Evidence
from storage.domain.times import HOUR, MINUTE

# A row for each type and region at an origin. `plain` is the cost if never interrupted. The advised region's row also
# has the real cost of following `next` across all of the regions, and whether that was late.
TRIAL = pl.Schema(
    dict.fromkeys(["expected", "low", "high", "plain", "real", "following"], pl.Float64())
    | dict.fromkeys(["was_late", "is_advised", "is_lowest_price"], pl.Boolean())
)
_SHORTEST_STEP, _MOST_STEPS = 5 * MINUTE, 2000
# A probe stands for this long. A zone with a longer silence during the job can't say what really happened.
_PROBE_LIFETIME = HOUR


class _Truth(NamedTuple):
    prices: Series
    seen: pl.DataFrame  # from `evidence.for_nodes`


class _Real(NamedTuple):
    usd: float
    was_late: bool


def try_all_in(
    outlook: Outlook, scope: Scope, job: Job, origin: int, prices: Series, later: Evidence, position: Position
) -> pl.DataFrame:
    """TRIAL, for the regions that had evidence at the origin and were probed all through the job.

    The job starts at once, and has a quarter of its duration to spare.
    """
    try:
        pools = current_pools(outlook, scope, origin).pools.join(outlook.sightings, evidence.SITE_KEY[:2], "semi")
    except NoAnswer:
        return TRIAL.to_frame()
    if pools.is_empty() or later.probes.is_empty():
        return TRIAL.to_frame()
    job = job.starting_at(origin, origin + job.duration * 5 // 4)
    truth = _Truth(prices, evidence.for_nodes(evidence.observations(evidence.recent(later)), job.nodes))
    rows = [
        row for ranking in rank(on_spot(pools, outlook, origin), job, origin) for row in _rows(ranking, truth, position)
    ]
    return pl.DataFrame(rows, TRIAL, orient="row")


def _rows(ranking: Ranking, truth: _Truth, position: Position) -> list[tuple[object, ...]]:
    by_region: dict[str | None, list[Estimate]] = {}
    for each in ranking.pools:
        if each.all_in and each.all_in.basis is Basis.OBSERVED and each.on_demand_usd:
            by_region.setdefault(each.offer.place.region, []).append(each)
    played = [(zones, real) for zones in by_region.values() if (real := _played(zones, Position(), truth))]
    if not played:
        return []
    following = _played([each for zones, _ in played for each in zones], position, truth)
    cheapest = min(zones[0].cost.expected for zones, _ in played)
    first_cheapest = next(n for n, (zones, _) in enumerate(played) if zones[0].cost.expected == cheapest)
    return [
        (
            *zones[0].total,
            zones[0].cost.expected,
            real.usd,
            *(following if following and n == 0 else (None, None)),
            n == 0,
            n == first_cheapest,
        )
        for n, (zones, real) in enumerate(played)
    ]


def _played(pools: Sequence[Estimate], position: Position, truth: _Truth) -> _Real | None:
    """None if some zone was not watched throughout. An hour on spot costs the pool's real mean price over the job."""
    job, origin = pools[0].job, pools[0].start
    assert job.deadline is not None
    on_demand = {each.offer.site: _on_demand_beside(each) for each in pools}
    places = Places([*pools, *on_demand.values()], job, position, origin)
    zones = [each.offer for each in places.estimates if each.is_spot]

    step = max(_SHORTEST_STEP, (job.deadline - origin) // _MOST_STEPS)
    times = np.arange(origin, job.deadline + round(places.work.reserve * HOUR) + 2 * step, step)
    is_up = [_probed(offer, truth.seen, times) for offer in zones]
    rows = forecasts_of([offer.pool for offer in zones if offer.pool])
    spot_usd = actual_costs(truth.prices, rows, np.array([origin]), job.nodes, job.duration)[:, 0]
    if any(each is None for each in is_up) or np.isnan(spot_usd).any():
        return None

    due = job.hours_to_deadline(origin)
    steps = (Step(up, up) for up in np.array(is_up).T[:, :, None, None])
    players = [player(places.options, places.by_the_rule, places.start, due)]
    (played,) = play(players, steps, step / HOUR, places.work, places.work.reserve + step / HOUR)
    hourly = [*spot_usd / places.work.hours, *(option.usd_per_hour for option in places.options[len(zones) :])]
    usd = hourly @ played.hours[:, 0] + places.work.transfer_usd * played.moves[0]
    return _Real(float(usd), bool(played.elapsed[0] > due))


def _on_demand_beside(pool: Estimate) -> Estimate:
    price = pool.offer.pool and pool.offer.pool.on_demand_usd_per_hour
    assert price
    offer = Offer(Purchase.ON_DEMAND, Place(*pool.offer.place[:4]), pool.offer.spec, price)
    return pool._replace(offer=offer, usd_per_hour=price, all_in=None)


def _probed(offer: Offer, seen: pl.DataFrame, times: Ints) -> Flags | None:
    """Whether a pool had capacity at each time. None if it was not watched throughout."""
    place = offer.place
    in_region = seen.filter(provider=place.provider, instance_type=place.instance_type, region=place.region)
    names = in_region["zone"].unique().to_list()
    if place.availability_zone or place.availability_zone_id:
        own = name_in_evidence(offer, names)
        names = [own if own in names else ""]
    by_zone = []
    for name in names:
        probes = in_region.filter(zone=name)
        probe_times = probes["time"].to_numpy()
        latest = np.searchsorted(probe_times, times, side="right") - 1
        if latest[0] < 0 or (times - probe_times[latest]).max() > _PROBE_LIFETIME:
            return None
        by_zone.append(probes["is_up"].to_numpy()[latest])
    return np.asarray(np.any(by_zone, axis=0)) if by_zone else None
