"""Each fit checks itself: a copy that has not seen the last two weeks forecasts them."""

from typing import NamedTuple

import numpy as np

from forecast.model import momentum
from forecast.model.examples import AHEAD, Examples
from forecast.series import Floats

_UNSEEN_HOURS = 14 * 24
_FEWEST_EXAMPLES = 10
_SHARES = np.linspace(0, 1, 21)
_STRETCHES = np.geomspace(0.5, 4, 31)
_COVERAGE = 0.8
# The copy is one network, and up to two weeks out of date, so it errs more than the model does.
_FULL_TRUST_FROM = 0.7
_STRETCH_POWER = 0.6
# A smaller cut in the last price's error could be luck.
_CLEAR_WIN = 0.02


class Verdict(NamedTuple):
    """For each of AHEAD."""

    trust: Floats  # how much of the predicted change to keep: 0 is the last price
    stretch: Floats  # by how much to widen the band

    def apply(self, changes: Floats) -> Floats:
        median = changes[..., 1:2]
        return np.asarray(self.trust[:, None] * median + self.stretch[:, None] * (changes - median))


def check(examples: Examples) -> Verdict:
    """With too little history for a check, the model is not trusted."""
    unseen_hours = min(_UNSEEN_HOURS, int(examples.hours_ago.max()) // 3)
    earlier, unseen = examples.as_known(unseen_hours), examples[examples.moving & (examples.hours_ago <= unseen_hours)]
    verdict = Verdict(np.zeros(len(AHEAD)), np.ones(len(AHEAD)))
    if not momentum.can_learn(earlier):
        return verdict
    predicted = momentum.fit(earlier, seeds=[100]).predict(unseen).changes
    for n in range(len(AHEAD)):
        rows = np.isfinite(unseen.changes[:, n]) & np.isfinite(predicted[:, n, 1])
        # The farthest knots have few outcomes yet, all from the same days. They follow the one before.
        if rows.sum() < _FEWEST_EXAMPLES or AHEAD[n] > unseen_hours / 2:
            verdict.trust[n], verdict.stretch[n] = verdict.trust[n - 1], verdict.stretch[n - 1]
            continue
        low, median, high = predicted[rows, n].T
        real, down, up = unseen.changes[rows, n], -unseen.room_down[rows], unseen.room_up[rows]
        errors = np.abs(np.clip(_SHARES[:, None] * median, down, up) - real).sum(axis=1)
        win = 1 - errors.min() / errors[0] if errors[0] else 0
        verdict.trust[n] = min(1, _SHARES[errors.argmin()] / _FULL_TRUST_FROM) * min(1, win / _CLEAR_WIN)
        lows, highs = (verdict.trust[n] * median + _STRETCHES[:, None] * (end - median) for end in (low, high))
        covered = ((np.minimum(lows, up) <= real + 1e-9) & (real - 1e-9 <= np.maximum(highs, down))).mean(axis=1)
        # Prices often don't move at all, so coverage can jump. Of equally good stretches, the mildest.
        miss = np.abs(covered - _COVERAGE) + 0.01 * np.abs(np.log(_STRETCHES))
        verdict.stretch[n] = _STRETCHES[miss.argmin()] ** _STRETCH_POWER
    return verdict
