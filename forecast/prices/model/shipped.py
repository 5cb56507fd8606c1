"""The models that come with the package, trained on public price histories by scripts/pretrain.py.

There are several editions, each trained on the prices before some date, so that a forecast of the past can start from
one that has not seen what came next.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from forecast.prices.model import encoding
from forecast.prices.model.last_price import LastPrice
from forecast.prices.model.momentum import Momentum
from forecast.prices.model.regression import Regression

FILE = Path(__file__).with_name("shipped.msgpack")


@dataclass(frozen=True)
class Edition:
    """One set of trained models."""

    used_from: int  # it serves from this time until the next edition's
    learnt_until: int  # later than `used_from` only in the first, for which there are no earlier prices
    last_price: LastPrice
    regression: Regression
    network: Momentum


@cache
def _editions() -> list[Edition]:
    return encoding.decode(FILE.read_bytes(), list[Edition])


def edition_at(time: int) -> Edition:
    """The models for a store whose prices end at that time."""
    first, *later = _editions()
    return next((edition for edition in reversed(later) if edition.used_from <= time), first)
