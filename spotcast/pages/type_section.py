"""One instance type's section: its advice, and the prices, risks and commitments behind that."""

from collections.abc import Collection, Sequence

import polars as pl

from forecast.advice.choice import Choice
from forecast.advice.estimate import Estimate
from forecast.advice.ranking import Ranking
from forecast.offers.offer import Offer, Place, forecasts_of
from forecast.offers.scope import Scope
from forecast.offers.selection import allowed_pools
from forecast.outlook.paths import predict
from forecast.outlook.spikes import AT_RISK, risky_pools
from spotcast.pages import chart
from spotcast.pages.banners import section_warnings
from spotcast.pages.commitments import commitments
from spotcast.pages.context import Context
from spotcast.pages.decisions import saving_of, where_to_run
from spotcast.pages.form import Form
from spotcast.pages.page import AdviceSection, Figure, Grid, Part, TypeSection, for_readers
from spotcast.render import caveats, costs, evidence, hours, spikes, windows
from spotcast.render.advice import advise_on_starting
from spotcast.render.comparison import PURCHASES
from spotcast.render.hardware import accelerators_of
from spotcast.render.numbers import chance, dollar_rate, dollars, percent, short_rate
from spotcast.render.tables import REGION, TYPE, Column, number_column
from spotcast.render.text import sentences
from spotcast.service.history import hour_profiles, price_summary
from spotcast.service.watched_jobs import known_steps
from storage.domain.clouds import traits
from storage.domain.errors import Notice, plural
from storage.domain.times import DAY, spell_duration

PAST, AHEAD = 30 * DAY, 7 * DAY
_MOST_LINES = 8  # as many as there are colours
_MOST_SPIKES = 5


def type_section(context: Context, choices: Sequence[Choice], scope: Scope, in_use: Collection[Place]) -> TypeSection:
    """From the type's ranking. `in_use` has the running jobs' pools."""
    ranking, best = choices[0].ranking, choices[0].to_buy
    scope = scope.of_types(ranking.instance_type.lower())
    advice, *reasons = advise_on_starting(choices, context.settings.tz)
    advised = caveats.Advised(best, ranking)
    notices = [
        *caveats.about_forecasts([best, *ranking.pools], ranking.now),
        *caveats.about_each(advised),
        *caveats.about_all([advised]),
    ]
    commitments_part, to_commit, of_plan = commitments(context, scope)

    drawn, outlook = None, ""
    regions = by_hour = risks = Part("No allowed pool has it on spot.")
    if ranking.pools:
        pools = forecasts_of([pool for each in ranking.pools if (pool := each.offer.pool)])
        drawn, outlook = _chart(context, ranking.pools, in_use)
        regions, of_prices = _regions(context, pools, scope)
        by_hour, risks = _hours(hour_profiles(context.service, context.view, pools)[0]), _spikes(pools)
        notices += of_prices
    return TypeSection(
        name=ranking.instance_type,
        hardware=_hardware(ranking),
        decision=where_to_run(choices[0], context.settings.tz),
        to_commit=to_commit and to_commit._replace(subject=ranking.instance_type, section=ranking.instance_type),
        advice=advice,
        reasons=for_readers(reasons),
        figures=_figures(choices[0]),
        chart=drawn,
        forecast=outlook,
        regions=regions,
        hours=by_hour,
        spikes=risks,
        commitments=commitments_part,
        warnings=section_warnings([*notices, *of_plan]),
    )


def advice_section(
    context: Context, form: Form, choices: Sequence[Choice], words: Sequence[str], most_rows: int, has_chart: bool
) -> AdviceSection:
    """From `best-window`'s choices, and its sentences about them."""
    first, now, tz = choices[0], context.view.now, context.settings.tz
    lines = windows.lines_of(choices, most_rows)
    across_types = any(each.ranking is not first.ranking for each in choices)
    _, *columns = windows.columns(lines, now, tz, across_types=across_types)  # without the rows' numbers
    terms = windows.footnote([line.estimate for line in lines], now, tz)
    pools = [each.estimate for each in choices if each.estimate.is_spot and each.ranking is first.ranking]
    in_use = [first.staying.offer.place] if first.staying else []
    drawn, outlook = _chart(context, pools, in_use) if pools and has_chart else (None, "")
    return AdviceSection(
        name=first.ranking.instance_type,
        hardware=_hardware(first.ranking),
        advice=form.in_its_words(words[0]),
        reasons=form.in_its_words(sentences(*words[1:])),
        figures=_figures(first),
        alternatives=Part("", Grid.of(lines, columns), form.in_its_words(terms)),
        chart=drawn,
        forecast=outlook,
    )


def _hardware(ranking: Ranking) -> str:
    spec = ranking.spec
    parts = [
        traits(ranking.provider).title,
        accelerators_of(spec) if spec.accelerator else "",
        plural(spec.vcpus, "vCPU") if spec.vcpus else "",
    ]
    return " · ".join(filter(None, parts))


def _figures(choice: Choice) -> list[Figure]:
    """Of what is advised."""
    best = choice.to_buy
    offer = best.offer
    how = PURCHASES[offer.purchase].capitalize()
    remarks = [costs.cost_range(best.total) if best.total.low else "", costs.basis(best)]
    if best.counts_interruptions:
        remarks.append(f"or {dollars(best.cost.expected)} if never interrupted")
    job = f"{plural(best.job.nodes, 'node')} for {spell_duration(best.seconds)}"
    figures = [
        Figure(f"{how}, per node-hour", dollar_rate(best.usd_per_hour), offer.place.label or offer.place.provider),
        Figure(job, dollars(best.total.expected), ", ".join(filter(None, remarks))),
    ]
    if saving := saving_of(choice):
        figures.append(Figure("Saving", *saving))
    if offer.pool:
        figures.append(Figure("Spike risk", chance(offer.pool.spike_probability), "of a 10% rise in 72 hours"))
    return figures


def _pools_to_draw(ranked: Sequence[Estimate], in_use: Collection[Place]) -> list[Offer]:
    """The best pool, those in use, and then each other region's best."""
    offers = [each.offer for each in ranked]
    best_by_region = {offer.place.region: offer for offer in reversed(offers)}
    others = [offer for offer in offers[1:] if offer.place in in_use or offer is best_by_region[offer.place.region]]
    return [offers[0], *sorted(others, key=lambda offer: offer.place not in in_use)]


def _chart(context: Context, ranked: Sequence[Estimate], in_use: Collection[Place]) -> tuple[chart.Chart, str]:
    """With a sentence on where the first pool is heading."""
    offers = _pools_to_draw(ranked, in_use)
    view, first, shown = context.view, offers[0], offers[:_MOST_LINES]
    pools = forecasts_of([offer.pool for offer in shown if offer.pool])
    steps = known_steps(context.service, view, pools, PAST)
    steps = steps.with_columns(pl.col("until").clip(upper_bound=view.now))  # from there on, the forecast is drawn
    lines = []
    for offer, pool in zip(shown, pools.iter_slices(1), strict=True):
        label = offer.place.label + (", in use" if offer.place in in_use else "")
        lines.append(chart.Prices(label, steps.filter(pool_id=offer.pool_id), predict(pool, view.now, AHEAD)))

    median, low, high = lines[0].forecast.select("usd_per_hour", "low_usd_per_hour", "high_usd_per_hour").row(-1)
    words = (
        f"{first.place.label} costs {dollar_rate(first.usd_per_hour)} an hour now, and the forecast for a week from "
        f"now is {dollar_rate(median)}"
    )
    if low is not None:
        words += f" (80% range ${short_rate(low)}-{short_rate(high)})"
    on_demand = first.pool.on_demand_usd_per_hour if first.pool else None
    words = sentences(f"{words}.", f"On-demand there is {dollar_rate(on_demand)}." if on_demand else "")
    if left_out := len(offers) - len(shown):
        words = sentences(words, f"The chart leaves out {plural(left_out, 'lower-ranked zone')}.")
    # One line for on-demand would be set against every region's spot, so it is drawn only if they share that price.
    is_shared = pools["on_demand_usd_per_hour"].n_unique() == 1
    period = view.now - PAST, view.now + AHEAD
    return chart.draw(lines, on_demand if is_shared else None, period, view.now, context.settings.tz), words


def _regions(context: Context, pools: pl.DataFrame, scope: Scope) -> tuple[Part, list[Notice]]:
    every_pool = allowed_pools(context.view.outlook, scope).pools
    rows, notices = price_summary(context.service, context.view, pools, PAST, every_pool)
    figures = {"Now": "", "Mean": "mean_", "p50": "p50_", "p95": "p95_", "Min": "min_", "Max": "max_"}
    columns = [
        REGION,
        *(number_column(heading, f"{kind}usd_per_hour", short_rate) for heading, kind in figures.items()),
    ]
    columns.append(number_column("Saving", "saving_ratio", percent))
    caption = (
        "USD per node-hour. Now is the region's cheapest zone, and Saving sets that against on-demand. The others "
        f"cover all its zones over {PAST // DAY} days."
    )
    if rows["interruption_high_ratio"].count():
        columns.append(Column("Band", lambda row: evidence.interruption_band(evidence.of_row(row))))
        caption += " Band is the cloud's own figure for interruptions, which says little of how long a GPU lasts."
    return Part("", Grid.of(rows.rows(named=True), columns), caption), notices


def _hours(profiles: pl.DataFrame) -> Part:
    """The table of `hours`, for the regions in which some cycle held."""
    held = profiles.filter(pl.any_horizontal(pl.selectors.ends_with("reliable").fill_null(False)))
    if held.is_empty():
        return Part(sentences("No best hours were found.", hours.summary(profiles)))
    columns = [REGION, *hours.columns_that_held(held)]
    caption = "A time is named only where its cycle held on weeks that it was not learned from."
    if any(held[f"{cycle}_reliable"].any() for cycle in ("capacity", "availability", "availability_weekly")):
        caption += " After it comes its lead over the worst time: in placement score, or in points of availability."
    about_capacity = ""
    if held["capacity_reliable"].any():
        about_capacity = "Capacity is easier to get at some hours, going by AWS's placement scores."
    return Part(sentences(hours.summary(profiles), about_capacity), Grid.of(held.rows(named=True), columns), caption)


def _spikes(pools: pl.DataFrame) -> Part:
    if not pools["spike_probability"].count():
        return Part("There is too little history for a chance of a spike.")
    risky = risky_pools(pools, AT_RISK)
    if risky.is_empty():
        return Part(spikes.none_at_risk(AT_RISK))
    columns = [column for column in spikes.columns(short_rate) if column is not TYPE]
    count = risky.height
    text = f"{plural(count, 'pool')} {'is' if count == 1 else 'are'} at risk of {spikes.SPIKE}."
    shown = f"These are the riskiest {_MOST_SPIKES}." if count > _MOST_SPIKES else ""
    caption = sentences(shown, "Size is the likely peak of the rise, if it comes.")
    return Part(text, Grid.of(risky.head(_MOST_SPIKES).rows(named=True), columns), caption)
