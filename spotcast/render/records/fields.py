"""How a table of fields turns results into a frame, and the fields of an estimate that commands share."""

from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter
from typing import TypeVar

import polars as pl

from forecast.advice.estimate import Estimate
from forecast.offers.offer import Capacity
from storage.domain.frames import EVIDENCE, POOL_FIELDS

T = TypeVar("T")
U = TypeVar("U")
# By name: a field's type, and how to get its value from a typed result.
Fields = Mapping[str, tuple[pl.DataType, Callable[[T], object]]]

TEXT, WHOLE, NUMBER, FLAG = pl.String(), pl.Int64(), pl.Float64(), pl.Boolean()


def to_frame(results: Iterable[T], fields: Fields[T]) -> pl.DataFrame:
    """A row for each result."""
    rows = [[value_of(result) for _, value_of in fields.values()] for result in results]
    return pl.DataFrame(rows, {name: kind for name, (kind, _) in fields.items()}, orient="row")


def within(part_of: Callable[[T], U | None], fields: Fields[U]) -> Fields[T]:
    """The fields of one part of a result. They are null where it has no such part."""

    def through(value_of: Callable[[U], object]) -> Callable[[T], object]:
        return lambda result: None if (part := part_of(result)) is None else value_of(part)

    return {name: (kind, through(value_of)) for name, (kind, value_of) in fields.items()}


def only(fields: Fields[T], *names: str) -> Fields[T]:
    return {name: fields[name] for name in names}


PLACE: Fields[Estimate] = {name: (TEXT, attrgetter(f"offer.place.{name}")) for name in POOL_FIELDS}
COSTS: Fields[Estimate] = {
    "cost_usd": (NUMBER, lambda each: each.cost.expected),
    "cost_low_usd": (NUMBER, lambda each: each.cost.low),
    "cost_high_usd": (NUMBER, lambda each: each.cost.high),
}
_CAPACITY: Fields[Capacity] = {
    name: (EVIDENCE[name], attrgetter(name)) for name in EVIDENCE if name in Capacity._fields
}
RISKS: Fields[Estimate] = {
    "spike_probability": (NUMBER, lambda each: each.offer.pool and each.offer.pool.spike_probability),
    "price_checked_at": (WHOLE, lambda each: each.offer.priced_at),
    **within(lambda each: each.offer.pool and each.offer.pool.capacity, _CAPACITY),
    "quota_vcpus": (WHOLE, lambda each: each.offer.quota and each.offer.quota.vcpus),
    "quota_checked_at": (WHOLE, lambda each: each.offer.quota and each.offer.quota.checked_at),
    "quota_used_vcpus": (WHOLE, lambda each: each.offer.quota and each.offer.quota.used_vcpus),
}
ALL_IN: Fields[Estimate] = {
    "all_in_cost_usd": (NUMBER, lambda each: each.all_in and each.all_in.cost.expected),
    "all_in_low_usd": (NUMBER, lambda each: each.all_in and each.all_in.cost.low),
    "all_in_high_usd": (NUMBER, lambda each: each.all_in and each.all_in.cost.high),
    "all_in_basis": (TEXT, lambda each: each.all_in.basis if each.all_in and each.is_spot else None),
    "expected_end": (WHOLE, lambda each: each.all_in and each.expected_end),
    "expected_interruptions": (NUMBER, lambda each: each.all_in and each.all_in.course.interruptions),
    "available_ratio": (NUMBER, lambda each: each.available_ratio),
    "spot_finish_probability": (NUMBER, lambda each: each.all_in and each.all_in.course.spot_finish_probability),
    "on_demand_by": (WHOLE, lambda each: each.all_in and each.job.last_on_demand_start(each.start)),
    "finish_probability": (NUMBER, lambda each: each.finish_probability),
}
