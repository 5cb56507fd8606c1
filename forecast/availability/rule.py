"""The rule that a job follows: what to launch, and when to stay or wait. `next` gives it, and all-in costs play it.

It looks only at the work left and the time to spare, so it needs no memory of the job's past.

1. With nothing running, take the cheapest spot that has capacity. Wait rather than take much more expensive spot, for
   as long as there is time to spare. Never take spot that costs nearly as much as on-demand.
2. Go on demand once the spare time is down to what later returns to spot will need.
3. While running, move only where the saving repays the restart and the transfer before the next loss is due.
4. Keep a reserve for two restarts and one checkpoint. With less, only launch on demand, and never move.

Times are in hours.
"""

from collections.abc import Sequence
from math import exp, expm1, inf
from typing import Any, NamedTuple

# Spot must save more than this share of the compute to be worth its interruptions.
LEAST_SPOT_SAVING = 0.05
# An hour of waiting for capacity counts as this share of an hour's running, unless the user says what it is worth.
PRICE_OF_WAITING = 0.2
# A caller that asks every few minutes can be this late in acting.
REACTION_HOURS = 0.25
_LEAST_GAIN = 0.01
# Spot up to this much above the cheapest is never waited out.
_ABOUT_AS_CHEAP = 1.25
# A loss costs one restart on demand, and another on the return to spot.
_RESTARTS_PER_LOSS = 2
# A job that moves to a region which is no cheaper stays about this long.
_HOURS_OF_A_VISIT = 3.0
# A pool halfway from the cheapest to on-demand is taken at this much more slack than on-demand is.
_CAUTION = 0.05
# A job makes no move of its own once its slack is below this share of what its returns to spot will need.
_KEPT_FOR_LATER = 0.5


class Option(NamedTuple):
    """A zone on spot, or a region on demand."""

    region: int  # its number among the job's regions
    usd_per_hour: float  # for all nodes
    share: float = 1.0  # of the time for which it has capacity
    hours_between_losses: float = inf
    is_spot: bool = False


class Work(NamedTuple):
    """A job as the rule sees it."""

    hours: float
    restart: float  # paid without progress at each start
    checkpoint: float = 0  # the work between saves; 0 if it is saved at the warning
    transfer_usd: float = 0  # for each move to another region

    @property
    def reserve(self) -> float:
        """The spare time that a start on spot needs, so that a loss there still leaves time to finish on demand."""
        return 2 * self.restart + self.checkpoint + REACTION_HOURS


class Situation(NamedTuple):
    """Where a job is."""

    running: int | None = None  # the option
    region: int | None = None  # that has its data; None if nothing is saved yet


class Try(NamedTuple):
    """An option that is worth launching, once the slack is no more than `patience`."""

    option: int
    patience: float = inf


class Menu(NamedTuple):
    """What to try in one situation, best first. If nothing has capacity, the job stays or waits."""

    usual: tuple[Try, ...]
    last_resort: tuple[Try, ...]  # once the slack is below `least_slack`
    least_slack: float = 0

    def at(self, slack: float) -> list[int]:
        """The options to try at that slack."""
        return [
            each.option
            for each in (self.last_resort if slack < self.least_slack else self.usual)
            if slack <= each.patience
        ]


def slack(hours_to_deadline: Any, hours_left: Any, reserve: float) -> Any:
    """The time to spare beyond the reserve, for each hour of work that is left. Takes numbers or arrays."""
    return (hours_to_deadline - hours_left - reserve) / hours_left


def paid_hours_per_hour(hours_between_losses: float, restart: float, checkpoint: float) -> float:
    """What an hour of work takes on average where losses come at random, with restarts and redone work (Daly, 2006)."""
    most = 15  # beyond this a job never finishes anyway, and the figure would overflow
    losses_per_checkpoint = min(checkpoint / hours_between_losses, most)
    for_redoing = expm1(losses_per_checkpoint) / losses_per_checkpoint if losses_per_checkpoint else 1
    return exp(min(restart / hours_between_losses, most)) * for_redoing


def menu(options: Sequence[Option], work: Work, situation: Situation) -> Menu:
    """What a job should try."""
    costs = _hourly_costs(options, work, situation.region)
    spot = sorted((n for n, option in enumerate(options) if option.is_spot), key=costs.__getitem__)
    on_demand = _best_on_demand(options, work, situation.region, spot)
    if on_demand is not None:
        spot = [n for n in spot if costs[n] < (1 - LEAST_SPOT_SAVING) * options[on_demand].usd_per_hour]
    for_returns = _slack_for_returns(options[spot[0]], work) if spot else 0
    if situation.running is not None:
        rivals = spot if on_demand is None else [*spot, on_demand]
        moves = tuple(Try(n) for n in rivals if _repays_a_move(options, costs, work, situation.running, n))
        # A run of short spells must not use up the slack that later and longer ones need.
        return Menu(moves, (), _KEPT_FOR_LATER * for_returns if moves else 0)

    usual = _in_turn(spot, options, costs, work, on_demand)
    if on_demand is None:
        return Menu(usual, tuple(map(Try, spot)))
    return Menu((*usual, Try(on_demand, for_returns if spot else inf)), (Try(on_demand),))


def must_leave_spot(work: Work, hours_to_deadline: float) -> bool:
    """Whether a loss would make a job on spot late, while going on demand now, with its work saved, would not."""
    return 0 <= hours_to_deadline - work.hours - work.restart < work.checkpoint


def _hourly_costs(options: Sequence[Option], work: Work, home: int | None) -> list[float]:
    """What an hour of work costs in each option, with restarts, redone work and a share of the transfer."""
    costs = [
        each.usd_per_hour * paid_hours_per_hour(each.hours_between_losses, work.restart, work.checkpoint)
        for each in options
    ]
    if home is None or not work.transfer_usd:
        return costs
    cheapest: dict[int, float] = {}
    for option, cost in zip(options, costs, strict=True):
        cheapest[option.region] = min(cost, cheapest.get(option.region, inf))

    def for_transfer(region: int) -> float:
        if region == home or home not in cheapest:
            return 0
        # In a cheaper region the job will stay for long, which repays the move.
        repaid = max(cheapest[home] - cheapest[region], 0) * work.hours
        unpaid = max(work.transfer_usd - repaid, 0)
        return (work.transfer_usd - unpaid) / work.hours + unpaid / min(_HOURS_OF_A_VISIT, work.hours)

    return [cost + for_transfer(option.region) for option, cost in zip(options, costs, strict=True)]


def _best_on_demand(options: Sequence[Option], work: Work, home: int | None, spot: Sequence[int]) -> int | None:
    """Where regions cost the same, it is where the job is, or else where it would rather be."""
    preferred = options[spot[0]].region if home is None and spot else home

    def cost(n: int) -> tuple[float, bool]:
        is_away = options[n].region != preferred
        return options[n].usd_per_hour * work.hours / 2 + is_away * work.transfer_usd, is_away

    return min((n for n, option in enumerate(options) if not option.is_spot), key=cost, default=None)


def _slack_for_returns(best: Option, work: Work) -> float:
    """Each return to spot uses up spare time, so some is kept while on demand."""
    return round((_RESTARTS_PER_LOSS * work.restart + work.checkpoint / 2) / best.hours_between_losses, 2)


def _in_turn(
    spot: Sequence[int], options: Sequence[Option], costs: Sequence[float], work: Work, on_demand: int | None
) -> tuple[Try, ...]:
    """Each pool, with the slack at which it stops paying to wait for the cheaper ones."""
    tries = []
    shortage = 1.0  # the share of time for which none of the cheaper pools has capacity
    for n in spot:
        least = costs[spot[0]]
        wait_per_hour = shortage / max(1 - shortage, 1e-6)
        if costs[n] <= least * max(_ABOUT_AS_CHEAP, 1 + PRICE_OF_WAITING * wait_per_hour):
            tries.append(Try(n))
        else:
            ceiling = costs[spot[-1]] if on_demand is None else options[on_demand].usd_per_hour
            # The nearer a pool's cost is to the ceiling, the less it saves later, and the longer the job holds out.
            saving_per_extra = (ceiling - costs[n]) / (costs[n] - least)
            tries.append(Try(n, round(_slack_for_returns(options[spot[0]], work) + _CAUTION * saving_per_extra, 2)))
        # Zones tend to be short at the same times, so each further one helps only about half as much as the first.
        shortage *= (1 - options[n].share) ** (1 if len(tries) == 1 else 0.5)
    return tuple(tries)


def _repays_a_move(options: Sequence[Option], costs: Sequence[float], work: Work, here: int, there: int) -> bool:
    gain = costs[here] - costs[there]
    hours = min(options[there].hours_between_losses, work.hours)
    return gain >= _LEAST_GAIN * costs[here] and gain * hours > work.restart * options[here].usd_per_hour
