"""The fields of `compare`."""

from collections.abc import Sequence
from typing import NamedTuple

from forecast.advice.compare import Comparison, Entry, break_even_speed, break_even_speedup
from forecast.advice.estimate import Estimate
from forecast.advice.workload import Workload
from spotcast.render.records.fields import ALL_IN, COSTS, FLAG, NUMBER, PLACE, RISKS, TEXT, WHOLE, Fields, only, within
from storage.domain.clouds.provider import MIB_PER_GIB
from storage.domain.times import HOUR


class Compared(NamedTuple):
    """A row of `compare`."""

    entry: Entry
    overall_rank: int
    comparison: Comparison
    workload: Workload

    @property
    def timed(self) -> Estimate | None:
        """Its estimate, if its run time is known."""
        return self.entry.estimate if self.entry.is_timed else None

    @property
    def reference(self) -> Entry | None:
        """What its break-even is against."""
        return None if self.comparison.reference is self.entry else self.comparison.reference


def _gib(mib: int | None) -> float | None:
    return None if mib is None else mib / MIB_PER_GIB


def _per_epoch(row: Compared) -> float | None:
    return row.timed.total.expected / row.workload.epochs if row.timed and row.workload.tokens else None


def _is_among(entry: Entry, winners: Sequence[Entry]) -> bool | None:
    return entry in winners if entry.speed else None


COMPARISON_FIELDS: Fields[Compared] = {
    **within(lambda row: row.entry.estimate, PLACE),
    "purchase": (TEXT, lambda row: row.entry.estimate.offer.purchase),
    "nodes": (WHOLE, lambda row: row.entry.nodes),
    "accelerator": (TEXT, lambda row: row.entry.ranking.spec.accelerator),
    "accelerator_count": (NUMBER, lambda row: row.entry.ranking.spec.accelerator_count),
    "accelerator_memory_gib": (NUMBER, lambda row: _gib(row.entry.ranking.spec.accelerator_memory_mib)),
    "usd_per_hour": (NUMBER, lambda row: row.entry.estimate.usd_per_hour),
    "usd_per_accelerator_hour": (NUMBER, lambda row: row.entry.per_accelerator(row.entry.estimate.usd_per_hour)),
    "usd_per_gib_hour": (NUMBER, lambda row: row.entry.per_gib(row.entry.estimate.usd_per_hour)),
    "tokens_per_second": (NUMBER, lambda row: row.entry.speed),
    "hours": (NUMBER, lambda row: row.timed and row.timed.seconds / HOUR),
    **within(lambda row: row.timed, COSTS),
    "on_demand_cost_usd": (NUMBER, lambda row: row.timed and row.timed.on_demand_usd),
    "usd_per_million_tokens": (NUMBER, lambda row: row.entry.usd_per_million_tokens),
    "usd_per_epoch": (NUMBER, _per_epoch),
    "meets_deadline": (FLAG, lambda row: row.entry.meets_deadline),
    "meets_budget": (FLAG, lambda row: row.entry.meets_budget),
    "cheapest": (FLAG, lambda row: _is_among(row.entry, row.comparison.cheapest)),
    "fastest": (FLAG, lambda row: _is_among(row.entry, row.comparison.fastest)),
    "break_even_against": (TEXT, lambda row: row.reference and row.reference.ranking.instance_type),
    "break_even_speedup": (NUMBER, lambda row: row.reference and break_even_speedup(row.entry, row.reference)),
    "break_even_tokens_per_second": (NUMBER, lambda row: row.reference and break_even_speed(row.entry, row.reference)),
    **within(lambda row: row.entry.estimate, RISKS),
    **within(lambda row: row.timed, ALL_IN),
    # These two don't depend on the run time.
    **within(lambda row: row.entry.estimate, only(ALL_IN, "all_in_basis", "available_ratio")),
    "overall_rank": (WHOLE, lambda row: row.overall_rank),
    "exceeds_quota": (FLAG, lambda row: row.entry.estimate.exceeds_quota),
    "transfer_cost_usd": (NUMBER, lambda row: row.entry.estimate.transfer_usd),
}
