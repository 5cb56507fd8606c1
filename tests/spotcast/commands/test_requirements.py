"""Asking by hardware instead of by type."""

import pytest

from exporter.advice import requirement_sources
from exporter.metrics import render
from forecast.advice.job import Job
from forecast.offers.inquiry import Inquiry
from forecast.offers.scope import Scope
from spotcast.config.settings import load_settings
from spotcast.service.service import Service
from storage.domain import times
from storage.domain.errors import BadInput
from tests.exporter.samples import samples
from tests.prices import P4D, T0, flat, now, probes

P4DE, P5 = "p4de.24xlarge", "p5.48xlarge"
PRICES = {
    P4D: 8,
    P4DE: 12,
    P5: 11,
    "trn1.32xlarge": 2,
    "g5.xlarge": 0.6,
    "g5.2xlarge": 0.5,
    "g5g.xlarge": 0.2,
    "g4ad.xlarge": 0.15,
    "g6f.large": 0.05,
    "p9.48xlarge": 1,
}
BIG = ("--gpus", 8, "--gpu-memory", "80GB")


@pytest.fixture
def market(load, fill_once, monkeypatch):
    monkeypatch.setattr(times, "now", lambda: T0 + 600)
    dearer = flat("us-west-2a", 13, instance_type=P5)
    fill_once(lambda: load(dearer, *(flat("us-east-1a", usd, instance_type=name) for name, usd in PRICES.items())))


@pytest.mark.usefixtures("never_interrupted")
def test_one_answer_ranked_across_types(market, forecast):
    result = forecast("best-window", *BIG, json=True)

    assert [(row["instance_type"], row["overall_rank"], row["rank"]) for row in result.rows] == [
        (P5, 1, 1),
        (P4DE, 2, 1),
        (P5, 3, 2),
    ]
    assert result.json["summary"].startswith("Use p5.48xlarge (8 x H100 80 GB), the best of 2 types")
    assert "Next is p4de.24xlarge (8 x A100 80 GB), at $96.00" in result.json["summary"]
    assert "hardware_unknown" in result.codes  # p9, which is cheapest
    assert len(forecast("best-window", *BIG, "--top", 2, json=True).rows) == 2


def test_named_types_keep_their_own_order_and_get_an_overall_rank(market, forecast):
    rows = forecast("best-window", "p4de", "p5", json=True).rows

    assert [(row["instance_type"], row["overall_rank"]) for row in rows] == [(P4DE, 2), (P5, 1), (P5, 3)]


@pytest.mark.parametrize(
    ("words", "winner", "surprise"),
    [
        (["--gpu-memory", "2GB"], "g6f.large", "only a fraction of a GPU, 0.125"),
        (["--gpus", 1], "g4ad.xlarge", "AMD's, so CUDA won't run"),
        (["--gpus", 1, "--vendor", "nvidia"], "g5g.xlarge", "Arm CPUs"),
        (["--gpu-memory", "24GB"], "g5.2xlarge", None),
        (["--arch", "arm"], "g5g.xlarge", None),
        (["--gpus", 8], P4D, None),  # Trainium is no GPU
        (["--efa"], "trn1.32xlarge", "leaves those out"),
        (["p4de", "g5", "--ram", "1TB"], P4DE, None),
    ],
)
def test_the_winner_and_what_may_surprise(market, forecast, words, winner, surprise):
    result = forecast("best-window", *words, json=True)

    assert result.rows[0]["instance_type"] == winner
    assert surprise in result.json["summary"] if surprise else "leaves those out" not in result.json["summary"]


def test_prices_and_types_take_it_and_the_types_setting_yields(market, forecast, monkeypatch):
    monkeypatch.setenv("SPOTCAST_TYPES", "g5")

    for command in ("prices", "types"):
        assert {row["instance_type"] for row in forecast(command, *BIG, "--offline", json=True).rows} == {P4DE, P5}


def test_a_need_that_nothing_meets(market, forecast):
    result = forecast("best-window", "--gpus", 64, "--offline", status=3, json=True)

    assert result.codes[-1] == "requirement_unmet"
    assert "64 GPUs in one node" in result.err


def test_over_budget_names_the_closest_of_all_types(market, forecast):
    assert "No pool of p5.48xlarge meets --budget 50" in forecast("best-window", *BIG, "--budget", 50, status=3).err


def test_a_type_without_evidence_does_not_win_by_seeming_perfect(load, forecast):
    load(flat("us-east-1a", 10, instance_type=P5), flat("us-east-1a", 10.2, instance_type=P4DE))
    load(probes("us-east-1a", [n % 6 < 3 for n in range(2000)], instance_type=P5))

    rows = forecast("best-window", *BIG, "--as-of", "latest", json=True).rows

    assert {row["instance_type"]: row["all_in_basis"] for row in rows} == {P5: "observed", P4DE: "typical"}
    assert all(row["all_in_cost_usd"] > 1.1 * row["cost_usd"] for row in rows)


@pytest.mark.usefixtures("never_interrupted")
def test_a_larger_size_that_costs_less_is_mentioned(market, forecast):
    assert "The larger g5.2xlarge costs less: $4.00 if never interrupted" in forecast("best-window", "g5.xlarge").text
    assert "larger" not in forecast("best-window", "g5.2xlarge").text


def test_only_the_types_that_meet_it_are_collected_and_only_once(aws, forecast, store):
    names = (P4D, P4DE, P5, "m5.large")
    fake = aws(*(flat("us-east-1a", 10, now(), 3, instance_type=name, on_demand=30) for name in names))

    def stored():
        return set(store.holdings().pools["instance_type"])

    forecast("prices", *BIG)
    assert stored() == {P4DE, P5}
    fake.forget()
    forecast("prices", *BIG)
    assert fake.calls == []

    forecast("prices", "--gpus", 8)
    assert stored() == {P4D, P4DE, P5}
    assert len(forecast("prices", "--vcpus", 2, json=True).rows) == 4


def test_named_requirements_have_metrics(market, files, tmp_path):
    config = tmp_path / "config.toml"
    config.write_text(
        '[[requirement]]\nname = "big"\ngpus = 8\ngpu_memory = "80GB"\nefa = true\n'
        '[[requirement]]\nname = "impossible"\ngpus = 64\n'
    )
    requirements = load_settings({"config": config}).requirements

    sources = requirement_sources(Inquiry(Service(files).refit(), Scope(("g5",)), T0), requirements, Job())
    text = render(sources).decode()

    assert samples(text, "requirement_best_placement_usd_per_hour") == [({"requirement": "big"}, 11)]
    assert [labels["instance_type"] for labels, _ in samples(text, "requirement_best_placement_info")] == [P5]


@pytest.mark.parametrize(
    ("tables", "complaint"),
    [
        ('[[requirement]]\nname = "a"', "asks for nothing"),
        ('[[requirement]]\nname = "a"\ngpu = 1', "Did you mean gpus"),
        ('[[requirement]]\nname = "a"\narch = "risc"', "not one of x86, arm"),
        ('[[requirement]]\nname = "a"\ngpus = 1\n' * 2, "Rename one"),
    ],
)
def test_wrong_named_requirements(tmp_path, tables, complaint):
    (tmp_path / "config.toml").write_text(tables)

    with pytest.raises(BadInput, match=complaint):
        load_settings({"config": tmp_path / "config.toml"})


def test_a_winner_of_many_nodes_is_warned_of_a_slow_network(market, forecast):
    assert "slow_network" in forecast("best-window", "--gpus", 1, "--nodes", 8, json=True).codes
    assert "slow_network" not in forecast("best-window", *BIG, "--nodes", 8, json=True).codes


def test_warnings_about_the_many_types_that_lose_are_merged(load, forecast):
    sizes = [f"g5.{size}xlarge" for size in ("", 2, 4, 8, 12, 16, 24)]
    load(*(flat("us-east-1a", 1 + number, instance_type=name) for number, name in enumerate(sizes)))
    job = "--availability", "60%", "--interrupt-every", "1h", "--checkpoint-every", "4h", "--as-of", "latest"

    result = forecast("compare", "--gpus", 1, *job, json=True)

    own, merged = (each["message"] for each in result.json["warnings"] if each["code"] == "rare_checkpoints")
    assert "g5.xlarge" in own
    assert "and 2 more: ask `best-window` about one" in merged
