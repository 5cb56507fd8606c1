"""The account's limits on spot vCPUs. They are found by name, because published lists of their codes disagree."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from collector.aws.auth.client import Client, Session
from collector.events import Event, fetch_optional, recently_fetched
from storage.db.store import Holdings
from storage.domain.clouds.aws import AWS
from storage.domain.frames import QUOTAS, Attempt, Catalogue

_PART = "spot quotas"
_PAGE_SIZE = 100
_SPOT_QUOTA = re.compile(r"All (?:Standard \()?(.+?)\)? Spot Instance Requests")


def quota_sources(
    session: Session, regions: Sequence[str], held: Holdings, timeout: float, now: int
) -> list[Iterator[Event]]:
    """A source for each region whose quotas are over a day old."""
    fresh = recently_fetched(held.attempts, AWS, _PART, now)
    sources = []
    for region in regions:
        if (region, "") not in fresh:
            fetch = partial(_fetch_quotas, session.quotas(region).with_timeout(timeout), region, now)
            sources.append(fetch_optional(Attempt(AWS, region, _PART, now), fetch))
    return sources


def series_of(quota_name: str) -> list[str]:
    """The series of types that a spot quota covers: g and vt for "All G and VT Spot Instance Requests"."""
    named = _SPOT_QUOTA.fullmatch(quota_name)
    if named is None:
        return []
    return re.split(r",? and |, ", named[1].lower())


def _fetch_quotas(client: Client, region: str, now: int) -> Catalogue:
    rows = []
    for quota in client.items("ListServiceQuotas", "Quotas", ServiceCode="ec2", MaxResults=_PAGE_SIZE):
        if "Value" in quota:
            for series in series_of(quota.get("QuotaName", "")):
                rows.append((AWS, region, series, now, now, int(quota["Value"])))
    return Catalogue(AWS, region, quotas=pl.DataFrame(rows, QUOTAS, orient="row"))
