"""Rate cards: an offer for each fixed price that the user has from a GPU cloud's list or a private quote."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from forecast.offers.inquiry import Inquiry
from forecast.offers.offer import Offer, Place, Purchase
from forecast.outlook.state import Outlook
from storage.domain.clouds import PROVIDERS, providers_where
from storage.domain.clouds.provider import MIB_PER_GIB, Hardware, Spec
from storage.domain.codes import Code
from storage.domain.errors import NoAnswer, Notice, some_of
from storage.domain.frames import MARKET
from storage.domain.hardware import decide_spec, hardware_of, is_same_hardware, usual_hardware
from storage.domain.instance_types import EVERY_TYPE, is_known_at_default, matching_types, sellers
from storage.domain.limits import Limits
from storage.domain.products import LINUX
from storage.domain.regions import PLACES, areas_of
from storage.domain.requirements import Requirement
from storage.domain.times import DAY, iso_date

# The clouds whose own API gives no on-demand prices.
PRICED_BY_CARD = providers_where(lambda provider: provider.on_demand_from_rate_card)
OLD_DAYS = 90
_KIND = ["provider", "instance_type"]


def offers(inquiry: Inquiry, found: Sequence[Offer]) -> Iterator[Offer | Notice]:
    """The rows that were asked for by name or hardware, and those that have the hardware of a type that was."""
    scope = inquiry.scope
    if inquiry.card.is_empty() or scope.product != LINUX:  # a card's prices have no licence in them
        return
    types = {offer.place[:2]: offer for offer in reversed(found)}
    names = scope.names or ((EVERY_TYPE,) if scope.requirement else ())
    wanted = []
    for offer in _offers_of(inquiry.card, inquiry):
        if alike := [kind for kind, other in types.items() if _is_alike(offer, other)]:
            wanted += [offer._replace(stands_in_for=kind) for kind in alike]
        elif any(is_selected(offer.place, offer.spec, name) for name in names):
            wanted.append(offer)
    if scope.requirement:
        yield from _unjudged(wanted, scope.requirement)
        wanted = [offer for offer in wanted if scope.requirement.is_met_by(offer.spec)]
        if not wanted and not scope.asks_for_pools:
            raise NoAnswer(
                Code.REQUIREMENT_UNMET, f"No such offer on the rate card has {scope.requirement} in one node."
            )
    yield from _usable(wanted, inquiry, found)


def any_offers(inquiry: Inquiry, found: Sequence[Offer]) -> Iterator[Offer | Notice]:
    """Every row that can be used, whatever its type."""
    return _usable(_offers_of(inquiry.card, inquiry), inquiry, found)


def age_warnings(used: Sequence[Offer]) -> Iterator[Notice]:
    """A warning for the providers whose prices are old."""
    if old := [offer.place.provider for offer in used if offer.is_old]:
        yield Notice(Code.OLD_PRICES, f"The rate card's prices for {some_of(old)} are over {OLD_DAYS} days old.")


def _offers_of(card: pl.DataFrame, inquiry: Inquiry) -> list[Offer]:
    """The rows as offers, oldest first."""
    found = []
    rows = card.sort("price_checked_at", maintain_order=True)
    for provider, name, region, price, date, *hardware in rows.select(
        *_KIND, "region", "usd_per_hour", "price_checked_at", *Hardware._fields
    ).iter_rows():
        place, spec = Place(provider, name, region=region), _spec_of(name, Hardware(*hardware))
        is_old, runs_in = date < inquiry.now - OLD_DAYS * DAY, _where_it_runs(place, inquiry)
        found.append(Offer(Purchase.FIXED, place, spec, price, date, is_old=is_old, runs_in=runs_in))
    return found


def _spec_of(name: str, hardware: Hardware) -> Spec:
    """What the card says of a type's accelerators, and the rest if the type is well known."""
    # A seller can give a well-known name to another machine.
    is_usual = usual_hardware(name)[:2] == hardware[:2]
    return decide_spec(name if is_usual else "", Spec(None, None, *hardware))


def _where_it_runs(place: Place, inquiry: Inquiry) -> tuple[str, str]:
    """A user may name a rate like aws-committed. One for an area, or for anywhere, can be used where the data is."""
    cloud, home = re.split(r"[\W_]", place.provider)[0], inquiry.data_region
    if home and place.region in (None, *areas_of(home)) and inquiry.scope.limits.allows_region(home):
        return cloud, home
    return cloud, place.region or ""


def _is_alike(offer: Offer, other: Offer) -> bool:
    """Whether two offers have as many of the same accelerators. Where a side's are unknown, the same type."""
    one, another = hardware_of(offer.spec), hardware_of(other.spec)
    if all(one) and all(another):
        return is_same_hardware(one, another)
    return offer.place.instance_type.lower() == other.place.instance_type.lower()


def is_selected(place: Place, spec: Spec, pattern: str) -> bool:
    """Whether a pattern selects an offer by its type, its accelerator or its provider."""
    accelerator = spec.accelerator
    if accelerator and spec.accelerator_memory_mib:  # no table knows the memory of a card's types
        accelerator += f" {round(spec.accelerator_memory_mib / MIB_PER_GIB)}GB"
    return place.provider == pattern or bool(matching_types(pattern, {place.instance_type: accelerator}))


def _unjudged(wanted: Sequence[Offer], requirement: Requirement) -> Iterator[Notice]:
    unknown = [offer.place for offer in wanted if requirement.is_met_by(offer.spec) is None]
    if unknown:
        names = some_of(f"{place.provider}'s {place.instance_type}" for place in unknown)
        yield Notice(
            Code.HARDWARE_UNKNOWN, f"Left out {names}: the rate card doesn't tell whether a node has {requirement}."
        )


def _usable(wanted: Sequence[Offer], inquiry: Inquiry, found: Sequence[Offer]) -> Iterator[Offer | Notice]:
    """Each offer's newest price up to now, within the limits on place, unless it is among the on-demand offers."""
    now, limits = inquiry.now, inquiry.scope.limits
    # A date alone means midnight in UTC, and a user's today can be tomorrow there.
    if later := [offer.place.instance_type for offer in wanted if (offer.priced_at or 0) > now + DAY]:
        message = f"Left out rate card rows of {some_of(later)} that are dated after {iso_date(now)}."
        yield Notice(Code.CARD_DATED_LATER, message)
    newest = {(offer.place, offer.stands_in_for): offer for offer in wanted if (offer.priced_at or 0) <= now + DAY}

    applied = {
        (offer.place[:2], offer.usd_per_hour)
        for offer in found
        if offer.purchase is Purchase.ON_DEMAND and offer.place.provider in PRICED_BY_CARD
    }
    current = [offer for offer in newest.values() if (offer.place[:2], offer.usd_per_hour) not in applied]
    allowed = [offer for offer in current if _is_allowed(offer.place.region, limits)]
    yield from allowed

    kept = {*(offer.place[:2] for offer in allowed), *(kind for kind, _ in applied)}
    if lost := [offer.place.provider for offer in current if offer.place[:2] not in kept]:
        message = f"Left out rate card offers of {some_of(lost)}, which name no region that {limits} allow."
        yield Notice(Code.NO_ALLOWED_POOL, message)


def _is_allowed(place: str | None, limits: Limits) -> bool:
    """Whether an offer for a region, an area or anywhere is sure to lie within the limits."""
    names_places = any(layer.regions or layer.zones for layer in limits.layers)
    if place is None:
        return not names_places and not any(layer.areas for layer in limits.layers)
    if limits.allows_zone(place, None, None, is_edge=False):
        return True
    # An area is judged by one of its regions, unless the limits ask for particular regions or zones.
    example = next((region for region in PLACES if areas_of(region)[0] == place), None)
    return example is not None and not names_places and limits.allows_region(example)


def is_only_on(card: pl.DataFrame, pattern: str) -> bool:
    """Whether the card alone has what a pattern selects, so that no cloud need be asked about it."""
    providers = {
        provider
        for provider, name, *hardware in card.select(*_KIND, *Hardware._fields).iter_rows()
        if is_selected(Place(provider, name), Spec(None, None, *hardware), pattern)
    }
    if not providers or not providers.isdisjoint(PROVIDERS):
        return False
    return not is_known_at_default(pattern) and not sellers(pattern)


def with_on_demand(outlook: Outlook, card: pl.DataFrame, now: int) -> Outlook:
    """Fills in the on-demand prices that a cloud doesn't give, from the card's recent rows."""
    if card.is_empty():
        return outlook
    is_recent = pl.col("price_checked_at").is_between(now - OLD_DAYS * DAY, now + DAY)
    rows = card.filter(is_recent, pl.col("provider").is_in(PRICED_BY_CARD))
    rows = rows.sort("price_checked_at", maintain_order=True).unique([*_KIND, "region"], keep="last")
    if rows.is_empty():
        return outlook
    rows = rows.select(*_KIND, from_card="usd_per_hour", card_dated_at="price_checked_at", place="region")
    unpriced = outlook.pools.filter(pl.col("on_demand_usd_per_hour").is_null(), product=LINUX).select(MARKET).unique()
    matches = unpriced.join(rows, _KIND)
    # A row for the region itself wins over one for its area, and that over one for anywhere.
    breadths = [_breadth(region, place) for region, place in matches.select("region", "place").iter_rows()]
    matches = matches.with_columns(breadth=pl.Series(breadths, dtype=pl.Int64)).drop_nulls("breadth").sort("breadth")
    prices = matches.unique(MARKET, keep="first").select(*MARKET, "from_card", "card_dated_at")
    pools = outlook.pools.join(prices, MARKET, "left", maintain_order="left")
    pools = pools.with_columns(pl.col("on_demand_usd_per_hour").fill_null(pl.col("from_card"))).drop("from_card")
    return replace(outlook, pools=pools)


def _breadth(region: str, place: str | None) -> int | None:
    """How many steps wider than the region a row's place is. None if the place doesn't include the region."""
    widening = [region, *areas_of(region), None]
    return widening.index(place) if place in widening else None
