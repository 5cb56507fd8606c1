"""The account's limits on spot and on-demand vCPUs. They are found by name, since lists of their codes disagree."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from collector.aws.auth.client import Client, Session
from collector.events import Event, fetch_optional, recently_fetched
from storage.db.store import Holdings
from storage.domain.clouds.aws import AWS
from storage.domain.frames import ON_DEMAND_SERIES, QUOTAS, Attempt, Catalogue

_PART = "spot quotas"
_PAGE_SIZE = 100
_SPOT_QUOTA = re.compile(r"All (?:Standard \()?(.+?)\)? Spot Instance Requests")
_ON_DEMAND_QUOTA = re.compile(r"Running On-Demand (?:Standard \()?(.+?)\)? instances")


def quota_sources(
    session: Session, regions: Sequence[str], held: Holdings, timeout: float, now: int, even_if_fresh: bool
) -> list[Iterator[Event]]:
    """A source for each region whose quotas are over a day old, or for every region."""
    fresh = recently_fetched(held.attempts, AWS, _PART, now)
    sources = []
    for region in regions:
        if even_if_fresh or (region, "") not in fresh:
            fetch = partial(_fetch_quotas, session.quotas(region).with_timeout(timeout), region, now)
            sources.append(fetch_optional(Attempt(AWS, region, _PART, now), fetch))
    return sources


def series_of(quota_name: str) -> list[str]:
    """The series of types that a quota covers: g and vt for "All G and VT Spot Instance Requests"."""
    for prefix, shape in (("", _SPOT_QUOTA), (ON_DEMAND_SERIES, _ON_DEMAND_QUOTA)):
        if named := shape.fullmatch(quota_name):
            return [prefix + series for series in re.split(r",? and |, ", named[1].lower())]
    return []


def _fetch_quotas(client: Client, region: str, now: int) -> Catalogue:
    rows = []
    for quota in client.items("ListServiceQuotas", "Quotas", ServiceCode="ec2", MaxResults=_PAGE_SIZE):
        if "Value" in quota:
            for series in series_of(quota.get("QuotaName", "")):
                rows.append((AWS, region, series, now, now, int(quota["Value"])))
    return Catalogue(AWS, region, quotas=pl.DataFrame(rows, QUOTAS, orient="row"))
