"""Collecting interruption bands, quotas and placement scores."""

import json

import polars as pl
import pytest

from collector.aws.capacity.advisor import parse_bands
from collector.aws.capacity.quotas import series_of
from storage.domain import frames
from storage.domain.clouds.aws import ALWAYS_ENABLED
from storage.domain.frames import INTERRUPTION_RATES, Catalogue
from storage.domain.times import HOUR
from tests.conftest import real_data
from tests.fake_aws.server import ADVISOR, SCORES
from tests.prices import P4D, flat, now

pytestmark = pytest.mark.end_to_end


def calls(fake, action):
    return [call for call in fake.calls if call.action == action]


@pytest.mark.parametrize(
    ("name", "series"),
    [
        ("All P Spot Instance Requests", ["p"]),
        ("All G and VT Spot Instance Requests", ["g", "vt"]),
        ("All P4, P3 and P2 Spot Instance Requests", ["p4", "p3", "p2"]),
        ("All Standard (A, C, D) Spot Instance Requests", ["a", "c", "d"]),
        ("Running On-Demand P instances", ["on-demand p"]),
        ("Running On-Demand G and VT instances", ["on-demand g", "on-demand vt"]),
        ("Running On-Demand Standard (A, C) instances", ["on-demand a", "on-demand c"]),
        ("Running Dedicated p4d Hosts", []),
    ],
)
def test_quota_names(name, series):
    assert series_of(name) == series


def test_the_real_feed():
    bands = parse_bands(json.loads(real_data("replies/spot-advisor.json").read_text()), 7)

    p4d = bands.filter(instance_type=P4D, product="linux").rows_by_key("region", named=True, unique=True)
    found = {region: (p4d[region]["low_ratio"], p4d[region]["high_ratio"]) for region in p4d}

    assert [found[region] for region in ("sa-east-1", "us-east-2", "us-west-2")] == [(0, 0.05), (0.05, 0.1), (0.2, 1)]


def test_a_band_keeps_its_history(store):
    for time, high in [(100, 0.05), (200, 0.05), (300, 1), (400, 0.05)]:
        rates = pl.DataFrame([("aws", "r", P4D, "linux", time, time, 0, high)], INTERRUPTION_RATES, orient="row")
        store.add_collected("aws", time, catalogues=[Catalogue("aws", "", interruption_rates=rates)])

    def seen(as_of):
        return store.snapshot(0, as_of).interruption_rates.select("since", "confirmed_at", "high_ratio").rows()

    assert list(map(seen, (50, 260, 350, None))) == [[], [(100, 200, 0.05)], [(300, 300, 1)], [(400, 400, 0.05)]]


@pytest.mark.parametrize(
    ("fault", "action", "hint"),
    [
        ("garbage", ADVISOR, "SPOTCAST_ADVISOR_URL"),
        ("AccessDeniedException", "ListServiceQuotas", "Allow servicequotas:ListServiceQuotas"),
        ("UnauthorizedOperation", SCORES, "Allow ec2:GetSpotPlacementScores"),
        ("TargetCapacityLimitExceededException", SCORES, "Lower `nodes`"),
    ],
)
def test_each_source_fails_alone(fault, action, hint, aws, forecast):
    aws(flat("us-east-1a", 10, now())).fail(fault, action=action)

    result = forecast("collect", "--since", "1d", "--scores", "p4d", json=True)

    assert result.codes == ["source_unavailable"]
    assert hint in result.err


def test_scores_are_opt_in_and_bands_are_daily(aws, forecast):
    fake = aws(flat("us-east-1a", 10, now()))
    for _ in range(2):
        forecast("collect", "--since", "1d")

    assert [len(calls(fake, action)) for action in (SCORES, ADVISOR, "ListServiceQuotas")] == [0, 1, 2]


def test_scores_stay_under_the_cap_and_repeat_hourly(aws, forecast, monkeypatch):
    start = now() // HOUR * HOUR - 2 * HOUR
    fake = aws(*(flat("us-east-1a", 1, start, instance_type=f"g5.{n}xlarge") for n in range(12)))

    def collect(time, *words):
        monkeypatch.setattr("storage.domain.times.now", lambda: time)
        fake.calls.clear()
        return forecast("collect", "--since", "1d", *words, json=True).codes, len(calls(fake, SCORES))

    assert collect(start, "--scores", "g5") == (["not_scored"], 10)
    assert collect(start + 900, "--scores", "g5") == (["not_scored"], 0)
    assert collect(start + HOUR, "--scores", "g5.9xlarge", "--scores", "g5") == (["not_scored"], 10)
    assert len(fake.configurations) == 10


def test_after_aws_refuses_a_configuration_only_repeats_are_asked(aws, forecast, monkeypatch):
    fake = aws(*(flat("us-east-1a", 1, now() - HOUR, instance_type=f"g5.{n}xlarge") for n in range(3)))
    fake.most_configurations = 1
    with monkeypatch.context() as patch:
        patch.setattr("storage.domain.times.now", lambda: now() - HOUR)
        assert "daily cap" in forecast("collect", "--since", "1d", "--scores", "g5").err
    forecast("collect", "--since", "1d", "--scores", "g5")

    assert [call.listed("InstanceType")[0][3] for call in calls(fake, SCORES)] == ["0", "1", "0"]


def test_over_ten_regions_make_two_configurations_that_a_query_does_not_vary(aws, forecast, monkeypatch):
    fake = aws(*(flat(f"{region}a", 10, now() - 2 * HOUR, days=1) for region in ALWAYS_ENABLED[:11]))
    monkeypatch.setenv("SPOTCAST_SCORES", "p4d")
    with monkeypatch.context() as patch:
        patch.setattr("storage.domain.times.now", lambda: now() - 2 * HOUR)
        forecast("collect", "--since", "1d")
    forecast("best-window", "p4d", "--region", ALWAYS_ENABLED[1], "--nodes", "4")

    assert [len(call.listed("RegionName")) for call in calls(fake, SCORES)] == [10, 1, 10]
    assert len(fake.configurations) == 2


def test_a_region_keeps_its_scores_until_it_is_asked_about_again(store):
    def reply(time, *rows):
        scores = [("aws", region, score and region, P4D, 1, time, score) for region, score in rows]
        store.add_collected(
            "aws", time, catalogues=[Catalogue("aws", "", scores=pl.DataFrame(scores, frames.SCORES, orient="row"))]
        )
        return dict(store.snapshot(0).scores.select("region", "score").rows())

    reply(100, ("a", 9), ("b", 8))

    assert reply(103, ("c", 2)) == {"a": 9, "b": 8, "c": 2}
    assert reply(200, ("a", 7), ("b", None)) == {"a": 7, "c": 2}
