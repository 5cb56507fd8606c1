"""Where a user is willing to run."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from storage.domain.clouds import traits
from storage.domain.clouds.aws import region_of_zone
from storage.domain.codes import Code
from storage.domain.errors import Notice, some_of
from storage.domain.regions import areas_of, is_restricted


def is_glob(pattern: str) -> bool:
    """Whether a pattern has wildcards."""
    return any(mark in pattern for mark in "*?[")


def _any_match(names: Iterable[str | None], patterns: Iterable[str]) -> bool:
    return any(name and fnmatchcase(name, pattern) for name in names for pattern in patterns)


@dataclass(frozen=True)
class Limit:
    """One layer of limits, from the flags or from the config file. An empty field allows everything."""

    regions: tuple[str, ...] = ()
    excluded_regions: tuple[str, ...] = ()
    zones: tuple[str, ...] = ()
    areas: tuple[str, ...] = ()
    origin: str = "the options"

    def __str__(self) -> str:
        parts = {
            "region": self.regions,
            "exclude region": self.excluded_regions,
            "zone": self.zones,
            "area": self.areas,
        }
        words = [f"{name} {' or '.join(values)}" for name, values in parts.items() if values]
        return f"{self.origin} ({', '.join(words)})" if words else ""

    def allows_region(self, region: str) -> bool:
        """Whether this layer allows the region, whatever it says of zones."""
        if self.regions and not _any_match([region], self.regions):
            return False
        if self.areas and not any(area in self.areas for area in areas_of(region)):
            return False
        return not _any_match([region], self.excluded_regions)


@dataclass(frozen=True)
class Limits:
    """A place must pass every layer, so flags can narrow the config file's limits and never widen them."""

    layers: tuple[Limit, ...] = ()
    local_zones: bool = False  # allows Local and Wavelength Zones, which are called edge zones here
    restricted_regions: bool = False  # allows government and carrier regions without their being named

    def __str__(self) -> str:
        return " and ".join(filter(None, map(str, self.layers))) or "default"

    def allows_region(self, region: str) -> bool:
        """Whether every layer allows the region."""
        return all(layer.allows_region(region) for layer in self.layers)

    def allows_zone(self, region: str, name: str | None, zone_id: str | None, is_edge: bool) -> bool:
        """Whether every layer allows a zone, by its name or its id."""
        # A Local Zone can lie in another country than its region: Frankfurt's include Istanbul.
        if is_edge and (not self.local_zones or any(layer.areas for layer in self.layers)):
            return False
        if not self.allows_region(region):
            return False
        return all(_any_match([name, zone_id], layer.zones) for layer in self.layers if layer.zones)

    def may_have_zone(self, region: str) -> bool:
        """Whether any zone of the region could pass the limits on zones."""

        def could_lie_there(zone: str) -> bool:
            home = region_of_zone(zone)
            return home is None or (region.startswith(home) if is_glob(zone) else region == home)

        return all(any(map(could_lie_there, layer.zones)) for layer in self.layers if layer.zones)

    def unplaced_regions(self, regions: Iterable[str]) -> list[Notice]:
        """A warning for those of the regions that a limit on areas leaves out only because their area is unknown."""
        anywhere = Limits(tuple(replace(layer, areas=()) for layer in self.layers))
        unplaced = [
            region
            for region in regions
            if region and not areas_of(region) and anywhere.allows_region(region) and not self.allows_region(region)
        ]
        if not unplaced:
            return []
        message = f"Left out {some_of(unplaced)}, whose area is unknown. To include one, name regions and no area."
        return [Notice(Code.UNKNOWN_AREA, message)]

    def closed_regions(self, stored: Collection[tuple[str, str]], enabled: Collection[str]) -> set[str]:
        """The restricted regions that the user has given no sign of being able to use.

        `stored` pairs a provider with a region, and `enabled` has the regions of the user's account.
        """
        if self.restricted_regions:
            return set()
        has_ordinary = {provider for provider, region in stored if not is_restricted(provider, region)}
        closed = set()
        for provider, region in stored:
            if not is_restricted(provider, region) or region in enabled or self._names(provider, region):
                continue
            # Where prices come through an account, a store with no ordinary region is of an account in this one.
            if provider in has_ordinary or not traits(provider).default_regions:
                closed.add(region)
        return closed

    def _names(self, provider: str, region: str) -> bool:
        """Whether a restricted region was asked for: by usgov* or one of its zones, say, but not by us*."""
        if any(layer.zones and not any(map(is_glob, layer.zones)) for layer in self.layers):
            return True  # no zone passes but those that were named
        patterns = [pattern for layer in self.layers for pattern in layer.regions if is_restricted(provider, pattern)]
        return _any_match([region], patterns)

    @property
    def named_regions(self) -> set[str]:
        """The allowed regions that were spelt out in full."""
        named = {region for layer in self.layers for region in layer.regions if not is_glob(region)}
        return set(filter(self.allows_region, named))

    @property
    def only_region(self) -> str | None:
        """The one region that the limits leave, where they spell out regions or zones."""
        for layer in self.layers:
            for named in (layer.regions, [region_of_zone(zone) or "*" for zone in layer.zones]):
                left = {region for region in named if self.allows_region(region) and self.may_have_zone(region)}
                if len(left) == 1 and not any(map(is_glob, named)):
                    return left.pop()
        return None

    @property
    def names_every_region(self) -> bool:
        """Whether no region but the `named_regions` can be allowed."""
        return any(layer.regions and not any(map(is_glob, layer.regions)) for layer in self.layers)
