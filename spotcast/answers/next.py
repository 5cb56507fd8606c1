"""Answers `forecast next`."""

from dataclasses import replace
from functools import partial

from forecast.advice.job import Job
from forecast.advice.next import Next, what_next
from forecast.advice.roaming import Position
from forecast.advice.unattended import Sketch
from forecast.offers.inquiry import Inquiry
from forecast.offers.market import Market, find_market
from forecast.offers.offer import Offer
from forecast.offers.running import Home, homes, on_demand_in
from spotcast.commands.next import Request
from spotcast.launchers.order import Rules, about_unknown_regions, why_not_launchable
from spotcast.render import caveats
from spotcast.render import next as wording
from spotcast.render.answer import Answer
from spotcast.render.records.fields import to_frame
from spotcast.render.text import Prose, sentences
from spotcast.service.answering import answer_query
from spotcast.service.inquiries import data_site, launcher_rules
from spotcast.service.public_prices import opt_in_regions
from spotcast.service.service import Service
from spotcast.service.view import View
from storage.domain.codes import Code
from storage.domain.errors import BadInput, NoAnswer, Notice, some_of


def run(request: Request, service: Service) -> Answer:
    """Applies the rule to where the job is, and what is left of it."""
    request.check_launcher()
    return answer_query(request, service, partial(_answer, request, service), wording.NEXT_FIELDS, fitted=True)


def _answer(request: Request, service: Service, view: View) -> Answer:
    assert request.remaining
    deadline, how_read = request.deadline_from(view.now, request.deadline, 0)
    job = Job(request.remaining, request.nodes, deadline=deadline, max_price=request.max_price, risk=request.risk)
    inquiry = Inquiry(view.outlook, request.scope, view.now)
    market = find_market(inquiry)
    home, running = _where_it_runs(request, inquiry, market)
    site = (
        running.site if running else data_site(request.data_region, request.provider) if request.data_region else None
    )
    position = Position(running, site, request.data or 0, request.transfer_rate)

    rules = launcher_rules(request, request.scope, service, view, inquiry.pools)
    closed = opt_in_regions(view.outlook, request.scope) - {site[1] if site else ""}
    offers = market.offers_of(running) if running else _of_one_type(market)
    offers = [offer for offer in offers if offer.place.region not in closed] or offers
    left_out: list[Notice] = []
    if rules:
        if running and (obstacle := why_not_launchable(running, rules.launcher)):
            raise BadInput(f"{obstacle}. Leave out --launch, or change the launcher.")
        left_out += about_unknown_regions(sorted(offers, key=lambda offer: offer.usd_per_hour), rules.launcher)
        offers = [offer for offer in offers if not why_not_launchable(offer, rules.launcher)]
    advice = what_next(offers, job, position, view.now, home, request.move_time)
    if advice is None:
        message = "Your quotas, --max-price or the launcher rule out every place."
        raise NoAnswer(Code.OVER_LIMIT, message, [*market.warnings, *left_out])

    summary = sentences(*wording.what_to_do(advice, request.tz))
    rows = to_frame([wording.Line(step, advice) for step in advice.steps], wording.NEXT_FIELDS)
    shown = [step.estimate for step in advice.steps if step.estimate]
    notices = [*how_read, *market.warnings, *wording.warnings(advice), *caveats.about_zone_names(shown)]
    answer = view.answer(rows, notices, [Prose(summary), wording.table(advice)], summary)
    if rules is None:
        return answer
    document, notes = _document(advice, rules, request)
    return replace(answer, document=document, notices=[*notices, *left_out, *notes])


def _of_one_type(market: Market) -> list[Offer]:
    if not market.types:
        raise market.no_answer()
    if len(market.types) > 1:
        names = some_of(each.instance_type for each in market.types)
        raise BadInput(f"That matches {names}. Name the one type that the job runs on.")
    return market.types[0].offers


def _where_it_runs(request: Request, inquiry: Inquiry, market: Market) -> tuple[Home | None, Offer | None]:
    if request.on_demand_in:
        return None, on_demand_in(inquiry, _of_one_type(market)[0], request.on_demand_in)
    if not request.running_in:
        return None, None
    found, _ = homes(inquiry.outlook, request.scope, request.running_in, inquiry.now)
    if len(found) > 1:
        names = some_of(home.offer.place.instance_type for home in found)
        raise BadInput(f"That matches {names}. Name the one type that the job runs on.")
    return found[0], found[0].offer


def _document(advice: Next, rules: Rules, request: Request) -> tuple[str, list[Notice]]:
    """The steps as a launcher takes them. Only SkyPilot spans regions, so the others get the first step's."""
    from spotcast.launchers.writing import write  # and so YAML, which other answers don't wait for

    places = [step.estimate for step in advice.steps if step.estimate]
    if rules.launcher != "skypilot":
        places = [each for each in places if each.offer.site == places[0].offer.site]
    sketch = Sketch(
        [[each] for each in places if each.is_spot], next((each for each in places if not each.is_spot), None)
    )
    return write(sketch, rules, list(wording.what_to_do(advice, request.tz)))
