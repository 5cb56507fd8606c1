"""The prices are list prices of 2024, fixed here so that the arithmetic can be checked by hand."""

import pytest

from spotcast.commands import load_command
from spotcast.dispatch import dispatch
from spotcast.service.service import no_bar
from storage.domain.times import DAY, iso
from tests.prices import P4D, T0, flat, now

P4DE, P5, TRN1 = "p4de.24xlarge", "p5.48xlarge", "trn1.32xlarge"
SPEEDS = "--throughput", "p4d=2,500,p5=7.5k", "--throughput", "trn1=3000"


@pytest.fixture
def compare(load, fill_once, forecast):
    prices = {P4D: 32.77, P4DE: 40.97, P5: 98.32, TRN1: 21.5, "trn1.2xlarge": 1.34}
    fill_once(
        lambda: load(
            *(flat("us-east-1a", price, instance_type=name) for name, price in prices.items()), flat("eu-west-1a", 50)
        )
    )
    return lambda *words, **how: forecast("compare", *words, "--as-of", "latest", **how)


def column(result, field):
    return {row["instance_type"]: row[field] for row in result.rows}


@pytest.mark.usefixtures("never_interrupted")
def test_cluster_sizes_unit_prices_and_break_evens(compare):
    result = compare("p4d", "p4de", "p5", "--memory", "560GB", json=True)

    assert column(result, "nodes") == {P4D: 2, P4DE: 1, P5: 1}
    assert column(result, "usd_per_accelerator_hour")[P5] == pytest.approx(98.32 / 8)
    assert column(result, "usd_per_gib_hour")[P4D] == pytest.approx(32.77 / 320)
    assert column(result, "break_even_speedup") == pytest.approx({P4D: None, P4DE: 40.97 / 65.54, P5: 98.32 / 65.54})
    assert set(column(result, "cheapest").values()) == {None}
    assert column(compare("trn1", "--accelerators", "17", json=True), "nodes") == {TRN1: 2, "trn1.2xlarge": 17}
    assert "p5.48xlarge is cheaper if it is over 3.0\u00d7 as fast" in compare("p4d", "p5").text


@pytest.mark.usefixtures("never_interrupted")
def test_tokens(compare):
    result = compare("p4d", "p5", "trn1", "--tokens", "1B", "--epochs", "2", *SPEEDS, json=True)

    per_million = {P4D: 3.64, P5: 3.64, TRN1: 1.99, "trn1.2xlarge": None}
    assert column(result, "usd_per_million_tokens") == pytest.approx(per_million, abs=0.005)
    assert column(result, "hours")[P4D] == pytest.approx(2e9 / 2500 / 3600)
    assert column(result, "cost_usd")[P4D] == pytest.approx(2 * column(result, "usd_per_epoch")[P4D])
    assert column(result, "cost_usd")[P4D] == pytest.approx(32.77 * 2e9 / 2500 / 3600)
    assert [[row["instance_type"] for row in result.rows if row[mark]] for mark in ("cheapest", "fastest")] == [
        [TRN1],
        [P5],
    ]
    assert (column(result, "cost_usd")["trn1.2xlarge"], column(result, "break_even_against")["trn1.2xlarge"]) == (
        None,
        TRN1,
    )
    assert {"throughput_assigned", "throughput_unknown"} <= set(result.codes)


@pytest.mark.usefixtures("never_interrupted")
def test_deadline_and_budget(compare):
    job = "p4d", "p5", TRN1, "--tokens", "1B", *SPEEDS, "--deadline", iso(T0 + 2 * DAY)

    result = compare(*job, json=True)

    assert column(result, "meets_deadline") == column(result, "cheapest") == {P4D: False, P5: True, TRN1: False}
    assert "p4d.24xlarge takes 4d15h, and needs 3 nodes" in result.err
    assert "p5.48xlarge can cost $3,641, which is over the budget" in compare(*job, "--budget", "3000", status=3).err


def test_a_deadline_in_words_counts_from_the_time_asked_about(compare):
    result = compare("p4d", "p5", "--tokens", "1B", *SPEEDS[:2], "--deadline", "sunday", json=True)

    assert column(result, "meets_deadline") == {P4D: False, P5: True}
    assert "was read as Sun 2024-03-03 23:59 UTC" in result.err


def test_the_table_has_the_cheapest_first_and_json_the_order_of_the_types(compare):
    result, text = (compare("p5", "p4de", "p4d", json=as_json) for as_json in (True, False))

    assert list(column(result, "overall_rank").items()) == [(P5, 3), (P4DE, 2), (P4D, 1)]
    assert [line.split()[0] for line in text.out.splitlines() if " 8h " in line] == [P4D, P4DE, P5]


@pytest.fixture
def card(tmp_path):
    rows = [f"acme,{P4DE},,,,30", f"aws,{P4DE},,,,35", "acme,small,A100,8,40,5", "acme,vague,H100,,,1"]
    header = "provider,instance_type,accelerator,accelerator_count,accelerator_memory_gb,usd_per_hour,date\n"
    (tmp_path / "card.csv").write_text(header + "".join(f"{row},2024-02-01\n" for row in rows))
    return "--rate-card", tmp_path / "card.csv"


def test_a_requirement_holds_for_the_rate_card_too(compare, card):
    result = compare("--gpus", "8", "--gpu-memory", "80GB", *card, json=True)

    assert [(row["overall_rank"], row["usd_per_hour"]) for row in result.rows] == [
        (1, 30),
        (2, 35),
        (3, 40.97),
        (4, 98.32),
    ]
    assert "Left out acme's vague" in result.err
    assert "has 64 GPUs" in compare("--gpus", "64", *card, status=3).err
    assert "has 64 GPUs" in compare("small", "--gpus", "64", *card, status=3).err


def test_rows_that_share_a_type_are_told_apart(compare, card):
    result = compare("p4de", *card, "--budget", "250")

    assert f"acme's {P4DE} is the cheapest per accelerator-hour" in result.text
    assert f"Against 1 x aws's {P4DE} (spot): acme's {P4DE} is cheaper if" in result.text
    assert f"aws's {P4DE} (rate card) can cost $280" in result.err


@pytest.mark.usefixtures("never_interrupted")
def test_a_winner_with_a_catch_and_a_long_list(load, forecast):
    sizes = [f"{family}.{size}xlarge" for family in ("g5", "g4dn", "g6") for size in ("", 2, 4, 8, 16)]
    prices = {"g5g.xlarge": 0.05, **dict.fromkeys(sizes, 0.2), P4D: 10, P5: 40}
    load(*(flat("us-east-1a", price, days=2, instance_type=name) for name, price in prices.items()))
    arguments = {"types": ("*",), "memory": "640GB", "as_of": "latest"}

    printout, _ = dispatch(load_command("compare"), arguments, no_bar, terminal_width=80)

    summary, costs, units, break_evens, _ = (text for text, _ in printout.blocks)
    assert summary.startswith(f"The best buy of 18 is 2 x {P4D} (8 x A100 40 GiB each), at $160 for 8h.")
    assert "40 x g5g.xlarge would cost less, but its nodes lack fast networking." in summary
    assert any("No fast networking" in message for _, message in printout.complaints)
    assert costs.startswith("12 of 18, the best first")
    assert max(map(len, f"{costs}\n{units}".splitlines())) <= 80
    assert break_evens.splitlines()[:2] == [f"Against 2 x {P4D}:", f"{P5} is cheaper if it is over 2.0\u00d7 as fast."]
    assert "Arm" not in forecast("compare", "--arch", "arm", "--as-of", "latest").out


def test_on_demand_stands_in_where_spot_saves_nothing(load, forecast):
    load(flat("eu-west-1a", 35, on_demand=35.4), flat("us-east-1a", 36, on_demand=32.77))

    (row,) = forecast("compare", "p4d", "--as-of", "latest", json=True).rows

    assert (row["purchase"], row["region"], row["cost_usd"]) == ("on_demand", "us-east-1", pytest.approx(8 * 32.77))


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--memory", "560"], "with a unit"),
        (["--memory", "-5GB"], "above 0"),
        (["--tokens", "10X"], "like 2500, 500M or 10B"),
        (["--throughput", "2500"], "like p4d=2500"),
        (["--throughput", "p4d=0"], "above 0"),
        (["--throughput", "p4d=1,P4D=2"], "twice"),
        (["--nodes", "2", "--memory", "1TB"], "not both"),
        (["--epochs", "2"], "needs --tokens"),
        (["--tokens", "1B", "--deadline", "2020-01-01"], "has passed"),
        (["--duration", "2d", "--deadline", iso(now() + DAY)], "after the deadline"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_calls(words, complaint, forecast):
    assert complaint in forecast("compare", "p4d", *words, status=2).err
