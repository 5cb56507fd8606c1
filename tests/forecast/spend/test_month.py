"""p4d costs $20 in us-east-1a until five days ago and $10 since, $5 in us-west-2a and $8 in us-east-2a."""

from dataclasses import replace

import polars as pl
import pytest

from exporter.spend import spend_sources
from exporter.table import Source
from forecast.advice.job import Job
from forecast.advice.move import Move
from forecast.offers.inquiry import Inquiry
from forecast.offers.scope import Scope
from forecast.outlook.state import describe
from forecast.prices.history.liveness import steps
from forecast.spend.month import Month, cost_jobs
from forecast.spend.past_prices import PastPrices
from forecast.spend.watched import WatchedJob
from spotcast.render.records.fields import to_frame
from spotcast.render.records.jobs import job_fields
from storage.domain.evidence import INTERRUPTED, STOPPED
from storage.domain.frames import ON_DEMAND, QUOTAS, SPECS
from storage.domain.times import DAY, HOUR
from tests.forecast.evidence import runs_of, usage_of
from tests.forecast.snapshots import fitted_on, snapshot_of
from tests.prices import P4D, T0, flat, pool

NOW = T0 + 10 * DAY
MARCH = T0, T0 + 31 * DAY
WEST = {"region": "us-west-2", "availability_zone": "us-west-2a"}


@pytest.fixture(scope="module")
def month():
    east = pool("us-east-1a", {NOW - day * DAY: 10 if day <= 5 else 20 for day in range(15)})
    snapshot = replace(
        snapshot_of(east, flat("us-west-2a", 5, NOW, days=14), flat("us-east-2a", 8, NOW, days=14)),
        quotas=pl.DataFrame([("aws", "us-west-2", "p", NOW, NOW, 192)], QUOTAS, orient="row"),
        specs=pl.DataFrame([{"provider": "aws", "instance_type": P4D, "vcpus": 96}], SPECS),
    )
    fitted = fitted_on(snapshot, NOW)
    prices = PastPrices(
        fitted, fitted.pools, steps(fitted.pools, snapshot.records, snapshot.coverage), ON_DEMAND.to_frame()
    )

    def call(*runs, jobs=()):
        seen = replace(snapshot, usage=usage_of(*runs)) if runs else snapshot
        outlook = replace(fitted, runs=describe(seen, NOW).runs)
        spend = cost_jobs(
            jobs,
            Month(MARCH, Inquiry(outlook, Scope(), NOW), outlook.runs, prices, Move(0), Job().never_interrupted().risk),
        )
        return spend, [notice.code for notice in spend.notices]

    return call


def table(spend):
    return to_frame(spend.jobs, job_fields(None))


def job(name, start=None, end=None, nodes=1, zone="use1-az1", pattern="p4d"):
    return WatchedJob(name, pattern, zone, nodes, start, end, Move(0))


def test_each_launch_is_a_job(month):
    rows, codes = month(
        runs_of("a", NOW - 6 * DAY, NOW - HOUR, nodes=2),
        runs_of("a, lost", NOW - 6 * DAY + 36, NOW - 5 * DAY, INTERRUPTED),
        runs_of("from February", T0 - DAY, T0 + 2 * HOUR, STOPPED, **WEST),
        runs_of("in February", T0 - 3 * DAY, T0 - 2 * DAY, STOPPED),
        runs_of("not seen since", NOW - DAY, NOW - DAY + 3 * HOUR),
    )

    so_far = 2 * (24 * 20 + 120 * 10) + 23.99 * 20
    assert table(rows).select("job_name", "nodes", "running", "month_estimated_usd", "month_projected_usd").rows() == [
        (f"{P4D}/use1-az1/0305-0000", 2, True, pytest.approx(so_far), pytest.approx(so_far + 2 * 21 * 24 * 10)),
        (f"{P4D}/use1-az1/0310-0000", 1, False, 30, 30),
        (f"{P4D}/usw2-az1/0229-0000", 1, False, 10, 10),
    ]
    assert codes == ["end_not_seen"]


def test_a_described_job_takes_the_place_of_as_many_instances_for_as_long(month):
    rows, _ = month(
        runs_of("first try", NOW - 4 * DAY, NOW - 3 * DAY, INTERRUPTED, nodes=2),
        runs_of("second try", NOW - 2 * DAY, NOW, nodes=3),
        runs_of("earlier", NOW - 5 * DAY, NOW - 4 * DAY + HOUR, STOPPED),
        jobs=[job("mine", NOW - 4 * DAY, nodes=2)],
    )

    assert table(rows).select("source", "nodes", "running", "month_estimated_usd").rows() == [
        ("config", 2, True, (2 * 24 + 2 * 48) * 10),
        ("observed", 1, True, 48 * 10),
        ("observed", 1, False, 25 * 10),
    ]


def test_instances_with_no_price_are_listed_once_and_left_out(month):
    seen = runs_of("a", NOW - DAY, NOW, instance_type="p5.48xlarge")

    rows, codes = month(seen)

    assert (table(rows).select("priced", "month_estimated_usd").rows(), codes) == ([(False, None)], ["job_unpriced"])
    assert [cost.job.name for cost in month(seen, jobs=[job("mine", zone="us-east-1a", pattern="p5")])[0].jobs] == [
        "mine"
    ]


def test_many_launches_make_few_rows_and_no_series_once_ended(month):
    rows, _ = month(*(runs_of(str(n), T0 + n * HOUR, T0 + (n + 2) * HOUR, STOPPED, **WEST) for n in range(0, 200, 4)))

    assert (len(rows.jobs), rows.jobs[-1].job.name, rows.jobs[-1].job.nodes) == (21, f"{P4D}/usw2-az1/others", 1)
    sources = spend_sources(rows, None)
    assert (sources[Source.JOBS].height, sources[Source.MONTH].row(0)) == (0, (500, 500))


@pytest.mark.parametrize(
    ("seen_there", "said_there", "in_west"), [(0, 0, "bc"), (1, 0, "c"), (0, 1, "c"), (1, 1, "c"), (0, 2, "")]
)
def test_the_largest_savings_get_the_quota_and_the_others_their_next_best(month, seen_there, said_there, in_west):
    jobs = [job(name, end=NOW + days * DAY) for name, days in zip("abc", [1, 2, 3], strict=True)]
    if said_there:
        jobs.append(job("there", nodes=said_there, zone="usw2-az1"))

    rows, _ = month(runs_of("there", T0, NOW, nodes=seen_there, **WEST), jobs=jobs)

    assert table(rows).head(3).select("move_to_region", "estimated_move_saving_usd").rows() == [
        ("us-west-2", 24 * days * 5) if name in in_west else ("us-east-2", 24 * days * 2)
        for name, days in zip("abc", [1, 2, 3], strict=True)
    ]
