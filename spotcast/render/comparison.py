"""The sentences of `compare`: which type wins, which miss the limits, and how fast the others would have to be."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from forecast.advice.compare import Comparison, Entry, break_even_speed, break_even_speedup
from forecast.advice.compatibility import Catch, catches
from forecast.advice.order import cost_of_waiting, obstacles
from forecast.advice.workload import Workload
from forecast.availability.rule import LEAST_SPOT_SAVING
from forecast.offers.offer import Purchase
from spotcast.render import caveats
from spotcast.render.hardware import accelerators_of, network_warnings
from spotcast.render.numbers import dollars, rate, run_time
from spotcast.render.text import Tip
from storage.domain.errors import Notice, plural, some_of
from storage.domain.requirements import Requirement
from storage.domain.times import HOUR

_MOST_LISTED = 5
PURCHASES = {Purchase.SPOT: "spot", Purchase.ON_DEMAND: "on-demand", Purchase.FIXED: "rate card"}
_CATCHES = {
    Catch.ARM: "has Arm CPUs, so x86 images won't run",
    Catch.AMD: "has AMD's GPUs, so CUDA won't run",
    Catch.NOT_A_GPU: "has {spec.accelerator}, which is not a GPU, so CUDA won't run",
    Catch.FRACTION: "has only a fraction of a GPU",
    Catch.SLOW_NETWORK: "takes {nodes:,} nodes that lack fast networking",
    Catch.UNKNOWN_NETWORK: "takes {nodes:,} nodes whose networking is unknown",
}
_MEASURE = ["What the work costs depends on speed.", Tip("Measure it, and give --throughput.")]


class Wording:
    """Words one comparison."""

    def __init__(self, comparison: Comparison, workload: Workload, requirement: Requirement | None) -> None:
        self.comparison, self.entries = comparison, comparison.ordered
        self._workload, self._requirement = workload, requirement
        self._sellers: dict[str, list[str]] = defaultdict(list)
        for entry in self.entries:
            self._sellers[entry.ranking.instance_type.lower()].append(entry.ranking.provider)

    def name(self, entry: Entry) -> str:
        """An entry's type, with whatever tells it from the others of that type."""
        words, provider = entry.ranking.instance_type, entry.ranking.provider
        if len(set(self._sellers[words.lower()])) > 1:
            words = f"{provider}'s {words}"
        return f"{words} ({PURCHASES[entry.estimate.offer.purchase]})" if self.needs_purchase(entry) else words

    def needs_purchase(self, entry: Entry) -> bool:
        """Whether another entry has the same type and provider."""
        return self._sellers[entry.ranking.instance_type.lower()].count(entry.ranking.provider) > 1

    def catches(self, entry: Entry) -> list[Catch]:
        """Those that the user didn't ask for."""
        return catches(entry.ranking.spec, entry.nodes, self._requirement)

    def first_without_catch(self, entries: Sequence[Entry]) -> Entry | None:
        """Of those that meet the limits."""
        return next((entry for entry in entries if entry.fits and not self.catches(entry)), None)

    def verdict(self) -> list[str]:
        """The cheapest and fastest type, as far as the throughputs that were given can tell."""
        job = self._workload.job
        if self.comparison.cheapest:
            return list(self._verdict_by_tokens())
        if any(entry.speed for entry in self.entries):
            return ["No type with a throughput meets your limits.", "Measure the others, or add nodes."]
        # Only where every entry meets one need does the lowest total mean anything.
        if self._requirement or job.memory_gb or job.accelerators:
            return [*self._verdict_by_total(), *_MEASURE]
        return [*self._verdict_by_unit(), *_MEASURE]

    def _cluster(self, entry: Entry) -> str:
        return f"{entry.nodes:,} x {self.name(entry)}" if entry.nodes > 1 else self.name(entry)

    def _faults(self, entry: Entry) -> str:
        return ", and ".join(
            _CATCHES[each].format(spec=entry.ranking.spec, nodes=entry.nodes) for each in self.catches(entry)
        )

    def _verdict_by_total(self) -> Iterator[str]:
        best, fitting = self.entries[0], [entry for entry in self.entries if entry.fits]
        lowest = min(fitting, key=lambda entry: entry.total_usd_per_hour * entry.nodes, default=best)
        is_lowest = break_even_speedup(best, lowest) < 1.001
        among = f"The {'cheapest' if is_lowest else 'best buy'}"
        among += f" of {len(self.entries):,}" if len(fitting) == len(self.entries) else " that meets your limits"
        opening = f"{'The only one compared' if len(self.entries) == 1 else among} is {self._with_total(best)}"
        faults = self._faults(best)
        yield f"{opening}, but it {faults}." if faults else f"{opening}."
        other = self.first_without_catch(self.entries) if faults else None
        if other:
            yield f"The cheapest with no such catch is {self._with_total(other)}."
        elif faults and len(fitting) > 1:
            yield "Each of the others that will do has a catch too."
        if not is_lowest:
            subject = "That" if lowest is other else self._cluster(lowest)
            yield f"{subject} would cost less, but {_why_passed_over(lowest)}."

    def _with_total(self, entry: Entry) -> str:
        words, estimate = self._cluster(entry), entry.estimate
        if entry.ranking.spec.accelerator:
            words += f" ({accelerators_of(entry.ranking.spec)}{' each' if entry.nodes > 1 else ''})"
        basis = " all in" if estimate.counts_interruptions else "" if estimate.is_spot else f" {_bought(entry)}"
        if not entry.is_timed:
            return f"{words}, at {dollars(entry.nodes * entry.total_usd_per_hour)} an hour{basis}"
        return f"{words}, at {dollars(estimate.total.expected)}{basis} for {run_time(estimate.seconds / HOUR)}"

    def _verdict_by_unit(self) -> Iterator[str]:
        units: dict[str, Callable[[Entry], float | None]] = {
            "accelerator-hour": lambda entry: entry.per_accelerator(entry.total_usd_per_hour),
            "GB-hour": lambda entry: entry.per_gib(entry.total_usd_per_hour),
        }
        has_named: list[Entry] = []
        for unit, price_of in units.items():
            prices = {entry: price for entry in self.entries if (price := price_of(entry))}
            if not prices or len(self.entries) == 1:
                continue
            ordered = sorted(prices, key=prices.__getitem__)
            best, faults = ordered[0], self._faults(ordered[0])
            but = f", but it {faults}" if faults and best not in has_named else ""
            has_named.append(best)
            all_in = " all in" if best.estimate.counts_interruptions else ""
            yield f"{self.name(best)} is the cheapest per {unit}, at ${rate(prices[best])}{all_in}{but}."
            if faults and (other := self.first_without_catch(ordered)):
                yield f"With no such catch it is {self.name(other)}, at ${rate(prices[other])}."

    def _verdict_by_tokens(self) -> Iterator[str]:
        cheapest, measured = self.comparison.cheapest[0], [entry for entry in self.entries if entry.speed]
        if len(measured) == 1:
            yield f"{self.name(cheapest)}, the only type with a throughput, comes to {self._by_tokens(cheapest)}."
            return
        among = " of those with a throughput" if len(measured) < len(self.entries) else ""
        if not all(entry.fits for entry in self.entries):
            among += " that meets your limits"
        lowest = min((entry for entry in measured if entry.fits), key=lambda entry: entry.usd_per_million_tokens or 0)
        is_lowest = lowest in self.comparison.cheapest
        title = "cheapest" if is_lowest else "best buy"
        yield f"{self.name(cheapest)} is the {title}{among}: {self._by_tokens(cheapest)}."
        if faults := self._faults(cheapest):
            yield f"It {faults}."
            if other := self.first_without_catch(measured):
                yield f"The cheapest with no such catch is {self.name(other)}: {self._by_tokens(other)}."
        if not is_lowest:
            yield f"{self.name(lowest)} would cost less, but {_why_passed_over(lowest)}."
        yield f"{self.name(self.comparison.fastest[0])} is the fastest."

    def _by_tokens(self, entry: Entry) -> str:
        estimate = entry.estimate
        basis = " all in" if estimate.counts_interruptions else ""
        price = f"{dollars(entry.usd_per_million_tokens)} per million tokens{basis}"
        if not self._workload.tokens:
            return price
        return f"{dollars(estimate.total.expected)} in {run_time(estimate.seconds / HOUR)}, {price}"

    def misses(self) -> Iterator[str]:
        """For the cheapest types that miss the deadline or the budget, by how much."""
        missing = [entry for entry in self.entries if not entry.fits]
        for entry in missing[:_MOST_LISTED]:
            estimate, faults = entry.estimate, []
            if (deadline := estimate.job.deadline) and entry.meets_deadline is False:
                seconds = estimate.expected_end - estimate.start
                nodes = math.ceil(entry.nodes * seconds / (deadline - estimate.start))
                faults.append(
                    f"takes {run_time(seconds / HOUR)}, and needs {plural(nodes, 'node')} to meet the deadline"
                )
            if entry.meets_budget is False:
                highest = max(estimate.cost.highest, estimate.total.highest)
                is_endless = estimate.is_stalled
                faults.append(
                    "is unlikely to finish" if is_endless else f"can cost {dollars(highest)}, which is over the budget"
                )
            yield f"{self.name(entry)} {'. It '.join(faults)}."
        if len(missing) > _MOST_LISTED:
            yield f"The limits also rule out {len(missing) - _MOST_LISTED:,} more."

    def break_evens(self) -> list[str]:
        """A line for each of the cheapest types with no throughput, on how fast it must be to win."""
        reference = self.comparison.reference
        listed = unmeasured = [entry for entry in self.entries if not entry.speed]
        if len(unmeasured) - 1 > _MOST_LISTED and not reference.speed:
            # Among so many, the first that was matched is nobody's choice.
            reference = self.first_without_catch(self.entries) or self.entries[0]
            without_catch = [entry for entry in self.entries if not self.catches(entry)]
            listed = without_catch if len(without_catch) > 1 else unmeasured
        listed = [entry for entry in listed if entry is not reference][:_MOST_LISTED]
        if not listed:
            return []
        lines = [f"Against {reference.nodes} x {self.name(reference)}:"]
        for entry in listed:
            speedup = _factor(break_even_speedup(entry, reference))
            line = f"{self._cluster(entry)} is cheaper if it is over {speedup} as fast"
            if speed := break_even_speed(entry, reference):
                line += f" ({speed:,.0f} tokens/s a node)"
            lines.append(f"{line}.")
        if more := sum(entry is not reference for entry in unmeasured) - len(listed):
            lines.append(f"JSON and CSV have break-evens for {more:,} more.")
        return lines

    def warnings(self, now: int) -> Iterator[Notice]:
        """Those of the types that the verdict can name come in full. Of many others, those of one kind are merged."""
        estimates = [entry.estimate for entry in self.entries]
        yield from network_warnings(estimates)
        yield from caveats.about_forecasts(estimates, now)
        named = self.entries
        if len(named) > _MOST_LISTED:
            safe = self.first_without_catch(self.entries)
            named = [self.entries[0], *self.comparison.cheapest, *self.comparison.fastest, *filter(None, [safe])]
        # The other warnings quote totals, which a type with no run time lacks.
        timed = [entry for entry in self.comparison.as_asked if entry.is_timed]
        by_code: dict[str, list[tuple[str, Notice]]] = defaultdict(list)
        for entry in timed:
            for notice in caveats.about_each(caveats.Advised(entry.estimate, entry.ranking)):
                if entry in named:
                    yield notice
                else:
                    by_code[notice.code].append((entry.ranking.instance_type, notice))
        for (_, first), *rest in by_code.values():
            alike = f" The like holds for {some_of((name for name, _ in rest), 3)}: ask `best-window` about one."
            yield replace(first, message=first.message + alike) if rest else first
        yield from caveats.about_all([caveats.Advised(entry.estimate, entry.ranking) for entry in timed])


def _bought(entry: Entry) -> str:
    return "on demand" if entry.estimate.offer.purchase is Purchase.ON_DEMAND else "from the rate card"


def _why_passed_over(entry: Entry) -> str:
    against, waiting = obstacles(entry.estimate), cost_of_waiting(entry.estimate)
    reasons = {
        "it exceeds your quota": against.over_quota,
        "it would spend much of its time waiting for capacity": waiting
        > LEAST_SPOT_SAVING * entry.estimate.cost.expected,
        "its price is old": against.old_price,
        "its nodes lack fast networking": against.slow_network,
    }
    return next((reason for reason, applies in reasons.items() if applies), "too little to be worth its interruptions")


def _factor(ratio: float) -> str:
    if ratio >= 1.95:
        return f"{ratio:,.1f}\u00d7"
    if ratio >= 0.1:
        return f"{ratio:.2f}\u00d7"
    return f"{ratio:.2g}\u00d7"
