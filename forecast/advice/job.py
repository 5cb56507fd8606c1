"""The work that a user wants placed."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from forecast.advice.transfer import Transfer
from forecast.availability.prior import Assumption
from forecast.availability.rule import Work
from storage.domain.blocks import Need
from storage.domain.clouds.provider import MIB_PER_GIB, Spec
from storage.domain.errors import BadInput, Hint, Remedy
from storage.domain.times import HOUR, MINUTE, WEEK, spell_duration


def node_hours(nodes: int, seconds: float) -> float:
    """The amount of compute that a provider bills for."""
    return nodes * seconds / HOUR


class Risk(NamedTuple):
    """What an interruption costs a job, and how often the user expects one where nothing has been seen."""

    restart_time: int = 10 * MINUTE  # paid without progress at each start
    checkpoint_every: int = 0  # 0 for a job that saves its work at the warning, and so loses none
    assumed: Assumption | None = None
    is_counted: bool = True  # false where the user has a figure of their own for what interruptions cost


@dataclass(frozen=True)
class Job:
    """How long a job runs, on how many nodes, and the limits on when and at what price."""

    duration: int = 8 * HOUR
    nodes: int = 1
    within: int = WEEK  # how long it can wait to start
    deadline: int | None = None  # replaces `within`
    slack: int | None = None  # time to keep free before the deadline; by default a quarter of the duration
    max_price: float | None = None  # per node and hour
    budget: float | None = None  # for the high end of the total's range
    transfer: Transfer | None = None
    risk: Risk = Risk()
    wait_cost: float | None = None  # of a day's delay; by default a share of the job's cost
    memory_gb: float | None = None  # of accelerators. This and `accelerators` size the cluster, instead of `nodes`.
    accelerators: float | None = None
    running_in: int | None = None  # the pool_id, for a job that has started
    first_start_is_paid: bool = False  # as part of the duration, which for a move includes the restart

    @property
    def node_hours(self) -> float:
        """The compute that the whole job takes."""
        return node_hours(self.nodes, self.duration)

    @property
    def waits_for_the_cheapest(self) -> bool:
        """Whether waiting costs nothing, so that of zones which behave alike, only the cheapest is worth taking."""
        return self.wait_cost == 0 and self.deadline is None

    def work(self, transfer_usd: float = 0) -> Work:
        """The job as the rule sees it, given the cost of each move to another region."""
        return Work(
            self.duration / HOUR, self.risk.restart_time / HOUR, self.risk.checkpoint_every / HOUR, transfer_usd
        )

    def hours_to_deadline(self, time: int) -> float:
        """Infinite if there is none."""
        return math.inf if self.deadline is None else (self.deadline - time) / HOUR

    def transfer_usd(self, provider: str, region: str) -> float:
        """What it costs to bring the job's data there."""
        return self.transfer.usd_to(provider, region) if self.transfer else 0.0

    def sized_for(self, spec: Spec) -> "Job | None":
        """The job with as many nodes as it takes of a type. None if that depends on hardware that is unknown."""
        if not (self.accelerators or self.memory_gb):
            return self
        if not spec.accelerator_count or (self.memory_gb and not spec.accelerator_memory_mib):
            return None
        nodes = (self.accelerators or 0) / spec.accelerator_count
        if self.memory_gb and spec.accelerator_memory_mib:
            nodes = max(nodes, self.memory_gb * MIB_PER_GIB / (spec.accelerator_count * spec.accelerator_memory_mib))
        return replace(self, nodes=max(1, math.ceil(nodes - 1e-9)))

    def need_of_block(self, instance_type: str, spec: Spec, now: int) -> Need | None:
        """What a Capacity Block must hold. It is never interrupted, so it keeps no slack unless the user asks."""
        sized = self.sized_for(spec)
        if sized is None:
            return None
        latest_start = now + self.within
        if self.deadline is not None:
            latest_start = self.deadline - self.duration - (self.slack or 0)
        return Need(instance_type, sized.nodes, self.duration, now, latest_start, regions=())

    def latest_start(self, now: int) -> int:
        """The last moment at which the job may start. Raises BadInput if it can't meet its deadline."""
        if self.deadline is None:
            return now + self.within
        if now + self.duration > self.deadline:
            raise BadInput(
                f"A job of {spell_duration(self.duration)} that starts now "
                f"ends {spell_duration(now + self.duration - self.deadline)} after the deadline.",
                Hint(Remedy.MOVE_DEADLINE),
            )
        slack = self.duration // 4 if self.slack is None else self.slack
        return max(now, self.deadline - self.duration - slack)

    def starting_at(self, start: int, deadline: int | None) -> "Job":
        """The same job with no choice of start. It has the deadline only if it can meet it."""
        if deadline is None or start + self.duration > deadline:
            return replace(self, within=0, deadline=None)
        return replace(self, deadline=deadline, slack=deadline - start)

    def never_interrupted(self) -> "Job":
        """The same job, where spot is taken to be always there."""
        return replace(self, risk=self.risk._replace(assumed=Assumption(1.0)))

    def without_limits(self) -> "Job":
        """The same job with no deadline, and no limit on its price or its total."""
        return replace(self, within=0, deadline=None, max_price=None, budget=None)

    def last_on_demand_start(self, start: int) -> int | None:
        """The last time at which a job that has done nothing can start on demand, with a restart to spare."""
        if self.deadline is None:
            return None
        return max(start, self.deadline - self.duration - 2 * self.risk.restart_time)
