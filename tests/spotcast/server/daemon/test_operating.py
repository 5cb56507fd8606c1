"""The daemon tells of its own troubles, and takes new settings without a restart."""

import json
import os
import signal
from importlib.metadata import version

import pytest

from forecast.advice.job import Risk
from forecast.offers.scope import Scope
from spotcast.config.settings import load_settings
from spotcast.server.config import DaemonConfig
from spotcast.server.daemon.cycle import Daemon
from spotcast.server.daemon.refit import Refitter
from spotcast.server.daemon.reload import FileWatch, reread
from spotcast.service.service import Service
from storage.domain.errors import SpotcastError
from tests.exporter.samples import promtool_complaints, samples
from tests.prices import P4D, flat, now
from tests.spotcast.server.daemon.test_daemon import Served, winners

pytestmark = pytest.mark.end_to_end

G5 = "g5.xlarge"


@pytest.fixture
def config(tmp_path):
    """At the usual place."""
    path = tmp_path / "config" / "spotcast" / "config.toml"
    path.parent.mkdir(parents=True)
    path.write_text('types = ["p4d"]')
    return path


@pytest.fixture
def fake(aws):
    return aws(
        flat("us-east-1a", 10, now(), 3, on_demand=32),
        flat("eu-west-1a", 11, now(), 3),
        flat("us-east-1a", 1, now(), 3, instance_type=G5),
    )


def read():
    settings = load_settings({})
    return settings, Scope(settings.types, settings.limits), Risk()


@pytest.fixture
def start(files, config, fake, monkeypatch):
    monkeypatch.setattr(Refitter, "refit", lambda self: Service(files).refit(must_publish=True))

    def call():
        daemon = Daemon(DaemonConfig.of(*read()))
        daemon.cycle()
        return daemon

    return call


def by(daemon, name, label):
    return {labels.get(label): value for labels, value in samples(daemon.published.metrics.decode(), name)}


def reload(daemon):
    daemon.reload(lambda: reread(read, daemon.config.settings))
    daemon.catch_up()


def test_its_own_health_and_a_denied_source(start, config, fake, files):
    config.write_text('types = ["p4d"]\nbackup_dir = "backups"')
    fake.fail("AccessDeniedException", action="GetProducts")

    daemon = start()

    assert by(daemon, "build_info", "version") == {version("spotcast"): 1}
    assert by(daemon, "database_bytes", None) == {None: files.database.stat().st_size}
    assert by(daemon, "memory_bytes", None)[None] > 50e6
    assert now() - 60 < by(daemon, "backup_last_success_timestamp_seconds", None)[None] <= now()
    assert by(daemon, "step_duration_seconds", "step").keys() == {"collect", "refit", "jobs", "render", "backup"}
    assert [source for source, bad in by(daemon, "source_failing", "source").items() if bad] == ["on_demand_prices"]
    assert promtool_complaints(daemon.published.metrics.decode()) == (0, "")


def test_a_failing_refit_does_not_look_like_a_failing_collection(start, monkeypatch):
    def killed(self):
        raise SpotcastError("The refit failed: it was killed")

    monkeypatch.setattr(Refitter, "refit", killed)

    daemon = start()

    assert [step for step, bad in by(daemon, "step_failing", "step").items() if bad] == ["refit"]
    assert by(daemon, "collect_last_success_timestamp_seconds", "region")["us-east-1"] > now() - 60
    assert by(daemon, "provider_last_success_timestamp_seconds", "provider")["aws"] > now() - 60


def test_a_reload_takes_jobs_types_limits_and_requirements(start, config, caplog):
    daemon = start()
    config.write_text(
        'types = ["p4d"]\narea = "eu"\nlisten = "127.0.0.1:1"\n'
        '[[job]]\nname = "llama"\ntype = "p4d"\nzone = "eu-west-1a"'
    )
    reload(daemon)
    assert by(daemon, "best_placement_info", "region") == {"eu-west-1": 1}
    assert by(daemon, "job_estimated_usd_per_hour", "job_name") == {"llama": 11}
    assert "Restart the daemon to change listen." in caplog.text

    config.write_text('types = ["p4d"]\n[[requirement]]\nname = "any"\ngpus = 1')
    reload(daemon)
    assert by(daemon, "requirement_best_placement_info", "instance_type") == {G5: 1}


@pytest.mark.parametrize(
    ("text", "cause"), [("types = [", "config.toml"), ('types = ["p4dd"]', "Did you mean"), (None, "is gone")]
)
def test_wrong_settings_leave_the_old_in_force(start, config, text, cause):
    daemon = start()
    if text is None:
        config.unlink()
    else:
        config.write_text(text)

    reload(daemon)

    (failure,) = (each.message for each in daemon.failures() if each.message.startswith("Reloading"))
    assert cause in failure
    assert failure.endswith("The old settings stay in force.")
    assert (by(daemon, "best_placement_info", "instance_type"), daemon.stopping.is_set()) == ({P4D: 1}, False)
    assert by(daemon, "step_failing", "step")["reload"] == 1


def test_a_change_counts_once_and_only_when_the_file_is_at_rest(config, tmp_path):
    settings = load_settings({})
    watch = FileWatch(settings)
    assert not watch.has_changed(settings)

    config.write_text("")
    assert not watch.has_changed(settings)
    config.write_text("nodes = 2")
    assert [watch.has_changed(settings) for _ in range(3)] == [False, True, False]

    # Kubernetes swaps a link.
    (tmp_path / "newer").write_text("nodes = 3")
    config.unlink()
    config.symlink_to(tmp_path / "newer")
    assert [watch.has_changed(settings) for _ in range(3)] == [False, True, False]


@pytest.mark.slow
def test_a_running_daemon_reloads_on_sighup_and_on_a_change(fake, config, spawn):
    daemon = Served(spawn("serve", "--listen", "127.0.0.1:0"))
    daemon.scrape_until(winners)

    os.kill(daemon.process.pid, signal.SIGHUP)
    daemon.scrape_until(lambda text: 'duration_seconds{step="reload"}' in text)
    config.write_text('types = ["p4d"]\narea = "eu"')
    daemon.scrape_until(lambda text: winners(text) == ["euw1-az1"])

    assert [row["region"] for row in json.loads(daemon.get("/api/v1/best-window")[1])["rows"]] == ["eu-west-1"]
