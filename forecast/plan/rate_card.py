"""A rate card's offers as ways to buy a plan's compute."""

import math
from collections.abc import Iterator, Sequence

from forecast.offers import rate_card
from forecast.offers.inquiry import Inquiry
from forecast.offers.offer import Offer, Purchase
from forecast.plan.options import Option, Quote
from forecast.plan.phases import PhaseMarket
from forecast.plan.plan import RateSource
from storage.domain.clouds.provider import Hardware
from storage.domain.codes import Code
from storage.domain.errors import Notice, some_of
from storage.domain.hardware import hardware_of, is_same_memory


def card_options(markets: Sequence[PhaseMarket], inquiry: Inquiry) -> Iterator[Option | Notice]:
    """An option for each provider on the card that can run every phase."""
    # Rows that stand in for a cloud's on-demand prices are no further offer, if they price every phase.
    on_demand = [[each.offer for each in market.estimates(Purchase.ON_DEMAND)] for market in markets]
    is_all_from_card = all(any(offer.place.provider in rate_card.PRICED_BY_CARD for offer in own) for own in on_demand)
    found = list(rate_card.any_offers(inquiry, [offer for own in on_demand for offer in own if is_all_from_card]))
    yield from (each for each in found if isinstance(each, Notice))
    offers = [each for each in found if isinstance(each, Offer)]

    needs = [(market, _hardware_of(market, offers)) for market in markets]
    for provider in sorted({offer.place.provider for offer in offers}):
        own = [offer for offer in offers if offer.place.provider == provider]
        quotes = [quote for market, hardware in needs if (quote := _quote(market, hardware, own))]
        if len(quotes) < len(markets):
            continue
        names = [quote.estimate.offer.place.instance_type for quote in quotes]
        if others := [name for name, each in zip(names, markets, strict=True) if not _is_own_type(name, each)]:
            message = (
                f"{provider}'s {some_of(others)} has the same accelerators, and is taken to be as fast. "
                "Its network may be slower."
            )
            yield Notice(Code.SAME_SPEED_ASSUMED, message)
        yield from rate_card.age_warnings([quote.estimate.offer for quote in quotes])
        counts = [quote.estimate.offer.spec.accelerator_count for quote in quotes]
        is_other_shape = any(
            count != hardware.accelerator_count for count, (_, hardware) in zip(counts, needs, strict=True)
        )
        yield Option(f"{provider} rate card", quotes, is_other_shape=is_other_shape)


def _is_own_type(name: str, market: PhaseMarket) -> bool:
    return name.lower() == market.ranking.instance_type.lower()


def _hardware_of(market: PhaseMarket, offers: Sequence[Offer]) -> Hardware:
    """The accelerators of a phase's type: as the store or the card has them, or else as is well known."""
    named = [offer for offer in offers if rate_card.is_selected(offer.place, offer.spec, market.phase.pattern)]
    kinds = {hardware_of(offer.spec) for offer in named}
    return kinds.pop() if len(kinds) == 1 and not market.ranking.estimates else hardware_of(market.ranking.spec)


def _quote(market: PhaseMarket, hardware: Hardware, offers: Sequence[Offer]) -> Quote | None:
    """One provider's best price for the phase's own type, or else for as many of the same accelerators."""
    estimates = [market.estimate_on(offer) for offer in offers if _is_own_type(offer.place.instance_type, market)]
    if not estimates and hardware.accelerator_count:
        needed = market.phase.nodes * hardware.accelerator_count
        estimates = [
            market.estimate_on(offer, math.ceil(needed / offer.spec.accelerator_count - 1e-9))
            for offer in offers
            if offer.spec.accelerator_count
            and offer.spec.accelerator == hardware.accelerator
            and is_same_memory(offer.spec.accelerator_memory_mib, hardware.accelerator_memory_mib)
        ]
    best = min(estimates, key=market.ranking.order.merit, default=None)
    return Quote(market.phase, best, RateSource.RATE_CARD) if best else None
