"""The form in which each cloud's module states its facts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from storage.domain.times import HOUR

MIB_PER_GIB = 1024

# The architectures of CPUs.
X86 = "x86"
ARM = "arm"

# A source that repeats prices does so daily, so a pool that is silent for this long has been withdrawn.
SILENCE_LIMIT = 48 * HOUR

# What a cloud's interruption figures count.
MONTHLY_RATE = "monthly_rate"
SHARE_OF_STOPS = "share_of_stops"

# The areas that a region can lie in, narrowest first.
AFRICA = ("africa",)
ASIA_PACIFIC = ("asia-pacific",)
CANADA = ("canada", "north-america")
EU = ("eu", "europe")
EUROPE = ("europe",)
MIDDLE_EAST = ("middle-east",)
NORTH_AMERICA = ("north-america",)
SOUTH_AMERICA = ("south-america",)
UK = ("uk", "europe")
US = ("us", "north-america")


class Place(NamedTuple):
    """Whose a region is, and where in the world it lies."""

    provider: str
    areas: tuple[str, ...]
    time_zone: str


class Hardware(NamedTuple):
    """The accelerators of one instance type. None is unknown."""

    accelerator: str | None = None
    accelerator_count: float | None = None
    accelerator_memory_mib: int | None = None  # of one whole device


class Spec(NamedTuple):
    """The hardware of one instance type, in the order of the SPECS frame. None is unknown."""

    vcpus: int | None = None
    memory_mib: int | None = None
    accelerator: str | None = None
    accelerator_count: float | None = None  # can be a fraction
    accelerator_memory_mib: int | None = None  # of one whole device, so a node has this times the count
    network_gbps: float | None = None
    efa: bool | None = None  # or another cloud's network for clusters, such as InfiniBand
    architecture: str | None = None
    accelerator_vendor: str | None = None


class Size(NamedTuple):
    """What sets one type apart from the others of its series."""

    accelerators: float
    vcpus: int
    memory_gib: float
    network_gbps: float | None = None
    efa: bool = False


@dataclass(frozen=True)
class Provider:
    """One cloud's traits. The defaults describe a provider that is known only from a file."""

    name: str
    title: str  # as a sentence names it

    # Prices
    max_age: int = SILENCE_LIMIT  # of a price that still counts as current
    is_polled: bool = False  # each collection is a look at its prices, and not a listing that goes on from the last
    is_stepwise: bool = False  # its prices are set anew now and then, and don't move in ramps
    on_demand_from_rate_card: bool = False  # its API gives no on-demand prices
    has_reserved_rates: bool = False
    sells_blocks: bool = False  # Capacity Blocks, of its types with accelerators
    interruption_basis: str | None = None
    meters_usage: bool = False  # it can tell an account's hours by zone, as Capacity Manager does
    forgives_first_hour: bool = False  # it doesn't bill a Linux instance that it interrupts within an hour
    # The odds of getting twice the nodes over those of getting the nodes: the median of published traces of H100s.
    odds_of_doubling: float = 0.58

    # Regions
    places: Mapping[str, Place] = field(default_factory=dict)
    region_shape: str = ""  # a regular expression that also fits regions which are newer than `places`
    default_regions: Sequence[str] = ()  # those that every account has, if accounts differ
    restricted_shape: str | None = None  # how the name begins of a region that ordinary accounts can't use

    # Instance types
    known_types: Mapping[str, Spec] = field(default_factory=dict)
    # A regular expression that claims a lower-case name for this cloud. A group named `family` is its family.
    type_shape: str | None = None
    type_prefix: str = ""  # what users may leave off the front of a name, in lower case
    accelerator_shape: str | None = None  # how the lower-case name of a type with accelerators begins


def places_of(provider: str, rows: Sequence[tuple[tuple[str, ...], str, str]]) -> dict[str, Place]:
    """Reads a table whose rows give areas, a time zone, and the names of the regions there."""
    return {region: Place(provider, areas, time_zone) for areas, time_zone, names in rows for region in names.split()}


def series(
    name: str, accelerator: str, memory_mib: int, sizes: Mapping[str, Size], architecture: str = X86
) -> dict[str, Spec]:
    """The types that share an accelerator with that much memory. Each key of `sizes` replaces `{}` in `name`."""
    return {
        name.format(key): Spec(
            vcpus=size.vcpus,
            memory_mib=round(size.memory_gib * MIB_PER_GIB),
            accelerator=accelerator,
            accelerator_count=size.accelerators,
            accelerator_memory_mib=memory_mib,
            network_gbps=size.network_gbps,
            efa=size.efa,
            architecture=architecture,
        )
        for key, size in sizes.items()
    }
