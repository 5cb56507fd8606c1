from dataclasses import replace

import polars as pl
import pytest

from forecast.advice.job import Job
from forecast.advice.move import Move
from forecast.offers.quotas import on_demand_quotas
from forecast.offers.scope import Scope
from forecast.offers.selection import current_pools
from forecast.outlook.state import describe
from spotcast.render import evidence
from storage.domain.evidence import INTERRUPTED
from storage.domain.frames import QUOTAS, SPECS
from storage.domain.times import DAY, HOUR
from tests.forecast.evidence import runs_of, usage_of
from tests.forecast.pools import forecast_pools, moves
from tests.forecast.snapshots import snapshot_of
from tests.prices import P4D, T0, flat

VCPUS = {P4D: 96, "p3.2xlarge": 8, "g5.xlarge": 4, "vt1.6xlarge": 24}


@pytest.fixture(scope="module")
def outlook():
    runs = [
        runs_of("a", T0 - DAY, T0, nodes=2),
        runs_of("same series", T0 - DAY, T0 - 5 * HOUR, instance_type="p3.2xlarge", product="windows"),
        runs_of("shared quota", T0 - DAY, T0, instance_type="vt1.6xlarge"),
        runs_of("ended", T0 - DAY, T0, INTERRUPTED),
        runs_of("stale", T0 - DAY, T0 - 7 * HOUR),
    ]
    quotas = [("aws", region, name, T0, T0, 384) for region in ("us-east-1", "us-west-2") for name in ("p", "g", "vt")]
    specs = [{"provider": "aws", "instance_type": name, "vcpus": vcpus} for name, vcpus in VCPUS.items()]
    snapshot = replace(
        snapshot_of(flat("us-east-1a", 9), flat("us-west-2a", 9), flat("us-east-1a", 1, instance_type="g5.xlarge")),
        quotas=pl.DataFrame(quotas, QUOTAS, orient="row"),
        specs=pl.DataFrame(specs, SPECS),
        usage=usage_of(*runs),
    )
    return describe(snapshot, T0)


def exceeds_quota(row):
    return evidence.of_row(row).quota.is_exceeded_by(2, row["vcpus"])


@pytest.mark.parametrize(
    ("later", "used", "over"),
    [(0, [24, 200, None], True), (2 * HOUR, [24, 192, None], False), (7 * HOUR, [None] * 3, False)],
)
def test_what_was_seen_running_lately_uses_its_regions_quota(outlook, later, used, over):
    pools = current_pools(outlook, Scope(max_age=DAY), T0 + later).pools.sort("instance_type", "region")

    assert pools["quota_used_vcpus"].to_list() == used
    assert pools.select("quota_series", "quota_vcpus").rows() == [("g", 384), ("p", 384), ("p", 384)]
    assert [exceeds_quota(row) for row in pools.rows(named=True)] == [False, over, False]


def test_instances_on_demand_use_their_own_quota():
    quotas = [("aws", "us-east-1", series, T0, T0, 384) for series in ("p", "on-demand p")]
    snapshot = replace(
        snapshot_of(flat("us-east-1a", 9)),
        quotas=pl.DataFrame(quotas, QUOTAS, orient="row"),
        specs=pl.DataFrame([{"provider": "aws", "instance_type": P4D, "vcpus": 96}], SPECS),
        usage=usage_of(runs_of("a", T0 - DAY, T0, nodes=3), purchase="on_demand"),
    )
    outlook = describe(snapshot, T0)

    def used_on_demand(now):
        return [quota.used_vcpus for quota in on_demand_quotas(outlook.pools, outlook.quotas, now).values()]

    assert (used_on_demand(T0), used_on_demand(T0 + DAY)) == ([288], [None])
    assert current_pools(outlook, Scope(), T0).pools["quota_used_vcpus"].to_list() == [None]


def test_the_table_shows_what_is_left(outlook):
    pools = current_pools(outlook, Scope((P4D,)), T0).pools.sort("region").rows(named=True)
    (column,) = evidence.columns(pools, lambda row: evidence.of_row(row)._replace(exceeds_quota=exceeds_quota(row)))

    assert [column.cell(row) for row in pools] == ["184 of 384!", "384"]


def test_a_job_does_not_stand_in_its_own_way():
    pools = forecast_pools({0: 10}, {0: 8}, {0: 5}).with_columns(
        pool_id=pl.int_range(3), region=pl.Series(["home", "home", "away"]), quota_vcpus=288, quota_used_vcpus=288
    )

    rows = moves(pools, Job(100 * HOUR, nodes=2), Move(0))

    assert rows.select("region", "advice", "quota_vcpus", "quota_used_vcpus", "exceeds_quota").rows() == [
        ("home", "move", 288, 96, False),
        ("home", "stay", 288, 96, False),
        ("away", "stay", 288, 288, True),
    ]
