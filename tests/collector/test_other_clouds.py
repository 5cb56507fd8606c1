import json
import sys

import pytest

from storage.db.store import Store
from storage.domain.frames import SPOT_PRICES, Attempt
from storage.domain.hardware import normalise_accelerator
from storage.domain.times import DAY, iso
from tests.conftest import real_data
from tests.fake_clouds.azure import item
from tests.fake_clouds.gcp import check
from tests.prices import now

pytestmark = pytest.mark.end_to_end

ND96, A2 = "Standard_ND96asr_v4", "a2-highgpu-8g"


@pytest.fixture
def at(monkeypatch):
    return lambda time: monkeypatch.setattr("storage.domain.times.now", lambda: time)


def history(forecast, name):
    return [
        (row["time"], row["usd_per_hour"])
        for row in forecast("history", name, "--since", "200d", "--offline", json=True).rows
    ]


def test_azure_history_grows_with_each_poll(azure, forecast, at):
    start = now() - 60 * DAY
    # Unchanged; changed and dated; changed under the old date; and listed ahead of its day.
    polls = {0: (-9, 6), 1: (-9, 6), 20: (15, 7), 30: (15, 5), 40: (15, 5)}
    for day, (since, price) in polls.items():
        at(start + day * DAY)
        azure.sell(ND96, {"eastus": (start + since * DAY, price)})
        azure.items.append(item(ND96, "eastus", 99, start + 50 * DAY))
        forecast("collect", "nd96asr_v4", "--provider", "azure")

    assert history(forecast, ND96) == [(iso(start + day * DAY), price) for day, price in [(-9, 6), (15, 7), (30, 5)]]
    (row,) = forecast("prices", "--offline", "--since", "40d", json=True).rows
    assert (row["mean_usd_per_hour"], row["on_demand_usd_per_hour"]) == ((15 * 6 + 15 * 7 + 10 * 5) / 40, 27.197)
    assert forecast("prices", "--as-of", iso(start + 14 * DAY), json=True).rows[0]["usd_per_hour"] == 6


def test_a_size_that_vanishes_is_not_withdrawn_and_only_ages(azure, forecast, at):
    start = now() - 20 * DAY
    azure.sell(ND96, {"eastus": (start - 99 * DAY, 6)})
    for day in (0, 5):
        at(start + day * DAY)
        forecast("collect", "a100", "--provider", "azure")
        azure.sell("Standard_NC24ads_A100_v4", {"eastus": (start, 1)})

    result = forecast("best-window", ND96, json=True)

    assert [result.rows[0][field] for field in ("price_checked_at", "cost_usd", "cost_high_usd")] == [
        iso(start),
        48,
        None,
    ]
    assert result.codes == ["thin_history"]
    at(start + 15 * DAY)
    assert "the limit is 14d" in forecast("best-window", ND96, status=3).err


def test_real_azure_replies(azure, forecast):
    replies = [json.loads(real_data(f"replies/azure-retail-{name}.json").read_text()) for name in ("gpu", "page")]
    azure.items, azure.page_size = [row for reply in replies for row in reply["Items"]], 100

    forecast("collect", "--provider", "azure")
    gpus = {
        (row["instance_type"], row["region"]): row["usd_per_hour"]
        for row in forecast("prices", "--offline", json=True).rows
    }
    forecast("collect", "*", "--provider", "azure", "--region", "eastus", "--product", "windows")

    assert gpus == {(ND96, "eastus"): 5.98334, ("Standard_ND96ams_A100_v4", "switzerlandwest"): 15.22975}
    assert (
        forecast("prices", "v100", "--offline", "--product", "windows", json=True).rows[0]["usd_per_hour"] == 4.411546
    )


def test_a_query_polls_only_the_clouds_named_and_only_hourly(azure, forecast):
    azure.sell(ND96, {"eastus": (now() - DAY, 6)})
    assert "--provider azure" in forecast("best-window", ND96, status=3).err
    assert azure.requests == []

    for _ in range(2):
        forecast("best-window", ND96, "--provider", "azure")

    assert sum("$skip" not in request["query"] for request in azure.requests) == 1


def test_googles_history_gaps_specs_and_preemptions(gcp, forecast):
    start = now() - 50 * DAY
    for day, price in [(0, 11), (10, 11), (20, None), (30, 12.5)]:
        gcp.sell(A2, {"us-central1": (start + day * DAY, price)})
    gcp.history["us-central1", "a2-new-8g"] = []

    assert "not supported" in forecast("collect", "--provider", "gcp").err

    assert history(forecast, A2) == [(iso(start), 11), (iso(start + 30 * DAY), 12.5)]
    (row,) = forecast("prices", "--since", "50d", "--offline", json=True).rows
    assert row["mean_usd_per_hour"] == pytest.approx(11.75, abs=0.001)
    assert (row["on_demand_usd_per_hour"], row["interruption_high_ratio"], row["interruption_basis"]) == (
        None,
        0.2,
        "share_of_stops",
    )
    result = forecast("best-window", A2, "--max-interruption", "5%", json=True)
    assert "poor_capacity" not in result.codes
    assert forecast("types", "a2-highgpu", "--provider", "gcp", json=True).rows[0]["vcpus"] == 96
    assert "dummy-token" not in result.err


def test_google_without_credentials_or_the_extra(forecast, monkeypatch):
    assert "gcloud auth application-default login" in forecast("collect", "--provider", "gcp", status=1).err
    monkeypatch.setitem(sys.modules, "google.auth", None)
    assert "`gcp` extra" in forecast("collect", "--provider", "gcp", status=1).err
    assert "Did you mean azure" in forecast("collect", "--provider", "azur", status=2).err


def test_the_check_against_googles_description_has_teeth():
    request = {"$ref": "CapacityHistoryRequest"}
    for wrong in ({"types": ["PRICES"]}, {"instanceProperties": {"machine": "a2"}}, {"types": "PRICE"}):
        with pytest.raises((AssertionError, KeyError)):
            check(wrong, request)


def test_googles_real_history_imports_as_googles(forecast):
    forecast("import", real_data("history/gcp-gpu.csv.gz"), "--only", A2)

    (row,) = forecast("prices", A2, "--region", "us-central1", "--as-of", "latest", json=True).rows

    assert (row["provider"], row["usd_per_hour"], row["on_demand_usd_per_hour"]) == ("gcp", 15.42416, 29.38708)


@pytest.mark.parametrize(
    ("name", "plain"),
    [
        ("nvidia-tesla-a100", ("A100", None)),
        ("nvidia-h100-mega-80gb", ("H100", 81_920)),
        ("NVIDIA A100-SXM4 (40 GB)", ("A100", 40_960)),
        ("rtx_4090", ("RTX 4090", None)),
    ],
)
def test_accelerator_names(name, plain):
    assert normalise_accelerator(name) == plain


def test_a_change_that_google_reports_late_keeps_its_date(gcp, forecast, at):
    start = now() - 20 * DAY
    gcp.sell(A2, {"us-central1": (start, 9)})
    at(start + 10 * DAY)
    forecast("collect", A2, "--provider", "gcp")
    for day, price in [(9, 20), (16, 5)]:
        gcp.sell(A2, {"us-central1": (start + day * DAY, price)})
    for day in (19, 20):
        at(start + day * DAY)
        forecast("collect", A2, "--provider", "gcp")

        assert history(forecast, A2) == [(iso(start + n * DAY), price) for n, price in [(0, 9), (9, 20), (16, 5)]]


@pytest.mark.parametrize("collected_before", [False, True])
def test_an_import_neither_hides_nor_overrides_googles_history(collected_before, gcp, forecast, at, tmp_path):
    start = now() - 50 * DAY
    gcp.sell(A2, {"us-central1": (start, 9)})
    if collected_before:
        at(start + 5 * DAY)
        forecast("collect", A2, "--provider", "gcp")
    at(start + 50 * DAY)
    (tmp_path / "a.csv").write_text(f"time,instance_type,region,price\n{iso(start + 40 * DAY)},{A2},us-central1,8\n")
    forecast("import", tmp_path / "a.csv")
    gcp.sell(A2, {"us-central1": (start + 30 * DAY, 7)})

    for _ in range(2):
        forecast("collect", A2, "--provider", "gcp")

        expected = [(0, 9), (30 * DAY, 7), (40 * DAY, 8), (40 * DAY + 1, 7)]
        assert history(forecast, A2) == [(iso(start + later), price) for later, price in expected]


def test_google_fills_a_gap_corrects_a_price_and_moves_its_year_on(gcp, forecast, at):
    start, tie = now() - 30 * DAY, 11.1235545
    listings = {
        17: [(0, tie), (9, None), (16, 5)],
        20: [(3, tie), (9, 20), (16, 5)],
        25: [(8, tie), (9, 20), (16, 4)],
        26: [(10, 20), (16, 4)],
    }
    for day, prices in listings.items():
        gcp.history["us-central1", A2] = [(start + since * DAY, price) for since, price in prices]
        at(start + day * DAY)
        forecast("collect", A2, "--provider", "gcp")

    expected = [(0, round(tie, 6)), (9 * DAY, 20), (16 * DAY, 5), (16 * DAY + 1, 4)]
    assert history(forecast, A2) == [(iso(start + later), pytest.approx(price)) for later, price in expected]


def test_azures_seventh_decimal_is_no_change(azure, forecast, at):
    start = now() - 9 * DAY
    azure.sell(ND96, {"eastus": (start, 11.1235545)})
    for day in (1, 2):
        at(start + day * DAY)
        forecast("collect", ND96, "--provider", "azure")

    assert len(history(forecast, ND96)) == 1


def test_a_failure_is_cleared_only_where_there_were_never_prices(azure, gcp, forecast, files):
    gcp.sell(A2, {"us-central1": (now() - DAY, 9)})
    azure.sell(ND96, {"eastus": (now() - DAY, 6)})
    forecast("collect", "a100", "--provider", "azure,gcp")
    for cloud, region in [("gcp", "us-central1"), ("azure", "westus")]:
        Store(files).add_collected(cloud, now(), attempts=[Attempt(cloud, region, SPOT_PRICES, now(), "403")])

    forecast("collect", "a3-highgpu-8g", ND96, "--provider", "azure,gcp")

    assert [row["region"] for row in forecast("status", json=True).rows if row["error"]] == ["us-central1"]


def test_a_success_clears_regions_that_offer_nothing(gcp, forecast, files):
    store = Store(files)
    store.add_collected("gcp", now(), [], attempts=[Attempt("gcp", "africa-south1", SPOT_PRICES, now() - DAY, "403")])
    gcp.sell(A2, {"us-central1": (now() - DAY, 9)})

    forecast("collect", A2, "--provider", "gcp")

    assert "collection_failed" not in forecast("best-window", A2, json=True).codes


def test_a_region_that_is_new_to_us_goes_to_its_own_cloud(azure, gcp, forecast):
    azure.sell(ND96, {"eastus9": (now() - DAY, 6)})
    gcp.sell(A2, {"us-central1": (now() - DAY, 9)})

    result = forecast("collect", "a100", "--provider", "azure,gcp", "--region", "eastus9", "--region", "us-centrall")

    assert "Did you mean us-central1" in result.err
    assert "has no prices in a region 'eastus9'" not in result.err
    assert [price for _, price in history(forecast, ND96)] == [6]
