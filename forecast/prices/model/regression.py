"""The statsmodels model: pooled quantile regressions for the change in price, and binomial GLMs for rises.

Both are linear in a few terms, of momentum and of the time of day, so they carry over to a market that the
networks have not seen. They are fitted only for the shipped file, since statsmodels takes a second to load.
"""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np

from forecast.prices.history.series import Floats, Ints
from forecast.prices.model.examples import Examples
from forecast.prices.model.last_price import LastPrice
from forecast.prices.model.output import AHEAD, QUANTILES, RISES, SPIKE
from forecast.prices.model.prediction import Prediction, log_odds, logistic, recency, rise_rates

# These horizons are fitted. The others lie between them, or scale the nearest by how far prices move in that time.
_FITTED_HOURS = (12, 24, 72, 168)
_MOST_EXAMPLES = 40_000
# The forecasts have settled by then, although the last digits of the coefficients have not.
_ITERATIONS = 50
# Made-up examples, worth this many real ones, pull each of the GLM's coefficients toward no effect.
_PRIOR_EXAMPLES = 8.0
_AT_A_LIMIT = 1e-4


@dataclass(frozen=True)
class Regression:
    """Coefficients of `Examples.terms`, for moving pools."""

    of_changes: Floats  # term, AHEAD, QUANTILES; in units of pace
    of_chances: Floats  # term, RISES; in log odds

    @classmethod
    def fit(cls, examples: Examples) -> Self:
        """Fits on a draw of the moving pools' examples."""
        moving = np.flatnonzero(examples.moving)
        # statsmodels warns of what is expected here: stopping early, and terms that never vary.
        with warnings.catch_warnings(record=True), np.errstate(all="ignore"):
            return cls(_fit_changes(examples, moving), _fit_chances(examples, moving))

    def predict(self, examples: Examples, at_rest: LastPrice) -> Prediction:
        """The fitted lines, with quantiles in order. A pool at rest has no momentum, so `at_rest` forecasts it."""
        changes, chances = at_rest.predict(examples)
        moving = examples.moving
        terms = examples.terms[moving].astype(float)
        in_paces = np.sort(np.tensordot(terms, self.of_changes, 1), axis=-1)
        changes[moving] = in_paces * examples.pace[moving, None, None]
        chances[moving] = np.minimum.accumulate(logistic(terms @ self.of_chances), axis=1)
        return Prediction(changes, chances)


def _draw(rows: Ints, weights: Floats) -> Ints:
    """Up to _MOST_EXAMPLES of the rows, spread evenly over their weights. A heavy row can come more than once."""
    running = np.cumsum(weights[rows])
    count = min(len(rows), _MOST_EXAMPLES)
    return np.asarray(rows[np.searchsorted(running, (np.arange(count) + 0.5) / count * running[-1])])


def _fit_changes(examples: Examples, moving: Ints) -> Floats:
    from statsmodels.regression.quantile_regression import QuantReg

    # Errors count in log price, so a row matters as much as its pace.
    weights = examples.pace * recency(examples)
    fitted = {}
    for n in np.flatnonzero(np.isin(AHEAD, _FITTED_HOURS)):
        change = examples.changes[moving, n]
        # A price that ended at its floor or cap doesn't show how far it would have gone.
        is_free = (change > _AT_A_LIMIT - examples.room_down[moving]) & (
            change < examples.room_up[moving] - _AT_A_LIMIT
        )
        rows = _draw(moving[is_free], weights)
        model = QuantReg(examples.changes[rows, n] / examples.pace[rows], examples.terms[rows].astype(float))
        fitted[n] = np.column_stack([model.fit(float(q), max_iter=_ITERATIONS).params for q in QUANTILES])

    places, size = list(fitted), examples.typical_changes()
    shares = np.array([np.interp(AHEAD, AHEAD[places], one_place) for one_place in np.eye(len(places))])
    return np.asarray(np.einsum("ptq,ph->thq", list(fitted.values()), shares * size / size[places, None]))


def _fit_chances(examples: Examples, moving: Ints) -> Floats:
    """One GLM for each rise up to a spike. Larger ones are too rare, and keep their usual odds against a spike."""
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_linear_model import GLM

    term_count = examples.terms.shape[1]
    usual_odds = log_odds(rise_rates(examples.peak[moving]))
    known = moving[np.isfinite(examples.peak[moving])]
    rows = _draw(known, recency(examples))
    terms = np.vstack([examples.terms[rows], np.eye(term_count)])
    weights = np.append(np.ones(len(rows)), np.full(term_count, _PRIOR_EXAMPLES))

    coefficients = np.zeros((term_count, len(RISES)))
    for n in range(SPIKE + 1):
        rose = np.append(examples.peak[rows] >= RISES[n], np.full(term_count, 0.5))
        offset = np.append(np.full(len(rows), usual_odds[n]), np.zeros(term_count))
        model = GLM(rose, terms, Binomial(), offset=offset, var_weights=weights)
        coefficients[:, n:] = model.fit(maxiter=_ITERATIONS, tol=0.01).params[:, None]
    coefficients[0] += usual_odds  # the first term is 1
    return coefficients
