"""The prices are list prices of 2024, fixed here so that the arithmetic can be checked by hand."""

import pytest

from tests.prices import busy_market, falling, flat, now

PIPELINE = """
[[phase]]
type = "g4dn.xlarge"
nodes = 5
hours = 1
on_demand_usd_per_hour = 0.526
spot_discount = "70%"
[[phase]]
type = "g4dn.xlarge"
nodes = 2
hours = "60m"
on_demand_usd_per_hour = 0.526
spot_discount = 0.7
[[storage]]
usd_per_month = 171.52
[[transfer]]
size = "10GB"
[[transfer]]
size = "5GB"
[[commitment]]
name = "reserved"
years = 1
discount = 0.35
"""


def phase(**keys):
    return "[[phase]]\n" + "".join(f"{key} = {value!r}\n" for key, value in ({"type": "p4d"} | keys).items())


@pytest.fixture
def plan(forecast, tmp_path):
    def call(text, *words, **how):
        (tmp_path / "job.toml").write_text(text)
        return forecast("plan", tmp_path / "job.toml", *words, **({"json": True} | how))

    return call


def totals(result, field="cost_usd"):
    return {row["option"]: row[field] for row in result.rows if row["item"] == "total"}


def test_a_pipeline_of_two_phases_needs_no_stored_prices(plan):
    result = plan(PIPELINE)

    assert totals(result) == pytest.approx({"on-demand": 5.51, "spot": 2.93, "reserved": 4.22}, abs=0.005)
    items = [row for row in result.rows if row["option"] == "on-demand"]
    assert [row["cost_usd"] for row in items[:-1]] == pytest.approx([2.63, 1.052, 171.52 / 360, 0.9, 0.45])
    assert [row["rate_source"] for row in items[:-1]] == ["plan"] * 3 + ["default"] * 2
    assert "$0.0900 assumed" in plan(PIPELINE, json=False).text
    assert totals(plan(PIPELINE + "[rates]\ninternet_usd_per_gb = 0"))["spot"] == pytest.approx(2.93 - 1.35, abs=0.005)


def test_a_commitment_pays_for_idle_hours_and_a_negotiated_rate_does_not(plan):
    terms = (
        "[[commitment]]\nname = 'term'\nyears = 1\nusd_per_hour = 20\n[[commitment]]\nname = 'deal'\nusd_per_hour "
        "= {p4d = 20}"
    )

    result = plan(
        phase(nodes=4, hours="30d", utilisation=0.8, on_demand_usd_per_hour=32.77, spot_usd_per_hour=21) + terms
    )

    assert totals(result) == pytest.approx({"on-demand": 75_502.08, "spot": 48_384, "term": 57_600, "deal": 46_080})
    assert totals(result, "commitment_usd")["term"] == 4 * 20 * 8760
    assert "Spot is not the cheapest: deal costs $46,080.00" in result.err


def test_a_four_day_run_and_break_evens(plan):
    terms = "".join(
        f"[[commitment]]\ndiscount = {off}\nyears = {years}\n" for off, years in [(0.25, 1), (0.42, 1), (0.63, 3)]
    )

    result = plan(phase(hours=96, on_demand_usd_per_hour=12.24, spot_usd_per_hour=3.67) + terms)

    assert [totals(result)[name] for name in ("on-demand", "spot")] == pytest.approx([1175.04, 352.32])
    assert list(totals(result, "break_even_months").values())[2:] == pytest.approx([9.0, 7.0, 13.3], abs=0.05)
    assert totals(result, "break_even_overhead_ratio")["spot"] == pytest.approx(12.24 / 3.67 - 1)
    assert result.codes == ["interruptions_not_counted"]


def test_interruptions_and_tokens(plan):
    work = phase(tokens="450M", epochs=2, throughput=2500, spot_usd_per_hour=11.8, on_demand_usd_per_hour=12)

    result = plan(work + "[rates]\ninterruption_overhead = '2.3%'")

    assert totals(result, "hours") == pytest.approx({"spot": 102.3, "on-demand": 100})
    assert totals(result) == pytest.approx({"spot": 1207.14, "on-demand": 1200})
    assert totals(result, "cheapest") == {"spot": False, "on-demand": True}


@pytest.mark.usefixtures("never_interrupted")
def test_from_aws_the_phases_share_a_region_and_reserved_rates_are_compared(aws, plan):
    g5 = {"instance_type": "g5.xlarge", "on_demand": 1}
    aws(
        *(
            flat(zone, price, now(), on_demand=32)
            for zone, price in [("us-east-1a", 14), ("us-west-2a", 15), ("eu-west-1a", 1)]
        ),
        *(flat(zone, price, now(), **g5) for zone, price in [("us-east-1a", 0.5), ("us-west-2a", 0.3)]),
    )

    result = plan(phase(hours=10) + phase(type="g5", hours=10, nodes=10))

    assert {row["region"] for row in result.rows if row["option"] == "spot" and row["nodes"]} == {"us-west-2"}
    reserved = {"reserved 1y no upfront": 315, "reserved 3y partial upfront": 155.4}
    assert totals(result) == pytest.approx({"spot": 180, "on-demand": 420} | reserved)
    assert result.json["summary"].startswith("Spot is the cheapest for this job alone: $180.00")
    assert "would be $24.60 less, but that commits you to $408,391 over 36 months" in result.json["summary"]
    assert ("spot_not_cheapest" in result.codes, totals(result, "cheapest")["spot"]) == (False, False)
    assert totals(plan("region = 'eu-*'\n" + phase(hours=10)))["spot"] == 10


@pytest.mark.no_shortcuts
@pytest.mark.usefixtures("never_interrupted")
def test_spot_follows_the_forecast_with_its_range(load, forecast, plan):
    load(*busy_market(now(), pools=8), falling("us-east-1a", 10, now()))
    (window,) = forecast("best-window", "p4d", "--within", "0h", "--duration", "3d", json=True).rows

    result = plan(phase(hours=72))

    costs = ("cost_low_usd", "cost_usd", "cost_high_usd")
    assert [totals(result, field)["spot"] for field in costs] == pytest.approx(
        [window[field] for field in costs], rel=1e-4
    )
    assert window["cost_low_usd"] < window["cost_usd"] < 720
    assert "No on-demand cost" in result.err


def test_the_example_runs_and_replaces_nothing(load, forecast, tmp_path):
    load(flat("us-east-1a", 10, now(), on_demand=32))
    forecast("plan", "--example", tmp_path / "job.toml")

    assert forecast("plan", "--example").out == (tmp_path / "job.toml").read_text()
    assert "Spot is the cheapest" in forecast("plan", tmp_path / "job.toml").out
    assert "exists" in forecast("plan", "--example", tmp_path / "job.toml", status=2).err


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "no [[phase]]"),
        (phase(hours=-1), "[[phase]] 1: hours: '-1' is not a number above 0"),
        (phase(duration="1d"), "a phase has `hours`"),
        (phase(hours=1, node=2), "Did you mean nodes"),
        (phase(hours=1, utilisation=80), "like 0.2 or 20%"),
        (phase(tokens="1B"), "need a throughput"),
        (phase(hours=1, tokens=1), "not both"),
        (phase(hours=1) + "[[storage]]\nsize = 500", "with a unit"),
        (phase(hours=1) + "[rates]\nregion_usd_per_gb = -1", "region_usd_per_gb"),
        (phase(hours=1) + "[[commitment]]\nyears = 1", "give discount or usd_per_hour"),
    ],
    ids=lambda value: value[:20],
)
def test_wrong_plans(text, complaint, plan):
    assert complaint in plan(text, status=2).err


def test_a_name_with_a_tilde_and_a_size_that_does_not_count(forecast, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (
        phase(hours=720, spot_usd_per_hour=1, on_demand_usd_per_hour=2) + "[[storage]]\nusd_per_month = 5\nsize = 500"
    )
    (tmp_path / "~job.toml").write_text(text)

    assert totals(forecast("plan", "~job.toml", json=True))["spot"] == 725


def test_without_prices_it_says_how_to_get_some(plan):
    assert "--demo" in plan(phase(hours=1), status=3).err


def test_rates_by_type_are_checked_and_a_long_job_renews_its_term(plan):
    rates = {"on_demand_usd_per_hour": 20, "spot_usd_per_hour": 19.5}
    phases = phase(type="g5.xlarge", hours=8760, **rates) + phase(type="g5.48xlarge", hours=8760, **rates)
    term = "[[commitment]]\nname = 'term'\nyears = 1\nusd_per_hour = "

    assert "'g5' is not the type of one phase" in plan(phases + term + "{g5 = 0.7}", status=2).err
    assert totals(plan(phases + term + "{g5.xlarge = 1, g5.48xlarge = 10}"), "commitment_usd")["term"] == 11 * 2 * 8760
    assert "spot_saves_little" in plan(phases).codes


def test_a_phase_without_a_spot_price_runs_on_demand(plan):
    text = phase(hours=10, spot_usd_per_hour=3, on_demand_usd_per_hour=30) + phase(
        type="m5.large", hours=1, on_demand_usd_per_hour=1
    )

    assert totals(plan(text + "[rates]\ninterruption_overhead = 0.1", "--offline")) == pytest.approx(
        {"spot": 34, "on-demand": 301}
    )


@pytest.mark.parametrize(
    ("hours", "spot", "opening", "warns"),
    [
        (2, 3, "Spot is the cheapest for this job alone: $6.00, 40% below on-demand. Under term", False),
        (2, 6, "Spot is not the cheapest: on-demand costs $10.00, and spot $12.00. Under term", True),
        # The term costs 8,760 x $2.90 = $25,404, which is 8,468 hours of spot.
        (8400, 3, "Spot is the cheapest for this job alone", False),
        (8500, 3, "Spot is not the cheapest: term costs $24,650.00, and spot $25,500.00. That is", True),
    ],
)
def test_a_commitment_leads_only_if_the_job_alone_pays_for_it(hours, spot, opening, warns, plan):
    term = "[[commitment]]\nname = 'term'\nyears = 1\nusd_per_hour = 2.9\n"

    result = plan(phase(hours=hours, on_demand_usd_per_hour=5, spot_usd_per_hour=spot) + term)

    assert result.json["summary"].startswith(opening)
    assert "$25,404 over 12 months" in result.json["summary"]
    assert ("spot_not_cheapest" in result.codes, totals(result, "cheapest")["term"]) == (warns, True)


def test_other_costs_come_once_or_by_the_month(plan):
    work = phase(hours=4320, throughput=1000, on_demand_usd_per_hour=10, spot_usd_per_hour=5)
    costs = """
    [[cost]]
    name = "set-up"
    usd = "$20,000"
    [[cost]]
    name = "labour"
    usd_per_month = 1000
    [[cost]]
    name = "support"
    usd_per_month = 100
    months = 12
    [rates]
    interruption_overhead = 0.5
    """

    rows = plan(work + costs, json=True).rows

    # On spot the job takes nine months, and so does the labour.
    assert [row["cost_usd"] for row in rows if row["item"] == "cost"] == [20_000, 9000, 1200, 20_000, 6000, 1200]
    assert rows[-1]["cost_usd"] == 43_200 + 27_200
    assert rows[-1]["usd_per_million_tokens"] == pytest.approx(70_400 / (4320 * 3.6), abs=1e-4)


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [("", "give usd or usd_per_month"), ("usd = 1\nmonths = 2", "months go with usd_per_month"), ("usd = -1", "usd:")],
)
def test_a_wrong_cost(plan, keys, complaint):
    assert complaint in plan(f'{phase(hours=1)}[[cost]]\nname = "a"\n{keys}', status=2).err
