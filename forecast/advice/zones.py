"""How the zones of spot offers are expected to behave for a job, and what that rests on."""

from enum import StrEnum

from forecast.advice.job import Job
from forecast.availability import prior as priors
from forecast.availability.evidence import site_zone
from forecast.availability.futures import Zone
from forecast.availability.model import Beliefs, OfType, expected
from forecast.offers.offer import Offer
from storage.domain.clouds import traits
from storage.domain.frames import IMPORT_ACCOUNT

# Where one price covers a whole region, a job is taken to have this many zones to choose from.
_ZONES_OF_A_REGION = 2
_UNSEEN_ZONE = "?"


class Basis(StrEnum):
    """What an all-in cost rests on, from the firmest."""

    OBSERVED = "observed"  # evidence from its region
    ASSUMED = "assumed"  # the user's assumption, or evidence from other regions
    TYPICAL = "typical"  # public traces


class Expectations:
    """For one job. It reads each type's evidence once."""

    def __init__(self, job: Job) -> None:
        self._nodes, self._assumed = job.nodes, job.risk.assumed
        self._seen: dict[tuple[str, str], OfType] = {}
        self._beliefs: dict[tuple[str, str, int], Beliefs] = {}

    def zones(self, offer: Offer, start: int, zones_in_region: int = 1) -> tuple[Zone, ...]:
        """A pool's zone. One whose price is for a whole region has several, the most available first."""
        assert offer.pool
        place, assumed = offer.place, self._assumed
        prior = priors.typical(bool(offer.spec.accelerator), offer.pool.capacity.interruption_low_ratio)
        is_whole_region = not (place.availability_zone or place.availability_zone_id)
        count = _ZONES_OF_A_REGION if is_whole_region and not assumed else 1
        beliefs = self._beliefs_about(offer, start)
        if beliefs is None:
            return (expected(prior, assumed, self._nodes, traits(place.provider).odds_of_doubling),) * count

        region = place.region or ""
        names = beliefs.zones_seen(region)
        names = [*names, *[_UNSEEN_ZONE] * count] if is_whole_region else [name_in_evidence(offer, names)]
        zones = [beliefs.zone((region, name), prior, assumed, max(count, zones_in_region)) for name in names]
        return tuple(sorted(zones, key=lambda zone: -zone.share)[:count])

    def basis(self, offer: Offer, start: int) -> tuple[Basis, int | None]:
        """With the time of the newest evidence that it rests on: its region's, or else its type's."""
        beliefs = self._beliefs_about(offer, start)
        if beliefs is None:
            return Basis.ASSUMED if self._assumed else Basis.TYPICAL, None
        if seen_at := beliefs.seen_at.get(offer.place.region or ""):
            return Basis.OBSERVED, seen_at
        return Basis.ASSUMED, max(beliefs.seen_at.values())

    def _beliefs_about(self, offer: Offer, start: int) -> Beliefs | None:
        assert offer.pool
        forecasts, key = offer.pool.forecasts, (offer.place.provider, offer.place.instance_type, start)
        if key[:2] not in forecasts.types_seen:
            return None
        if key[:2] not in self._seen:
            self._seen[key[:2]] = OfType.of(forecasts.seen, *key[:2])
        if key not in self._beliefs:
            self._beliefs[key] = Beliefs(self._seen[key[:2]], self._nodes, start)
        return self._beliefs[key]


def name_in_evidence(offer: Offer, names: list[str]) -> str:
    """What the evidence calls a pool's zone, given the names that it has for that region."""
    assert offer.pool
    own: str = offer.place.availability_zone_id or offer.pool.forecasts.pools[offer.pool.row].select(site_zone()).item()
    # A name that came from a file goes with the names in other files.
    in_files = f"{offer.place.availability_zone} {IMPORT_ACCOUNT}"
    return in_files if own not in names and offer.pool.name_is_foreign and in_files in names else own
