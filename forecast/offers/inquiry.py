"""An inquiry: what a query wants offers for, and what each way to buy may consult to find them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import polars as pl

from forecast.offers.scope import Scope
from forecast.offers.selection import Selection, current_pools
from forecast.outlook.state import Outlook
from storage.domain.blocks import FindBlocks, Need
from storage.domain.clouds.provider import Spec
from storage.domain.errors import NoAnswer
from storage.domain.frames import RATE_CARD, RESERVED


class BlockInquiry(NamedTuple):
    """How to ask for Capacity Blocks, which unlike other offers are made for one job."""

    find: FindBlocks
    need_of: Callable[[str, Spec], Need | None]  # for a type; None if the job can't be sized for it


@dataclass(frozen=True)
class Inquiry:
    """The types and places that are asked about, at one moment."""

    outlook: Outlook
    scope: Scope
    now: int
    card: pl.DataFrame = field(default_factory=RATE_CARD.to_frame)
    reserved_rates: pl.DataFrame = field(default_factory=RESERVED.to_frame)  # only a plan can commit
    blocks: BlockInquiry | None = None
    data_region: str | None = None
    takes_any_list_price: bool = False  # even of a type whose spot prices are unknown, as a plan does

    @cached_property
    def current(self) -> Selection | NoAnswer:
        """The allowed spot pools that have a current price, or why there are none."""
        if not self.scope.asks_for_pools:
            return Selection(self.outlook.pools.clear(), [])
        try:
            return current_pools(self.outlook, self.scope, self.now)
        except NoAnswer as nothing:
            return nothing

    @property
    def pools(self) -> pl.DataFrame:
        """The current pools, of which there may be none."""
        return self.current.pools if isinstance(self.current, Selection) else self.outlook.pools.clear()

    @cached_property
    def closed_regions(self) -> set[str]:
        """The government and carrier regions that the user has given no sign of being able to use."""
        frames = self.outlook.pools, self.outlook.on_demand
        stored = {place for frame in frames for place in frame.select("provider", "region").unique().iter_rows()}
        return self.scope.limits.closed_regions(stored, self.outlook.regions)

    def allows_region(self, region: str) -> bool:
        """Whether the user can and may run there."""
        return self.scope.limits.allows_region(region) and region not in self.closed_regions
