"""One momentum model for all pools.

For each knot h, a median regression of log p(t + h) - log p(t) on the log changes of the last 6 to 336 hours.
Bands are quantiles of its residuals, scaled by each pool's recent movement.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.regression.quantile_regression import QuantReg

from forecast.paths import KNOTS, Band
from forecast.series import Flags, Floats

LAGS = np.array([6, 12, 24, 48, 96, 168, 336])
MEMORY = int(LAGS[-1])
TRAINING_HOURS = 60 * 24
SPIKE_RISE, SPIKE_HOURS = np.log(1.1), 72
_FEWEST_SAMPLES = 200
_MOST_SAMPLES = 10_000


def _inputs(logs: Floats, at: np.ndarray) -> tuple[Floats, Floats]:
    changes = logs[:, at, None] - logs[:, at[:, None] - LAGS]
    movement = np.abs(changes[..., :5]).mean(-1)
    return np.where((changes[..., :3] == 0).all(-1, keepdims=True), 0 * changes, changes), movement


@dataclass(frozen=True)
class Momentum:
    weights: Floats
    scaled_tails: Floats
    plain_tails: Floats
    spike_weights: Floats | None
    spike_rate: float

    def forecast(self, logs: Floats) -> tuple[Band, Floats, Flags]:
        inputs, movement = (part[:, 0] for part in _inputs(logs, np.array([logs.shape[1] - 1])))
        thin = np.isnan(inputs).any(1) | np.isnan(self.scaled_tails[1]).any()
        median = np.where(thin[:, None], 0, np.nan_to_num(inputs) @ self.weights.T)
        tails = (movement[:, None, None] + 0.001) * self.scaled_tails
        tails = np.where(thin[:, None, None] | np.isnan(tails), self.plain_tails, tails)
        risk = np.full(len(logs), self.spike_rate)
        if self.spike_weights is not None:
            odds = np.exp(np.column_stack([np.ones(len(logs)), np.tanh(10 * inputs)]) @ self.spike_weights)
            risk = np.where(thin, risk, odds / (1 + odds))
        return Band(median + np.minimum(tails[..., 0], 0), median, median + np.maximum(tails[..., 1], 0)), risk, thin


def fit(logs: Floats) -> Momentum:
    at = np.arange(logs.shape[1] - 1, MEMORY - 1, -6)
    inputs, movement = _inputs(logs, at)
    ahead = np.pad(logs, ((0, 0), (0, int(KNOTS[-1]))), constant_values=np.nan)
    weights = np.zeros((len(KNOTS), len(LAGS)))
    scaled, plain = np.full((len(KNOTS), 2), np.nan), np.full((len(KNOTS), 2), np.nan)
    for n, hours in enumerate(KNOTS):
        change = ahead[:, at + hours] - logs[:, at]
        if np.isfinite(change).sum() >= 4:
            plain[n] = np.nanquantile(change, [0.1, 0.9]) if n else 0
        elif n > 1:
            plain[n] = plain[n - 1] * hours / KNOTS[n - 1]
        usable = np.isfinite(change) & np.isfinite(inputs).all(-1)
        if usable.sum() < _FEWEST_SAMPLES:
            continue
        x, y = inputs[usable], change[usable]
        moving = np.flatnonzero(x.any(1))
        moving = moving[:: len(moving) // _MOST_SAMPLES + 1]
        if n and len(moving) >= _FEWEST_SAMPLES:
            with warnings.catch_warnings(action="ignore"):
                weights[n] = QuantReg(y[moving], x[moving]).fit(q=0.5, p_tol=1e-3, max_iter=100).params
        scaled[n] = np.quantile((y - x @ weights[n]) / (movement[usable] + 0.001), [0.1, 0.9])

    peak = np.max([ahead[:, at + hours] for hours in range(1, SPIKE_HOURS + 1)], axis=0) - logs[:, at]
    spiked, usable = peak >= SPIKE_RISE, np.isfinite(peak) & np.isfinite(inputs).all(-1)
    known = np.isfinite(peak).sum()
    rate = (spiked.sum() + 0.5) / (known + 1) if known >= 20 else np.nan
    spike_weights = None
    if spiked[usable].sum() >= 50:
        design = np.column_stack([np.ones(usable.sum()), np.tanh(10 * inputs[usable])])
        with warnings.catch_warnings(action="ignore"):
            spike_weights = GLM(spiked[usable], design, family=Binomial()).fit().params
    return Momentum(weights, scaled, plain, spike_weights, rate)
