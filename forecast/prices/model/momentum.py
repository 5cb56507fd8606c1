"""The pooled momentum model: one network for all pools, which gives every quantile and spike chance at once.

For a pool with pace s, the q-quantile of its log change in h hours is s * size[h] * output[h, q], trained by the
pinball loss. The chance of each rise in RISES is the logistic of a further output, trained by log loss.
"""

from dataclasses import dataclass, replace

import numpy as np

from forecast.prices.history.series import Floats, Ints
from forecast.prices.model.examples import Examples
from forecast.prices.model.network import Gradient, Matrix, Network, Schedule, train, untrained
from forecast.prices.model.output import AHEAD, QUANTILES, RISES
from forecast.prices.model.prediction import Prediction, log_odds, logistic, recency, rise_rates

# Each network makes a step for this many of a store's examples of moving pools, which is about one pass over them.
_EXAMPLES_PER_STEP = 200
_FEWEST_STEPS, _FEWEST_STEPS_IF_FOREIGN, _MOST_STEPS = 40, 300, 700
_RESTING_SHARE = 0.3  # pools at rest teach little, so they are drawn less often
_RISE_WEIGHT = 3.0
_OUTPUTS = len(AHEAD) * len(QUANTILES)


@dataclass(frozen=True)
class Momentum:
    """A trained model."""

    networks: list[Network]
    centre: Matrix  # this and `spread` standardise the inputs
    spread: Matrix
    size: Floats  # for each of AHEAD, the typical change in units of pace

    @classmethod
    def fit(cls, examples: Examples, schedule: Schedule, count: int) -> "Momentum":
        """Trains that many networks from nothing. Their mean is steadier than any one of them."""
        moving, size = examples[examples.moving], examples.typical_changes()
        usual_quantiles = np.nanquantile(moving.changes / moving.pace[:, None] / size, QUANTILES, axis=0).T
        usual_outputs = np.append(usual_quantiles, log_odds(rise_rates(examples.peak)))
        centre, spread = moving.inputs.mean(axis=0, dtype=float), moving.inputs.std(axis=0, dtype=float) + 0.05
        random = np.random.default_rng(1)
        networks = [untrained(len(centre), usual_outputs, random) for _ in range(count)]
        return cls(networks, centre.astype(np.float32), spread.astype(np.float32), size).trained(examples, schedule)

    def adapted(self, examples: Examples, is_foreign: bool, is_trial: bool = False) -> "Momentum":
        """A copy that has also learnt from a store's examples. A trial is only scored, so it keeps one network.

        In a foreign market, whose rules are not those that the networks know, they must also forget.
        """
        steps, plenty = min(int(examples.moving.sum()) // _EXAMPLES_PER_STEP, _MOST_STEPS), examples.plenty()
        # Few examples are soon learnt by heart, so they get more noise.
        noise = 0.7 - 0.5 * plenty
        if is_foreign:
            schedule = Schedule(max(steps, _FEWEST_STEPS_IF_FOREIGN), noise, learning_rate=0.012, weight_decay=1.5)
        else:
            schedule = Schedule(max(steps, _FEWEST_STEPS), noise, 0.004 + 0.002 * plenty, weight_decay=0.2)
        return replace(self, networks=self.networks[: 1 if is_trial else None]).trained(examples, schedule)

    def trained(self, examples: Examples, schedule: Schedule) -> "Momentum":
        """A copy whose networks have gone on to learn from the examples."""
        unit = examples.pace[:, None] * self.size
        targets = (np.nan_to_num(examples.changes) / unit).astype(np.float32)
        # Errors count in log price, so a row matters as much as its pace. Drawing rows that way wastes no steps.
        share_drawn = np.where(examples.moving, 1, _RESTING_SHARE)
        row_weights = examples.pace * share_drawn * recency(examples)
        gradient = _loss_gradient(examples, targets, unit, share_drawn, row_weights)
        inputs, random = _standardise(examples.inputs, self.centre, self.spread), np.random.default_rng(0)
        networks = [train(start, inputs, row_weights, gradient, schedule, random) for start in self.networks]
        return replace(self, networks=networks)

    def predict(self, examples: Examples) -> Prediction:
        """The mean of the networks' outputs, with quantiles in order and larger rises never the likelier."""
        inputs = _standardise(examples.inputs, self.centre, self.spread)
        outputs = np.mean([network(inputs) for network in self.networks], axis=0, dtype=float)
        changes = outputs[:, :_OUTPUTS].reshape(-1, len(AHEAD), len(QUANTILES))
        changes = np.sort(changes, axis=-1) * (examples.pace[:, None] * self.size)[..., None]
        # A pool at rest keeps its price as the median.
        changes[~examples.moving, :, 1] = 0
        return Prediction(changes, np.minimum.accumulate(logistic(outputs[:, _OUTPUTS:]), axis=1))


def _standardise(inputs: Matrix, centre: Matrix, spread: Matrix) -> Matrix:
    scaled = inputs - centre
    scaled /= spread
    return np.asarray(np.clip(scaled, -5, 5, out=scaled))


def _loss_gradient(
    examples: Examples, targets: Matrix, unit: Floats, share_drawn: Floats, row_weights: Floats
) -> Gradient:
    """Of the pinball loss for the quantiles and the log loss for the rises. `targets` are the changes in `unit`s."""
    # These make up for the rows that are drawn less often, and are 0 where the outcome is unknown.
    change_weights = np.isfinite(examples.changes) * _with_mean_one(1 / share_drawn, row_weights)[:, None]
    peak_weights = np.isfinite(examples.peak) * _with_mean_one(1 / (share_drawn * examples.pace), row_weights)
    rise_weights = (peak_weights * _RISE_WEIGHT).astype(np.float32)[:, None]
    rose = examples.peak[:, None] >= RISES

    # Forecasts are cut at the floor and cap, so going further is no error where the price ended there.
    floors = (-examples.room_down[:, None] / unit).astype(np.float32)
    caps = (examples.room_up[:, None] / unit).astype(np.float32)
    floors = np.where(targets <= floors + 1e-3, floors, -np.inf)
    caps = np.where(targets >= caps - 1e-3, caps, np.inf)

    # One table, and one flat row of quantiles, because NumPy is slow with many small axes.
    table = np.concatenate([targets, change_weights, floors, caps], axis=1, dtype=np.float32)
    levels = np.tile(QUANTILES, len(AHEAD))

    def gradient(outputs: Matrix, rows: Ints) -> Matrix:
        of_rows = table.take(rows, axis=0).repeat(len(QUANTILES), axis=1).reshape(len(rows), 4, _OUTPUTS)
        target, weight, floor, cap = np.ascontiguousarray(of_rows.transpose(1, 0, 2))
        quantiles = outputs[:, :_OUTPUTS].copy()
        chances = logistic(outputs[:, _OUTPUTS:])
        result = np.empty_like(outputs)
        result[:, :_OUTPUTS] = ((quantiles > target) - levels) * weight * ((quantiles >= floor) & (quantiles <= cap))
        result[:, _OUTPUTS:] = (chances - rose.take(rows, axis=0)) * rise_weights.take(rows, axis=0)
        return result

    return gradient


def _with_mean_one(weights: Floats, row_weights: Floats) -> Floats:
    """Scaled so that their mean over the rows drawn is 1."""
    return np.asarray(weights / np.average(weights, weights=row_weights))
