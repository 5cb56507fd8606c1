"""The market: every offer for an inquiry, from every way to buy, grouped by instance type."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from forecast.offers import blocks, on_demand, rate_card, reserved, sagemaker, spot
from forecast.offers.blocks import BlockSearch
from forecast.offers.inquiry import Inquiry
from forecast.offers.offer import Offer
from forecast.offers.scope import Scope
from forecast.outlook.state import Outlook
from storage.domain.clouds.provider import Spec
from storage.domain.codes import Code
from storage.domain.errors import NoAnswer, Notice
from storage.domain.hardware import SAGEMAKER_PREFIX
from storage.domain.instance_types import ec2_pattern, matching_types, sagemaker_notices

# Given the offers found so far, it yields its own, and warnings. It may raise NoAnswer to say why it has none.
WayToBuy = Callable[[Inquiry, Sequence[Offer]], Iterable[Offer | Notice | BlockSearch]]

WAYS_TO_BUY: Sequence[WayToBuy] = (
    spot.offers,
    on_demand.offers,
    sagemaker.offers,
    reserved.offers,
    blocks.offers,
    rate_card.offers,
)


@dataclass(frozen=True)
class TypeOffers:
    """One instance type, and every offer that can do its work: its own, and a card's of the same hardware."""

    provider: str
    instance_type: str
    spec: Spec
    offers: list[Offer] = field(default_factory=list)


@dataclass(frozen=True)
class Market:
    """What there is to buy, and warnings about what was left out."""

    types: list[TypeOffers]
    notices: list[Notice]
    block_searches: dict[str, BlockSearch]  # by type
    why_no_spot: Notice | None  # it is not among the notices

    def offers_of(self, offer: Offer) -> list[Offer]:
        """Every offer of the same type as one."""
        return next((each.offers for each in self.types if (each.provider, each.instance_type) == offer.place[:2]), [])

    def no_answer(self, notices: Sequence[Notice] = ()) -> NoAnswer:
        """The error for a question that nothing here answers. The last of `notices`, if any, is the reason."""
        reasons = [*self.notices, *filter(None, [self.why_no_spot]), *notices]
        return NoAnswer.from_notices(
            reasons or [Notice(Code.NO_PRICES, "The rate card has no such offer dated by then.")]
        )

    @property
    def warnings(self) -> list[Notice]:
        """The notices for a question that has an answer, even if not on spot."""
        return [*self.notices, *filter(None, [self.why_no_spot])]


def find_market(inquiry: Inquiry, ways: Sequence[WayToBuy] = WAYS_TO_BUY) -> Market:
    """Asks each way to buy. The market may have no types."""
    if (scope := _without_stand_ins(inquiry)).patterns != inquiry.scope.patterns:
        inquiry = replace(inquiry, scope=scope)
    offers: list[Offer] = []
    notices = sagemaker_notices(name for name in inquiry.scope.names if ec2_pattern(name) in inquiry.scope.patterns)
    searches: dict[str, BlockSearch] = {}
    why_no_spot = None
    for way_to_buy in ways:
        try:
            found = list(way_to_buy(inquiry, offers))
        except NoAnswer as nothing:
            found, why_no_spot = list(nothing.notices), nothing.reason
        offers += [each for each in found if isinstance(each, Offer)]
        notices += [each for each in found if isinstance(each, Notice)]
        searches |= {each.need.instance_type: each for each in found if isinstance(each, BlockSearch)}

    types = _by_type(offers)
    if why_no_spot and _is_outdated(why_no_spot, types):
        why_no_spot = None
    return Market(types, [notice for notice in notices if not _is_outdated(notice, types)], searches, why_no_spot)


def on_spot(pools: pl.DataFrame, outlook: Outlook, now: int) -> list[TypeOffers]:
    """Some current pools alone, for a backtest, which can score only what has a history of prices."""
    return _by_type(spot.offers_of(pools, outlook, now))


def scope_to_collect(scope: Scope, card: pl.DataFrame) -> Scope:
    """The scope without the patterns that only the rate card has, about which no cloud need be asked."""
    patterns = tuple(pattern for pattern in scope.patterns if not rate_card.is_only_on(card, pattern))
    return replace(scope, patterns=patterns, given=scope.names)


def _without_stand_ins(inquiry: Inquiry) -> Scope:
    """EC2's type stands in for one of SageMaker's only where no price of SageMaker's own is known."""
    scope = scope_to_collect(inquiry.scope, inquiry.card)
    if not any(name.startswith(SAGEMAKER_PREFIX) for name in scope.names):
        return scope
    known = {offer.place.instance_type: None for offer in sagemaker.offers(inquiry, [])}
    known |= dict.fromkeys(inquiry.card["instance_type"])
    unpriced = [name for name in scope.names if not (name.startswith(SAGEMAKER_PREFIX) and matching_types(name, known))]
    wanted = set(map(ec2_pattern, unpriced))
    return replace(scope, patterns=tuple(pattern for pattern in scope.patterns if pattern in wanted))


def _by_type(offers: Sequence[Offer]) -> list[TypeOffers]:
    types: dict[tuple[str, str], TypeOffers] = {}
    for offer in offers:
        key = offer.stands_in_for or (offer.place.provider, offer.place.instance_type)
        if key not in types:
            types[key] = TypeOffers(*key, offer.spec)
        types[key].offers.append(offer)
    return list(types.values())


def _is_outdated(notice: Notice, types: Sequence[TypeOffers]) -> bool:
    """Whether a notice says that there is nothing of some kind, though another way to buy than spot has it."""
    if notice.code == Code.UNKNOWN_TYPE:
        return bool(matching_types(notice.subject, {each.instance_type: each.spec.accelerator for each in types}))
    return notice.code in (Code.REQUIREMENT_UNMET, Code.NO_PRICES) and not notice.subject and bool(types)
