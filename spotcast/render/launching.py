"""The sentences that go with a launcher's document: what it tries, and what that will cost."""

from collections.abc import Iterator

from forecast.advice.cost import Cost
from forecast.advice.unattended import Quoted
from spotcast.render.advice import about_basis
from spotcast.render.costs import in_brackets, time_taken, total_with_terms
from spotcast.render.numbers import chance, dollars

# Following `next` is worth a mention if it saves this share.
_MUCH = 0.05


def about_document(quoted: Quoted, following: Cost | None) -> Iterator[str]:
    """`following` is what the job would cost by following `next` instead."""
    (entries, on_demand), whole = quoted
    regions = dict.fromkeys(entry[0].offer.place.region or "" for entry in entries)
    tries = [f"spot in {', then '.join(regions)}"] if regions else []
    tries += [f"on-demand in {on_demand.offer.site[1]}"] if on_demand else []
    total = total_with_terms(whole) if entries else dollars(whole.total.expected)
    yield f"Launch {', and then '.join(tries)}: {total}."
    yield from about_basis(whole)
    if entries and on_demand:
        yield "Once on demand, the launcher stays there, and the quote counts that."
    if (odds := whole.finish_probability) is not None:
        yield f"{'>99%' if odds > 0.995 else chance(odds)} chance to be on time."
    elif entries:
        yield f"It should take {time_taken(whole)}."
    if following and following.expected <= (1 - _MUCH) * whole.total.expected:
        yield (
            f"Following `forecast next` instead would cost {dollars(following.expected)}{in_brackets(following)}, "
            f"which saves {dollars(whole.total.expected - following.expected)}."
        )
