"""Phrases about an estimate, which the sentences, tables and warnings of several commands share."""

from forecast.advice.cost import Cost
from forecast.advice.estimate import Estimate
from forecast.advice.zones import Basis
from spotcast.render.numbers import UNKNOWN, dollar_range, dollars, percent
from storage.domain.times import HOUR, YEAR, spell_duration


def cost_range(cost: Cost) -> str:
    """The 80% range: a dash if it is unknown, and nothing if it has no width."""
    is_fixed = cost.low is not None and dollars(cost.low) == dollars(cost.high)
    return "" if is_fixed else dollar_range(cost.low, cost.high)


def in_brackets(cost: Cost) -> str:
    """The range as it follows a cost in a sentence."""
    spread = "range unknown" if cost.low is None else cost_range(cost)
    return f" ({spread})" if spread else ""


def basis(estimate: Estimate) -> str:
    """What a total on spot does or doesn't count. Nothing for an offer that is never interrupted."""
    if not estimate.is_spot:
        return ""
    return "all in" if estimate.counts_interruptions else "if never interrupted"


def total_with_basis(estimate: Estimate) -> str:
    """As in "$985 all in"."""
    return f"{dollars(estimate.total.expected)} {basis(estimate)}".rstrip()


def total_with_terms(pool: Estimate) -> str:
    """A total on spot with its range, its transfer, and what to set it against."""
    words = total_with_basis(pool) + in_brackets(pool.total)
    if pool.transfer_usd:
        words += f" with {dollars(pool.transfer_usd)} of transfer"
    if pool.total.expected < pool.cost.expected:
        return f"{words}, with some hours in the region's cheaper zones"
    if pool.counts_interruptions:
        return f"{words}, against {dollars(pool.cost.expected)} if never interrupted"
    if pool.on_demand_usd is not None:
        words += f", {saving(pool)} below on-demand"
    return words


def marked_total(estimate: Estimate) -> str:
    """For a table's column of all-in costs. ~ marks one that rests on no evidence from its region."""
    if estimate.all_in is None:
        return UNKNOWN if estimate.is_spot else dollars(estimate.cost.expected)
    return ("" if estimate.all_in.basis is Basis.OBSERVED else "~") + dollars(estimate.all_in.cost.expected)


def saving(estimate: Estimate) -> str:
    """Against on-demand in the same region."""
    return percent(1 - estimate.total.expected / estimate.on_demand_usd) if estimate.on_demand_usd else UNKNOWN


def time_taken(estimate: Estimate) -> str:
    """From a job's start to its expected end."""
    seconds = estimate.expected_end - estimate.start
    return "over a year" if seconds > YEAR else f"about {spell_duration(seconds)}"


def loses_most_work(estimate: Estimate) -> bool:
    """Whether over half of the work done on spot there would be lost before it is saved."""
    # Where losses come at random, half is lost once a checkpoint takes 1.26 times an instance's mean life.
    unsaved = min(estimate.job.risk.checkpoint_every, estimate.seconds)
    return unsaved / HOUR > 1.26 * estimate.hours_between_losses


def raise_quota(estimate: Estimate) -> str:
    """Which quota keeps a job from an offer, where, and what it would have to be."""
    quota, vcpus = estimate.offer.quota, estimate.offer.spec.vcpus
    assert quota
    needed = "enough vCPUs for the job"
    if vcpus:
        needed = f"{estimate.job.nodes * vcpus + (quota.used_vcpus or 0):,} vCPUs"
    name = "Spot Instance Requests" if estimate.is_spot else "Running On-Demand"
    return (
        f"In Service Quotas, raise the {name} quota for {quota.series.upper()} instances in "
        f"{estimate.offer.place.region} from {quota.vcpus:,} to {needed}."
    )
