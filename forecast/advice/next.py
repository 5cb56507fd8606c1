"""What a job should do now: stay, wait, or try some places in turn."""

from collections.abc import Collection, Sequence
from enum import StrEnum
from typing import NamedTuple

from forecast.advice.all_in import AllIn
from forecast.advice.choice import Advice
from forecast.advice.cost import Cost
from forecast.advice.estimate import Estimate
from forecast.advice.job import Job
from forecast.advice.move import Move, moves_by_the_rule, stay_or_move, with_own_vcpus_back
from forecast.advice.ranking import Ranking
from forecast.advice.roaming import Places, Position, places_for
from forecast.availability.rule import slack
from forecast.offers.offer import Offer
from forecast.offers.running import Home
from storage.domain.times import HOUR, MINUTE

# Prices change slowly, so unless the deadline calls for something sooner, an answer holds this long.
_LONGEST_SILENCE = 2 * HOUR
_SHORTEST_SILENCE = 5 * MINUTE


class Action(StrEnum):
    """What a step says to do."""

    LAUNCH = "launch"  # and give up what is running, once that succeeds
    STAY = "stay"
    WAIT = "wait"


class Step(NamedTuple):
    """One thing to try."""

    action: Action
    estimate: Estimate | None = None  # of the place to launch or stay in, if the job were never interrupted there


class Next(NamedTuple):
    """The steps to go down until one works, and how the rest of the job will go if it keeps following them."""

    steps: Sequence[Step]  # the last always works
    ask_again_at: int
    all_in: AllIn
    job: Job
    now: int
    running: Estimate | None
    has_on_demand: bool  # to fall back on

    @property
    def expected_end(self) -> int:
        """The median."""
        return self.now + self.all_in.course.seconds

    @property
    def seconds_late(self) -> int:
        """By how much the job misses its deadline even if it is never interrupted again."""
        job = self.job
        earliest_end = self.now + job.duration + (0 if self.running else job.risk.restart_time)
        return 0 if job.deadline is None else max(earliest_end - job.deadline, 0)


def what_next(
    allowed: Sequence[Offer], job: Job, position: Position, now: int, home: Home | None = None, move_time: int = 0
) -> Next | None:
    """For a job whose duration is the work that is left. None if it runs nowhere, and nothing allowed can take it.

    One that runs on spot gives its `home`, and how long a move from there takes.
    """
    offers = [with_own_vcpus_back(offer, home, job) for offer in allowed] if home else allowed
    places = places_for(offers, job, position, now)
    if places is None:
        return None
    running = None if places.start.running is None else places.estimates[places.start.running]
    if home is None:
        tries = [places.estimates[option] for option in _wanted_after(0, places)]
    elif moves_by_the_rule(places):  # seldom, so most answers need no ranking
        choices = stay_or_move(home, allowed, job, Move(move_time, position.data_gb, position.usd_per_gb), now)
        tries = [choice.estimate for choice in choices if choice.advice is not Advice.STAY]
    else:
        tries = []

    steps = [Step(Action.LAUNCH, each) for each in {id(each): each for each in tries}.values()]
    if not tries or tries[-1].is_spot:
        steps.append(Step(Action.STAY, running) if running else Step(Action.WAIT))
    (all_in,) = places.quotes([places.by_the_rule])
    has_on_demand = any(not option.is_spot for option in places.options)
    return Next(steps, now + _silence(places), all_in, job, now, running, has_on_demand)


def cost_across_regions(ranking: Ranking, closed_regions: Collection[str]) -> Cost | None:
    """What a job that starts now costs by following `next`. Only a deadline makes that less than in its best region."""
    job = ranking.job
    if job.deadline is None or not any(each.is_spot for each in ranking.all_earliest):
        return None
    offers = [each.offer for each in ranking.all_earliest if each.offer.place.region not in closed_regions]
    places = places_for(offers, job, Position.before_start(job), ranking.now)
    return places.quotes([places.by_the_rule])[0].cost if places else None


def _slack_after(seconds: int, places: Places) -> float:
    """If nothing changes. A job that is running may still have its restart to go through."""
    job, is_running = places.job, places.start.running is not None
    done = max(seconds - job.risk.restart_time, 0) if is_running else 0
    left = max(job.duration - done, 1) / HOUR
    return float(slack(job.hours_to_deadline(places.now + seconds), left, places.work.reserve))


def _wanted_after(seconds: int, places: Places) -> list[int]:
    return places.by_the_rule(places.start).at(_slack_after(seconds, places))


def _silence(places: Places) -> int:
    """The seconds until the rule may say something else."""
    # Near the end, a move has ever less time to repay its restart.
    longest = min(max(places.job.duration // 2, _SHORTEST_SILENCE), _LONGEST_SILENCE)
    menu = places.by_the_rule(places.start)
    wanted = menu.at(_slack_after(0, places))
    changes = (
        seconds for seconds in range(MINUTE, longest, MINUTE) if menu.at(_slack_after(seconds, places)) != wanted
    )
    return next(changes, longest)
