"""The tables of `plan`: each way to buy, and its items."""

from collections.abc import Iterator
from datetime import tzinfo

from forecast.plan.costing import Costing
from forecast.plan.items import Item, Kind, Total
from forecast.plan.options import ON_DEMAND, SPOT
from forecast.plan.plan import RateSource
from spotcast.render.costs import cost_range
from spotcast.render.numbers import cents, dollars, figure, moment, rate, run_time
from spotcast.render.plans import months_to_break_even, room_for_interruptions, verdict
from spotcast.render.tables import Column, Use, grid
from spotcast.render.text import Prose, sentences
from storage.domain.times import iso_date

_RATE_SOURCES = {
    RateSource.FORECAST: "forecast",
    RateSource.LIST: "list price",
    RateSource.RESERVED: "list price",
    RateSource.CAPACITY_BLOCK: "AWS's offer",
    RateSource.PLAN: "your plan",
    RateSource.DEFAULT: "assumed",
}


def tables(costing: Costing, about_blocks: str, tz: tzinfo) -> Iterator[str]:
    """All that a terminal shows."""
    plan, totals = costing.plan, list(costing.totals.values())
    yield Prose(sentences(*verdict(costing), room_for_interruptions(costing)))
    yield grid(totals, total_columns(costing))
    if about_blocks:
        yield Prose(about_blocks)

    # AWS has up to six Reserved terms, which differ only in their rate. The cheapest stands for them all.
    reserved = [total for total in totals if total.option.quotes[0].source is RateSource.RESERVED]
    not_itemised = [total.option.name for total in sorted(reserved, key=lambda total: total.cost.expected)[1:]]
    for total in totals:
        if total.option.name not in not_itemised:
            yield grid(total.items, item_columns(total), f"{total.option.name}, in {run_time(total.hours)}:")

    losses = f"Spot loses {100 * (plan.interruption_overhead or 0):g}% to interruptions"
    if any(quote.estimate.all_in for total in totals for quote in total.option.quotes):
        losses = "Spot's interruptions are those of its all-in cost"
    notes = [f"As of {moment(costing.now, tz)}.", f"{losses}, and a month is {plan.hours_per_month:g} hours."]
    if not_itemised:
        notes.append("JSON and CSV itemise every Reserved term.")
    yield Prose(sentences(*notes, "See --help for the columns."))


def total_columns(costing: Costing) -> list[Column[Total]]:
    """For a table of the ways to buy."""
    highest = max(total.cost.expected for total in costing.totals.values())
    columns: list[Column[Total]] = [
        Column("Way to buy", lambda total: total.option.name, is_number=False, use=Use.NEEDED),
        Column("Total", lambda total: cents(total.cost.expected, highest), use=Use.NEEDED),
        Column("80% range", lambda total: cost_range(total.cost), use=Use.HIGH),
    ]
    if costing.plan.tokens:
        per_million = costing.plan.usd_per_million_tokens
        columns.append(Column("Per 1M tokens", lambda total: dollars(per_million(total.cost.expected))))
    if any(total.option.years for total in costing.totals.values()):
        columns += [
            Column(
                "Commits", lambda total: dollars(terms.usd) if (terms := costing.terms(total)) else "", use=Use.HIGH
            ),
            Column("Beats on-demand", lambda total: months_to_break_even(costing.terms(total), ON_DEMAND)),
            Column("Beats spot", lambda total: months_to_break_even(costing.terms(total), SPOT), use=Use.LOW),
        ]
    return columns


def _label(item: Item) -> str:
    if item.kind is Kind.COMPUTE and item.offer:
        return f"{item.name}: {item.nodes} x {item.offer.place.instance_type}"
    return item.name if item.kind is Kind.COST else f"{item.kind}: {item.name}"


def _quantity(item: Item) -> str:
    if item.unit == "once":
        return item.unit
    return f"{item.quantity:.2g} {item.unit}" if item.quantity < 0.1 else f"{figure(item.quantity)} {item.unit}"


def _rate_source(item: Item) -> str:
    if item.rate.source is RateSource.RATE_CARD and item.offer:
        return f"card, {iso_date(item.offer.priced_at or 0)}"
    return _RATE_SOURCES[item.rate.source]


def item_columns(total: Total) -> list[Column[Item]]:
    """For a table of one total's items."""
    return [
        Column("Item", _label, is_number=False, use=Use.NEEDED),
        Column("Where", lambda item: item.offer.place.label if item.offer else "", is_number=False, use=Use.HIGH),
        Column("Quantity", _quantity, use=Use.LOW),
        Column("Rate", lambda item: cents(item.rate.usd) if item.kind is Kind.COST else f"${rate(item.rate.usd)}"),
        Column("From", _rate_source, is_number=False),
        Column("Cost", lambda item: cents(item.cost.expected, total.cost.expected), use=Use.NEEDED),
    ]
