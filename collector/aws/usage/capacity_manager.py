"""Reads EC2 Capacity Manager: each hour's instance-hours, interruptions and cost, by zone and type."""

import math
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from collector.aws.auth.client import Client, Reply, Session
from collector.aws.auth.identity import identify
from collector.aws.usage import usage_fields
from collector.events import Event, attempted, recently_fetched
from collector.failures import CallFailed
from storage.domain.clouds.aws import AWS, REGION_SHAPE
from storage.domain.frames import METERED, SPOT, Attempt
from storage.domain.times import DAY, HOUR, Interval, gaps, merged, to_datetime
from storage.domain.usage import METERS, ON_DEMAND_METER, RESERVED_METER, RETENTION, SPOT_METER, Usage, UsageHeld

ATTRIBUTES, DATA = "GetCapacityManagerAttributes", "GetCapacityManagerMetricData"
_STATUS = "status of Capacity Manager"
# The newest hours may still be filled in, so they are read again.
_OVERLAP = 6 * HOUR
# What one listing asks for. It is stored whole or not at all.
_WINDOW = 3 * DAY
_PAGE_SIZE = 5000
_BY_POOL = ("resource-region", "availability-zone-id", "instance-type")


class _Meter(NamedTuple):
    """One kind of usage. Each has calls of its own, since AWS doesn't say which metrics can be asked for together."""

    metrics: Sequence[str]  # for hours, cost and perhaps interruptions
    group_by: Sequence[str] = _BY_POOL


_METERS = {
    SPOT_METER: _Meter(["spot-total-usage-hrs-inst", "spot-total-estimated-cost", "spot-total-interruptions-inst"]),
    ON_DEMAND_METER: _Meter(["unreserved-total-usage-hrs-inst", "unreserved-total-estimated-cost"]),
    RESERVED_METER: _Meter(
        ["reserved-total-usage-hrs-inst", "reserved-total-estimated-cost"], (*_BY_POOL, "reservation-type")
    ),
}


class _Enabled(NamedTuple):
    """Where Capacity Manager is enabled, the hours that it has, and the filters that leave only this account."""

    region: str
    hours: Interval
    filters: list[Reply]


class CapacityManager:
    """One collection's reading. It is enabled in one region, which has the figures of all."""

    def __init__(
        self,
        session: Session,
        regions: Sequence[str],
        held: UsageHeld,
        attempts: pl.DataFrame,
        timeout: float,
        now: int,
    ) -> None:
        self._session, self._timeout, self._now = session, timeout, now
        self._covered = {part: covered for (_, part), covered in held.covered.items() if part in METERS}
        earlier = [region for region, part in held.covered if part in METERS]
        self._regions = list(dict.fromkeys(filter(None, [*earlier, session.home_region, *regions])))
        # Looking for it takes a call to every region, so that is done once a day.
        self._is_due = bool(earlier) or not recently_fetched(attempts, AWS, _STATUS, now)

    def events(self, most_seconds: float) -> Iterator[Event]:
        """The hours that have not been read yet, newest first."""
        if not self._is_due:
            return
        yield from attempted(Attempt(AWS, "", _STATUS, self._now), f"ec2:{ATTRIBUTES}", self._meters(most_seconds))

    def _meters(self, most_seconds: float) -> Iterator[Event]:
        if enabled := self._find():
            for part in METERS:
                batches = self._read(enabled, part, most_seconds / len(METERS))
                yield from attempted(Attempt(AWS, "", part, self._now), f"ec2:{DATA}", batches)

    def _ec2(self, region: str) -> Client:
        return self._session.ec2(region).with_timeout(self._timeout)

    def _find(self) -> _Enabled | None:
        """Fails only if no region answers, since a region may be closed or lack the call."""
        failures = []
        deadline = time.monotonic() + 2 * self._timeout
        for region in self._regions:
            try:
                status = self._ec2(region).call(ATTRIBUTES)
            except CallFailed as failure:
                if failure.code != "CapacityManager.Disabled":
                    failures.append(failure)
                if time.monotonic() > deadline:
                    raise
                continue
            if status.get("CapacityManagerStatus") == "enabled":
                return self._from_status(region, status)
        if len(failures) == len(self._regions):
            raise failures[0]
        return None

    def _from_status(self, region: str, status: Reply) -> _Enabled | None:
        """None while it has no figures yet, as in its first hours."""
        if not (status.get("EarliestDatapointTimestamp") and status.get("LatestDatapointTimestamp")):
            return None
        first = max(int(status["EarliestDatapointTimestamp"].timestamp()), self._now - RETENTION + HOUR)
        last = min(int(status["LatestDatapointTimestamp"].timestamp()) + HOUR, self._now)
        filters = []
        if status.get("OrganizationsAccess"):
            if not (account := identify(self._session).account):
                raise CallFailed("it counts a whole organization, and STS didn't say which account is yours")
            filters = [{"DimensionCondition": {"Dimension": "account-id", "Comparison": "equals", "Values": [account]}}]
        return _Enabled(region, (first // HOUR * HOUR, last // HOUR * HOUR), filters)

    def _read(self, enabled: _Enabled, part: str, most_seconds: float) -> Iterator[Usage]:
        deadline = time.monotonic() + most_seconds
        covered = list(self._covered.get(part, ()))
        newest = max((until for _, until in covered), default=0)
        if newest == enabled.hours[1] and not gaps(enabled.hours, covered):
            return
        settled = [(since, min(until, newest - _OVERLAP)) for since, until in covered if since < newest - _OVERLAP]
        for first, last in reversed(gaps(enabled.hours, settled)):
            for until in range(last, first, -_WINDOW):
                window = max(first, until - _WINDOW), until
                rows = self._rows(enabled, part, window)
                covered = merged([*covered, window])
                yield Usage(AWS, enabled.region, part, [], covered, metered=rows)
                if time.monotonic() > deadline:
                    return

    def _rows(self, enabled: _Enabled, part: str, window: Interval) -> pl.DataFrame:
        meter = _METERS[part]
        asked = {
            "MetricNames": meter.metrics,
            "StartTime": to_datetime(window[0]),
            "EndTime": to_datetime(window[1]),
            "Period": HOUR,
            "GroupBy": meter.group_by,
            "MaxResults": _PAGE_SIZE,
        } | ({"FilterBy": enabled.filters} if enabled.filters else {})
        points = list(self._ec2(enabled.region).items(DATA, "MetricDataResults", **asked))
        try:
            rows = pl.DataFrame([_row(part, point) for point in points], METERED, orient="row")
        except usage_fields.UNKNOWN_SHAPE as error:
            raise CallFailed(f"unexpected reply to {DATA}") from error
        is_used = (pl.col("hours") > 0) | (pl.col("interruptions") > 0)
        return rows.filter(is_used, pl.col("time").is_between(*window, closed="left"))


def _row(part: str, point: Reply) -> tuple[object, ...]:
    where = point["Dimension"]
    values = {each["Metric"]: float(each.get("Value", 0)) for each in point.get("MetricValues", ())}
    if not all(0 <= value < math.inf for value in values.values()):
        raise ValueError("not an amount")
    hours, usd, *interruptions = map(values.get, _METERS[part].metrics)
    site = usage_fields.site(where["InstanceType"], zone_id=where.get("AvailabilityZoneId"))
    region = usage_fields.matching(REGION_SHAPE, where["ResourceRegion"])
    purchase = SPOT if part == SPOT_METER else usage_fields.purchase(where.get("ReservationType"))
    hour = int(point["Timestamp"].timestamp()) // HOUR * HOUR
    return (
        AWS,
        region,
        site.zone_id,
        site.instance_type,
        purchase,
        hour,
        hours or 0,
        sum(filter(None, interruptions)),
        usd,
    )
