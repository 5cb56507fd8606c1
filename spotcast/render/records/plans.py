"""The fields of `plan`."""

from collections.abc import Callable
from typing import NamedTuple

from forecast.plan.costing import Costing, Terms
from forecast.plan.items import Item, Total
from forecast.plan.options import SPOT
from forecast.plan.plan import RateSource
from spotcast.render.records.fields import FLAG, NUMBER, TEXT, WHOLE, Fields, within
from storage.domain.frames import POOL_FIELDS


class Planned(NamedTuple):
    """A row of `plan`: an item, or else the total."""

    costing: Costing
    total: Total
    item: Item | None

    @property
    def as_total(self) -> Total | None:
        """The total, in its own row."""
        return None if self.item else self.total

    @property
    def all_in(self) -> Total | None:
        """The same, if it is all in."""
        return self.as_total if self.total.basis else None


def _priced_at(item: Item) -> int | None:
    is_dated = item.rate.source in (RateSource.FORECAST, RateSource.RATE_CARD)
    return item.offer.priced_at if item.offer and is_dated else None


def _place_field(name: str) -> Callable[[Item], object]:
    """A rate of the plan's own has no provider."""
    return lambda item: (getattr(item.offer.place, name) or None) if item.offer else None


def _is_cheapest(row: Planned) -> bool | None:
    return row.as_total and row.total.cost.expected <= row.costing.lowest.cost.expected * (1 + 1e-12)


def _break_even_overhead(row: Planned) -> float | None:
    return row.costing.break_even_overhead if row.as_total and row.total.option.name == SPOT else None


_OF_ITEM: Fields[Item] = {
    "name": (TEXT, lambda item: item.name),
    **{name: (TEXT, _place_field(name)) for name in POOL_FIELDS},
    "nodes": (WHOLE, lambda item: item.nodes),
}
_OF_RATE: Fields[Item] = {
    "quantity": (NUMBER, lambda item: item.quantity),
    "unit": (TEXT, lambda item: item.unit),
    "usd_per_unit": (NUMBER, lambda item: item.rate.usd),
    "rate_source": (TEXT, lambda item: item.rate.source),
    "price_checked_at": (WHOLE, _priced_at),
}
_OF_TERMS: Fields[Terms] = {
    "term_months": (NUMBER, lambda terms: terms.months),
    "commitment_usd": (NUMBER, lambda terms: terms.usd),
    "break_even_months": (NUMBER, lambda terms: terms.months_to_beat_on_demand),
    "break_even_months_vs_spot": (NUMBER, lambda terms: terms.months_to_beat_spot),
}
PLAN_FIELDS: Fields[Planned] = {
    "option": (TEXT, lambda row: row.total.option.name),
    "item": (TEXT, lambda row: row.item.kind if row.item else "total"),
    **within(lambda row: row.item, _OF_ITEM),
    "hours": (NUMBER, lambda row: (row.item or row.total).hours),
    **within(lambda row: row.item, _OF_RATE),
    "cost_usd": (NUMBER, lambda row: (row.item or row.total).cost.expected),
    "cost_low_usd": (NUMBER, lambda row: (row.item or row.total).cost.low),
    "cost_high_usd": (NUMBER, lambda row: (row.item or row.total).cost.high),
    "usd_per_million_tokens": (
        NUMBER,
        lambda row: row.as_total and row.costing.plan.usd_per_million_tokens(row.total.cost.expected),
    ),
    "cheapest": (FLAG, _is_cheapest),
    **within(lambda row: row.as_total and row.costing.terms(row.total), _OF_TERMS),
    "break_even_overhead_ratio": (NUMBER, _break_even_overhead),
    "all_in_cost_usd": (NUMBER, lambda row: row.all_in and row.all_in.cost.expected),
    "all_in_low_usd": (NUMBER, lambda row: row.all_in and row.all_in.cost.low),
    "all_in_high_usd": (NUMBER, lambda row: row.all_in and row.all_in.cost.high),
    "all_in_basis": (TEXT, lambda row: row.all_in and row.all_in.basis),
    "block_start_at": (
        WHOLE,
        lambda row: row.item and row.item.offer and row.item.offer.block and row.item.offer.block.start,
    ),
    "block_end_at": (
        WHOLE,
        lambda row: row.item and row.item.offer and row.item.offer.block and row.item.offer.block.end,
    ),
}
