import pytest

from exporter.metrics import render
from exporter.sources import collection_sources, market_sources
from exporter.table import METRICS
from forecast.advice.job import Job
from forecast.offers.inquiry import Inquiry
from forecast.offers.scope import Scope
from spotcast.service.service import Service
from storage.domain.limits import Limit, Limits
from storage.domain.times import DAY
from tests.exporter.samples import promtool_complaints, samples
from tests.forecast.snapshots import outlook_of
from tests.prices import P4D, T0, busy_market, falling, flat, pool

TYPE = {"provider": "aws", "instance_type": P4D, "product": "linux"}
AWKWARD = 'a"b\\c\nd'
MARKET = [*(flat(f"us-east-1{zone}", 10 + n, on_demand=32) for n, zone in enumerate("abcd")), flat("eu-west-1a", 20)]


def scrape(outlook, scope=None, now=T0, errors=None, max_series=100, job=None):
    scope = scope or Scope(("p4d",))
    collections = collection_sources(outlook and outlook.attempts, scope, errors or {})
    return render(collections | market_sources(Inquiry(outlook, scope, now), job or Job(), max_series)).decode()


@pytest.fixture(scope="module")
def market():
    return outlook_of(*MARKET)


def test_exact_samples(market):
    text = scrape(market, errors={("aws", "eu-west-1"): 2})
    place = TYPE | {"region": "us-east-1", "availability_zone": "us-east-1a", "availability_zone_id": "use1-az1"}

    assert samples(text, "best_placement_info") == samples(text, "best_window_info") == [(place, 1)]
    assert samples(text, "best_placement_usd_per_hour") == samples(text, "best_window_usd_per_hour") == [(TYPE, 10)]
    assert samples(text, "best_window_start_timestamp_seconds") == [(TYPE, T0)]
    assert sorted(value for _, value in samples(text, "price_usd_per_hour")) == [10, 11, 12, 13, 20]
    assert len(samples(text, "spike_probability")) == 5
    assert len(samples(text, "forecast_usd_per_hour")) == 3 * 3 * 3
    assert (place | {"horizon": "7d", "bound": "median"}, 10) in samples(text, "forecast_usd_per_hour")
    assert samples(text, "on_demand_usd_per_hour") == [(TYPE | {"region": "us-east-1"}, 32)]
    assert samples(text, "collect_errors_total") == [({"provider": "aws", "region": "eu-west-1"}, 2)]
    assert samples(text, "simulated") == [({}, 0)]


def test_the_placement_is_for_now_and_the_window_may_wait():
    market = outlook_of(*busy_market(), falling("us-east-1a", 30), flat("us-east-2b", 29.7), flat("us-east-2c", 29.8))

    text = scrape(market, max_series=4, job=Job().never_interrupted())

    assert samples(text, "best_placement_info")[0][0]["availability_zone"] == "us-east-2b"
    assert samples(text, "best_window_info")[0][0]["availability_zone"] == "us-east-1a"
    assert samples(text, "best_window_start_timestamp_seconds")[0][1] > T0
    # With room for two pools, both winners go before a cheaper one.
    assert sorted(value for _, value in samples(text, "price_usd_per_hour")) == [29.7, 30]


def test_limits_bind_every_metric(market):
    text = scrape(market, Scope(limits=Limits((Limit(areas=("eu",)),))))

    assert "eu-west-1a" in text
    assert "us-east-1" not in text


def test_a_type_with_no_fresh_price_has_no_series(market):
    text = scrape(market, now=T0 + 3 * DAY)

    assert P4D not in text
    assert samples(text, "outlook_timestamp_seconds")


def test_awkward_labels_unknown_values_and_twin_zones_pass_promtool(load, files):
    for account in ("one", "two"):
        history = pool("us-east-1a", {T0: 1}, instance_type=AWKWARD).drop("AvailabilityZoneId")
        load(history, options=("--account", account))

    text = scrape(Service(files).refit(), Scope())

    assert [labels["instance_type"] for labels, _ in samples(text, "price_usd_per_hour")] == [AWKWARD]
    assert "NaN" not in text
    assert promtool_complaints(text) == (0, "")


def test_past_the_budget_each_type_keeps_its_cheapest_pools():
    p5 = [flat(f"us-east-1{zone}", 90 - n, instance_type="p5.48xlarge") for n, zone in enumerate("abc")]

    text = scrape(outlook_of(*MARKET, *p5), Scope(), max_series=8)

    assert sorted(value for _, value in samples(text, "price_usd_per_hour")) == [10, 11, 88, 89]
    assert len(samples(text, "spike_probability")) == 4
    assert samples(text, "pools_left_out") == [({}, 4)]


def test_each_name_is_in_the_table_once():
    assert len({metric.name for metric in METRICS}) == len(METRICS)
