"""Evidence of capacity in a table: its columns, and the legend that explains them."""

from collections.abc import Callable, Sequence
from datetime import tzinfo
from typing import NamedTuple, TypeVar

from forecast.advice.estimate import Estimate
from forecast.advice.zones import Basis
from forecast.offers.offer import Capacity, Quota
from spotcast.render.numbers import band, clock, count
from spotcast.render.tables import Column, Use
from spotcast.render.text import Row
from storage.domain.errors import plural
from storage.domain.frames import EVIDENCE_FIELDS
from storage.domain.times import spell_duration

T = TypeVar("T")

_CAPACITY_FIELDS = [name for name in Capacity._fields if name in EVIDENCE_FIELDS]


class Evidence(NamedTuple):
    """What one line of a table has to show."""

    capacity: Capacity
    quota: Quota | None
    exceeds_quota: bool | None = None


def of_estimate(estimate: Estimate) -> Evidence:
    """For an offer of any kind."""
    offer = estimate.offer
    return Evidence(offer.pool.capacity if offer.pool else Capacity(), offer.quota, estimate.exceeds_quota)


def of_row(row: Row) -> Evidence:
    """For a row that has EVIDENCE_FIELDS."""
    quota = Quota(row["quota_vcpus"], row["quota_checked_at"], "", row["quota_used_vcpus"])
    return Evidence(Capacity(*(row[name] for name in _CAPACITY_FIELDS)), None if quota.vcpus is None else quota)


def interruption_band(evidence: Evidence) -> str:
    """As in 5-10%."""
    return band(evidence.capacity.interruption_low_ratio, evidence.capacity.interruption_high_ratio)


def _quota(evidence: Evidence) -> str:
    quota, mark = evidence.quota, "!" if evidence.exceeds_quota else ""
    if quota and quota.used_vcpus:
        return f"{count(max(quota.vcpus - quota.used_vcpus, 0))} of {count(quota.vcpus)}{mark}"
    return count(quota.vcpus if quota else None) + mark


def columns(lines: Sequence[T], evidence_of: Callable[[T], Evidence]) -> list[Column[T]]:
    """Those that have something to show."""
    shown, every = [], list(map(evidence_of, lines))
    if any(each.capacity.interruption_high_ratio is not None for each in every):
        shown.append(Column[T]("Band", lambda line: interruption_band(evidence_of(line))))
    if any(each.capacity.placement_score for each in every):
        shown.append(Column[T]("Score", lambda line: count(evidence_of(line).capacity.placement_score)))
    if any(each.quota for each in every):
        use = Use.HIGH if any(each.exceeds_quota for each in every) else Use.LOW
        shown.append(Column[T]("Quota", lambda line: _quota(evidence_of(line)), use=use))
    return shown


def dates(shown: Sequence[Evidence], tz: tzinfo) -> str:
    """The oldest date behind each of those columns, and whatever in them could mislead."""
    capacities, dated = [each.capacity for each in shown], {}
    if band_dates := [each.interruption_dated_at for each in capacities if each.interruption_dated_at]:
        dated["bands"] = clock(min(band_dates), tz, "%Y-%m-%d")
    if score_times := [each.placement_scored_at for each in capacities if each.placement_scored_at]:
        nodes = min(each.placement_score_nodes for each in capacities if each.placement_score_nodes)
        dated[f"scores for {plural(nodes, 'node')}"] = clock(min(score_times), tz, "%H:%M")
    if quota_dates := [each.quota.checked_at for each in shown if each.quota]:
        dated["quotas"] = clock(min(quota_dates), tz, "%Y-%m-%d")
    if not dated:
        return ""
    (first, its_date), *others = dated.items()
    words = ", ".join([f"The {first} are from {its_date}", *(f"{name} from {date}" for name, date in others)]) + "."
    if len({each.interruption_basis for each in capacities} - {None}) > 1:
        words += " The clouds' bands measure different things, and can't be compared."
    return words


def all_in_terms(shown: Sequence[Estimate]) -> str:
    """What the all-in column takes for granted."""
    bases = {each.all_in.basis for each in shown if each.all_in and each.counts_interruptions}
    if not bases:
        return "A price does not promise capacity."
    risk = shown[0].job.risk
    words = f"Each restart is assumed to take {spell_duration(risk.restart_time)}"
    words += f", with work saved every {spell_duration(risk.checkpoint_every)}." if risk.checkpoint_every else "."
    sources = {
        Basis.ASSUMED: "your assumption" if risk.assumed else "evidence from other regions",
        Basis.TYPICAL: "public traces",
    }
    if guessed := [source for basis, source in sources.items() if basis in bases]:
        words += f" ~ goes by {', or by '.join(guessed)}."
    return words
