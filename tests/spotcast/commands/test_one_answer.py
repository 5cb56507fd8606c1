"""One job has one place and one cost, on every surface and whatever else is asked beside it."""

import json
import random

import numpy as np
import pytest

from exporter.metrics import render
from exporter.sources import market_sources
from forecast.offers.inquiry import Inquiry
from spotcast.cli.servers import ServeRequest
from spotcast.commands import load_command
from spotcast.config.settings import load_settings
from spotcast.render.numbers import dollars
from spotcast.request.parsing import parse_request
from spotcast.server.config import DaemonConfig
from spotcast.server.http.api import Api
from storage.domain.times import DAY, HOUR, iso, spell_duration
from tests.exporter.samples import samples
from tests.prices import P4D, T0, flat, pool, probes, ramping
from tests.spotcast.pages.test_report import Read

pytestmark = pytest.mark.end_to_end

P5, P4DE = "p5.48xlarge", "p4de.24xlarge"
ZONES = ["us-east-1a", "us-east-1b", "us-east-2a", "us-west-2a", "us-west-2b", "eu-west-1a"]
ASSUMED = "--availability", "70%", "--interrupt-every", "3h"
STEADY = "--availability", "100%", "--interrupt-every", "52w"


@pytest.fixture(autouse=True)
def today(monkeypatch):
    monkeypatch.setattr("storage.domain.times.now", lambda: T0)


@pytest.fixture
def market(load, fill_once):
    """Prices that move, and evidence for p4d alone. Spot saves much on p4d and p5, and next to nothing on p4de."""

    def fill():
        chance = np.random.default_rng(0)
        pools = [
            ramping(zone, price * chance.uniform(0.9, 1.1), seed, days=20, instance_type=name, on_demand=on_demand)
            for name, price, on_demand in [(P4D, 10, 32), (P5, 30, 98), (P4DE, 42, 41)]
            for seed, zone in enumerate(ZONES)
        ]
        load(*pools)
        load(*(probes(zone, np.repeat(chance.random(100) < 0.8, 12)) for zone in ZONES[:3]))

    fill_once(fill)


def total(row):
    return row["all_in_cost_usd"] or row["cost_usd"]


def advised(rows, name):
    """The region and the cost of what a type's first row says to buy."""
    row = next(row for row in rows if row["instance_type"] == name)
    if row.get("advice") == "on_demand" and row["purchase"] == "spot":
        return row["cheapest_on_demand_region"], row["cheapest_on_demand_cost_usd"]
    return row["region"], total(row)


def daemon_config(names):
    arguments = {"types": tuple(names)}
    request = parse_request(ServeRequest, arguments, load_settings(arguments))
    return DaemonConfig.of(request.settings, request.scope, request.risk)


def metrics(*names):
    config = daemon_config(names)
    inquiry = Inquiry(config.service.refit(), config.scope, T0)
    return render(market_sources(inquiry, config.job, config.max_series)).decode()


def in_metrics(text, name):
    def own(metric):
        return [(labels, value) for labels, value in samples(text, metric) if labels["instance_type"] == name]

    all_in = [usd for labels, usd in own("best_window_all_in_usd") if labels["bound"] == "expected"]
    return own("best_window_info")[0][0]["region"], (all_in or [own("best_window_cost_usd")[0][1]])[0]


def over_http(names):
    config = daemon_config(names)
    api = Api(config.settings, config.service, config.service.refit, list)
    return json.loads(api.respond(load_command("best-window"), f"type={','.join(names)}", b"", False).body)["rows"]


@pytest.fixture
def report(forecast, tmp_path):
    def call(*words):
        forecast("report", *words, "--output", tmp_path / "report.html")
        return Read((tmp_path / "report.html").read_text())

    return call


@pytest.mark.parametrize("seed", range(6))
def test_every_surface_agrees(seed, market, forecast, report, tmp_path, monkeypatch):
    chance = random.Random(seed)
    name = [P4D, P5, P4DE][seed % 3]
    nodes, hours = chance.choice([1, 2, 8]), chance.choice([3, 24, 100])
    # `compare` and `plan` are about a start now.
    job = {"nodes": nodes, "duration": f"{hours}h", "within": "0h", "restart_time": chance.choice(["5m", "30m"])}
    job |= chance.choice([{}, {"area": "us"}, {"exclude_region": "us-east-1"}])
    job |= [{}, {"availability": "70%", "interrupt_every": "3h"}][seed // 3]
    for key, value in job.items():
        monkeypatch.setenv(f"SPOTCAST_{key.upper()}", str(value))
    (tmp_path / "job.toml").write_text(f"[[phase]]\ntype = '{name}'\nnodes = {nodes}\nhours = {hours}")

    def among_others():
        names = [name, *chance.sample([each for each in (P4D, P5, P4DE) if each != name], chance.randint(1, 2))]
        return chance.sample(names, len(names))

    region, usd = advised(forecast("best-window", name, json=True).rows, name)

    planned = forecast("plan", tmp_path / "job.toml", json=True).rows
    option = "on-demand" if forecast("best-window", name, json=True).rows[0]["advice"] == "on_demand" else "spot"
    cheapest = next(row for row in planned if (row["option"], row["item"]) == (option, "total"))
    phase = next(row for row in planned if row["option"] == cheapest["option"])
    answers = {
        "best-window": advised(forecast("best-window", *among_others(), json=True).rows, name),
        "by hardware": advised(forecast("best-window", "--gpus", 8, "--top", 99, json=True).rows, name),
        "compare alone": advised(forecast("compare", name, json=True).rows, name),
        "compare": advised(forecast("compare", *among_others(), json=True).rows, name),
        "api": advised(over_http(among_others()), name),
        "metrics": in_metrics(metrics(*among_others()), name),
        "plan": (phase["region"], cheapest["cost_usd"]),
    }
    assert answers == dict.fromkeys(answers, (region, pytest.approx(usd)))
    page = report(*among_others())
    decision, in_table, *_ = (row for row in page.rows if row[0] == name)
    assert (region in decision[1], decision[2].startswith(dollars(usd))) == (True, True)
    assert in_table[3].split(",")[0] == region
    assert dollars(usd) in [cell.lstrip("~") for cell in in_table]
    assert f"node{'s' * (nodes > 1)} for {spell_duration(hours * HOUR)} {dollars(usd)}" in page.text


def test_the_cost_of_a_million_tokens_is_the_same_in_the_sentence_and_the_row(market, forecast):
    words = "compare", "p5", "p4de", "--tokens", "1B", "--throughput", "p5=9000,p4de=2500", *ASSUMED

    result = forecast(*words, json=True)

    row = result.rows[0]
    assert row["usd_per_million_tokens"] == pytest.approx(row["all_in_cost_usd"] / 1000)
    assert row["usd_per_epoch"] == pytest.approx(row["all_in_cost_usd"])
    assert f"${row['usd_per_million_tokens']:.2f}" in result.json["summary"]
    headings, _, cells, *_ = forecast(*words).out.split("\n\n")[1].splitlines()
    in_table = cells[: headings.index("Per 1M") + len("Per 1M")].split()[-1]
    assert float(in_table.strip("$~")) == pytest.approx(row["usd_per_million_tokens"], abs=0.005)


def test_the_report_names_the_zone_to_try_first_and_its_figures_multiply_out(load, report, forecast):
    load(*(flat(zone, price, on_demand=50) for zone, price in [("us-east-1a", 18), ("us-east-1b", 9)]))
    job = "p4d", "--nodes", 4, "--duration", "3d", *ASSUMED

    page = report(*job)

    first = forecast("best-window", *job, json=True).rows[0]
    assert (first["availability_zone"], first["cost_usd"]) == ("us-east-1b", 4 * 72 * 9)
    assert first["all_in_cost_usd"] > first["cost_usd"]
    assert "Spot, per node-hour $9.00 us-east-1b" in page.text
    assert "$2,592 if never interrupted" in page.text


def test_where_on_demand_is_advised_the_reports_figures_are_its_own(market, report):
    page = report("p4de", *ASSUMED)

    assert "On-demand, per node-hour $41.00" in page.text
    assert "1 node for 8h $328" in page.text
    assert "against $328 on demand" not in page.text


def test_staying_costs_the_same_in_any_area_and_in_the_months_projection(load, forecast, tmp_path):
    prices = {"eu-west-1a": 20, "eu-west-1b": 12, "us-west-2a": 5}
    load(*(flat(zone, price, on_demand=40) for zone, price in prices.items()))
    job = f"[[job]]\nname = 'a'\ntype = 'p4d'\nzone = 'eu-west-1a'\nstart = {iso(T0)}\nend = {iso(T0 + 5 * DAY)}"
    (tmp_path / "c.toml").write_text(job)
    running = "best-window", "p4d", "--running-in", "eu-west-1a", "--duration", "5d", *ASSUMED

    found = []
    for area in ([], ["--area", "us"]):
        (watched,) = forecast("jobs", "--config", tmp_path / "c.toml", *ASSUMED, *area, json=True).rows
        move = forecast(*running, *area, json=True).rows[0]
        assert watched["estimated_move_saving_usd"] == pytest.approx(move["move_saving_usd"])
        found += [move["stay_cost_usd"], watched["month_projected_usd"]]

    assert found == pytest.approx([found[0]] * 4)


def test_a_transfer_that_every_move_pays_does_not_favour_on_demand(load, forecast):
    load(flat("us-east-1a", 130, on_demand=200), flat("us-west-2a", 10, on_demand=15))
    move = "--running-in", "us-east-1a", "--duration", "10h", "--move-time", "0m", "--data", "1000GB"

    first = forecast("best-window", "p4d", *move, "--transfer-rate", 1, *STEADY, json=True).rows[0]

    assert (first["advice"], first["purchase"], first["cost_usd"]) == ("move", "spot", 1100)


def test_a_deadline_goes_by_the_expected_end(load, forecast):
    load(flat("us-east-1a", 10))
    job = "compare", "p4d", "--duration", "10h", "--deadline", "11h"

    assert forecast(*job, *STEADY, json=True).rows[0]["meets_deadline"]
    assert (
        "No type meets the limits" in forecast(*job, "--availability", "30%", "--interrupt-every", "1h", status=3).err
    )


def test_interruptions_do_not_lengthen_a_phase_on_demand(load, forecast, tmp_path):
    load(flat("us-east-1a", 10, on_demand=32))
    own_rate = "[[phase]]\ntype = 'p5e.48xlarge'\nhours = 10\non_demand_usd_per_hour = 50\n"
    (tmp_path / "job.toml").write_text(f"[[phase]]\ntype = 'p4d'\nhours = 10\n{own_rate}")

    rows = forecast("plan", tmp_path / "job.toml", *ASSUMED, json=True).rows

    steady = [(row["hours"], row["cost_usd"]) for row in rows if row["instance_type"] == "p5e.48xlarge"]
    assert set(steady) == {(10, 500)}


def test_a_cards_sagemaker_row_takes_its_own_throughput(market, forecast, tmp_path):
    name = f"ml.{P4D}"
    (tmp_path / "card.csv").write_text(f"provider,instance_type,usd_per_hour,date\naws,{name},36,{iso(T0 - DAY)[:10]}")
    (tmp_path / "job.toml").write_text(f"[[phase]]\ntype = '{name}'\nhours = 10")
    card = "--rate-card", tmp_path / "card.csv"

    (row,) = forecast("compare", name, "--tokens", "9M", "--throughput", f"{name}=2500", *card, json=True).rows

    assert (row["instance_type"], row["tokens_per_second"], row["cost_usd"]) == (name, 2500, 36)
    assert {row["cost_usd"] for row in forecast("plan", tmp_path / "job.toml", *card, json=True).rows} == {360}
    assert "sagemaker_name" in forecast("plan", tmp_path / "job.toml", json=True).codes


def test_many_small_nodes_do_not_lead_a_comparison_by_memory(load, forecast):
    small, large = "trn1.2xlarge", "trn1.32xlarge"
    prices = {small: 0.15, large: 6, P4DE: 9}
    load(*(flat("us-east-1a", price, instance_type=name, on_demand=4 * price) for name, price in prices.items()))

    for command in ("compare", "best-window"):
        rows = forecast(command, "p4de", "trn1", "--memory", "560GB", json=True).rows

        in_order = sorted(rows, key=lambda row: row["overall_rank"])
        assert [(row["instance_type"], row["nodes"]) for row in in_order] == [(P4DE, 1), (large, 2), (small, 18)]


def test_a_fall_in_one_record_wins_only_once_a_later_record_bears_it_out(load, forecast):
    fallen = flat("us-east-1b", 12, T0 - DAY, on_demand=32), pool("us-east-1b", {T0 - 2 * HOUR: 1.2}, on_demand=32)
    load(flat("us-east-1a", 10, on_demand=32), *fallen)

    result = forecast("best-window", "p4d", json=True)

    assert [(row["availability_zone"], row["usd_per_hour"]) for row in result.rows] == [
        ("us-east-1a", 10),
        ("us-east-1b", pytest.approx(12)),
    ]
    assert "us-east-1b fell 90%" in result.err
    assert "is costed at the old price, until a later record bears it out" in result.err
    text = metrics("p4d")
    assert samples(text, "best_placement_info")[0][0]["availability_zone"] == "us-east-1a"
    ((labels, ratio),) = samples(text, "price_jump_ratio")
    assert (labels["availability_zone"], ratio) == ("us-east-1b", pytest.approx(-0.9))

    load(pool("us-east-1b", {T0 - HOUR: 1.21}, on_demand=32))
    assert forecast("best-window", "p4d", json=True).rows[0]["availability_zone"] == "us-east-1b"
