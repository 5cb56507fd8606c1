"""Asks which Capacity Blocks or training plans are on offer. Offers change by the minute, so none is stored."""

import math
import re
import time
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

from collector.aws.auth.client import Client, Session
from collector.aws.capacity import training_plans
from collector.failures import CallFailed, cause_of, code_of
from collector.report import Access
from collector.threads import in_background
from storage.domain import times
from storage.domain.blocks import Block, Need, Search, sold_length
from storage.domain.clouds.aws import EDGE_ZONE_SHAPE
from storage.domain.errors import SpotcastError
from storage.domain.hardware import SAGEMAKER_PREFIX
from storage.domain.limits import Limits
from storage.domain.times import HOUR

ACTION = "DescribeCapacityBlockOfferings"
# AWS has a low limit on this call for each account and region, and publishes no number.
SECONDS_BETWEEN_CALLS = 2.0
SECONDS_BETWEEN_REGIONS = 0.25
SECONDS_IN_ALL = 20.0
_LIMIT_CODE = "CapacityBlockDescribeLimitExceeded"  # which botocore doesn't retry
_INVALID_CODES = ("InvalidParameterValue", "ValidationException")  # EC2's, and SageMaker's
_NO_TIME = "no answer came in time. Ask about fewer types or regions, or try again"
# The advice that fits a collection's failures, and not these.
_COLLECT_AGAIN = "`forecast collect` fetches what is missing"


def is_not_sold(error: Exception) -> bool:
    """Whether a refusal says that the region has no blocks of the type. A wrong date or count gets the same code."""
    if code_of(error) in ("UnsupportedOperation", "InvalidAction"):
        return True
    is_about_type = re.search(r"instance.?type|not supported|unsupported", str(error), re.IGNORECASE)
    is_about_rest = re.search(r"(start|end).?(date|time)|duration|instance.?count", str(error), re.IGNORECASE)
    return code_of(error) in _INVALID_CODES and bool(is_about_type) and not is_about_rest


class BlockFinder:
    """One answer's searches, which share a session, a pace and a time limit."""

    def __init__(self, access: Access, limits: Limits) -> None:
        self._access = access
        self._limits = limits
        self._next_call: dict[str, float] = {}  # by region

    @cached_property
    def _session(self) -> Session | str:
        """Or else why there is none."""
        try:
            return Session(self._access.timeout, self._limits, self._access.terminal, hurry=True)
        except SpotcastError as error:
            return str(error).rstrip(".")

    @cached_property
    def _ends_at(self) -> float:
        """Counted from the first search after signing in, which may have waited for an MFA code."""
        return time.monotonic() + min(SECONDS_IN_ALL, self._access.timeout)

    def _time_left(self) -> float:
        return max(0, self._ends_at - time.monotonic())

    def search(self, need: Need) -> Search:
        """Asks the need's regions, in their order. A failure is in the result, and costs only its region."""
        session = self._session
        if isinstance(session, str):
            return Search(unknown=dict.fromkeys(need.regions, session))
        asked = {}
        for turn, region in enumerate(need.regions):
            start = time.monotonic() + turn * SECONDS_BETWEEN_REGIONS
            self._next_call[region] = max(start, self._next_call.get(region, 0))
            asked[region] = in_background(partial(self._ask, session, need, region))

        found = Search()
        for region, answer in asked.items():
            try:
                found.blocks += answer.result(self._time_left())
                found.answered.append(region)
            except Exception as error:
                if is_not_sold(error):
                    found.not_sold.append(region)
                else:
                    found.unknown[region] = _explain(error)
        return found

    def _ask(self, session: Session, need: Need, region: str) -> list[Block]:
        if need.instance_type.startswith(SAGEMAKER_PREFIX):
            self._wait_for_turn(region)
            found = list(training_plans.search(session.sagemaker(region), need, region, times.now()))
        else:
            found = self._capacity_blocks(session.ec2(region), need, region)
        for block in found:
            if not (math.isfinite(block.fee) and block.fee > 0):
                raise CallFailed(f"unexpected reply, with a fee of {block.fee!r}")
        return self._in_allowed_zones(session.ec2(region), found)

    def _capacity_blocks(self, ec2: Client, need: Need, region: str) -> list[Block]:
        try:
            items = list(self._offerings(ec2, need, region))
        except CallFailed as failure:
            if failure.code != _LIMIT_CODE:
                raise
            items = list(self._offerings(ec2, need, region))
        # An offering in several segments would make the job move or pause.
        whole = [item for item in items if len(item.get("CapacityBlockOfferingSegments", ())) <= 1]
        return [_block(item, region) for item in whole]

    def _offerings(self, ec2: Client, need: Need, region: str) -> Iterator[Any]:
        self._wait_for_turn(region)
        for page in ec2.pages(ACTION, "CapacityBlockOfferings", **_parameters(need, times.now())):
            yield from page["CapacityBlockOfferings"]
            if page.get("NextToken"):
                self._wait_for_turn(region)

    def _wait_for_turn(self, region: str) -> None:
        wait = max(0, self._next_call[region] - time.monotonic())
        if wait >= self._time_left():
            raise TimeoutError
        time.sleep(wait)
        self._next_call[region] = time.monotonic() + SECONDS_BETWEEN_CALLS

    def _in_allowed_zones(self, ec2: Client, blocks: list[Block]) -> list[Block]:
        """A limit may give a zone's id where an offering has only its name. This account alone can match them."""

        def is_allowed(block: Block, zone_id: str | None = None) -> bool:
            is_edge = re.match(EDGE_ZONE_SHAPE, block.zone) is not None
            return self._limits.allows_zone(block.region, block.zone, block.zone_id or zone_id, is_edge)

        ids = {}
        if any(layer.zones for layer in self._limits.layers) and not all(map(is_allowed, blocks)):
            zones = ec2.items("DescribeAvailabilityZones", "AvailabilityZones")
            ids = {zone["ZoneName"]: zone.get("ZoneId") for zone in zones}
        return [block for block in blocks if is_allowed(block, ids.get(block.zone))]


def _parameters(need: Need, now: int) -> dict[str, object]:
    parameters: dict[str, object] = {
        "InstanceType": need.instance_type,
        "InstanceCount": need.nodes,
        "CapacityDurationHours": sold_length(need.seconds) // HOUR,
    }
    if need.earliest_start > now:
        parameters["StartDateRange"] = times.to_datetime(need.earliest_start)
    if latest_end := need.latest_end(now):
        parameters["EndDateRange"] = times.to_datetime(latest_end)
    return parameters


def _block(item: Any, region: str) -> Block:
    fee = float(item["UpfrontFee"])
    start, end = (int(item[key].timestamp()) for key in ("StartDate", "EndDate"))
    zone, currency = item["AvailabilityZone"], item["CurrencyCode"]
    return Block(item["InstanceType"], item["InstanceCount"], region, zone, start, end, fee, currency)


def _explain(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return _NO_TIME
    if code_of(error) == _LIMIT_CODE:
        return (
            "AWS's limit on this call was reached. Try again in a minute; if it lasts, check that your "
            f"Capacity Block quota is not 0 ({_LIMIT_CODE})"
        )
    return cause_of(error).replace(_COLLECT_AGAIN, "Try again")
