"""Chooses the regions to collect."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from collector.aws.auth.client import Session
from collector.aws.auth.partitions import COMMERCIAL, title_of
from collector.failures import SEE_DOCTOR, CallFailed
from collector.report import NoRegion
from storage.domain.clouds.aws import REGION_SHAPE, REGIONS
from storage.domain.codes import Code
from storage.domain.errors import BadInput, Notice, SpotcastError, did_you_mean
from storage.domain.limits import Limits

_LISTING_SECONDS = 10


@dataclass
class RegionChoice:
    """The regions to collect, and what was learnt in choosing them."""

    regions: list[str] = field(default_factory=list)
    enabled: list[str] | None = None  # in the account, if that was learnt just now
    failure: CallFailed | None = None  # why AWS didn't list them
    refused: dict[str, str] = field(default_factory=dict)  # wanted by the user, with the reason not to try
    notices: list[Notice] = field(default_factory=list)


def choose_regions(session: Session, limits: Limits, stored: Sequence[str]) -> RegionChoice:
    """The enabled regions that the limits allow. `stored` is the list of enabled regions from an earlier run."""
    if limits.names_every_region and not limits.named_regions:
        raise NoRegion
    for name in limits.named_regions:
        if not re.fullmatch(REGION_SHAPE, name):
            raise BadInput(f"{name!r} is not the name of a region, such as us-east-1.{did_you_mean(name, REGIONS)}")

    choice = RegionChoice()
    try:
        listed = session.failover().ask(session.regions_to_ask(), partial(_list_regions, session))
    except CallFailed as failure:
        choice.failure = failure
        usual = session.partitions.usual_regions(session.partition)
        candidates = {*(stored or usual), *limits.named_regions}
        if failure.code == "AuthFailure" and not limits.names_every_region:
            raise _rejected(session) from failure
        if not limits.names_every_region:
            choice.notices.append(_explain_unlisted(failure, stored))
        if session.partition != COMMERCIAL and not stored and failure.code != "AuthFailure":
            choice.enabled = sorted(usual)  # or queries would look for the commercial regions
    else:
        candidates = {name for name, is_enabled in listed.items() if is_enabled}
        choice.enabled = sorted(candidates)
        for name in sorted(limits.named_regions - candidates):
            if name not in listed and name not in REGIONS:
                raise BadInput(f"AWS lists no region {name}.{did_you_mean(name, listed)}")
            choice.refused[name] = _explain_not_enabled(session, name)

    choice.notices += limits.unplaced_regions(candidates)
    for name in sorted(filter(limits.allows_region, candidates)):
        if name.startswith("cn-"):
            choice.refused[name] = "China's prices are in CNY, and spotcast stores USD only"
        else:
            choice.regions.append(name)
    if not choice.regions and not choice.refused:
        raise NoRegion
    return choice


def _list_regions(session: Session, asked: str) -> dict[str, bool]:
    """Every region of the account's partition, and whether it is enabled."""
    ec2 = session.ec2(asked).with_timeout(min(session.timeout, _LISTING_SECONDS))
    listed = list(ec2.items("DescribeRegions", "Regions", AllRegions=True))
    session.partition = session.partitions.of(asked)
    return {region["RegionName"]: region.get("OptInStatus") != "not-opted-in" for region in listed}


def _explain_not_enabled(session: Session, region: str) -> str:
    partition = session.partitions.of(region)
    if partition == session.partition:
        return "the region is not enabled for this account. Enable it, or leave it out"
    return (
        f"the region is in {title_of(partition)}, and these credentials are for {title_of(session.partition)}. "
        "Set AWS_PROFILE to an account there, or leave it out"
    )


def _rejected(session: Session) -> SpotcastError:
    """Every call would fail in the same way, so the collection ends."""
    return SpotcastError(
        f"AWS rejected the credentials in each region of {title_of(session.partition)} that was tried (AuthFailure). "
        "Check AWS_PROFILE or the keys. Keys work only in their own partition, so for those of another, set AWS_REGION "
        f"to one of its regions, such as us-east-1, us-gov-west-1 or eusc-de-east-1. {SEE_DOCTOR}."
    )


def _explain_unlisted(failure: CallFailed, stored: Sequence[str]) -> Notice:
    """The warning that the regions are a guess."""
    used = "those listed earlier" if stored else "those that every account has"
    message = f"Can't list the enabled regions: {failure}. Using {used}; name others with --region."
    return Notice(Code.REGIONS_UNAVAILABLE, message)
