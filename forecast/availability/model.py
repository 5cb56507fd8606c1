"""How each zone is expected to behave: a prior, or the user's assumption, updated by whatever has been seen.

A zone's share of time with capacity is a weighted mean of the prior and of the evidence, from that zone, its region
and its type. Every weight is positive, so a refusal can only lower a share and a success only raise one.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from math import exp, hypot, log2
from typing import NamedTuple

import polars as pl

from forecast.availability import prior as priors
from forecast.availability.evidence import LOSSES, MEMORY, SHORT_MEMORY, SIGHTINGS, SPELL_MEMORY, Seen
from forecast.availability.futures import Zone, shortage_while_up
from forecast.availability.prior import Assumption, Prior
from storage.domain.clouds import traits
from storage.domain.times import HOUR, WEEK_HOURS

# What one period of evidence tells of a zone's usual level, as a precision. It is little: levels wander for days.
_WORTH_OF_A_PERIOD = 0.15
# The last few days can all lie within one good or bad spell, so at first they lose this share of their weight.
_PART_OF_A_SPELL = 0.97
# However much has been seen, a pool may drift by this much of a level.
_DRIFT = 0.5
# The last hours move where the level starts by up to this much, and by half of it once they weigh _RECENT_DOUBT.
_MOST_LEAN, _RECENT_DOUBT = 6.0, 4.0
# What the prior's rate of losses is worth against a type's own losses, and the type's against a zone's.
_LOSSES_FOR_TYPE, _LOSSES_FOR_ZONE = 4, 2
# What the usual effect of more nodes is worth, in periods.
_PERIODS_FOR_DOUBLING = 10
# How much a region's zones move together under an assumption, which has no doubt or wander of its own.
_ASSUMED_TOGETHER = 0.8
_LOG_ODDS_PER_LEVEL = 1.7
_LEAST_SHARE = 1e-4

Site = tuple[str, str]  # a region, and a zone or ""


@dataclass(frozen=True)
class Tally:
    """Evidence for and against capacity, and the prior's weight beside it. Each is a precision."""

    up: float = 0
    down: float = 0
    prior: float = 0

    @property
    def total(self) -> float:
        """The precision of the estimate."""
        return self.up + self.down + self.prior

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.up + other.up, self.down + other.down, self.prior + other.prior)

    def for_relative(self, variance: float) -> "Tally":
        """What it says of a site whose level differs from this one's with that variance."""
        kept = 1 / (1 + self.total * variance)
        return Tally(self.up * kept, self.down * kept, self.prior * kept)


class _Sighting(NamedTuple):
    site: Site
    requested: int
    available: int | None
    is_probe: bool
    weight: float
    recent_weight: float


class OfType(NamedTuple):
    """One type's rows of `Seen`, out of their frames, since they are few and are read again for each start."""

    provider: str
    sightings: list[tuple[str, str, int, int | None, bool, int, float, float, float]]  # SIGHTINGS, from `region` on
    losses: list[tuple[str, str, int, int, float, float]]  # LOSSES likewise, with the fewest nodes first
    cycles: dict[str, tuple[float, ...]]  # by region, in levels

    @classmethod
    def of(cls, seen: Seen, provider: str, instance_type: str) -> "OfType":
        """From the evidence of all types."""
        of_type = {"provider": provider, "instance_type": instance_type}
        sightings, losses, cycles = (frame.filter(**of_type) for frame in (seen.sightings, seen.losses, seen.cycles))
        in_levels = cycles.select("region", pl.col("cycle") / _LOG_ODDS_PER_LEVEL)
        return cls(
            provider,
            sightings.select(SIGHTINGS.names()[2:]).rows(),
            losses.sort("nodes").select(LOSSES.names()[2:]).rows(),
            {region: tuple(cycle) for region, cycle in in_levels.iter_rows()},
        )


class Beliefs:
    """What one type's evidence says about a job of one size, at one time."""

    def __init__(self, seen: OfType, nodes: int, now: int) -> None:
        self._nodes = nodes
        self.seen_at: dict[str, int] = {}  # by region
        sightings = []
        for region, zone, requested, available, is_probe, seen_at, weight, in_spell, recent in seen.sightings:
            self.seen_at[region] = max(seen_at, self.seen_at.get(region, 0))
            age = max(now - seen_at, 0)
            lasting = weight * exp(-age / MEMORY) - _PART_OF_A_SPELL * in_spell * exp(-age / SPELL_MEMORY)
            weights = lasting, recent * exp(-age / SHORT_MEMORY)
            sightings.append(_Sighting((region, zone), requested, available, is_probe, *weights))
        self._doubling = _doubling(sightings, traits(seen.provider).odds_of_doubling)

        self._usual: dict[Site, Tally] = defaultdict(Tally)
        self._recent: dict[Site, Tally] = defaultdict(Tally)
        for each in sightings:
            up, down = self._for_job(each)
            worth = _WORTH_OF_A_PERIOD * each.weight
            self._usual[each.site] += Tally(up * worth, down * worth)
            self._recent[each.site] += Tally(up * each.recent_weight, down * each.recent_weight)
        # How many doublings lie between the job and what was asked for, on average. The prior is for one node.
        beyond = sum(each.weight * max(log2(nodes / each.requested), 0) for each in sightings)
        weight = sum(each.weight for each in sightings)
        self._doublings = (beyond + _PERIODS_FOR_DOUBLING * log2(nodes)) / (weight + _PERIODS_FOR_DOUBLING)

        self._losses: dict[Site, tuple[float, float]] = {}
        for region, zone, size, seen_at, hours, losses in seen.losses:
            if size <= nodes:
                fading = exp(-max(now - seen_at, 0) / MEMORY)
                self._losses[region, zone] = hours * fading, losses * fading
        first = now // HOUR % WEEK_HOURS
        self._cycles = {region: cycle[first:] + cycle[:first] for region, cycle in seen.cycles.items()}

    def zones_seen(self, region: str) -> list[str]:
        """The zones of a region that have evidence of their own."""
        return [zone for other, zone in self._usual if other == region and zone]

    def zone(self, site: Site, prior: Prior, assumed: Assumption | None, zones_in_region: int = 1) -> Zone:
        """How a zone will behave. It need have no evidence of its own."""
        # That some zone of the region had capacity says less of this one, the more zones there are.
        of_any_zone = zones_in_region**-0.6
        before = expected(prior, assumed, self._nodes, self._doubling)
        related, own = self._related(site, prior, of_any_zone), self._usual.get(site, Tally())
        share = _share(related, before.share, before.share)
        share = _share(Tally(own.up, own.down, related.total), share, before.share)
        tally = related + own
        # An assumption is taken at its word, until evidence shows that the pool is a real one.
        by_evidence = 1 - tally.prior / tally.total
        realism = by_evidence if assumed else 1
        doubt = hypot(
            prior.spread + by_evidence**2 * (_DRIFT - prior.spread), priors.DOUBT_PER_DOUBLING * self._doublings
        )
        recent = self._recent.get(site, Tally())
        if site[1] and (regional := self._recent.get((site[0], ""))):
            recent += Tally(regional.up * of_any_zone, regional.down)
        most_lean = _MOST_LEAN / 4 if assumed else _MOST_LEAN  # an assumption's level has no wander to dilute it
        zone = Zone(
            share,
            before.hours_between_losses,
            wander=realism * prior.wander,
            doubt=realism * doubt,
            lean=most_lean * (recent.up - share * recent.total) / (recent.total + _RECENT_DOUBT),
            together=before.together + realism * (prior.together - before.together),
            across=realism * prior.across,
            cycle=self._cycles.get(site[0], ()),
        )
        # At the same pace of switching, a zone that has capacity more often also keeps it for longer.
        spread = hypot(prior.wander, prior.spread)
        lifetime = (
            before.hours_between_losses * shortage_while_up(before.share, spread) / shortage_while_up(share, spread)
        )
        return self._with_losses(zone._replace(hours_between_losses=lifetime), site, realism * prior.rate_doubt)

    def _for_job(self, sighting: _Sighting) -> tuple[float, float]:
        """How much a sighting counts for the job's capacity, and how much against."""
        requested, available, nodes = sighting.requested, sighting.available, self._nodes
        if available is None:  # a refusal of many nodes says little about a few
            return 0, min(nodes / requested, 1)
        if available >= nodes:
            return 1, 0
        if available == requested:  # and a few that were granted say less about many
            return self._doubling ** log2(nodes / requested), 0
        return 0, 1

    def _related(self, site: Site, prior: Prior, of_any_zone: float) -> Tally:
        """What the prior and other sites say of a zone. It fades at each step between zone, region and type."""
        variance = prior.spread**2
        of_zones, of_regions = (1 - prior.together) * variance, (prior.together - prior.across) * variance
        regions: dict[str, Tally] = defaultdict(Tally)
        for other, tally in self._usual.items():
            if other != site:
                regions[other[0]] += (
                    tally.for_relative(of_zones) if other[1] else Tally(tally.up * of_any_zone, tally.down)
                )
        own_region = regions.pop(site[0], Tally())
        of_type = Tally(prior=1 / (prior.across * variance))
        for tally in regions.values():
            of_type += tally.for_relative(of_regions)
        of_region = of_type.for_relative(of_regions) + own_region
        return of_region.for_relative(of_zones)

    def _with_losses(self, zone: Zone, site: Site, rate_doubt: float) -> Zone:
        """Updates a zone's lifetime by the losses that were seen, elsewhere and then there."""
        hours, losses = self._losses.get(site, (0, 0))
        other_hours, other_losses = (sum(each[part] for each in self._losses.values()) for part in (0, 1))
        other_hours, other_losses = other_hours - hours, other_losses - losses
        # Zones differ, so however many losses were seen elsewhere, they count only as much as the prior.
        rate = 1 / zone.hours_between_losses
        kept = 1 / (1 + max(other_losses, other_hours * rate) / _LOSSES_FOR_TYPE)
        rate = (kept * other_losses + _LOSSES_FOR_TYPE) / (kept * other_hours + _LOSSES_FOR_TYPE / rate)
        rate = (losses + _LOSSES_FOR_ZONE) / (hours + _LOSSES_FOR_ZONE / rate)
        rate_doubt *= (1 + losses / _LOSSES_FOR_ZONE) ** -0.25
        return zone._replace(hours_between_losses=1 / rate, rate_doubt=rate_doubt)


@lru_cache(maxsize=1000)
def expected(prior: Prior, assumed: Assumption | None, nodes: int, doubling: float) -> Zone:
    """How a zone behaves if nothing has been seen of its type."""
    share = max(assumed.available_ratio, _LEAST_SHARE) if assumed else priors.for_nodes(prior.share, nodes, doubling)
    spread = hypot(prior.wander, prior.spread)
    lifetime = prior.hours_between_losses * shortage_while_up(prior.share, spread) / shortage_while_up(share, spread)
    if assumed:
        lifetime = assumed.interrupt_every / HOUR if assumed.interrupt_every else lifetime
        is_certain = share == 1 and not assumed.interrupt_every
        return Zone(share, lifetime, together=_ASSUMED_TOGETHER, is_certain=is_certain)
    doubt = hypot(prior.spread, priors.DOUBT_PER_DOUBLING * log2(nodes))
    return Zone(share, lifetime, prior.wander, doubt, prior.rate_doubt, 0, prior.together, prior.across)


def _share(tally: Tally, prior_share: float, usual_share: float) -> float:
    """The weighted mean. Evidence that always says the same is less noisy, and so outweighs the prior sooner."""
    share = (tally.up + tally.prior * prior_share) / tally.total
    for _ in range(3):
        noise = min(share * (1 - share) / max(usual_share * (1 - usual_share), 1e-6), 1)
        weight = tally.prior * max(noise, 0.01)
        share = (tally.up + weight * prior_share) / (tally.up + tally.down + weight)
    return share


def _doubling(sightings: list[_Sighting], usual: float) -> float:
    """The odds of getting twice the nodes over those of getting the nodes, by the probes that gave a count."""
    share = priors.TYPICAL_GPU.share
    tried = float(_PERIODS_FOR_DOUBLING)
    kept = tried * priors.for_nodes(share, 2, usual) / share
    for each in sightings:
        if each.is_probe and each.available:
            doublings = each.requested.bit_length() - 1
            tried += each.weight * min(each.available.bit_length(), doublings)
            kept += each.weight * (each.available.bit_length() - 1)
    ratio = kept / tried
    return float(ratio * (1 - share) / (1 - ratio * share))
