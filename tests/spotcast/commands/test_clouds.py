"""Several clouds in one store, and rate cards."""

from zoneinfo import ZoneInfo

import polars as pl
import pytest

from forecast.advice.job import Job
from forecast.offers.scope import Scope
from spotcast.service.service import Service
from storage.domain.regions import PLACES
from storage.domain.times import DAY, HOUR, iso
from tests.exporter.samples import metrics_of, promtool_complaints, samples
from tests.prices import P4D, T0, busy_market, flat, now, ramping
from tests.spotcast.server.daemon.test_daemon import Served

pytestmark = pytest.mark.end_to_end

ND96, A2 = "Standard_ND96asr_v4", "a2-highgpu-8g"
CARD = f"""\ufeffProvider;Instance type;GPU;GPUs;GPU memory (GB);Price;Date;Region
Lambda;8x A100;NVIDIA A100 SXM4;8;40;$10,32;{iso(now() - DAY)[:10]};us
Lambda;8x A100;NVIDIA A100 SXM4;8;40;14;2025-01-01;us
RunPod;=1x A100;A100 80GB;1;;1,64;2025-01-01;
Google;{A2};;;;29,39;{iso(now() - DAY)[:10]};
"""


def regional(name, region, price, until):
    return flat("us-east-1a", price, until, instance_type=name).drop("^Avail.*$").with_columns(Region=pl.lit(region))


@pytest.fixture
def clouds(load, fill_once):
    def fill():
        load(flat("us-east-1a", 9, now(), on_demand=22), flat("us-east-1a", 12, now(), instance_type="p4de.24xlarge"))
        load(regional(ND96.lower(), "westeurope", 6, now() - 5 * DAY), regional(A2, "us-central1", 12, now() - 5 * DAY))

    fill_once(fill)


@pytest.fixture
def card(tmp_path):
    (tmp_path / "card.csv").write_text(CARD)
    return "--rate-card", tmp_path / "card.csv"


def names(result):
    return [row["instance_type"] for row in result.rows]


def test_compare_shows_every_cloud_and_other_queries_default_to_aws(clouds, forecast, files):
    assert names(forecast("compare", "a100-40gb", json=True)) == [P4D, ND96, A2]
    assert names(forecast("compare", "a100-80gb", json=True)) == ["p4de.24xlarge"]
    assert names(forecast("compare", "a100", "--area", "eu", "--offline", json=True)) == [ND96]
    assert names(forecast("best-window", "a100", json=True)) == [P4D, "p4de.24xlarge"]
    assert (
        names(forecast("best-window", A2, json=True))
        == names(forecast("best-window", "a100", "--provider", "gcp", json=True))
        == [A2]
    )
    assert "--provider azure" in forecast("prices", "a100", "--region", "westeurope", "--offline", status=3).err
    leaving = forecast("best-window", ND96, "--data", "100GB", "--data-region", "us-east-1", json=True)
    assert leaving.rows[0]["transfer_cost_usd"] == 9

    text = metrics_of(Service(files).refit(), Scope(providers=("azure", "gcp")), Job(), now())
    assert [(labels["provider"], value) for labels, value in samples(text, "best_placement_usd_per_hour")] == [
        ("azure", 6),
        ("gcp", 12),
    ]
    assert promtool_complaints(text) == (0, "")


def test_aws_answers_do_not_change_when_another_cloud_is_stored(load, forecast):
    load(*busy_market(pools=6), ramping("us-east-1a", 10, 1, on_demand=32))

    def answers():
        return [
            forecast("predict", "*", "--as-of", time, json=True).json
            for time in ("latest", iso(T0 - 9 * DAY + 2 * HOUR))
        ]

    before = answers()
    load(regional(A2, "us-central1", 12, T0 - 9 * DAY + HOUR), regional(ND96, "eastus", 6, T0 + 200 * DAY))

    assert answers() == before


def test_a_rate_card_joins_compare_with_its_dates(clouds, card, forecast):
    result = forecast("compare", "a100", "--memory", "560GB", *card, json=True)

    fixed = {row["provider"]: row for row in result.rows if row["purchase"] == "fixed"}
    assert {name: (row["nodes"], row["usd_per_hour"]) for name, row in fixed.items()} == {
        "lambda": (2, 10.32),
        "runpod": (7, 1.64),
    }
    assert (fixed["runpod"]["price_checked_at"], "over 90 days old" in result.err) == ("2025-01-01T00:00:00Z", True)
    assert next(row for row in result.rows if row["provider"] == "gcp")["on_demand_cost_usd"] == 2 * 8 * 29.39
    assert "fixed, 2025-01-01" in forecast("compare", "runpod", *card).out
    assert names(forecast("compare", "a100", "--area", "us", *card, json=True))[-1] == "8x A100"
    assert names(forecast("compare", "a100", "--area", "eu", "--offline", *card, json=True)) == [ND96]


@pytest.mark.usefixtures("never_interrupted")
def test_a_rate_card_joins_a_plan_with_the_same_accelerators(clouds, card, forecast, tmp_path):
    def totals(name):
        (tmp_path / "job.toml").write_text(f"[[phase]]\ntype = '{name}'\nhours = 10\nnodes = 2")
        rows = forecast("plan", tmp_path / "job.toml", *card, json=True).rows
        return {row["option"]: row["cost_usd"] for row in rows if row["item"] == "total"}

    assert totals("p4d") == {"spot": 180, "on-demand": 440, "gcp rate card": 587.8, "lambda rate card": 206.4}
    assert totals("p4de") == {"spot": 240, "runpod rate card": 262.4}
    assert totals(A2) == {"spot": 240, "on-demand": 587.8, "lambda rate card": 206.4}
    assert totals("=1x A100") == {"runpod rate card": 32.8}
    assert "card, 2025-01-01" in forecast("plan", tmp_path / "job.toml", *card).out


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (";Date", ";When", "--rate-card-date"),
        ("1,64", "-1", "line 4: the price '-1'"),
        ("2025-01-01;us", "1/2/2025;us", "line 3: in the date"),
        ("8;40;14", "8;80;14", "line 3: an earlier row gives lambda's 8x A100 other accelerators"),
    ],
)
def test_a_wrong_rate_card(old, new, complaint, card, forecast):
    card[1].write_text(CARD.replace(old, new))

    assert complaint in forecast("compare", "a100", *card, status=2).err


@pytest.mark.slow
def test_the_daemon_publishes_a_cloud_while_another_fails(azure, spawn):
    azure.sell(ND96, {"eastus": (now() - DAY, 6)})
    daemon = Served(spawn("serve", "a100", "--provider", "azure,gcp", "--listen", "127.0.0.1:0"))

    text = daemon.scrape_until(lambda text: samples(text, "best_placement_info"))

    assert samples(text, "best_placement_info")[0][0]["region"] == "eastus"
    assert {labels["provider"]: value for labels, value in samples(text, "collect_errors_total")} == {
        "azure": 0,
        "gcp": 1,
    }


def test_areas_are_by_country_on_every_cloud():
    assert [PLACES[name].areas[0] for name in ("europe-west2", "europe-west6", "norwayeast", "polandcentral")] == [
        "uk",
        "europe",
        "europe",
        "eu",
    ]
    assert all(ZoneInfo(place.time_zone) for place in PLACES.values())


def card_of(tmp_path, *rows):
    header = "provider,instance_type,accelerator,accelerator_count,accelerator_memory_gb,usd_per_hour,date,region"
    (tmp_path / "card.csv").write_text("\n".join([header, *rows]).replace("TODAY", iso(now())[:10]))
    return "--rate-card", tmp_path / "card.csv"


def test_namesakes_with_other_memory_stay_apart(forecast, tmp_path):
    card = card_of(tmp_path, "lambda,8xa100,A100,8,40,10,TODAY,", "vast,8xa100,A100,8,80,7,TODAY,")

    assert [row["provider"] for row in forecast("compare", "a100-40gb", "--offline", *card, json=True).rows] == [
        "lambda"
    ]
    assert "vast's 8xa100 is the cheapest" in forecast("compare", "8xa100", *card).out
    assert "Name them apart" in forecast("compare", "8xa100", "--throughput", "8xa100=9", *card, status=2).err


def test_memory_in_gb_and_in_gib_is_the_same(load, forecast, tmp_path):
    load(flat("us-east-1a", 0.5, now(), instance_type="g6.xlarge"))
    card = card_of(tmp_path, "runpod,1xl4,L4,1,24,0.2,TODAY,")
    (tmp_path / "job.toml").write_text("[[phase]]\ntype = 'g6.xlarge'\nhours = 10")

    assert names(forecast("compare", "l4-24gb", *card, json=True)) == ["g6.xlarge", "1xl4"]
    assert "runpod rate card" in forecast("plan", tmp_path / "job.toml", *card).out


@pytest.mark.parametrize(
    ("date_and_place", "purchases"),
    [("TODAY,us", ["on_demand"]), ("TODAY,us-east4", ["spot", "fixed"]), ("2025-01-01,us-central1", ["spot", "fixed"])],
)
def test_no_row_for_google_is_lost(date_and_place, purchases, clouds, forecast, tmp_path):
    today = iso(now())[:10]  # read once, since midnight may pass
    card = card_of(tmp_path, f"gcp,{A2},,,,5,{date_and_place}".replace("TODAY", today))

    result = forecast("compare", A2, *card, json=True)

    assert [row["purchase"] for row in result.rows] == purchases
    dated = [warning["message"] for warning in result.json["warnings"] if warning["code"] == "on_demand_from_card"]
    assert [f"{A2} ({today})" in message for message in dated] == [True] * (purchases == ["on_demand"])


def test_googles_zones_and_its_own_latest_time(load, forecast):
    load(flat("us-east-1a", 1, T0, instance_type="g6.xlarge"), regional(A2, "us-central1", 12, T0 + 200 * DAY))

    result = forecast("best-window", "a100", "--as-of", "latest", "--running-in", "us-central1-a", json=True)

    assert (result.json["as_of"], result.rows[0]["advice"]) == (iso(T0 + 200 * DAY), "stay")


@pytest.mark.usefixtures("never_interrupted")
def test_googles_row_for_another_region_is_an_offer_in_a_plan_too(clouds, forecast, tmp_path):
    (tmp_path / "job.toml").write_text(f"[[phase]]\ntype = '{A2}'\nhours = 10")
    card = card_of(tmp_path, f"gcp,{A2},,,,29,TODAY,us-central1", f"gcp,{A2},,,,5,TODAY,us-east4")

    rows = forecast("plan", tmp_path / "job.toml", *card, json=True).rows

    totals = {row["option"]: row["cost_usd"] for row in rows if row["item"] == "total"}
    assert totals == {"spot": 120, "on-demand": 290, "gcp rate card": 50}


def test_a_cards_warnings_name_only_the_rows_that_were_left_out(clouds, forecast, tmp_path):
    card = card_of(tmp_path, f"gcp,{A2},,,,5,TODAY,us", "acme,big,A100,8,40,1,2099-01-01,us-central1")
    card[1].write_text("# our quotes, all of them\n" + card[1].read_text().replace(",", ";"))

    codes = forecast("compare", A2, "--region", "us-central1", *card, json=True).codes

    assert ("card_dated_later" in codes, "no_allowed_pool" in codes) == (True, False)


def test_a_reseller_of_the_same_machine_shares_its_throughput(load, forecast, tmp_path):
    load(flat("us-east-1a", 0.5, now(), instance_type="g6.xlarge"))
    card = card_of(tmp_path, "reseller,g6.xlarge,L4,1,24,0.2,TODAY,")

    rows = forecast("compare", "g6.xlarge", "--throughput", "g6.xlarge=9", *card, json=True).rows

    assert {row["provider"]: row["tokens_per_second"] for row in rows} == {"reseller": 9, "aws": 9}
