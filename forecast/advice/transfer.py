"""The cost of bringing a job's data to where it runs."""

from typing import NamedTuple

from storage.domain.clouds import DEFAULT_PROVIDER

# Typical list prices, in USD per GB. They are always shown, and can be overridden.
BETWEEN_REGIONS = 0.02
TO_THE_INTERNET = 0.09


class Transfer(NamedTuple):
    """How much data a job needs, and where that data is now."""

    gb: float
    region: str
    provider: str = DEFAULT_PROVIDER
    usd_per_gb: float | None = None  # instead of the typical prices

    def usd_to(self, provider: str, region: str) -> float:
        """The cost of moving it there. Data leaves a cloud through the internet."""
        if (provider, region) == (self.provider, self.region):
            return 0.0
        if self.usd_per_gb is not None:
            return self.gb * self.usd_per_gb
        return self.gb * (BETWEEN_REGIONS if provider == self.provider else TO_THE_INTERNET)
