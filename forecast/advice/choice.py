"""A choice: one row of advice."""

from enum import StrEnum
from typing import NamedTuple

from forecast.advice.estimate import Estimate
from forecast.advice.ranking import Ranking


class Advice(StrEnum):
    """What a row says to do."""

    START_NOW = "start_now"
    WAIT = "wait"
    ON_DEMAND = "on_demand"
    CAPACITY_BLOCK = "capacity_block"
    RATE_CARD = "rate_card"
    MOVE = "move"
    STAY = "stay"


class StayReason(StrEnum):
    """Why a move is not advised."""

    SAVES_LITTLE = "saves_little"
    TOO_SLOW = "too_slow"
    UNLIKELY = "unlikely"
    TOO_LATE = "too_late"
    OVER_QUOTA = "over_quota"
    TOO_EARLY = "too_early"
    AFTER_A_LOSS = "after_a_loss"


class Saving(NamedTuple):
    """What a move saves against staying."""

    usd: float
    probability: float | None  # that it saves anything; None where history is too thin to tell
    stay_reason: StayReason | None


class Choice(NamedTuple):
    """An estimate, its place in its type's ranking, and what to do about it."""

    estimate: Estimate
    advice: Advice
    rank: int
    ranking: Ranking
    staying: Estimate | None = None  # for a job that is running
    saving: Saving | None = None  # for such a job's moves

    @property
    def to_buy(self) -> Estimate:
        """What following its advice buys. For a pool that is no cheaper than on-demand, that is on-demand."""
        if self.advice is Advice.ON_DEMAND and self.estimate.is_spot and self.ranking.on_demand:
            return self.ranking.on_demand
        return self.estimate
