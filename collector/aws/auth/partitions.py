"""AWS's partitions, such as GovCloud. Each has its own accounts and endpoints, and rejects the others' keys."""

from contextlib import suppress
from typing import Any

from botocore.exceptions import UnknownRegionError

from storage.domain.clouds.aws import ALWAYS_ENABLED
from storage.domain.limits import Limits

COMMERCIAL = "aws"
_TITLES = {
    COMMERCIAL: "commercial AWS",
    "aws-us-gov": "GovCloud",
    "aws-eusc": "the European Sovereign Cloud",
    "aws-cn": "AWS China",
}
# Far apart, so that one outage doesn't take them all.
_ASKED_FIRST = ("us-east-1", "us-west-2", "eu-west-1")


def title_of(partition: str) -> str:
    """A partition, as a sentence names it."""
    return _TITLES.get(partition, f"the partition {partition}")


class Partitions:
    """What botocore knows of them, which takes no call."""

    def __init__(self, botocore_session: Any) -> None:
        self._botocore = botocore_session

    def of(self, region: str) -> str:
        """The partition that a region lies in."""
        with suppress(UnknownRegionError):
            return str(self._botocore.get_partition_for_region(region))
        return COMMERCIAL

    def endpoints(self, service: str, partition: str) -> list[str]:
        """The regions that have an endpoint of the service."""
        return sorted(self._botocore.get_available_regions(service, partition), key=_asked_first)

    def usual_regions(self, partition: str) -> list[str]:
        """Those that every account of the partition has."""
        if partition == COMMERCIAL:
            return sorted(ALWAYS_ENABLED, key=_asked_first)
        return self.endpoints("ec2", partition)

    def guess(self, home_region: str | None, role_arn: str, limits: Limits) -> str:
        """The account's partition. Keys don't show it, so this goes by the role, the limits and the default region."""
        known: list[str] = self._botocore.get_available_partitions()
        for partition in known:
            if role_arn.startswith(f"arn:{partition}:"):
                return partition
        likeliest = self.of(home_region or "")
        for partition in [likeliest, COMMERCIAL, *known]:
            if any(map(limits.allows_region, self.endpoints("ec2", partition))):
                return partition
        return likeliest


def _asked_first(region: str) -> int:
    return _ASKED_FIRST.index(region) if region in _ASKED_FIRST else len(_ASKED_FIRST)
