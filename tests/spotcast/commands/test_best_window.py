import re

import pytest

from spotcast.render.records.fields import ALL_IN
from storage.domain.frames import EVIDENCE_FIELDS
from storage.domain.times import DAY, HOUR, iso
from tests.prices import T0, busy_market, falling, flat, now, pool

ASK = "best-window", "p4d", "--as-of", iso(T0)


@pytest.fixture
def calm(load, fill_once):
    fill_once(
        lambda: load(
            flat("us-east-2b", 11.9, on_demand=32.7726),
            flat("us-west-2a", 13, on_demand=32.7726),
            flat("eu-west-2a", 14, on_demand=40),
            flat("ap-northeast-1a", 15, on_demand=45),
            flat("eu-west-1a", 35, on_demand=35.4),
            flat("us-west-2-lax-1a", 5),
            flat("us-east-1a", 1, instance_type="p4de.24xlarge"),
        )
    )


def test_opens_with_one_sentence_then_a_table_then_the_age(calm, forecast):
    result = forecast("best-window", "p4d", "--duration", "4d", "--as-of", iso(T0 + 2 * HOUR))

    assert re.match(
        r"Start now in us-east-2b \(use2-az2\): \$1,2\d\d all in \(\$1,\d+-1,\d+\), against \$1,142 "
        "if never interrupted. That goes by public traces of GPU pools",
        result.text,
    )
    assert "Waiting saves nothing measurable." in result.text
    assert result.text.index("ap-northeast-1") < result.text.index("prices are 2h old")
    assert max(map(len, result.out.splitlines())) <= 100


def test_json(calm, forecast):
    answer = forecast(*ASK, "--nodes", "2", "--top", "1", "--availability", "100%", json=True).json
    (row,) = answer.pop("rows")

    assert 0 < row.pop("spike_probability") < 0.05
    assert [warning["code"] for warning in answer.pop("warnings")] == ["imported_zone_name"]
    assert answer.pop("summary").startswith("Start now in us-east-2b (use2-az2): $190 if never interrupted")
    assert answer == {"schema": 1, "as_of": "2024-03-01T00:00:00Z", "simulated": False}
    assert row == {
        "rank": 1,
        "overall_rank": 1,
        "advice": "start_now",
        "provider": "aws",
        "instance_type": "p4d.24xlarge",
        "product": "linux",
        "region": "us-east-2",
        "availability_zone": "us-east-2b",
        "availability_zone_id": "use2-az2",
        "start": "2024-03-01T00:00:00Z",
        "end": "2024-03-01T08:00:00Z",
        "nodes": 2,
        "accelerator_count": 8,
        **dict.fromkeys([*EVIDENCE_FIELDS, "exceeds_quota", *ALL_IN]),
        **dict.fromkeys(["all_in_cost_usd", "all_in_low_usd", "all_in_high_usd"], 190.4),
        "all_in_basis": "assumed",
        "expected_end": "2024-03-01T08:00:00Z",
        "expected_interruptions": 0,
        "available_ratio": 1,
        **dict.fromkeys(["stay_cost_usd", "move_saving_usd", "move_saving_probability", "stay_reason"]),
        "purchase": "spot",
        **dict.fromkeys(["block_status", "block_cost_usd", "block_zone", "block_start_at", "block_end_at"]),
        "transfer_cost_usd": 0,
        "usd_per_hour": 11.9,
        "cost_usd": 190.4,
        "cost_low_usd": 190.4,
        "cost_high_usd": 190.4,
        "start_now_cost_usd": 190.4,
        "on_demand_cost_usd": 524.3616,
        "cheapest_on_demand_region": "us-east-2",
        "cheapest_on_demand_cost_usd": 524.3616,
        "price_checked_at": "2024-03-01T00:00:00Z",
    }


@pytest.mark.parametrize(
    ("options", "winner"),
    [
        (["--region", "eu-*"], "eu-west-2a"),
        (["--area", "eu"], "eu-west-1a"),
        (["--exclude-region", "us-*", "--exclude-region", "EU-WEST-2"], "ap-northeast-1a"),
        (["--zone", "usw2-az1"], "us-west-2a"),
        (["--zone", "ap-*a"], "ap-northeast-1a"),
        (["--local-zones"], "us-west-2-lax-1a"),
    ],
)
def test_limits(options, winner, calm, forecast):
    assert forecast(*ASK, *options, json=True).rows[0]["availability_zone"] == winner


def test_rank_and_top_are_per_type(calm, forecast):
    rows = forecast("best-window", "A100", "--as-of", "latest", "--top", "2", json=True).rows

    assert [(row["instance_type"][:4], row["rank"]) for row in rows] == [("p4d.", 1), ("p4d.", 2), ("p4de", 1)]


def test_use_on_demand(calm, forecast):
    assert forecast(*ASK, "--area", "eu").text.startswith("Use on-demand in eu-west-1: $283.")


@pytest.mark.usefixtures("never_interrupted")
def test_advice_to_wait_shows_the_saving_the_slack_and_the_best_start_now(load, forecast):
    load(*busy_market(), falling("us-east-1a", 20), flat("us-east-2b", 19.8))

    text = forecast(*ASK, "--deadline", iso(T0 + 4 * DAY)).text

    assert re.match(r"Wait \w+, and start on \w+ 2024-03-0\d \d\d:00 UTC in us-east-1a ", text)
    assert re.search(r"The wait saves \$[\d.]+ \([\d.]+%\) and leaves \w+ of slack before the deadline\.", text)
    assert "To start now, use us-east-2b (use2-az2): $158." in text


def test_a_near_miss_is_named_and_is_no_row(calm, forecast):
    result = forecast(*ASK, "--max-price", "$11", json=True, status=3)

    assert result.rows == []
    assert "The closest is us-east-2b (use2-az2), at $11.9000 an hour" in result.err
    assert "On-demand costs $32.77 an hour" in result.err


def test_a_near_miss_for_one_type_is_a_warning_beside_the_other(calm, forecast):
    result = forecast("best-window", "a100", "--as-of", "latest", "--budget", "50", json=True)

    assert [row["instance_type"] for row in result.rows] == ["p4de.24xlarge"]
    assert "over_limit" in result.codes


@pytest.mark.parametrize(
    ("words", "status", "hint"),
    [
        (["p4d.24xlarg"], 3, "Did you mean p4d.24xlarge"),
        (["ML.P4D.24XLARGE"], 0, "SageMaker"),
        (["p4d", "p4de", "--area", "eu"], 0, "Prices are stored for us-east-1"),
        (["p4d", "--product", "windows"], 3, "only linux"),
        (["p4d", "--exclude-region", "us-est-2"], 0, "Did you mean us-west-2 or us-east-2"),
        (["p4d", "--duration", "20d"], 0, "Forecasts reach 14 days"),
        (["p4d", "--duration", "8"], 2, "90m, 8h"),
        (["p4d", "--duration", "0h"], 2, "too short"),
        ([""], 2, "TYPE: the value is empty"),
        (["p4de", "--area", "eu"], 3, "allowed by the options (area eu)"),
        (["p4d", "--nodes", "0"], 2, "--nodes"),
        (["p4d", "--budget", "nan"], 2, "above 0"),
        (["p4d", "--deadline", "soon"], 2, "not a deadline"),
        (["p4d", "--deadline", "2024-03-01T01:00"], 2, "after the deadline"),
        (["p4d", "--deadline", "2024-03-09", "--within", "1d"], 2, "not both"),
        (["p4d", "--slack", "1h"], 2, "needs --deadline"),
        (["p4d", "--tz", "Europe/Berln"], 2, "Europe/Berlin"),
    ],
)
def test_messages(words, status, hint, calm, forecast):
    assert hint in forecast("best-window", *words, "--as-of", "latest", status=status).err


@pytest.mark.usefixtures("never_interrupted")
def test_one_record_gives_the_last_price_and_admits_the_rest(load, forecast):
    load(pool("us-east-1a", {T0: 10}))

    result = forecast(*ASK, json=True)

    (row,) = result.rows
    assert (row["cost_usd"], row["cost_high_usd"], row["spike_probability"]) == (80, None, None)
    assert "thin_history" in result.codes
    text = forecast(*ASK).text
    assert "$80.00 if never interrupted (range unknown)." in text
    assert "There is too little history" in text


def test_without_credentials_or_prices_it_offers_other_ways(forecast):
    error = forecast("best-window", "p4d", status=3).err

    assert all(words in error for words in ("No AWS credentials", "--demo", "forecast import"))


def test_old_prices_are_not_passed_off_as_current(calm, forecast):
    assert "--as-of 2024-03-01T00:00:00Z" in forecast("best-window", "p4d", status=3).err
    assert "not for today" in forecast("best-window", "p4d", "--as-of", "latest").err


def test_an_on_demand_price_from_years_ago_is_unknown(calm, load, forecast):
    load(flat("us-east-2b", 11, now()))

    result = forecast("best-window", "p4d", json=True)

    assert result.rows[0]["on_demand_cost_usd"] is None
    assert "on_demand_unknown" in result.codes


@pytest.mark.usefixtures("never_interrupted")
def test_on_demand_counts_in_a_region_with_no_spot_pool_today(load, forecast):
    load(flat("us-east-1a", 5, T0 - 5 * DAY, on_demand=32), flat("eu-west-1a", 33, on_demand=40))

    assert forecast(*ASK).text.startswith("Use on-demand in us-east-1: $256.")
    assert forecast(*ASK, "--area", "eu").text.startswith("Start now")


def test_on_demand_advice_says_where_and_keeps_to_the_limits(load, forecast):
    load(flat("us-east-2b", 3, on_demand=33), flat("us-east-1a", 40, on_demand=32))
    data = "--data", "50TB", "--data-region", "us-east-1"

    free, capped = (forecast(*ASK, *data, *limits, json=True).rows[0] for limits in ([], ["--max-price", "4"]))

    assert (free["advice"], free["cheapest_on_demand_region"]) == ("on_demand", "us-east-1")
    assert free["cheapest_on_demand_cost_usd"] == 8 * 32
    assert (capped["advice"], capped["region"]) == ("start_now", "us-east-2")


def test_a_transfer_that_both_pay_does_not_hide_what_spot_saves(calm, forecast):
    row = forecast(*ASK, "--data", "250TB", "--data-region", "ap-south-1", json=True).rows[0]

    assert row["cost_usd"] > 0.95 * row["cheapest_on_demand_cost_usd"]
    assert row["advice"] == "start_now"


def test_the_types_setting_stands_in_for_a_type(calm, forecast, monkeypatch):
    assert "Name a TYPE" in forecast("best-window", status=2).err
    monkeypatch.setenv("SPOTCAST_TYPES", "p4de")

    assert forecast("best-window", *ASK[2:], json=True).rows[0]["instance_type"] == "p4de.24xlarge"


def test_a_type_that_the_area_does_not_sell(aws, forecast):
    aws(flat("us-east-1a", 9, now(), on_demand=32), flat("eu-west-1a", 1, now(), instance_type="g5.xlarge"))

    reason = forecast("best-window", "p4d", "--area", "eu", json=True, status=3).json["warnings"][-1]

    assert (reason["code"], "offered in us-east-1" in reason["message"]) == ("type_not_offered", True)
    assert [(row["region"], row["fresh"]) for row in forecast("status", json=True).rows] == [("eu-west-1", None)]
