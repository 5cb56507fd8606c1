"""Daily and weekly cycles of availability, which count only where they hold on weeks that they were not fitted to.

Each hour's share of successful probes is set against its zone's level in the week around it, so that neither drift
nor a zone that comes and goes looks like a cycle. Outages last for hours or days and strike a region's zones together,
so the proof is counted in a region's days and weeks, and never in probes.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from forecast.availability.futures import Array
from storage.domain.evidence import SITE
from storage.domain.times import DAY_HOURS, HOUR, WEEK_HOURS

TYPE_IN_REGION = ["provider", "instance_type", "region"]
# For each hour since 1970 modulo WEEK_HOURS, `cycle` has an offset in log-odds, and `shares` what that makes of the
# zones' mean availability.
CYCLES = pl.Schema(
    dict.fromkeys(TYPE_IN_REGION, pl.String())
    | {"weeks": pl.Float64(), "daily_holds": pl.Boolean(), "weekly_holds": pl.Boolean()}
    | dict.fromkeys(["cycle", "shares"], pl.List(pl.Float64()))
)
FEWEST_WEEKS = 3
# Pulls each coefficient toward 0, which settles those that probes at a few fixed hours leave open.
_RIDGE = 2.0


class _Cycle(NamedTuple):
    hours: int
    harmonics: int
    fewest_tests: int  # unseen periods
    recent: int  # how many of the last periods show whether it is still there
    luck: float  # the p-value that its agreement with the unseen periods must beat

    def terms(self) -> Array:
        """Its sines and cosines, with a row for each hour of the week."""
        angles = 2 * np.pi * np.outer(np.arange(WEEK_HOURS), np.arange(1, self.harmonics + 1)) / self.hours
        return np.hstack([np.sin(angles), np.cos(angles)])


_DAILY = _Cycle(DAY_HOURS, harmonics=2, fewest_tests=10, recent=21, luck=0.01)
# Weeks are few, and one long outage shapes a whole week, so they need more proof.
_WEEKLY = _Cycle(WEEK_HOURS, harmonics=2, fewest_tests=4, recent=4, luck=0.003)


@dataclass(frozen=True)
class _Shares:
    """The probes of one type in one region, with an entry for each zone and hour."""

    hour: Array
    share: Array
    level: Array  # the zone's share in the week around that hour, which is neither 0 nor 1


def fit_cycles(probes: pl.DataFrame) -> pl.DataFrame:
    """CYCLES, for each type and region that has PROBES. `cycle` has the parts that held, and is null if none did."""
    rows = []
    for market, hourly in _hourly_shares(probes).group_by(TYPE_IN_REGION):
        rows.append(dict(zip(TYPE_IN_REGION, market, strict=True)) | _fit_market(hourly))
    return pl.DataFrame(rows, CYCLES).sort(TYPE_IN_REGION)


def _hourly_shares(probes: pl.DataFrame) -> pl.DataFrame:
    # More nodes are harder to get, so each size of request has its own level.
    series = [*SITE, "requested"]
    # A refused launch is left out: it shows when somebody tried, since the launches that succeeded are not probes.
    counted = probes.filter(pl.col("available").is_not_null(), pl.col("requested") > 0)
    hourly = counted.group_by(*series, hour=pl.col("time") // HOUR).agg(
        share=(pl.col("available") / pl.col("requested")).clip(0, 1).mean()
    )
    return hourly.sort(*series, "hour").with_columns(series=pl.struct(series).rle_id())


def _levels(hourly: pl.DataFrame) -> Array:
    """For each row, the mean share of its series in the week around it."""
    # One axis for all the series, so far apart on it that no week spans two.
    position = (hourly["series"].cast(pl.Int64) * 2**32 + hourly["hour"]).to_numpy()
    first = np.searchsorted(position, position - WEEK_HOURS // 2)
    last = np.searchsorted(position, position + WEEK_HOURS // 2)
    totals = np.concatenate([[0], hourly["share"].to_numpy().cumsum()])
    return np.asarray((totals[last] - totals[first]) / (last - first))


def _fit_market(hourly: pl.DataFrame) -> dict[str, Any]:
    weeks = (hourly["hour"] // DAY_HOURS).n_unique() * DAY_HOURS / WEEK_HOURS
    found: dict[str, Any] = {"weeks": weeks}
    if weeks < FEWEST_WEEKS:
        return found
    levels = _levels(hourly)
    # A zone that was always there, or never, says nothing about the hour.
    varying = hourly.with_columns(level=levels).filter(pl.col("level").is_between(1e-6, 1 - 1e-6))
    shares = _Shares(varying["hour"].to_numpy(), varying["share"].to_numpy(), varying["level"].to_numpy())
    held = [cycle for cycle in (_DAILY, _WEEKLY) if varying.height and _holds(shares, cycle)]
    found |= {"daily_holds": _DAILY in held, "weekly_holds": _WEEKLY in held}
    if held:
        offsets = _fit(shares, held)
        found |= {"cycle": offsets.tolist(), "shares": _mean_shares(levels, offsets).tolist()}
    return found


def _mean_shares(levels: Array, offsets: Array) -> Array:
    """The mean availability under each offset. It moves least in zones that are nearly always there, or never."""
    typical = np.quantile(levels, np.linspace(0.01, 0.99, 50))
    raised = np.outer(np.exp(offsets), typical)
    return np.asarray((raised / (raised + 1 - typical)).mean(axis=1))


def _holds(shares: _Shares, cycle: _Cycle) -> bool:
    """Whether the cycle agreed with unseen periods more steadily than luck would, and still does."""
    from scipy.special import stdtrit

    agreement = _agreement_by_period(shares, cycle)
    count = len(agreement)
    if count < cycle.fewest_tests or agreement[-cycle.recent :].sum() <= 0:
        return False
    least_t = stdtrit(count - 1, 1 - cycle.luck)
    return bool(agreement.mean() > least_t * agreement.std(ddof=1) / np.sqrt(count))


def _agreement_by_period(shares: _Shares, cycle: _Cycle) -> Array:
    """For each day or week that can tell, how well it correlates with the cycle of the weeks before it."""
    hours, position = np.unique(shares.hour, return_inverse=True)
    surprise: Array = np.bincount(position, shares.share - shares.level).astype(float)
    weight = np.bincount(position, shares.level * (1 - shares.level))
    terms = cycle.terms()[hours % WEEK_HOURS]
    # Counted back from the newest probe, so that the period which is cut short is the oldest.
    age = hours[-1] - hours
    week, period = age // WEEK_HOURS, age // cycle.hours

    # The first step of the GLM's fit has its shape, at a hundredth of the cost.
    predicted = np.zeros(len(hours))
    for unseen in np.unique(week)[:-1]:
        before = week > unseen
        information = (terms[before].T * weight[before]) @ terms[before] + _RIDGE * np.eye(terms.shape[1])
        predicted[week == unseen] = terms[week == unseen] @ np.linalg.solve(
            information, terms[before].T @ surprise[before]
        )

    def centred(values: Array) -> Array:
        means = np.bincount(period, values) / np.maximum(np.bincount(period), 1)
        return np.asarray(values - means[period])

    surprise, predicted = centred(surprise), centred(predicted)
    # Correlations, so that one wild day can neither make a cycle nor hide one.
    size = np.sqrt(np.bincount(period, surprise**2) * np.bincount(period, predicted**2))
    can_tell = size > 1e-9
    return np.asarray(np.bincount(period, surprise * predicted)[can_tell] / size[can_tell])[::-1]


def _fit(shares: _Shares, cycles: list[_Cycle]) -> Array:
    """The cycles' offsets in log-odds for each hour of the week, from a binomial GLM."""
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_linear_model import GLM

    terms = np.hstack([cycle.terms() for cycle in cycles])
    # The ridge, as a week of light, even chances. It also keeps the fit finite for a pool that runs like clockwork.
    even_weight = 8 * _RIDGE / WEEK_HOURS
    model = GLM(
        np.concatenate([shares.share, np.full(WEEK_HOURS, 0.5)]),
        np.vstack([terms[shares.hour % WEEK_HOURS], terms]),
        family=Binomial(),
        offset=np.concatenate([np.log(shares.level / (1 - shares.level)), np.zeros(WEEK_HOURS)]),
        var_weights=np.concatenate([np.ones(len(shares.hour)), np.full(WEEK_HOURS, even_weight)]),
    )
    return np.asarray(terms @ model.fit().params)
