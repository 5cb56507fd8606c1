"""Reserved: an offer for each term that AWS sells a type under, wherever the type is offered on demand."""

from collections.abc import Iterator, Sequence

from forecast.offers.inquiry import Inquiry
from forecast.offers.offer import Offer, Purchase, Term
from storage.domain.frames import MARKET


def offers(inquiry: Inquiry, found: Sequence[Offer]) -> Iterator[Offer]:
    """The rate has any upfront fee spread over the term."""
    if inquiry.reserved_rates.is_empty():
        return
    on_demand = [offer for offer in found if offer.purchase is Purchase.ON_DEMAND]
    names = [offer.place.instance_type for offer in on_demand]
    rates = inquiry.reserved_rates.filter(inquiry.reserved_rates["instance_type"].is_in(names))
    terms = rates.select(*MARKET, "years", "payment", "usd_per_hour").sort("years", "payment").rows_by_key(MARKET)
    for offer in on_demand:
        place = offer.place
        for years, payment, price in terms.get((place.provider, place.region, place.instance_type, place.product), []):
            yield offer._replace(purchase=Purchase.RESERVED, usd_per_hour=price, term=Term(years, payment))
