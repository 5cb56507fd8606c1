"""Mixes the shipped models with the store's own, by how each forecast the last two weeks without having seen them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from forecast.prices.history.series import Flags, Floats
from forecast.prices.model.examples import Examples
from forecast.prices.model.last_price import LastPrice
from forecast.prices.model.momentum import Momentum
from forecast.prices.model.output import AHEAD, COVERAGE, MODEL_NAMES, QUANTILES, RISES, SPIKE_HOURS
from forecast.prices.model.prediction import FEWEST_EXAMPLES, HIGH, LOW, MEDIAN, Prediction, log_odds, logistic
from forecast.prices.model.shipped import Edition
from storage.domain.times import DAY_HOURS, WEEK_HOURS

_UNSEEN_HOURS = 14 * DAY_HOURS
_MOST_SCORED = 4000
# What the weights of MODEL_NAMES are expected to be before the trial, in a store with little or plenty to learn from.
_WITH_LITTLE, _WITH_PLENTY = np.array([0, 0.1, 0.6, 0.3]), np.array([0, 0.03, 0.07, 0.9])
# The same where the shipped models have done worse than the last price.
_IF_FOREIGN = np.array([0.3, 0, 0, 0.7])
_PRIOR_SPREAD = 0.2
# The weights that are tried lie these shares of the way from the expected ones to a single model.
_SHARES = np.linspace(0, 1, 11)
# The horizons on which the models are judged. Further ahead, outcomes overlap and count for less.
_JUDGED = np.flatnonzero(np.isin(AHEAD, (DAY_HOURS, 3 * DAY_HOURS, WEEK_HOURS)))
# Pools move together, so a trial says far less than its rows would suggest. A cut of 1% in the error a day ahead
# makes weights this much likelier, in log odds.
_ODDS_PER_PERCENT = 0.3
# A smaller cut in the last price's error could be luck.
_CLEAR_WIN = 0.02
_DOUBT_WITHOUT_A_WIN = 0.7
_STRETCHES = np.geomspace(0.5, 4, 31)
# A trial is up to two weeks out of date, so it errs more than the model does.
_STRETCH_POWER = 0.6
# How much the band counts in the chances, and the furthest that its log odds go.
_BANDS_SHARE, _SUREST_ODDS = 0.3, 7


@dataclass(frozen=True)
class Weights:
    """How far to follow each of MODEL_NAMES. Each set adds up to 1."""

    of_medians: Floats
    of_bands: Floats
    of_chances: Floats
    stretch: Floats  # for each of AHEAD, by how much to widen the band

    def apply(self, predictions: list[Prediction]) -> Prediction:
        """The mix of the models' predictions."""
        changes = np.array([prediction.changes for prediction in predictions])
        medians = changes[..., MEDIAN : MEDIAN + 1]
        band = np.tensordot(self.of_bands, changes - medians, 1) * self.stretch[:, None]
        # In log odds. Most chances are tiny, so in a plain mean the roughest model's large ones would set the order.
        odds = np.tensordot(self.of_chances, log_odds(np.array([one.chances for one in predictions])), 1)
        return Prediction(np.tensordot(self.of_medians, medians, 1) + band, logistic(odds))


@dataclass(frozen=True)
class Mix:
    """The models, and their weights."""

    shipped: Edition
    last_price: LastPrice
    network: Momentum  # the shipped one, after it has also learnt from the store
    weights: Weights
    is_foreign: bool = False  # the market has other rules than the shipped models know

    @classmethod
    def of(cls, shipped: Edition) -> Self:
        """The shipped models as they are, for a store that has nothing to teach them."""
        weights = Weights(_WITH_LITTLE, _WITH_LITTLE, _WITH_LITTLE, np.ones(len(AHEAD)))
        return cls(shipped, shipped.last_price, shipped.network, weights)

    @classmethod
    def fit(cls, examples: Examples, shipped: Edition) -> Self:
        """Adapts the shipped models to the examples, and weighs them by a trial without the last weeks."""
        hours = min(_UNSEEN_HOURS, int(examples.hours_ago.max(initial=0)) // 3)
        earlier, untrained = examples.as_known(hours), cls.of(shipped)
        if np.isfinite(earlier.changes[earlier.moving, _JUDGED[0]]).sum() < FEWEST_EXAMPLES:
            return untrained
        is_foreign = _is_foreign(examples, shipped.network)
        last_price, network = shipped.last_price, shipped.network
        on_trial = last_price.adapted(earlier), network.adapted(earlier, is_foreign, is_trial=True)
        unseen = _some_of(examples, examples.moving & (examples.hours_ago <= hours))
        trials = cls(shipped, *on_trial, untrained.weights).predict_each(unseen)
        weights = weigh(trials, unseen, hours, _IF_FOREIGN if is_foreign else expected_weights(examples.plenty()))
        return cls(shipped, last_price.adapted(examples), network.adapted(examples, is_foreign), weights, is_foreign)

    def predict_each(self, examples: Examples) -> list[Prediction]:
        """The prediction of each of MODEL_NAMES."""
        stays = self.last_price.predict(examples)
        regression = self.shipped.regression.predict(examples, at_rest=self.shipped.last_price)
        return [stays, regression, self.shipped.network.predict(examples), self.network.predict(examples)]

    def predict(self, examples: Examples) -> Prediction:
        """The mix of them."""
        mixed = self.weights.apply(self.predict_each(examples))
        return mixed if self.is_foreign else _with_chances_of_the_band(mixed)


def _with_chances_of_the_band(prediction: Prediction) -> Prediction:
    """Moves the chances toward what the band says. Every move teaches the band, and only the rare rises the chances.

    This holds for ramps, which are still up at the end of SPIKE_HOURS, and not for short bursts.
    """
    _, median, high = prediction.changes[:, AHEAD == SPIKE_HOURS].transpose(2, 0, 1)
    # The scale of the logistic distribution that has this median and top.
    scale = np.maximum(high - median, 1e-4) / log_odds(QUANTILES[HIGH])
    of_band = np.clip((median - RISES) / scale, -_SUREST_ODDS, _SUREST_ODDS)
    odds = (1 - _BANDS_SHARE) * log_odds(prediction.chances) + _BANDS_SHARE * of_band
    return Prediction(prediction.changes, logistic(odds))


def _some_of(examples: Examples, rows: Flags) -> Examples:
    """A draw of about _MOST_SCORED of the rows, or all of fewer."""
    return examples[rows & (np.random.default_rng(0).random(len(examples)) * rows.sum() < _MOST_SCORED)]


def _is_foreign(examples: Examples, network: Momentum) -> bool:
    """Whether the market has other rules than the shipped network knows, which then errs more than the last price."""
    day = _JUDGED[0]
    moved = _some_of(examples, examples.moving & np.isfinite(examples.changes[:, day]))
    real, said = moved.changes[:, day], network.predict(moved).changes[:, day, MEDIAN]
    return bool(np.abs(np.clip(said, -moved.room_down, moved.room_up) - real).sum() > np.abs(real).sum())


def expected_weights(plenty: float) -> Floats:
    """The weights before any trial. The more a store has to learn from, the more goes to its own network."""
    return np.asarray((1 - plenty) * _WITH_LITTLE + plenty * _WITH_PLENTY)


def weigh(trials: list[Prediction], unseen: Examples, hours: int, expected: Floats) -> Weights:
    """The weights, given each model's prediction of examples from the last `hours`."""
    # The farthest horizons have few outcomes yet, all from the same days.
    is_known = (np.isfinite(unseen.changes).sum(axis=0) >= FEWEST_EXAMPLES) & (hours / 2 >= AHEAD)
    changes = np.array([trial.changes for trial in trials])
    horizons = {n: _Horizon(changes, unseen, n) for n in np.flatnonzero(is_known)}
    judged = {n: horizon for n, horizon in horizons.items() if n in _JUDGED}

    def evidence(losses: dict[np.intp, Floats]) -> Floats | int:
        return sum(_ODDS_PER_PERCENT * DAY_HOURS / AHEAD[n] * _in_percent(loss) for n, loss in losses.items())

    for_medians = _tempered(expected, list(judged.values()))
    tried = _around(for_medians)
    of_medians = _likeliest(tried, for_medians, evidence({n: one.errors(tried) for n, one in judged.items()}))
    tried = _around(expected)
    band_losses = {n: one.band_losses(of_medians, tried) for n, one in judged.items()}
    of_bands = _likeliest(tried, expected, evidence(band_losses))

    stretch = np.ones(len(AHEAD))
    for n, horizon in horizons.items():
        stretch[n:] = horizon.best_stretch(of_medians, of_bands) ** _STRETCH_POWER
    # Spikes come in clusters, so weights that suit those of two weeks do worse on the next ones.
    return Weights(of_medians, of_bands, expected, stretch)


class _Horizon:
    """At one horizon, each model's quantiles beside the log changes that came."""

    def __init__(self, changes: Floats, unseen: Examples, n: np.intp) -> None:
        rows = np.isfinite(unseen.changes[:, n])
        self.real, self.floor, self.cap = unseen.changes[rows, n], -unseen.room_down[rows], unseen.room_up[rows]
        low, self.medians, high = changes[:, rows, n].transpose(2, 0, 1)
        self.below, self.above = low - self.medians, high - self.medians

    def _loss(self, quantile: int, forecasts: Floats) -> Floats:
        misses = self.real - np.clip(forecasts, self.floor, self.cap)
        return np.asarray(QUANTILES[quantile] * misses.sum(axis=1) - np.minimum(misses, 0).sum(axis=1))

    def errors(self, tried: Floats) -> Floats:
        """For each row of weights, the pinball loss of the median."""
        return self._loss(MEDIAN, tried @ self.medians)

    def band_losses(self, of_medians: Floats, tried: Floats) -> Floats:
        """For each row of weights, the pinball loss of the band around that median."""
        centre = of_medians @ self.medians
        return self._loss(LOW, centre + tried @ self.below) + self._loss(HIGH, centre + tried @ self.above)

    def best_stretch(self, of_medians: Floats, of_bands: Floats) -> float:
        """The stretch of the band whose coverage came closest to what it should be."""
        centre = of_medians @ self.medians
        lows = np.minimum(centre + _STRETCHES[:, None] * (of_bands @ self.below), self.cap)
        highs = np.maximum(centre + _STRETCHES[:, None] * (of_bands @ self.above), self.floor)
        covered = ((lows <= self.real + 1e-9) & (self.real - 1e-9 <= highs)).mean(axis=1)
        # Prices often don't move at all, so coverage can jump. Of equally good stretches, the mildest wins.
        miss = np.abs(covered - COVERAGE) + 0.01 * np.abs(np.log(_STRETCHES))
        return float(_STRETCHES[miss.argmin()])


def _around(expected: Floats) -> Floats:
    """The weights to try, a row each. The last price alone ends the first len(_SHARES) rows."""
    alone = np.eye(len(MODEL_NAMES))
    return np.array([expected + share * (one - expected) for one in alone for share in _SHARES])


def _tempered(expected: Floats, judged: list[_Horizon]) -> Floats:
    """Where no mix clearly beat the last price, the market may have no ramps, and less is expected of the others."""
    if not judged:
        return expected
    tried, last_price = _around(expected), len(_SHARES) - 1
    errors = judged[0].errors(tried)
    win = 1 - errors.min() / errors[last_price] if errors[last_price] else _CLEAR_WIN
    return np.asarray(expected + _DOUBT_WITHOUT_A_WIN * max(0, 1 - win / _CLEAR_WIN) * (tried[last_price] - expected))


def _in_percent(losses: Floats) -> Floats:
    return np.asarray(100 * np.log(losses + 1e-12))


def _likeliest(tried: Floats, expected: Floats, evidence_against: Floats | int) -> Floats:
    """The weights that best combine a small loss with staying near what was expected."""
    surprise = np.square((tried - expected) / _PRIOR_SPREAD).sum(axis=1) / 2
    return np.asarray(tried[np.argmin(evidence_against + surprise)])
