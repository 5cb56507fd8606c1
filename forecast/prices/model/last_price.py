"""The simplest model: the price stays where it is, with the range and the spikes that pools like it have had."""

from dataclasses import dataclass

import numpy as np

from forecast.prices.history.series import Floats
from forecast.prices.model.examples import Examples
from forecast.prices.model.output import AHEAD, QUANTILES
from forecast.prices.model.prediction import FEWEST_EXAMPLES, Prediction, rise_rates


@dataclass(frozen=True)
class LastPrice:
    """Each field has a row for pools at rest, and then one for moving pools."""

    changes: Floats  # quantiles for each of AHEAD, in units of pace
    chances: Floats

    @classmethod
    def fit(cls, examples: Examples) -> "LastPrice":
        """Counts what happened to each kind of pool."""
        blank = cls(np.zeros((2, len(AHEAD), len(QUANTILES))), np.tile(rise_rates(examples.peak), (2, 1)))
        return blank.adapted(examples)

    def adapted(self, examples: Examples) -> "LastPrice":
        """A copy that goes by these examples wherever they are enough."""
        changes, chances = self.changes.copy(), self.chances.copy()
        for kind, rows in enumerate((~examples.moving, examples.moving)):
            for n, outcomes in enumerate(examples.changes[rows].T / examples.pace[rows]):
                if len(seen := outcomes[np.isfinite(outcomes)]) >= FEWEST_EXAMPLES:
                    low, _, high = np.quantile(seen, QUANTILES)
                    changes[kind, n] = min(low, 0), 0, max(high, 0)
            if np.isfinite(examples.peak[rows]).sum() >= FEWEST_EXAMPLES:
                chances[kind] = rise_rates(examples.peak[rows])
        return LastPrice(changes, chances)

    def predict(self, examples: Examples) -> Prediction:
        """No change, with a range that is as wide as the pool is restless."""
        kinds = examples.moving.astype(int)
        return Prediction(self.changes[kinds] * examples.pace[:, None, None], self.chances[kinds])
