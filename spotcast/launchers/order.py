"""What a launcher is to try, and in what order, whatever its format."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import polars as pl

from forecast.advice.estimate import Estimate
from forecast.advice.unattended import Sketch
from forecast.offers.offer import Offer, Place, Purchase
from forecast.offers.scope import Scope
from forecast.outlook.state import Outlook
from spotcast.render.text import one_line
from storage.domain.clouds import PROVIDERS, traits
from storage.domain.clouds.aws import AWS
from storage.domain.clouds.provider import Spec
from storage.domain.codes import Code
from storage.domain.errors import BadInput, Notice, some_of
from storage.domain.hardware import SAGEMAKER_PREFIX

# An imported file can hold any text. A launcher would read a slash or a star in a name as its own syntax.
_PLAIN_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}")
SIMULATED = "SIMULATED: made from made-up prices. Don't launch this."
# The AWS regions in the catalogue of SkyPilot 0.14. One entry for any other region fails the whole task.
SKYPILOT_REGIONS = frozenset(
    {"us-east-1", "us-east-2", "us-west-1", "us-west-2", "ca-central-1", "af-south-1", "me-central-1"}
    | {"eu-central-1", "eu-north-1", "eu-south-1", "eu-south-2", "eu-west-1", "eu-west-2", "eu-west-3"}
    | {"ap-east-1", "ap-northeast-1", "ap-northeast-2", "ap-northeast-3", "ap-south-1"}
    | {"ap-southeast-1", "ap-southeast-2", "ap-southeast-3", "ap-southeast-4"}
)
# Pools further down than this would not have been listed anyway.
NEAR_THE_TOP = 5


class Target(NamedTuple):
    """One place to try. With neither a name nor an id, any zone of the region will do."""

    provider: str
    instance_type: str
    region: str
    zone_name: str | None  # only ever as the user's own account calls it
    zone_id: str | None
    is_spot: bool

    @property
    def odd_names(self) -> list[str]:
        """Those of its names that no document may hold."""
        names = self.instance_type, self.region, self.zone_name, self.zone_id
        return [name for name in names if name is not None and not _PLAIN_NAME.fullmatch(name)]


@dataclass(frozen=True)
class Order:
    """The advised target, then its fallbacks: spot from best to worst, and on-demand last."""

    targets: Sequence[Target]
    specs: Mapping[str, Spec]  # of their types
    nodes: int
    max_price: float | None
    zones_are_limited: bool  # by the user, so that a target without a zone breaks a limit
    simulated: bool
    header: Sequence[str]  # the quote

    def comments(self, usage: str) -> str:
        """For the top of a YAML document."""
        paragraphs = [*([SIMULATED] if self.simulated else []), f"From spotcast. {usage}", " ".join(self.header)]
        lines = (line for text in paragraphs for line in textwrap.wrap(one_line(text), 110, break_on_hyphens=False))
        return "".join(f"# {line}\n" for line in lines)


@dataclass(frozen=True)
class Document:
    """A launcher's input, and notes on what it could not express."""

    text: str
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Rules:
    """What bears on a document besides the advice."""

    launcher: str
    template: str | None  # for a fleet
    trusts_zone_names: bool  # false where the store is not the user's own, as with a daemon or the demo
    opt_in_regions: frozenset[str]  # which the account may not have
    pools: pl.DataFrame  # every one that the limits allow, whether or not it is advised
    scope: Scope
    outlook: Outlook

    @property
    def zones_are_limited(self) -> bool:
        """Whether the user allows only some zones."""
        return any(layer.zones for layer in self.scope.limits.layers)


def why_not_launchable(offer: Offer, launcher: str) -> str:
    """Nothing, if the launcher can buy the offer."""
    (cloud, region), name = offer.site, offer.place.instance_type
    if offer.block or name.startswith(SAGEMAKER_PREFIX):
        return f"No launcher's document can {'reserve a Capacity Block' if offer.block else 'start SageMaker HyperPod'}"
    if cloud not in PROVIDERS:
        return f"--launch writes for {', '.join(PROVIDERS)}, and not for {cloud!r}"
    if launcher != "skypilot" and cloud != AWS:
        return f"--launch {launcher} is for AWS, and the advice is for {traits(cloud).title}"
    is_known = region in traits(cloud).places and (
        name in traits(cloud).known_types or offer.stands_in_for == (cloud, name)
    )
    if offer.purchase is Purchase.FIXED and not is_known:
        return f"The rate card's row for {name} names no region or no type of {traits(cloud).title}"
    if _is_unknown_region(offer, launcher):
        return f"SkyPilot doesn't know the region {region}"
    return ""


def _is_unknown_region(offer: Offer, launcher: str) -> bool:
    cloud, region = offer.site
    return launcher == "skypilot" and cloud == AWS and region not in SKYPILOT_REGIONS


def unknown_regions(offers: Iterable[Offer], launcher: str) -> set[str]:
    """The offers' regions that the launcher doesn't know."""
    return {offer.site[1] for offer in offers if _is_unknown_region(offer, launcher)}


def about_unknown_regions(best_first: Sequence[Offer], launcher: str) -> Iterator[Notice]:
    """A note, if one of the best offers is left out for its region."""
    if regions := unknown_regions(best_first[:NEAR_THE_TOP], launcher):
        yield Notice(Code.LAUNCHER, f"Left out {some_of(regions)}, which SkyPilot doesn't know.")


def launch_order(sketch: Sketch, rules: Rules, header: Sequence[str]) -> Order:
    """The sketch's places, as the launcher names them."""
    targets = [target_of(entry[0], rules) for entry in sketch.entries]
    if sketch.on_demand:
        targets += _on_demand(sketch.on_demand.offer, rules)
    if odd := [name for target in targets for name in target.odd_names]:
        raise BadInput(f"No launcher would know the name {odd[0]!r}. Narrow the types or regions to leave it out.")
    job = sketch.estimates[0].job
    return Order(
        list(dict.fromkeys(targets)),
        {each.offer.place.instance_type: each.offer.spec for each in sketch.estimates},
        job.nodes,
        job.max_price,
        rules.zones_are_limited,
        rules.outlook.simulated,
        header,
    )


def target_of(pool: Estimate, rules: Rules) -> Target:
    """A spot pool's."""
    return _target(pool.offer.place, bool(pool.offer.pool and pool.offer.pool.name_is_foreign), rules)


def _target(place: Place, name_is_foreign: bool, rules: Rules) -> Target:
    name = place.availability_zone if rules.trusts_zone_names and not name_is_foreign else None
    # Once SkyPilot has an account's credentials it refuses zone ids, so a zone goes by its name or not at all.
    zone_id = None if rules.launcher == "skypilot" else place.availability_zone_id
    return Target(place.provider, place.instance_type, place.region or "", name, zone_id, is_spot=True)


def _on_demand(offer: Offer, rules: Rules) -> list[Target]:
    """Its region, or where the user has limited the zones, each allowed one."""
    (provider, region), name = offer.site, offer.place.instance_type
    there = rules.pools.filter(provider=provider, region=region, instance_type=name)
    if not rules.zones_are_limited or there.is_empty():
        return [Target(provider, name, region, None, None, is_spot=False)]
    return [target._replace(is_spot=False) for target in targets_of(there.sort("usd_per_hour"), rules)]


def targets_of(pools: pl.DataFrame, rules: Rules) -> list[Target]:
    """Those of the outlook's pools, on spot."""
    rows = pools.select("name_is_foreign", *Place._fields).iter_rows()
    return [_target(Place(*place), is_foreign, rules) for is_foreign, *place in rows]


def by_zone_id_or_name(order: Order) -> Order:
    """For a format that takes either: each zone's id, or else its name, and no target twice."""
    targets = [target._replace(zone_name=None) if target.zone_id else target for target in order.targets]
    return replace(order, targets=list(dict.fromkeys(targets)))


def about_unnamed_zones(order: Order) -> list[str]:
    """A note, if some target had to be widened to its region."""
    unnamed = [target for target in order.targets if not (target.zone_name or target.zone_id)]
    # The clouds that are polled price whole regions, so there was no zone to lose.
    widened = [target for target in unnamed if target.is_spot and not PROVIDERS[target.provider].is_polled]
    if not (widened or (unnamed and order.zones_are_limited)):
        return []
    limit = ", whatever --zone says" if order.zones_are_limited else ""
    return [
        f"The launcher will choose the zone in {some_of(target.region for target in widened or unnamed)}{limit}: "
        "zone names differ between accounts, and yours are not known here. A `forecast collect` on this machine, "
        "with your AWS credentials, learns them."
    ]
