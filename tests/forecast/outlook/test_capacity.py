import numpy as np
import polars as pl
import pytest

from forecast.advice.job import Job
from forecast.advice.risks import better_evidenced
from forecast.offers.offer import Grade
from forecast.outlook.capacity import _quotas
from forecast.outlook.score_hours import best_hours
from storage.domain.frames import QUOTAS, SCORES
from storage.domain.times import DAY, HOUR
from tests.forecast.pools import forecast_pools, ranking_of
from tests.prices import P4D, T0


def ranked(prices, nodes=1, scores=None, bands=None, quotas=None):
    unknown = [None] * len(prices)
    low = pl.Series(bands or unknown, dtype=pl.Float64)
    pools = forecast_pools(*({0: price} for price in prices)).with_columns(
        placement_score=pl.Series(scores or unknown, dtype=pl.Int64),
        best_score=pl.lit(max(filter(None, scores or []), default=None), pl.Int64),
        interruption_low_ratio=low,
        interruption_high_ratio=low + 0.05,
        quota_vcpus=pl.Series(quotas or unknown, dtype=pl.Int64),
    )
    return ranking_of(pools, Job(nodes=nodes))


@pytest.mark.parametrize(
    ("evidence", "order"),
    [
        ({}, "012"),
        ({"scores": [2, None, 9]}, "210"),
        ({"scores": [7, 9, 8]}, "120"),
        ({"bands": [0.2, 0.05, 0]}, "210"),
        ({"bands": [0, 0, 0], "scores": [7, None, 9]}, "210"),
        ({"bands": [0, 0.2, None], "quotas": [95, 96, None]}, "210"),
    ],
)
def test_ties_go_to_the_better_evidence_and_unknown_is_not_low(evidence, order):
    assert "".join(str(each.offer.pool_id) for each in ranked([10, 10.005, 10], **evidence).estimates) == order


def test_only_a_quota_outranks_price_and_other_evidence_names_an_alternative():
    ranking = ranked([1, 2, 3, 4], nodes=2, bands=[0, None, 0.2, 0], quotas=[191, None, None, 192])

    assert [each.grade for each in capacities(ranking)[:3]] == [Grade.UNKNOWN, Grade.POOR, Grade.GOOD]
    assert ranking.estimates[-1].exceeds_quota
    assert better_evidenced(ranking).offer.place.region == "r3"
    assert better_evidenced(ranked([2, 3], bands=[None, 0.2])).offer.place.region == "r0"


def capacities(ranking):
    return [each.offer.pool.capacity for each in ranking.estimates]


@pytest.mark.parametrize("scores", [[1, 2, 3], [4, 5, 9]])
def test_scores_are_judged_against_the_best_of_the_type(scores):
    assert [each.low_score for each in capacities(ranked([1, 2, 3], scores=scores))] == [True, False, False]


def test_which_quota_a_type_is_under():
    names = ["p5en.48xlarge", P4D, "gr6.4xlarge", "inf2.xlarge", "i4i.large", "trn1.32xlarge"]
    limits = {"p": 1, "p5": 2, "g": 3, "inf": 4, "i": 5, "t": 6}
    quotas = pl.DataFrame([("aws", "r", name, 0, 0, vcpus) for name, vcpus in limits.items()], QUOTAS, orient="row")

    found = dict(_quotas(pl.DataFrame({"instance_type": names}), quotas).select("instance_type", "quota_vcpus").rows())

    assert list(map(found.get, names)) == [2, 1, 3, 4, 5, None]


def best_hour(days, size, trend=0.0):
    times = T0 + HOUR * np.arange(24 * days)
    cycle = size * np.cos(2 * np.pi * (times - 5 * HOUR) / DAY) + trend * (times - T0) / DAY
    values = (4 + cycle + np.random.default_rng(1).normal(0, 1, len(times))).round()
    scores = pl.DataFrame(dict(zip(SCORES, ("aws", "r0", "id", P4D, 1, times, values), strict=True))).cast(SCORES)
    pools = forecast_pools({0: 1}).with_columns(availability_zone_id=pl.lit("id"))
    return best_hours(pools, scores.sample(fraction=0.8, seed=1)).row(0, named=True)


def test_the_best_hour_for_capacity_needs_two_weeks_and_a_real_cycle():
    found = best_hour(15, 1.5)

    assert (found["capacity_reliable"], found["best_capacity_hour_utc"] in (4, 5, 6)) == (True, True)
    assert found["capacity_swing_points"] == pytest.approx(3, abs=0.6)
    assert best_hour(13, 1.5)["best_capacity_hour_utc"] is None
    assert best_hour(21, 0, trend=0.2)["capacity_reliable"] is False
