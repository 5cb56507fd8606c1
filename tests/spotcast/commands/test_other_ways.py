"""Capacity Blocks and the rate card's offers, beside the advice for spot."""

import json
from types import SimpleNamespace

import pytest

from collector.aws.capacity import blocks
from collector.report import Access
from spotcast.commands import load_command
from spotcast.config.settings import load_settings
from spotcast.server.http.api import Api
from spotcast.service.inquiries import finding_blocks
from spotcast.service.service import Service
from storage.domain.blocks import Need
from storage.domain.limits import Limits
from storage.domain.times import DAY, HOUR, iso_date
from tests.fake_aws.blocks import Stock
from tests.fake_aws.server import BLOCKS
from tests.prices import P4D, flat, now

pytestmark = pytest.mark.end_to_end

G5 = "g5.xlarge"
LIMIT = "CapacityBlockDescribeLimitExceeded"
JOB = "best-window", "p4d", "--duration", "3d", "--nodes", "2"


@pytest.fixture
def fake(aws, forecast, fill_once, monkeypatch):
    monkeypatch.setattr(blocks, "SECONDS_BETWEEN_CALLS", 0)
    monkeypatch.setattr(blocks, "SECONDS_BETWEEN_REGIONS", 0)
    fake = aws(
        flat("us-east-1a", 10, now(), days=3, on_demand=32),
        flat("us-east-1b", 11, now(), days=3, on_demand=32),
        flat("us-west-2a", 12, now(), days=3, on_demand=32),
        flat("us-east-1a", 0.4, now(), days=3, instance_type=G5, on_demand=1),
        flat("us-west-2a", 0.4, now(), days=3, instance_type=G5, on_demand=1.1),
    )
    fake.block_stocks = [Stock("us-east-1a", P4D, 14), Stock("us-east-1b", P4D, 15), Stock("us-west-2a", P4D, 13)]
    fill_once(lambda: forecast("collect"))
    return fake


def asked(fake):
    return [call for call in fake.calls if call.action == BLOCKS]


def block_of(result):
    return tuple(result.rows[0][f"block_{field}"] for field in ("status", "cost_usd", "zone"))


def test_the_cheapest_block_stands_beside_spot_and_on_demand(fake, forecast):
    assert (block_of(forecast(*JOB, json=True)), asked(fake)) == ((None, None, None), [])

    result = forecast(*JOB, "--capacity-blocks", json=True)

    assert block_of(result) == ("found", 2 * 96 * 13, "us-west-2a")
    assert "$2,496" in result.json["summary"]
    assert "paid for up front, and can't be cancelled" in forecast(*JOB, "--capacity-blocks").text
    assert {call.parameters["CapacityDurationHours"] for call in asked(fake)} == {"96"}


def test_a_block_leads_where_it_beats_spot_all_in_or_alone_meets_the_budget(fake, forecast):
    fake.block_stocks = [Stock("us-west-2a", P4D, 9)]
    often_lost = "--availability", "80%", "--interrupt-every", "30m"

    first = forecast(*JOB, "--capacity-blocks", *often_lost, json=True).rows[0]

    assert (first["advice"], first["purchase"], first["cost_usd"]) == ("capacity_block", "capacity_block", 2 * 96 * 9)
    assert first["usd_per_hour"] * 2 * 72 == first["cost_usd"]

    fake.block_stocks = [Stock("us-west-2a", P4D, 5)]
    assert "--capacity-blocks" in forecast(*JOB, "--budget", 1000, status=3).err
    assert forecast(*JOB, "--budget", 1000, "--capacity-blocks", json=True).rows[0]["cost_usd"] == 960


def test_a_type_that_is_sold_only_in_blocks(aws, forecast, monkeypatch):
    p5e = "p5e.48xlarge"
    fake = aws(flat("us-east-1a", 10, now(), days=3, on_demand=32))
    monkeypatch.setattr(fake.market, "types", lambda region: [P4D, p5e])
    fake.block_stocks = [Stock("us-east-1a", p5e, 40)]

    assert "--capacity-blocks" in forecast("best-window", "p5e", status=3).err
    (row,) = forecast("best-window", "p5e", "--capacity-blocks", json=True).rows

    assert (row["instance_type"], row["purchase"], row["cost_usd"]) == (p5e, "capacity_block", 24 * 40)


def test_limits_on_place_and_time(fake, forecast, monkeypatch):
    monkeypatch.setenv("SPOTCAST_CAPACITY_BLOCKS", "true")

    assert block_of(forecast(*JOB, "--zone", "use1-az2", json=True)) == ("found", 2 * 96 * 15, "us-east-1b")
    assert {call.region for call in asked(fake)} == {"us-east-1"}
    fake.block_stocks = [Stock("us-east-1a", P4D, 14, free_in=3 * DAY)]
    late = forecast(*JOB, "--deadline", "5d", json=True)
    assert block_of(late) == ("none_fits", None, None)
    assert f"No Capacity Block of {P4D} fits" in late.json["summary"]
    assert "No Capacity Blocks of g5.xlarge are sold in us-east-1, us-west-2." in forecast("best-window", G5).text


@pytest.mark.parametrize("fault", [LIMIT, "UnauthorizedOperation", "RequestLimitExceeded", "garbage"])
def test_a_refusal_means_unknown(fault, fake, forecast):
    fake.fail(fault, action=BLOCKS)

    result = forecast(*JOB, "--capacity-blocks", json=True)

    assert (block_of(result), result.codes.count("blocks_unknown")) == (("unknown", None, None), 1)
    assert "forecast collect" not in result.err


def test_one_throttled_call_is_repeated_and_a_failed_region_is_named(fake, forecast):
    fake.fail(LIMIT, "us-east-1", BLOCKS, times=1)
    fake.fail("UnauthorizedOperation", "us-west-2", BLOCKS)

    result = forecast(*JOB, "--capacity-blocks", json=True)

    assert block_of(result) == ("found", 2 * 96 * 14, "us-east-1a")
    assert "Capacity Blocks in us-west-2 are unknown" in result.err


@pytest.mark.slow
def test_a_hang_and_the_pace_are_bounded_in_time(fake, monkeypatch):
    fake.fail("hang", "us-west-2", BLOCKS)
    monkeypatch.setattr(blocks, "SECONDS_BETWEEN_CALLS", 60)
    finder = blocks.BlockFinder(Access(timeout=4), Limits())
    need = Need(P4D, 1, HOUR, now(), now() + 7 * DAY, ("us-east-1", "us-west-2"))

    first, second = finder.search(need), finder.search(need)

    assert (first.answered, list(first.unknown)) == (["us-east-1"], ["us-west-2"])
    assert (second.answered, [call.region for call in asked(fake)].count("us-east-1")) == ([], 1)


@pytest.mark.parametrize(
    "words", [["--offline"], ["--as-of", "latest"], ["--running-in", "us-east-1a"]], ids=lambda words: words[0]
)
def test_where_aws_is_not_asked(words, fake, forecast):
    result = forecast(*JOB, "--capacity-blocks", *words, json=True)

    assert (block_of(result)[0], "blocks_not_asked" in result.codes, asked(fake)) == ("unknown", True, [])


def test_public_prices_and_the_simulated_market_have_no_blocks(files):
    def why(public, simulated):
        settings, scope = (
            SimpleNamespace(public=public, capacity_blocks=True),
            SimpleNamespace(product="linux", limits=Limits()),
        )
        request = SimpleNamespace(as_of=None, offline=False, settings=settings, scope=scope)
        view = SimpleNamespace(outlook=SimpleNamespace(simulated=simulated))
        with finding_blocks(request, scope, Service(files), view) as (_, notices):
            return next(iter(notices), None)

    assert "--public" in why(public=True, simulated=False).message
    assert "simulated" in why(public=False, simulated=True).message
    assert why(public=False, simulated=False) is None


def test_a_daemon_never_asks_for_its_caller(fake, files):
    service = Service(files)
    api = Api(load_settings({}), service, service.refit, list)

    reply = json.loads(api.respond(load_command("best-window"), "type=p4d&capacity-blocks", b"", False).body)

    assert (reply["rows"][0]["block_status"], asked(fake)) == ("unknown", [])
    assert "blocks_not_asked" in [warning["code"] for warning in reply["warnings"]]


def test_a_plans_phases_share_blocks_in_one_region(fake, forecast, tmp_path):
    phases = [("p4d", 4, 30), ("p4d", 1, 10), (G5, 1, 5), ("p4d", 2, 10)]
    text = "".join(f"[[phase]]\ntype = '{name}'\nnodes = {nodes}\nhours = {hours}\n" for name, nodes, hours in phases)
    (tmp_path / "job.toml").write_text(text + "[[transfer]]\nsize = '100GB'")

    result = forecast("plan", tmp_path / "job.toml", "--capacity-blocks", json=True)

    rows = [row for row in result.rows if row["option"] == "capacity block"]
    assert [row["cost_usd"] for row in rows] == pytest.approx([4 * 48 * 13, 5, 2 * 24 * 13, 9, 3134])
    assert (rows[2]["availability_zone"], rows[2]["block_start_at"]) == ("us-west-2a", rows[0]["block_end_at"])
    assert (rows[-1]["hours"], "several_regions" in result.codes) == (58, True)
    assert "With Capacity Blocks it costs $3,134" in forecast("plan", tmp_path / "job.toml", "--capacity-blocks").text

    fake.fail(LIMIT, action=BLOCKS)
    refused = forecast("plan", tmp_path / "job.toml", "--capacity-blocks", json=True)
    assert ("blocks_unknown" in refused.codes, "capacity block" in [row["option"] for row in refused.rows]) == (
        True,
        False,
    )


def test_a_long_plan_gives_each_warning_once(fake, forecast, tmp_path):
    fake.market.quotas = {(region, "All P Spot Instance Requests"): 8 for region in fake.market.regions}
    phases = "".join(f"[[phase]]\ntype = 'p4d'\nnodes = {nodes}\nhours = 5\n" for nodes in range(1, 7))
    unpriced = "[[phase]]\ntype = 'p5.48xlarge'\nhours = 1\non_demand_usd_per_hour = 50\n"
    (tmp_path / "job.toml").write_text(phases + 3 * unpriced)

    result = forecast("plan", tmp_path / "job.toml", "--db", tmp_path / "new.duckdb", json=True)

    assert (result.codes.count("over_quota"), result.codes.count("rate_unknown")) == (1, 1)
    assert "needs 576 vCPUs" in result.err


@pytest.fixture
def with_card(fake, forecast, tmp_path):
    def call(rows, *words):
        header = "provider,instance_type,accelerator,accelerator_count,accelerator_memory_gb,usd_per_hour,region,date\n"
        lines = [f"{row},{iso_date(now() - (200 if row.startswith('old') else 1) * DAY)}\n" for row in rows]
        (tmp_path / "card.csv").write_text(header + "".join(lines))
        return forecast(
            "best-window", "p4d", "--duration", "10h", "--rate-card", tmp_path / "card.csv", *words, json=True
        )

    return call


def test_a_cheaper_offer_of_the_same_hardware_and_the_users_own_rate(with_card):
    others = ["small,one,A100,1,40,1,us", "large,eight,A100,8,80,2,us", "old,eight,A100,8,40,3,us"]
    card = [*others, "acme,eight,A100,8,40,8,us", f"aws,{P4D},,,,9.5,us-east-1"]

    summary = with_card(card).json["summary"]
    assert summary.startswith("Use acme's eight in us (rate card, ")
    assert "): $80.00." in summary
    assert "If its old price still holds, old's eight in us" in summary
    assert [(row["advice"], row["provider"], row["cost_usd"]) for row in with_card(card).rows[:2]] == [
        ("rate_card", "acme", 80),
        ("rate_card", "aws", 95),
    ]
    assert "old_prices" in with_card(others, "--top", 9).codes

    in_the_west = with_card(card, "--region", "us-west-2")
    assert ("rate card" in in_the_west.json["summary"], "no_allowed_pool" in in_the_west.codes) == (False, True)
    with_data = with_card(card, "--data", "1000GB", "--data-region", "us-east-1").json["summary"]
    assert with_data.startswith(f"Use your own rate for {P4D} in us-east-1")


def test_an_offer_is_set_against_the_all_in_total(with_card):
    card = ["acme,eight,A100,8,40,11,"]

    assert with_card(card, "--availability", "99%", "--interrupt-every", "9d").rows[0]["purchase"] == "spot"
    assert with_card(card, "--availability", "90%", "--interrupt-every", "1h").rows[0]["purchase"] == "fixed"
