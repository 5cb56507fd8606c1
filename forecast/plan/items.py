"""One way to buy a plan, item by item, and its total. Nothing here is rounded."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from forecast.advice.cost import Cost, job_cost
from forecast.advice.zones import Basis
from forecast.offers.offer import Offer
from forecast.plan.options import Option, Quote
from forecast.plan.plan import Plan, Rate, RateSource
from storage.domain.times import HOUR


class Kind(StrEnum):
    """What an item pays for."""

    COMPUTE = "compute"
    INTERRUPTIONS = "interruptions"
    STORAGE = "storage"
    TRANSFER = "transfer"
    COST = "cost"


class Item(NamedTuple):
    """One line of a total."""

    kind: Kind
    name: str
    quantity: float
    unit: str
    rate: Rate
    cost: Cost
    hours: float | None = None
    nodes: int | None = None  # for compute and interruptions, as is the offer
    offer: Offer | None = None


class Total(NamedTuple):
    """A plan's cost under one way to buy."""

    option: Option
    items: Sequence[Item]
    hours: float  # from the first phase's start to the last one's end, with any waiting for capacity

    @property
    def cost(self) -> Cost:
        """The sum of the items. An end of its range is unknown if any item's is."""
        lows, highs = [item.cost.low for item in self.items], [item.cost.high for item in self.items]
        low, high = (None if None in ends else sum(filter(None, ends)) for ends in (lows, highs))
        return Cost(sum(item.cost.expected for item in self.items), low, high)

    @property
    def compute_usd(self) -> float:
        """What the nodes cost, with interruptions."""
        return sum(item.cost.expected for item in self.items if item.offer)

    @property
    def basis(self) -> Basis | None:
        """A total is all in if every phase on spot is."""
        on_spot = [quote.estimate.all_in for quote in self.option.quotes if quote.estimate.is_spot]
        if not on_spot or None in on_spot:
            return None
        return max((all_in.basis for all_in in on_spot if all_in), key=list(Basis).index)


def itemise(plan: Plan, option: Option) -> Total:
    """What each of the plan's parts costs when bought in that way."""
    overhead = plan.interruption_overhead or 0
    hours = option.hours or sum(quote.phase.hours * _time_ratio(quote, overhead) for quote in option.quotes)
    items = [item for quote in option.quotes for item in _of_phase(quote, overhead, pays_for_idle=bool(option.years))]
    for storage in plan.storage:
        quantity = (storage.gb or 1) * (storage.hours or hours) / plan.hours_per_month
        unit, cost = "GB-month" if storage.gb else "month", Cost.fixed(quantity * storage.monthly.usd)
        items.append(Item(Kind.STORAGE, storage.name, quantity, unit, storage.monthly, cost, storage.hours or hours))
    for transfer in plan.transfers:
        cost = Cost.fixed(transfer.gb * transfer.rate.usd)
        items.append(Item(Kind.TRANSFER, transfer.name, transfer.gb, "GB", transfer.rate, cost))
    for other in plan.other_costs:
        quantity, unit = (other.months or hours / plan.hours_per_month, "month") if other.is_monthly else (1, "once")
        rate = Rate(other.usd, RateSource.PLAN)
        items.append(Item(Kind.COST, other.name, quantity, unit, rate, Cost.fixed(quantity * other.usd)))
    return Total(option, items, hours)


def _time_ratio(quote: Quote, overhead: float) -> float:
    """How many times as long interruptions make a phase."""
    estimate = quote.estimate
    if estimate.all_in:
        return (estimate.expected_end - estimate.start) / estimate.seconds
    return 1 + overhead if estimate.is_spot else 1


def _of_phase(quote: Quote, overhead: float, pays_for_idle: bool) -> Iterator[Item]:
    phase, offer = quote.phase, quote.estimate.offer
    hours = phase.hours if pays_for_idle else phase.hours * phase.utilisation
    if offer.block:
        estimate, nodes, price = quote.estimate, offer.block.nodes, offer.usd_per_hour
    else:
        estimate = quote.estimate.for_seconds(hours * HOUR)
        nodes, price = estimate.job.nodes, estimate.usd_per_hour

    def item(kind: Kind, paid_hours: float, cost: Cost) -> Item:
        rate = Rate(price, quote.source)
        return Item(kind, phase.name, nodes * paid_hours, "node-hour", rate, cost, paid_hours, nodes, offer)

    yield item(Kind.COMPUTE, hours, estimate.cost)
    if estimate.all_in and estimate.counts_interruptions:
        # The two items add up to the all-in cost, and to each end of its range.
        all_in, plain = estimate.all_in.cost, estimate.cost
        low, high = (None if a is None or b is None else a - b for a, b in zip(all_in[1:], plain[1:], strict=True))
        added = Cost(all_in.expected - plain.expected, low, high)
        yield item(Kind.INTERRUPTIONS, added.expected / job_cost(price, nodes), added)
    elif estimate.is_spot and overhead:
        yield item(Kind.INTERRUPTIONS, hours * overhead, estimate.cost.scaled(overhead))
