"""What evidence does to an answer: it may only move it the right way, and one probe only a little."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from forecast.advice.job import Job, Risk
from forecast.availability.prior import Assumption
from storage.domain.evidence import PROBES
from storage.domain.times import DAY, HOUR
from tests.forecast.evidence import probes_of
from tests.forecast.pools import forecast_pools, ranking_of
from tests.prices import T0

ZONES = {"z0": "r0", "z1": "r0", "z2": "r1"}
POOLS = forecast_pools({0: 10}, {0: 10.5}, {0: 10}, on_demand=[50] * 3).with_columns(
    region=pl.Series(list(ZONES.values())), availability_zone_id=pl.Series(list(ZONES))
)
# Futures are drawn, so figures that should be equal can differ by this share.
NOISE = 0.005


def probed(zone, times, available, requested=1):
    return probes_of(times, available, region=ZONES[zone], availability_zone_id=zone, requested=requested)


def by_region(job, *probes):
    """Each region's estimate, and its place in the order in dollars."""
    ranking = ranking_of(POOLS, job, probes=pl.concat([PROBES.to_frame(), *probes]))
    pools = {each.offer.place.region: each for each in reversed(ranking.pools)}
    return pools, {region: ranking.order.merit(each).usd / job.nodes for region, each in pools.items()}


def random_case(seed):
    random = np.random.default_rng(seed)
    hours = int(random.choice([2, 8, 24]))
    deadline = T0 + round(hours * random.uniform(1.2, 3) * HOUR) if seed % 2 else None
    assumed = Assumption(random.uniform(0.1, 0.9), 2 * HOUR) if seed % 3 == 0 else None
    job = Job(hours * HOUR, int(random.choice([1, 4])), within=0, deadline=deadline, risk=Risk(assumed=assumed))
    probes = []
    for zone in ZONES:
        count, requested = int(random.choice([0, 1, 30, 500])), int(random.choice([1, 4, 16]))
        times = T0 - HOUR * np.arange(count) * random.choice([1, 7])
        probes.append(probed(zone, times, requested * (random.random(count) < random.random()), requested))
    return random, job.starting_at(T0, deadline), probes


@pytest.mark.parametrize("seed", range(12))
def test_one_more_probe_moves_an_answer_a_little_and_the_right_way(seed):
    random, job, probes = random_case(seed)
    zone, time, requested = random.choice(list(ZONES)), T0 - random.choice([0, HOUR, 9 * DAY]), job.nodes

    before, after_refusal, after_success = (
        by_region(job, *probes, *more)
        for more in ([], [probed(zone, [time], [None], requested)], [probed(zone, [time], [requested], requested)])
    )

    for region, pool in before[0].items():
        assert after_refusal[1][region] >= before[1][region] * (1 - NOISE)
        assert after_success[1][region] <= before[1][region] * (1 + NOISE)
        assert (
            after_refusal[0][region].available_ratio <= pool.available_ratio <= after_success[0][region].available_ratio
        )
        for pools, _ in (after_refusal, after_success):
            assert pools[region].total.expected == pytest.approx(pool.total.expected, rel=0.25)


@pytest.mark.parametrize("seed", range(6))
def test_more_nodes_a_tighter_deadline_or_worse_capacity_never_rank_higher(seed):
    _, job, probes = random_case(seed)
    loose = job.starting_at(T0, T0 + 2 * job.duration)

    def assuming(share):
        return replace(job, risk=Risk(assumed=Assumption(share, 2 * HOUR)))

    for easier, harder in [
        (job, replace(job, nodes=4 * job.nodes)),
        (loose, job.starting_at(T0, T0 + job.duration * 5 // 4)),
        (assuming(0.4), assuming(0.2)),
    ]:
        (_, usd), (_, harder_usd) = by_region(easier, *probes), by_region(harder, *probes)
        assert all(harder_usd[region] >= usd[region] * (1 - NOISE) for region in usd)


def test_refusals_of_many_nodes_say_next_to_nothing_about_one():
    refusals = [probed(zone, T0 - HOUR * np.arange(70), [None] * 70, requested=64) for zone in ZONES]
    job = Job(within=0).starting_at(T0, T0 + 12 * HOUR)

    assert by_region(job, *refusals)[1] == pytest.approx(by_region(job)[1], rel=0.06)


def test_one_refusal_does_not_lift_a_grim_assumption():
    job = Job(within=0, risk=Risk(assumed=Assumption(0.1, 2 * HOUR)))

    pools, usd = by_region(job, probed("z2", [T0], [None]))

    assert pools["r1"].available_ratio < 0.1
    assert usd["r1"] >= by_region(job)[1]["r1"]


def test_each_regions_evidence_has_its_own_age_and_fades_to_the_prior():
    job, times = Job(within=0), T0 - HOUR * np.arange(300)
    old = probed("z2", times - 60 * DAY, [1] * 300)

    alone, beside_a_refusal = by_region(job, old)[0]["r1"], by_region(job, old, probed("z0", [T0], [None]))[0]["r1"]

    assert alone.all_in.evidence_at == beside_a_refusal.all_in.evidence_at == T0 - 60 * DAY
    assert beside_a_refusal.available_ratio <= alone.available_ratio < 0.68
    assert by_region(job, probed("z2", times, [1] * 300))[0]["r1"].available_ratio > 0.9


def test_a_delay_is_weighed_against_the_price_and_the_slower_place_is_named():
    scarce = probed("z2", T0 - HOUR * np.arange(900), np.arange(900) % 4 == 0)

    def ranking(price):
        pools = POOLS.with_columns(usd_per_hour=pl.Series([price, price, 10]))
        return ranking_of(pools, Job(7 * DAY, within=0), probes=scarce)

    assert ranking(25).best.offer.place.region == "r1"
    assert ranking(12).best.offer.place.region == "r0"
    assert ranking(12).cheaper_but_slower.offer.place.region == "r1"
