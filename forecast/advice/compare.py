"""Instance types side by side. Speeds come from the user alone: without one there is only a break-even."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from forecast.advice.estimate import Estimate
from forecast.advice.order import Order, obstacles
from forecast.advice.ranking import Ranking, rank_from
from forecast.advice.starts import ROUNDING
from forecast.advice.workload import Workload, largest_first, speeds_by_type
from forecast.offers.market import Market, TypeOffers
from forecast.offers.offer import Purchase
from storage.domain.clouds.provider import MIB_PER_GIB
from storage.domain.codes import Code
from storage.domain.errors import Hint, Notice, Remedy, some_of
from storage.domain.hardware import is_named_like_accelerator_type
from storage.domain.instance_types import EVERY_TYPE
from storage.domain.times import HOUR


class Entry(NamedTuple):
    """One type at one seller, in its best place for a start now."""

    ranking: Ranking
    speed: float | None  # a node's tokens per second
    is_timed: bool  # false if its run time needs a speed that is unknown, so that only its rates mean anything

    @property
    def estimate(self) -> Estimate:
        """Its best."""
        return self.ranking.best

    @property
    def nodes(self) -> int:
        """The size of its cluster."""
        return self.ranking.job.nodes

    @property
    def total_usd_per_hour(self) -> float:
        """What a node's hour of work comes to, with interruptions and transfer."""
        return self.estimate.total.expected * HOUR / (self.estimate.seconds * self.nodes)

    @property
    def usd_per_million_tokens(self) -> float | None:
        """At that rate."""
        return self.total_usd_per_hour / (self.speed * HOUR) * 1e6 if self.speed else None

    def per_accelerator(self, usd_per_hour: float) -> float | None:
        """A node's hourly rate, for one of its accelerators."""
        count = self.ranking.spec.accelerator_count
        return usd_per_hour / count if count else None

    def per_gib(self, usd_per_hour: float) -> float | None:
        """A node's hourly rate, for a GiB of its accelerators' memory."""
        price, mib = self.per_accelerator(usd_per_hour), self.ranking.spec.accelerator_memory_mib
        return price * MIB_PER_GIB / mib if price and mib else None

    @property
    def meets_deadline(self) -> bool | None:
        """None if that can't be told."""
        return not self.estimate.is_late if self.is_timed and self.ranking.job.deadline else None

    @property
    def meets_budget(self) -> bool | None:
        """None if that can't be told."""
        return self.estimate.fits if self.is_timed and self.ranking.job.budget else None

    @property
    def fits(self) -> bool:
        """Whether it is known to break neither limit."""
        return self.meets_deadline is not False and self.meets_budget is not False


class Comparison(NamedTuple):
    """The entries in two orders, and those that stand out."""

    as_asked: list[Entry]
    ordered: list[Entry]
    cheapest: list[Entry]  # the best of those that have a speed and meet the limits, with any that tie
    fastest: list[Entry]
    notices: list[Notice]

    @property
    def reference(self) -> Entry:
        """What break-evens are against: the best type that has a speed, or else the first that was asked for."""
        measured = [entry for entry in self.ordered if entry.speed]
        return (self.cheapest or measured or self.as_asked)[0]


def break_even_speedup(entry: Entry, reference: Entry) -> float:
    """How many times as fast as the reference's cluster an entry's must be to cost as little."""
    return entry.total_usd_per_hour * entry.nodes / (reference.total_usd_per_hour * reference.nodes)


def break_even_speed(entry: Entry, reference: Entry) -> float | None:
    """The same as one node's tokens per second, if the reference's are known."""
    return reference.speed * entry.total_usd_per_hour / reference.total_usd_per_hour if reference.speed else None


def compare(market: Market, patterns: Sequence[str], workload: Workload, now: int) -> Comparison:
    """An entry for each type at each cloud, and for each type on the rate card."""
    types = _in_order_asked(with_card_apart(market.types), patterns)
    speeds, notices = speeds_by_type(workload, types)
    entries, unsized = [], []
    for of_type in types:
        job, speed = workload.job.sized_for(of_type.spec), speeds.get(of_type.instance_type)
        if job is None:
            unsized.append(of_type)
        elif seconds := workload.seconds(job.nodes, speed):
            entries.append(Entry(rank_from(now, of_type, job, seconds), speed, is_timed=True))
        else:
            entries.append(Entry(rank_from(now, of_type, job.without_limits(), job.duration), speed, is_timed=False))
    notices += [*_about_speeds(entries, workload), *unsized_warnings(unsized, types, patterns)]
    return comparison_of(entries, notices, now)


def comparison_of(entries: list[Entry], notices: list[Notice], now: int) -> Comparison:
    """Puts entries in order, and finds those that stand out."""
    ordered = in_order(entries, now)
    fitting = [entry for entry in ordered if entry.speed and entry.fits]
    cheapest = [entry for entry in fitting if _ties_with(entry, fitting[0])]
    most = max(((entry.speed or 0) * entry.nodes for entry in fitting), default=0)
    fastest = [entry for entry in fitting if (entry.speed or 0) * entry.nodes == most]
    return Comparison(entries, ordered, cheapest, fastest, notices)


def with_card_apart(types: Sequence[TypeOffers]) -> list[TypeOffers]:
    """A card's offers get entries of their own, and are not merged into the type whose hardware they have."""
    apart: dict[tuple[str, str, bool], TypeOffers] = {}
    for offer in (offer for of_type in types for offer in of_type.offers):
        key = offer.place.provider, offer.place.instance_type, offer.purchase is Purchase.FIXED
        apart.setdefault(key, TypeOffers(*key[:2], offer.spec)).offers.append(offer)
    return [apart[key] for key in sorted(apart, key=lambda key: key[2])]


def _in_order_asked(types: Sequence[TypeOffers], patterns: Sequence[str]) -> list[TypeOffers]:
    """By the pattern that selects each, and then those that only stand in for one."""
    names = list(dict.fromkeys(name for pattern in patterns for name in largest_first(pattern, types)))
    positions = {name: position for position, name in enumerate(names)}
    return sorted(types, key=lambda each: positions.get(each.instance_type, len(names)))


def in_order(entries: Sequence[Entry], now: int) -> list[Entry]:
    """Those within the limits first. Of those, the ones with a speed come first, each for the same tokens."""
    groups: dict[tuple[bool, bool], list[Entry]] = {}
    for entry in sorted(entries, key=lambda entry: entry.nodes):
        groups.setdefault((not entry.fits, entry.speed is None), []).append(entry)
    return [entry for _, group in sorted(groups.items()) for entry in _for_the_same_work(group, now)]


def _for_the_same_work(entries: Sequence[Entry], now: int) -> list[Entry]:
    first = entries[0]

    def scaled(entry: Entry) -> Estimate:
        """For as much work as the first does, and with no deadline, which has been judged already."""
        ratio = (first.speed * first.nodes) / (entry.speed * entry.nodes) if first.speed and entry.speed else 1
        estimate = entry.estimate.for_seconds(first.estimate.seconds * ratio)
        return estimate._replace(job=estimate.job.without_limits())

    rivals = [(entry, scaled(entry)) for entry in entries]
    merged = Order([estimate for _, estimate in rivals], now).merge(([pair] for pair in rivals), lambda pair: pair[1])
    return [entry for entry, _ in merged]


def _ties_with(entry: Entry, best: Entry) -> bool:
    ratio = (entry.usd_per_million_tokens or 0) / (best.usd_per_million_tokens or 1)
    return abs(ratio - 1) <= ROUNDING and obstacles(entry.estimate) == obstacles(best.estimate)


def _about_speeds(entries: Sequence[Entry], workload: Workload) -> Iterator[Notice]:
    if untimed := [entry.ranking.instance_type for entry in entries if not entry.is_timed]:
        message = f"No throughput is given for {some_of(untimed)}, so there is a break-even but no run time or total."
        if workload.job.deadline or workload.job.budget:
            message += " Without those, a deadline or budget can't be checked."
        yield Notice(Code.THROUGHPUT_UNKNOWN, message, Hint(Remedy.GIVE_THROUGHPUT))
    if any(entry.speed and entry.nodes > 1 for entry in entries):
        message = (
            "Throughput is per node, and is assumed to grow in step with the nodes. "
            "If your job scales worse, give the whole cluster's throughput divided by its nodes."
        )
        yield Notice(Code.LINEAR_SCALING, message)


def unsized_warnings(
    unsized: Sequence[TypeOffers], types: Sequence[TypeOffers], patterns: Sequence[str]
) -> Iterator[Notice]:
    """For the types that were left out because the job's nodes can't be worked out for them."""
    if EVERY_TYPE in patterns:  # nobody misses the hundreds of CPU types that it matches
        unsized = [each for each in unsized if is_named_like_accelerator_type(each.instance_type)]
    all_names = [each.instance_type for each in types]
    names = [
        f"{each.provider}'s {each.instance_type}" if all_names.count(each.instance_type) > 1 else each.instance_type
        for each in unsized
    ]
    if names:
        message = f"Left out {some_of(names)}: the cluster can't be sized, because its accelerators are unknown."
        yield Notice(Code.ACCELERATORS_UNKNOWN, message, Hint(Remedy.GIVE_NODES))
