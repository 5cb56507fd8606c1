"""The ways to buy a plan's compute, each with a quote for every phase."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from forecast.advice.estimate import Estimate
from forecast.advice.ranking import Ranking
from forecast.offers.offer import Offer, Place, Purchase
from forecast.plan.phases import PhaseMarket, in_one_region
from forecast.plan.plan import Commitment, Phase, Plan, RateSource
from storage.domain.clouds import traits
from storage.domain.codes import Code
from storage.domain.errors import Hint, Notice, Remedy, some_of

SPOT, ON_DEMAND = "spot", "on-demand"


class Quote(NamedTuple):
    """One phase under one way to buy."""

    phase: Phase
    estimate: Estimate
    source: RateSource
    ranking: Ranking | None = None  # that a pool was chosen from


class Option(NamedTuple):
    """A way to buy the compute of a whole plan."""

    name: str
    quotes: Sequence[Quote]
    years: float | None = None  # that it commits to
    hours: float | None = None  # how long the job takes, if it must wait between phases
    is_other_shape: bool = False  # it has the same accelerators, in nodes of another size


# One for each phase, and None where its rate is unknown.
_Quotes = list[Quote | None]


def options(plan: Plan, markets: Sequence[PhaseMarket]) -> Iterator[Option | Notice]:
    """Spot, on-demand and each commitment, or else a warning that some phase has no such rate."""
    listed: _Quotes = [
        Quote(market.phase, estimate, RateSource.LIST) if estimate else None
        for market, estimate in zip(markets, in_one_region(markets, Purchase.ON_DEMAND), strict=True)
    ]
    on_demand = [
        _own_quote(market, Purchase.ON_DEMAND, market.phase.on_demand) if market.phase.on_demand else quote
        for market, quote in zip(markets, listed, strict=True)
    ]
    on_spot = _spot_quotes(markets, on_demand)
    if any(on_spot):
        yield from _about_phases_on_demand(markets, on_spot, on_demand)
        on_spot = [quote or instead for quote, instead in zip(on_spot, on_demand, strict=True)]
    yield _if_complete(Option(SPOT, []), markets, on_spot)
    yield _if_complete(Option(ON_DEMAND, []), markets, on_demand)
    for commitment in plan.commitments:
        quotes = [_committed(commitment, *each) for each in zip(markets, on_demand, strict=True)]
        yield _if_complete(Option(commitment.name, [], commitment.years), markets, quotes)

    reserved = list(_reserved_options(markets, listed))
    yield from reserved
    clouds = [traits(quote.estimate.offer.place.provider) for quote in listed if quote]
    if not reserved and not plan.commitments and (sellers := [each for each in clouds if each.has_reserved_rates]):
        message = "No Reserved rates are known for this job. You can give your own under [[commitment]]."
        yield Notice(Code.RESERVED_UNKNOWN, message, Hint(Remedy.COLLECT_RESERVED_RATES, sellers[0].title))


def _own_quote(market: PhaseMarket, purchase: Purchase, usd: float) -> Quote:
    offer = Offer(purchase, Place("", market.ranking.instance_type), market.ranking.spec, usd)
    return Quote(market.phase, market.estimate_on(offer), RateSource.PLAN)


def _discounted(market: PhaseMarket, purchase: Purchase, quote: Quote | None, discount: float) -> Quote | None:
    if quote is None:
        return None
    full = quote.estimate.offer
    quota = None if purchase is Purchase.SPOT else full.quota
    offer = full._replace(purchase=purchase, usd_per_hour=full.usd_per_hour * (1 - discount), quota=quota)
    return Quote(market.phase, market.estimate_on(offer), RateSource.PLAN)


def _committed(commitment: Commitment, market: PhaseMarket, on_demand: Quote | None) -> Quote | None:
    if commitment.discount is not None:
        return _discounted(market, Purchase.ON_DEMAND, on_demand, commitment.discount)
    return _own_quote(market, Purchase.ON_DEMAND, commitment.rates[market.phase.pattern])


def _spot_quotes(markets: Sequence[PhaseMarket], on_demand: _Quotes) -> _Quotes:
    pools = iter(in_one_region([market for market in markets if market.phase.needs_forecast], Purchase.SPOT))
    quotes: _Quotes = []
    for market, full_price in zip(markets, on_demand, strict=True):
        phase = market.phase
        if phase.spot_discount is not None:
            quotes.append(_discounted(market, Purchase.SPOT, full_price, phase.spot_discount))
        elif phase.spot:
            quotes.append(_own_quote(market, Purchase.SPOT, phase.spot))
        else:
            pool = next(pools)
            quotes.append(Quote(phase, pool, RateSource.FORECAST, market.ranking) if pool else None)
    return quotes


def _reserved_options(markets: Sequence[PhaseMarket], listed: _Quotes) -> Iterator[Option]:
    """The Reserved terms that every phase's type has, in the region where on-demand would run."""
    by_term = []
    for market, quote in zip(markets, listed, strict=True):
        if quote is None:
            return
        there = [each for each in market.estimates(Purchase.RESERVED) if each.offer.place == quote.estimate.offer.place]
        by_term.append({each.offer.term: Quote(market.phase, each, RateSource.RESERVED) for each in there})
    for term in sorted(filter(None, by_term[0])):
        if all(term in quotes for quotes in by_term):
            yield Option(f"reserved {term.years}y {term.payment}", [quotes[term] for quotes in by_term], term.years)


def _stalled(market: PhaseMarket) -> Notice | None:
    if not market.phase.needs_forecast or not market.ranking.pools:
        return None
    name = market.ranking.instance_type
    return Notice(
        Code.SPOT_STALLED, f"The work is unlikely to finish on spot: {name} is seldom available, or lost too often."
    )


def _about_phases_on_demand(markets: Sequence[PhaseMarket], on_spot: _Quotes, on_demand: _Quotes) -> Iterator[Notice]:
    phases_by_cause: dict[Notice, list[str]] = {}
    for market, quote, instead in zip(markets, on_spot, on_demand, strict=True):
        if quote is None and instead:
            why = _stalled(market) or Notice(
                Code.RATE_UNKNOWN, f"No spot price of {market.ranking.instance_type} is known."
            )
            phases_by_cause.setdefault(why, []).append(market.phase.name)
    for why, names in phases_by_cause.items():
        whose = "its" if len(names) == 1 else "their"
        yield Notice(why.code, f"{why.message} So the spot total has {some_of(names, 3)} at {whose} on-demand rate.")


def _if_complete(option: Option, markets: Sequence[PhaseMarket], quotes: _Quotes) -> Option | Notice:
    unpriced = [market for market, quote in zip(markets, quotes, strict=True) if quote is None]
    if not unpriced:
        return option._replace(quotes=[quote for quote in quotes if quote])
    first = unpriced[0]
    if option.name == SPOT and (stalled := _stalled(first)):
        return Notice(stalled.code, f"{stalled.message} So no spot cost is shown.")
    lacks_spot_price = option.name == SPOT and first.phase.spot_discount is None
    key = "spot_usd_per_hour" if lacks_spot_price else "on_demand_usd_per_hour"
    types = some_of(market.ranking.instance_type for market in unpriced)
    message = f"No {option.name} cost is shown, because no price of {types} is known. A phase can give its own {key}."
    if lacks_spot_price and (why := first.market.why_no_spot):
        return Notice(Code.RATE_UNKNOWN, f"{message} {why.message}", why.hint)
    return Notice(Code.RATE_UNKNOWN, message)
