"""Data gravity, the advice to stay or move, and watched jobs."""

import pytest

from forecast.advice.job import Job, Risk
from forecast.offers.scope import Scope
from spotcast.config.settings import load_settings
from spotcast.server.config import DaemonConfig
from spotcast.server.daemon.cycle import Daemon
from storage.domain.evidence import Evidence
from storage.domain.times import DAY, iso
from tests.exporter.samples import promtool_complaints, samples
from tests.forecast.evidence import runs_of
from tests.prices import T0, flat, pool

TODAY = T0 + 10 * DAY
CONFIG = f"""
monthly_budget = "$10,000"
[[job]]
name = 'the "big" one'
type = "p4d"
zone = "use1-az1"
nodes = 2
end = {iso(TODAY + 5 * DAY)}
[[job]]
name = "done"
type = "p4d.24xlarge"
zone = "us-west-2a"
start = 2024-02-01
end = "2024-03-02T00:00"
[[job]]
name = "lost"
type = "p5"
zone = "use1-az1"
"""


@pytest.fixture
def market(load, fill_once, monkeypatch):
    monkeypatch.setattr("storage.domain.times.now", lambda: TODAY)
    east = {TODAY - day * DAY: 10 if day <= 5 else 20 for day in range(40)}
    fill_once(lambda: load(pool("us-east-1a", east, on_demand=32), flat("us-west-2a", 5, TODAY, on_demand=10)))


def places(result):
    return [(row["region"], row["advice"]) for row in result.rows]


def test_data_keeps_a_short_job_at_home(market, forecast):
    data = "best-window", "p4d", "--within", "0h", "--data", "5TB", "--data-region", "us-east-1"

    short, long = forecast(*data, json=True), forecast(*data, "--duration", "2d", json=True)

    # On-demand in the west is as cheap as spot in the east, but not with the transfer.
    assert places(short) == [("us-east-1", "start_now"), ("us-west-2", "start_now")]
    assert [long.rows[0][field] for field in ("region", "usd_per_hour", "transfer_cost_usd")] == ["us-west-2", 5, 102.4]
    assert (long.rows[0]["cost_usd"], long.rows[0]["on_demand_cost_usd"]) == (342.4, 582.4)
    assert forecast(*data, "--transfer-rate", "0", json=True).rows[0]["region"] == "us-west-2"


@pytest.mark.usefixtures("never_interrupted")
def test_stay_or_move(market, forecast):
    running = "best-window", "p4d", "--running-in", "US-EAST-1A", "--top", "1"

    assert places(forecast(*running, json=True)) == [("us-west-2", "move"), ("us-east-1", "stay")]
    assert "that saves $37.50" in forecast(*running).text
    assert "Stay in us-east-1a" in forecast(*running, "--data", "2TB").text
    assert places(forecast(*running, "--exclude-region", "us-east-1", json=True))[1] == ("us-east-1", "stay")
    assert places(forecast(*running, "--region", "ca-central-1", json=True)) == [("us-east-1", "stay")]
    assert "Did you mean us-east-1a" in forecast("best-window", "p4d", "--running-in", "us-east-1x", status=3).err


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--data", "5TB"], "needs --data-region or --running-in"),
        (["--data", "5TB", "--data-region", "us-east1"], "Did you mean us-east-1?"),
        (["--running-in", "use1-az1", "--within", "1d"], "not both"),
        (["--running-in", "use1-az1", "--move-time", "-5m"], "not a duration"),
    ],
)
def test_wrong_calls(words, complaint, forecast):
    assert complaint in forecast("best-window", "p4d", *words, status=2).err


@pytest.mark.usefixtures("never_interrupted")
def test_watched_jobs_on_the_command_line_and_in_the_metrics(market, forecast, files, tmp_path, monkeypatch):
    (tmp_path / "c.toml").write_text(CONFIG)
    monkeypatch.setenv("SPOTCAST_CONFIG", str(tmp_path / "c.toml"))
    spent = 2 * (120 * 20 + 120 * 10)

    result = forecast("jobs", "--offline", json=True)

    assert [row["month_estimated_usd"] for row in result.rows] == [spent, 120, None]
    assert "At least $7,320 (73% of the budget)" in forecast("jobs", "--offline").text
    assert result.codes == ["job_unpriced"]

    daemon = Daemon(DaemonConfig.of(load_settings({"offline": True}), Scope(), Job().never_interrupted().risk))
    daemon.cycle()
    text = daemon.published.metrics.decode()

    def values(name):
        return [value for _, value in samples(text, name)]

    assert samples(text, "job_estimated_usd_per_hour") == [({"job_name": 'the "big" one'}, 20)]
    assert values("job_estimated_move_saving_usd") == [2400 - 2 * 5 * 120.5]
    assert samples(text, "job_move_info")[0][0]["availability_zone"] == "us-west-2a"
    assert (values("job_priced"), values("month_budget_usd")) == ([1, 1, 0], [10_000])
    assert values("month_estimated_spend_usd") + values("month_projected_spend_usd") == [
        spent + 120,
        spent + 120 + 2400,
    ]
    assert promtool_complaints(text) == (0, "")


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("nodes = 2", "nodes = -2", "[[job]] 1: nodes"),
        ('"lost"', '"done"', "run at once"),
        ("2024-02-01", "2024-04-01", "not after"),
        ("nodes = 2", "work = 96", "work needs a start"),
        ("nodes = 2", "deadline = 2024-05-01", "a deadline needs work"),
        ('end = "2024-03-02T00:00"', 'work = "4d"\ndeadline = 2024-01-01', "deadline is not after start"),
    ],
)
def test_a_wrong_job_stops_the_start(old, new, complaint, forecast, tmp_path):
    (tmp_path / "c.toml").write_text(CONFIG.replace(old, new))

    assert complaint in forecast("serve", "--config", tmp_path / "c.toml", status=2).err


def test_a_job_that_cannot_be_seen_ends_with_its_work(market, forecast, tmp_path):
    job = f'[[job]]\nname = "a"\ntype = "p4d"\nzone = "us-west-2a"\nwork = "48h"\nstart = {iso(TODAY - 5 * DAY)}\n'
    (config := tmp_path / "one.toml").write_text(job)

    (row,) = forecast("jobs", "--offline", "--config", config, json=True).rows

    assert row["month_estimated_usd"] == row["month_projected_usd"] == pytest.approx(5 * (48 + 1 / 6))
    assert (row["remaining_hours"], row["advice"]) == (0, None)


def test_instances_that_were_seen_need_no_config(market, forecast, files, store):
    assert "--own-usage" in forecast("jobs", "--offline", status=2).err
    store.add_evidence("aws", Evidence(runs=runs_of("a", TODAY - DAY, TODAY, nodes=2)), TODAY)
    name = "p4d.24xlarge/use1-az1/0310-0000"

    assert forecast("jobs", "--offline", "--region", "eu-west-1", json=True).rows[0]["advice"] == "stay"
    (row,) = forecast("jobs", "--offline", json=True).rows
    daemon = Daemon(DaemonConfig.of(load_settings({"offline": True}), Scope(), Risk()))
    daemon.cycle()

    assert (row["job_name"], row["month_estimated_usd"], row["move_to_region"]) == (name, 480, "us-west-2")
    text = daemon.published.metrics.decode()
    assert samples(text, "job_estimated_usd_per_hour") == [({"job_name": name}, 20)]
    assert samples(text, "month_estimated_spend_usd") == [({}, 480)]
