"""The types side by side, with their like at other clouds and on the rate card."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from forecast.advice.compare import Entry, comparison_of, with_card_apart
from forecast.advice.ranking import Ranking, rank
from forecast.advice.workload import Workload, speeds_by_type
from forecast.offers.market import TypeOffers, find_market
from forecast.offers.offer import Purchase
from forecast.offers.rate_card import age_warnings
from forecast.offers.scope import Scope
from spotcast.pages.context import Context
from spotcast.pages.page import Grid, Part, for_readers
from spotcast.render import costs
from spotcast.render.comparison import PURCHASES, Wording
from spotcast.render.hardware import accelerators_of
from spotcast.render.numbers import UNKNOWN, clock, dollars, short_rate
from spotcast.render.tables import Column
from storage.domain.clouds import EVERY_PROVIDER, traits
from storage.domain.errors import Notice
from storage.domain.times import spell_duration

_HARDWARE = ["accelerator", "accelerator_count"]
_CAPTION = (
    "Each type in the place that is advised for it. The job's cost is if never interrupted. Saving is against "
    "on-demand, all in. Types differ in speed, so the cheapest hour may not do the cheapest work."
)


def side_by_side(context: Context, rankings: Sequence[Ranking], scope: Scope) -> tuple[Part, list[Notice]]:
    """The table, and the warnings that no type's section has. `rankings` are those of the sections."""
    now, job = context.view.now, context.job
    others = _alike_elsewhere(context, rankings, scope)
    workload, every = Workload(job, None, 1, context.throughputs), [*rankings, *others]
    types = [TypeOffers(each.provider, each.instance_type, each.spec) for each in every]
    speeds, about_speeds = speeds_by_type(workload, types)
    entries = [Entry(ranking, speeds.get(ranking.instance_type), is_timed=True) for ranking in every]
    wording = Wording(comparison_of(entries, about_speeds, now), workload, None)

    def lowest_of_its_kind(entry: Entry) -> float:
        return min(
            each.estimate.usd_per_hour for each in entries if _hardware(each.ranking) == _hardware(entry.ranking)
        )

    ordered = sorted(entries, key=lambda entry: (-lowest_of_its_kind(entry), entry.estimate.usd_per_hour))
    columns: list[Column[Entry]] = [
        Column("Type", lambda entry: entry.ranking.instance_type, is_number=False),
        Column("Cloud", lambda entry: traits(entry.ranking.provider).title, is_number=False),
        Column("Accelerators", lambda entry: accelerators_of(entry.ranking.spec), is_number=False),
        Column("Best region", lambda entry: _where(entry, context), is_number=False),
        Column("$/hour", lambda entry: short_rate(entry.estimate.usd_per_hour)),
        Column("Per accel.", lambda entry: short_rate(entry.per_accelerator(entry.total_usd_per_hour))),
        Column(f"{spell_duration(job.duration)} job", lambda entry: dollars(entry.estimate.cost.expected)),
    ]
    caption = _CAPTION
    if any(entry.estimate.all_in for entry in entries):
        columns.append(Column("All in", lambda entry: costs.marked_total(entry.estimate)))
        caption += " Per accel. is all in too, and ~ marks a cost that rests on no evidence from that place."
    columns.append(Column("Saving", lambda entry: costs.saving(entry.estimate) if entry.estimate.is_spot else UNKNOWN))
    if speeds:
        columns.append(Column("Per 1M tokens", lambda entry: dollars(entry.usd_per_million_tokens)))
        caption += " The cost of a token is for compute alone, at the speed that was given for one node."
    notices = [*about_speeds, *age_warnings([ranking.best.offer for ranking in others])]
    return Part(for_readers(wording.verdict()), Grid.of(ordered, columns), caption), notices


def _hardware(ranking: Ranking) -> tuple[str | None, float | None]:
    return ranking.spec.accelerator, ranking.spec.accelerator_count


def _alike_elsewhere(context: Context, rankings: Sequence[Ranking], scope: Scope) -> list[Ranking]:
    """For each type, every other seller's cheapest with as many of the same accelerator."""
    shown = {(ranking.provider, *_hardware(ranking)) for ranking in rankings}
    wanted = {_hardware(ranking) for ranking in rankings if ranking.spec.accelerator}

    def is_wanted(provider: str, accelerator: str | None, count: float | None) -> bool:
        return (accelerator, count) in wanted and (provider, accelerator, count) not in shown

    frames = context.view.outlook.pools, context.service.rate_card
    kinds = pl.concat(frame.select("instance_type", "provider", *_HARDWARE) for frame in frames).unique()
    names = sorted({name.lower() for name, *kind in kinds.iter_rows() if is_wanted(*kind)})
    if not names:
        return []
    scope = replace(scope.of_types(*names), providers=scope.providers or (EVERY_PROVIDER,))
    cheapest: dict[object, Ranking] = {}
    others = rank(with_card_apart(find_market(context.inquiry(scope)).types), context.job, context.view.now)
    for ranking in sorted(others, key=lambda each: each.best.total.expected):
        if is_wanted(ranking.provider, *_hardware(ranking)):
            cheapest.setdefault((ranking.provider, _hardware(ranking)), ranking)
    return list(cheapest.values())


def _where(entry: Entry, context: Context) -> str:
    best, offer = entry.estimate, entry.estimate.offer
    is_other_seller = offer.place.provider != entry.ranking.provider
    words = [
        offer.place.provider if is_other_seller else "",
        offer.place.region,
        "" if offer.purchase is Purchase.SPOT else PURCHASES[offer.purchase],
        clock(best.start, context.settings.tz, "from %d %b %H:%M") if best.start > context.view.now else "",
    ]
    return ", ".join(filter(None, words))
