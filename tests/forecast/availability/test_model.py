"""The estimates, on simulated evidence whose truth is known."""

import numpy as np
import polars as pl
import pytest

from forecast.availability.evidence import recent, sum_up
from forecast.availability.model import Beliefs, OfType
from forecast.availability.prior import TYPICAL_GPU, Assumption, typical
from storage.domain.evidence import INTERRUPTED, PROBES, RUNNING, RUNS, STOPPED, Evidence
from storage.domain.times import DAY, HOUR, MINUTE
from tests.conftest import real_data
from tests.prices import P4D, T0


def site(zone):
    return "aws", P4D, zone.partition("/")[0], None, zone if "/" in zone else None, ""


def probed(zone, available, step=10 * MINUTE, requested=1):
    times = T0 - step * np.arange(len(available))[::-1]
    rows = [(*site(zone), time, requested, count) for time, count in zip(times.tolist(), available, strict=True)]
    return pl.DataFrame(rows, PROBES, orient="row")


def ran(zone, *spells, nodes=1):
    """A launch every two days. Each spell is its hours and how it ended."""
    rows = [
        (*site(zone), "linux", f"{n}.{node}", T0 - 2 * DAY * (n + 1), T0 - 2 * DAY * (n + 1) + hours * HOUR, outcome)
        for n, (hours, outcome) in enumerate(spells)
        for node in range(nodes)
    ]
    return pl.DataFrame(rows, RUNS, orient="row")


def zone(name, *probes, runs=None, nodes=1):
    evidence = Evidence(pl.concat([PROBES.to_frame(), *probes]), RUNS.to_frame() if runs is None else runs)
    beliefs = Beliefs(OfType.of(sum_up(recent(evidence)), "aws", P4D), nodes, T0)
    return beliefs.zone((name.partition("/")[0], name), TYPICAL_GPU, None)


def spells(seed, up_steps, down_steps, length=4000):
    lengths = np.random.default_rng(seed).geometric([1 / up_steps, 1 / down_steps], (length, 2)).ravel()
    return np.repeat(np.arange(1, 2 * length + 1) % 2, lengths)[:length].tolist()


def test_dense_probes_give_the_share_and_the_time_between_losses():
    found = zone("r/a", probed("r/a", spells(0, 12, 4)))

    assert found.share == pytest.approx(0.75, abs=0.04)
    assert found.hours_between_losses == pytest.approx(2, rel=0.15)


def test_thin_evidence_leans_on_the_region_and_none_on_the_type():
    seen = probed("good/a", [1] * 3000), probed("good/b", [0]), probed("bad/a", [0] * 3000), probed("bad/b", [1])

    shares = [zone(name, *seen).share for name in ("bad/a", "bad/b", "other/a", "good/b", "good/a")]

    assert shares == sorted(shares)
    assert (shares[0], shares[2], shares[4]) == pytest.approx((0, TYPICAL_GPU.share, 1), abs=0.06)


def test_an_instance_that_was_not_interrupted_has_no_known_lifetime():
    def lifetime(*outcomes, nodes=1):
        return zone("r/a", runs=ran("r/a", *((10, each) for each in outcomes), nodes=nodes)).hours_between_losses

    assert 5 < lifetime(*[INTERRUPTED] * 8) < lifetime(*[INTERRUPTED, STOPPED] * 4) < lifetime(*[STOPPED] * 8)
    assert lifetime(*[INTERRUPTED] * 8) < 10
    assert lifetime(*[RUNNING] * 8) == lifetime(*[STOPPED] * 8)
    assert lifetime(INTERRUPTED, STOPPED, nodes=8) == pytest.approx(lifetime(INTERRUPTED, STOPPED))


def test_the_effect_of_more_nodes_is_learnt_and_wide_where_it_is_not():
    def sizes(counts, requested):
        return [zone("r/a", probed("r/a", counts * 1000, requested=requested), nodes=nodes) for nodes in (1, 2, 8, 32)]

    partly, whole, one_node = sizes([8, 2, 2, 0], 8), sizes([8, 8, 8, 0], 8), sizes([1, 1, 1, 0], 1)

    assert [each.share for each in partly[:3]] == pytest.approx([0.75, 0.73, 0.25], abs=0.05)
    assert partly[3].share < 0.15 < 0.55 < one_node[3].share < whole[3].share < 0.75
    assert one_node[3].doubt > whole[3].doubt > whole[0].doubt


def test_a_refusal_of_many_nodes_says_little_against_one():
    seen = probed("r/a", [1] * 2000), probed("r/a", [None] * 2000, requested=32)

    assert zone("r/a", *seen).share > 0.9
    assert zone("r/a", *seen, nodes=32).share < 0.4


def test_a_refusal_for_the_whole_region_counts_against_its_zones():
    launches = ran("r/a", (10, STOPPED))

    refused = zone("r/a", probed("r", [None] * 200, step=HOUR), runs=launches).share

    assert refused < 0.5 < zone("r/a", runs=launches).share


@pytest.mark.parametrize("seed", range(20))
def test_a_share_never_moves_against_a_probe_however_one_sided_the_record(seed):
    random = np.random.default_rng(seed)
    prior, assumed = [(TYPICAL_GPU, None), (typical(False, 0.0), None), (TYPICAL_GPU, Assumption(0.1))][seed % 3]
    names = ["r/a", "r/b", "s/a"]
    seen = [probed(name, [random.integers(2)] * random.choice([1, 20, 100, 900]), step=HOUR) for name in names]

    def shares(*more):
        evidence = recent(Evidence(pl.concat([*seen, *more])))
        beliefs = Beliefs(OfType.of(sum_up(evidence), "aws", P4D), 1, T0)
        return np.array([beliefs.zone((name[0], name), prior, assumed).share for name in names])

    where, age = random.choice(names), random.choice([0, 3 * DAY, 50 * DAY])
    refused, granted = (shares(probed(where, [count]).with_columns(pl.col("time") - age)) for count in (0, 1))

    assert (refused <= shares() + 1e-6).all()
    assert (granted >= shares() - 1e-6).all()


def test_real_probes_of_one_node_give_the_share_of_sixteen():
    trace = pl.read_parquet(real_data("availability/v100-16-nodes.parquet")).sort("Timestamp")
    zones = trace.partition_by("AvailabilityZone", as_dict=True)
    names = {f"{zone[:-1]}/{zone}": own["Available"] for (zone,), own in zones.items()}
    seen = [probed(name, counts.clip(0, 1), step=5 * MINUTE) for name, counts in names.items()]

    for name, counts in names.items():
        assert zone(name, *seen, nodes=16).share == pytest.approx((counts == 16).mean(), abs=0.12)
