"""Facts about AWS that its APIs don't give, or that are needed without asking them."""

import re
from typing import NamedTuple

from storage.domain.clouds.aws_types import AWS_TYPES
from storage.domain.clouds.provider import (
    AFRICA,
    ASIA_PACIFIC,
    CANADA,
    EU,
    EUROPE,
    MIDDLE_EAST,
    MONTHLY_RATE,
    NORTH_AMERICA,
    SOUTH_AMERICA,
    UK,
    US,
    Place,
    Provider,
)

AWS = "aws"

REGION_SHAPE = r"[a-z]{2,4}(?:-[a-z]+){1,2}-\d+"
ZONE_ID_SHAPE = r"[a-z]+\d+(?:-[a-z0-9]+)*-(?:az|wlz)\d+"
# Local Zones add a city (us-west-2-lax-1a, usw2-lax1-az1), and Wavelength Zones a carrier too.
EDGE_ZONE_SHAPE = rf"^(?:{REGION_SHAPE}-[a-z]|[a-z]+\d+-[a-z0-9-]+-(?:az|wlz)\d+$)"
# The ZoneType of a zone that is neither.
ORDINARY_ZONE = "availability-zone"


class Region(NamedTuple):
    """Where a region lies, and how its zone ids begin."""

    zone_id_prefix: str
    areas: tuple[str, ...]
    time_zone: str
    opt_in: bool  # an account has it only after enabling it


REGIONS = {
    "af-south-1": Region("afs1", AFRICA, "Africa/Johannesburg", opt_in=True),
    "ap-east-1": Region("ape1", ASIA_PACIFIC, "Asia/Hong_Kong", opt_in=True),
    "ap-east-2": Region("ape2", ASIA_PACIFIC, "Asia/Taipei", opt_in=True),
    "ap-northeast-1": Region("apne1", ASIA_PACIFIC, "Asia/Tokyo", opt_in=False),
    "ap-northeast-2": Region("apne2", ASIA_PACIFIC, "Asia/Seoul", opt_in=False),
    "ap-northeast-3": Region("apne3", ASIA_PACIFIC, "Asia/Tokyo", opt_in=False),
    "ap-south-1": Region("aps1", ASIA_PACIFIC, "Asia/Kolkata", opt_in=False),
    "ap-south-2": Region("aps2", ASIA_PACIFIC, "Asia/Kolkata", opt_in=True),
    "ap-southeast-1": Region("apse1", ASIA_PACIFIC, "Asia/Singapore", opt_in=False),
    "ap-southeast-2": Region("apse2", ASIA_PACIFIC, "Australia/Sydney", opt_in=False),
    "ap-southeast-3": Region("apse3", ASIA_PACIFIC, "Asia/Jakarta", opt_in=True),
    "ap-southeast-4": Region("apse4", ASIA_PACIFIC, "Australia/Melbourne", opt_in=True),
    "ap-southeast-5": Region("apse5", ASIA_PACIFIC, "Asia/Kuala_Lumpur", opt_in=True),
    "ap-southeast-6": Region("apse6", ASIA_PACIFIC, "Pacific/Auckland", opt_in=True),
    "ap-southeast-7": Region("apse7", ASIA_PACIFIC, "Asia/Bangkok", opt_in=True),
    "ca-central-1": Region("cac1", CANADA, "America/Toronto", opt_in=False),
    "ca-west-1": Region("caw1", CANADA, "America/Edmonton", opt_in=True),
    "eu-central-1": Region("euc1", EU, "Europe/Berlin", opt_in=False),
    "eu-central-2": Region("euc2", EUROPE, "Europe/Zurich", opt_in=True),
    "eu-north-1": Region("eun1", EU, "Europe/Stockholm", opt_in=False),
    "eu-south-1": Region("eus1", EU, "Europe/Rome", opt_in=True),
    "eu-south-2": Region("eus2", EU, "Europe/Madrid", opt_in=True),
    "eu-west-1": Region("euw1", EU, "Europe/Dublin", opt_in=False),
    "eu-west-2": Region("euw2", UK, "Europe/London", opt_in=False),
    "eu-west-3": Region("euw3", EU, "Europe/Paris", opt_in=False),
    "eusc-de-east-1": Region("euscdee1", EU, "Europe/Berlin", opt_in=True),
    "il-central-1": Region("ilc1", MIDDLE_EAST, "Asia/Jerusalem", opt_in=True),
    "me-central-1": Region("mec1", MIDDLE_EAST, "Asia/Dubai", opt_in=True),
    "me-south-1": Region("mes1", MIDDLE_EAST, "Asia/Bahrain", opt_in=True),
    "me-west-1": Region("mew1", MIDDLE_EAST, "Asia/Riyadh", opt_in=True),
    "mx-central-1": Region("mxc1", NORTH_AMERICA, "America/Mexico_City", opt_in=True),
    "sa-east-1": Region("sae1", SOUTH_AMERICA, "America/Sao_Paulo", opt_in=False),
    "sa-west-1": Region("saw1", SOUTH_AMERICA, "America/Santiago", opt_in=True),
    "us-east-1": Region("use1", US, "America/New_York", opt_in=False),
    "us-east-2": Region("use2", US, "America/New_York", opt_in=False),
    "us-gov-east-1": Region("usge1", US, "America/New_York", opt_in=True),
    "us-gov-west-1": Region("usgw1", US, "America/Los_Angeles", opt_in=True),
    "us-west-1": Region("usw1", US, "America/Los_Angeles", opt_in=False),
    "us-west-2": Region("usw2", US, "America/Los_Angeles", opt_in=False),
}
ALWAYS_ENABLED = [name for name, region in REGIONS.items() if not region.opt_in]
_REGION_BY_PREFIX = {region.zone_id_prefix: name for name, region in REGIONS.items()}


def region_of_zone(zone: str) -> str | None:
    """The region of a zone's name or id, for files that name no region."""
    if named := re.match(REGION_SHAPE, zone):
        return named.group()
    return _REGION_BY_PREFIX.get(zone.partition("-")[0])


PROVIDER = Provider(
    AWS,
    "AWS",
    has_reserved_rates=True,
    sells_blocks=True,
    interruption_basis=MONTHLY_RATE,
    meters_usage=True,
    forgives_first_hour=True,
    odds_of_doubling=0.88,  # published traces of V100s have 0.84 to 0.97
    places={name: Place(AWS, region.areas, region.time_zone) for name, region in REGIONS.items()},
    region_shape=REGION_SHAPE,
    default_regions=ALWAYS_ENABLED,
    # Other partitions, each of which needs an account of its own.
    restricted_shape=r"us-gov|(?:us|eu)-iso|eusc",
    known_types=AWS_TYPES,
    accelerator_shape=r"(p|g|gr|cg|trn|inf|dl)\d[^.]*\.",
)
