"""Placement scores. AWS caps how many different configurations an account may ask about in a day, but not repeats."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import polars as pl

from collector.aws.auth.client import Session
from collector.events import Event
from collector.failures import CallFailed, cause_of, code_of
from collector.report import Scoring
from storage.db.store import Holdings
from storage.domain.clouds.aws import AWS
from storage.domain.codes import Code
from storage.domain.errors import Notice, some_of
from storage.domain.frames import SCORES, Attempt, Catalogue
from storage.domain.instance_types import by_family, matching_types
from storage.domain.times import DAY, HOUR

# AWS publishes no number. This is the lowest that it has suggested, and other tools may share the account's cap.
MAX_CONFIGURATIONS = 10
_MAX_REGIONS_PER_CALL = 10
# The parts under which attempts are stored. A failure of the second means that AWS's cap was reached.
_SCORES_PART = "placement scores"
_NEW_CONFIGURATIONS_PART = "placement scores for new configurations"
_ACCOUNT_LIMIT_CODES = ("MaxConfigLimitExceeded", "TargetCapacityLimitExceeded")


class Configuration(NamedTuple):
    """One question about placement, as AWS counts them."""

    instance_type: str
    nodes: int
    regions: tuple[str, ...]

    @property
    def subject(self) -> str:
        """The name under which its attempts are stored."""
        return " ".join([self.instance_type, str(self.nodes), *self.regions])


def score_events(
    session: Session, reached: Sequence[str], scoring: Scoring, held: Holdings, now: int
) -> Iterator[Event]:
    """Scores each configuration once per clock hour, within the daily cap. `reached` are the regions that answer."""
    if not scoring.patterns:
        return
    configurations, unmatched = _configurations(scoring, held)
    if unmatched:
        yield Notice(Code.NOT_SCORED, f"`scores` names {some_of(unmatched)}, which no collected region offers.")

    last_day = held.attempts.filter(pl.col("attempted_at").is_between(now - DAY, now), provider=AWS)
    # The configurations that count toward the cap, and when each was last scored.
    scored_at = dict(last_day.filter(part=_SCORES_PART).select("subject", "succeeded_at").iter_rows())
    aws_refuses_new = not last_day.filter(part=_NEW_CONFIGURATIONS_PART).drop_nulls("error").is_empty()
    over_the_cap: list[Configuration] = []
    failover = session.failover(_ACCOUNT_LIMIT_CODES)
    for configuration in configurations:
        # Its own regions are asked first, because the call fails in a region that doesn't know the type.
        usable = [region for region in configuration.regions if region in reached]
        last_scored = scored_at.get(configuration.subject) or 0
        if not usable or last_scored // HOUR == now // HOUR:
            continue
        is_new = configuration.subject not in scored_at
        if is_new and (aws_refuses_new or len(scored_at) >= MAX_CONFIGURATIONS):
            over_the_cap.append(configuration)
            continue

        attempt = Attempt(AWS, "", _SCORES_PART, now, subject=configuration.subject)
        try:
            regions = [*usable, *reached, *session.regions_to_ask()]
            scores = failover.ask(regions, partial(_fetch_scores, session, configuration, now))
            yield Catalogue(AWS, "", scores=scores)
        except Exception as error:
            if code_of(error).startswith("MaxConfigLimitExceeded"):
                aws_refuses_new = True
                cause = f"the account has used up AWS's daily cap ({code_of(error)}). They are tried again in a day"
                yield Attempt(AWS, "", _NEW_CONFIGURATIONS_PART, now, cause)
                continue
            yield attempt.failed(_explain(error, configuration))
            if isinstance(error, CallFailed) and (error.denied or error.unreachable):
                return
        else:
            yield attempt
            if is_new:
                yield Attempt(AWS, "", _NEW_CONFIGURATIONS_PART, now)
        scored_at[configuration.subject] = now
    if over_the_cap:
        yield _not_scored(over_the_cap, aws_refuses_new)


def _configurations(scoring: Scoring, held: Holdings) -> tuple[list[Configuration], list[str]]:
    """The configurations to score, and the patterns that match no type.

    They follow the order of the patterns, so that the same ones fit under the cap each time.
    """
    columns = ["provider", "region", "instance_type"]
    sold = pl.concat([held.offerings.select(columns), held.pools.select(columns)]).filter(provider=AWS).unique()
    enabled = held.regions or sold["region"].unique().to_list()
    allowed = [region for region in enabled if region and scoring.limits.allows_region(region)]
    sold = sold.filter(pl.col("region").is_in(allowed))
    described = held.offerings.drop_nulls("accelerator").join(sold, columns, "semi")
    known = by_family(sold["instance_type"]) | dict(described.select("instance_type", "accelerator").iter_rows())

    types: list[str] = []
    unmatched = []
    for pattern in scoring.patterns:
        matches = matching_types(pattern, known)
        types += matches
        if not matches:
            unmatched.append(pattern)

    configurations = []
    for name in dict.fromkeys(types):
        regions = tuple(sorted(sold.filter(instance_type=name)["region"]))
        for first in range(0, len(regions), _MAX_REGIONS_PER_CALL):
            configurations.append(Configuration(name, scoring.nodes, regions[first : first + _MAX_REGIONS_PER_CALL]))
    return configurations, unmatched


def _fetch_scores(session: Session, configuration: Configuration, now: int, asked: str) -> pl.DataFrame:
    ec2 = session.ec2(asked).with_timeout(session.timeout / 2)
    instance_type, nodes, regions = configuration
    items = ec2.items(
        "GetSpotPlacementScores",
        "SpotPlacementScores",
        InstanceTypes=[instance_type],
        TargetCapacity=nodes,
        SingleAvailabilityZone=True,
        RegionNames=list(regions),
    )
    rows = []
    unlisted = set(regions)
    for item in items:
        rows.append((AWS, item["Region"], item["AvailabilityZoneId"], instance_type, nodes, now, item["Score"]))
        unlisted.discard(item["Region"])
    # AWS lists only the best zones. A row without a score says that a region had none of them.
    rows += [(AWS, region, None, instance_type, nodes, now, None) for region in unlisted]
    return pl.DataFrame(rows, SCORES, orient="row")


def _explain(error: Exception, configuration: Configuration) -> str:
    code = code_of(error)
    if code.startswith("TargetCapacityLimitExceeded"):
        capacity = f"{configuration.nodes} x {configuration.instance_type}"
        return f"AWS won't score {capacity} for this account. Lower `nodes` ({code})"
    return cause_of(error)


def _not_scored(configurations: Sequence[Configuration], aws_refuses_new: bool) -> Notice:
    if aws_refuses_new:
        reason = "AWS refused a new configuration within the last day."
    else:
        reason = (
            f"spotcast asks about at most {MAX_CONFIGURATIONS} configurations a day, to stay under AWS's cap. "
            "Name fewer types in `scores`, or allow fewer regions."
        )
    types = some_of(configuration.instance_type for configuration in configurations)
    return Notice(Code.NOT_SCORED, f"Not scored: {types}. {reason}")
