"""What to expect of a pool before anything has been seen of it.

`python -m scripts.fit_prior` fits the figures for GPUs. futures.py explains the terms.
"""

from functools import cache
from math import log2
from typing import NamedTuple


class Prior(NamedTuple):
    """How pools of some kind behave, for a job of one node."""

    share: float  # of the time for which a zone has capacity, on average
    spread: float  # the standard deviation of zones' usual levels
    wander: float  # that of one zone's level over time
    together: float  # the correlation of levels within a region
    across: float  # and between regions
    hours_between_losses: float
    rate_doubt: float  # the standard deviation of the log of that


TYPICAL_GPU = Prior(
    share=0.59, spread=0.99, wander=1.22, together=0.53, across=0.07, hours_between_losses=2.33, rate_doubt=0.32
)

# Of SpotLake's requests of 24 hours (Lee et al., IISWC 2022), 15% were interrupted in the Spot Advisor's best band and
# 41% in its worst. The shares are round figures: the only public trace of a CPU type had 64 to 94%.
_BEST_BAND = TYPICAL_GPU._replace(share=0.97, hours_between_losses=148, rate_doubt=1.0)
_WORST_BAND = _BEST_BAND._replace(share=0.85, hours_between_losses=45)
_WORST_BAND_BEGINS = 0.2

# The effect of more nodes differs widely, so each doubling beyond what was seen adds this to the doubt about a level.
DOUBT_PER_DOUBLING = 0.25


class Assumption(NamedTuple):
    """How the user expects pools to behave, for the job as it is."""

    available_ratio: float
    interrupt_every: int | None = None  # by default as often as is typical at that availability


@cache
def typical(has_accelerator: bool, band_begins: float | None) -> Prior:
    """The prior for a type in a region. `band_begins` is the low end of its interruption band, if it has one."""
    if has_accelerator:
        return TYPICAL_GPU
    badness = 0.5 if band_begins is None else min(band_begins / _WORST_BAND_BEGINS, 1)
    return Prior(*(best + badness * (worst - best) for best, worst in zip(_BEST_BAND, _WORST_BAND, strict=True)))


def for_nodes(share: float, nodes: int, doubling: float) -> float:
    """The share of time for which that many nodes can be had, from that for one."""
    with_capacity = share * doubling ** log2(nodes)
    return float(with_capacity / (with_capacity + 1 - share))
