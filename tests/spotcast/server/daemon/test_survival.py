"""The daemon serves what it has through a fault, and catches up afterwards."""

import ctypes
import gc
import resource
import sys
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import Mock

import duckdb
import numpy as np
import polars as pl
import pytest
from apscheduler.schedulers.background import BackgroundScheduler

from forecast.advice.job import Risk
from forecast.offers.scope import Scope
from spotcast.config.settings import load_settings
from spotcast.server.config import DaemonConfig
from spotcast.server.daemon.cycle import Daemon
from spotcast.server.daemon.refit import Refitter
from spotcast.server.serve import undo_clock_setback
from spotcast.service.service import Service
from storage.db.store import Store
from storage.domain.times import DAY, MINUTE
from tests.conftest import duckdb_shell
from tests.exporter.samples import samples
from tests.fake_aws.market import Market
from tests.prices import P4D, flat, now, pool, together

pytestmark = pytest.mark.end_to_end


@pytest.fixture
def start(files, monkeypatch):
    """Refits in this process, which is quicker, and lets a test's patches reach it."""
    monkeypatch.setattr(Refitter, "refit", lambda self: Service(files).refit(True, Service(files).train()))

    def call():
        config = DaemonConfig.of(load_settings({"scores": "p4d"}), Scope(), Risk())
        config.service.store = Store(files, timeout=0.2)
        return Daemon(config)

    return call


def value(daemon, name):
    return [number for _, number in samples(daemon.published.metrics.decode(), name)]


def test_a_daemon_that_cannot_use_its_store_is_not_ready(aws, start, files, monkeypatch):
    aws(flat("us-east-1a", 10, now() - 600, days=2))
    daemon = start()
    daemon.cycle()
    sound, readiness = files.database.read_bytes(), [daemon.published.ready]

    with duckdb.connect(files.database) as connection:
        connection.execute("UPDATE spotcast_schema SET version = 99")
    for content in (files.database.read_bytes(), b"", sound):
        files.database.write_bytes(content)
        daemon.check_store()
        readiness.append(daemon.published.ready)
    with monkeypatch.context() as full:
        full.setattr(type(files), "replace_token", Mock(side_effect=OSError("No space left on device")))
        daemon.cycle()
    readiness.append(daemon.published.ready)
    daemon.cycle()

    assert [*readiness, daemon.published.ready] == [True, False, False, True, False, True]


@contextmanager
def aws_fault(kind, fake):
    fake.fail(kind)
    yield
    fake.faults.clear()


@contextmanager
def full_disk():
    """The system refuses to write past a file's first 100 bytes, so DuckDB meets the failure itself."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.no_shortcuts
@pytest.mark.slow
def test_faults(aws, start, files, caplog):
    history = flat("us-east-1a", 10, now() - 600)
    fake, daemon = aws(history), start()
    daemon.cycle()
    faults = {
        "throttling": aws_fault("RequestLimitExceeded", fake),
        "expired": aws_fault("RequestExpired", fake),
        "duckdb shell": duckdb_shell(files),
        "free space": full_disk(),
    }

    for n, (cause, fault) in enumerate(faults.items(), 1):
        history = together(history, pool("us-east-1a", {now() - 100 + n: 10 + n}))
        fake.market = Market.of(history)
        with fault:
            daemon.cycle()
        assert cause in caplog.text
        assert any(cause in failure.message for failure in daemon.failures()) == (n > 2)  # the store has the others
        assert (value(daemon, "price_usd_per_hour"), value(daemon, "collect_errors_total")) == ([9 + n], [n])
        daemon.cycle()
        assert (value(daemon, "price_usd_per_hour"), value(daemon, "collect_errors_total")) == ([10 + n], [n])


def test_a_restart_serves_the_last_outlook_at_once_and_rebuilds_a_damaged_one(aws, start, files):
    fake = aws(flat("us-east-1a", 10, now()))
    start().cycle()
    fake.fail("InternalError")
    assert value(start(), "price_usd_per_hour") == [10]

    files.outlook.write_bytes(files.outlook.read_bytes()[:-9])
    daemon = start()
    assert not daemon.published.ready
    daemon.cycle()
    assert value(daemon, "price_usd_per_hour") == [10]


def test_a_failure_to_render_is_logged_and_counted_and_the_old_page_does_not_stay_for_ever(
    aws, start, monkeypatch, caplog
):
    aws(flat("us-east-1a", 10, now()))
    daemon = start()
    daemon.cycle()

    def failures():
        return {labels["step"]: n for labels, n in samples(daemon.published.metrics.decode(), "step_failures_total")}

    assert set(failures().values()) == {0}
    with monkeypatch.context() as patch:
        patch.setattr("spotcast.server.daemon.cycle.market_sources", lambda *_: 1 / 0)
        daemon.cycle()
        assert "Rendering the metrics failed. ZeroDivisionError" in caplog.text
        assert [failure.code for failure in daemon.failures()] == ["daemon_failing"]
        assert (failures()["render"], value(daemon, "price_usd_per_hour")) == (1, [10])

        patch.setattr("spotcast.server.daemon.cycle._OLDEST_PAGE_SECONDS", 0)
        daemon.cycle()
        assert (failures()["render"], value(daemon, "price_usd_per_hour")) == (2, [])
    daemon.cycle()
    assert (failures()["render"], value(daemon, "price_usd_per_hour"), daemon.failures()) == (2, [10], [])


def test_a_clock_set_back_does_not_pause_the_schedule():
    scheduler = BackgroundScheduler(timezone=UTC)
    scheduler.start(paused=True)
    soon, tomorrow = (datetime.now(UTC) + timedelta(minutes=minutes) for minutes in (14, 24 * 60))
    for time in (soon, tomorrow):
        scheduler.add_job(print, "interval", minutes=15, next_run_time=time)

    undo_clock_setback(scheduler)

    overdue, untouched = (job.next_run_time for job in scheduler.get_jobs())
    scheduler.shutdown()
    assert overdue <= datetime.now(UTC)
    assert untouched == soon


@pytest.mark.slow
def test_a_clock_that_jumps_ahead_and_back_leaves_no_hole(aws, start, monkeypatch):
    history = flat("us-east-1a", 10, now() - 600)
    fake, daemon = aws(history), start()

    def evidence(price, vcpus, score):
        fake.market.on_demand, fake.market.scores = {("us-east-1", P4D): price}, {("us-east-1", "use1-az1", P4D): score}
        fake.market.quotas = {("us-east-1", "All P Spot Instance Requests"): vcpus}

    evidence(32, 0, 9)
    daemon.cycle()
    with monkeypatch.context() as patch:
        patch.setattr("storage.domain.times.now", lambda: now() + 10 * DAY)
        daemon.cycle()

    fake.market = Market.of(together(history, pool("us-east-1a", {now(): 11})))
    evidence(22, 768, 1)
    daemon.cycle()

    names = ("price_usd_per_hour", "on_demand_usd_per_hour", "quota_vcpus", "placement_score")
    assert [value(daemon, name) for name in names] == [[11], [22], [768], [1]]


class _MallocInfo(ctypes.Structure):
    _fields_ = [("counts", ctypes.c_size_t * 10)]


def allocated_mib():
    """What glibc and Python hold in use. The resident size wanders by more than a slow leak would add."""
    report = ctypes.CDLL(None).mallinfo2
    report.restype = _MallocInfo
    counts = report().counts
    return (counts[4] + counts[7] + 100 * sys.getallocatedblocks()) / 2**20


@pytest.fixture
def quick_collections():
    """Leaves what is loaded already out of each garbage collection, so that one after every cycle is affordable."""
    gc.collect()
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.mark.slow
@pytest.mark.usefixtures("quick_collections")
def test_memory_threads_and_files_stay_flat_over_500_cycles(aws, start, monkeypatch, caplog):
    times = now() - 15 * MINUTE * np.arange(500)[::-1]
    history = together(
        *(pool(f"{region}a", zip(times, 10 + times % 7, strict=True)) for region in ("us-east-1", "eu-west-1"))
    )
    fake, daemon, used = aws(history), start(), []
    for time in times.tolist():
        monkeypatch.setattr("storage.domain.times.now", lambda time=time: time)
        fake.market = Market.of(history.filter(pl.col("Timestamp").dt.epoch("s") <= time))
        fake.forget()
        caplog.clear()
        daemon.cycle()
        gc.collect()  # a cycle leaves megabytes of garbage, which would hide a slow leak
        used.append((allocated_mib(), threading.active_count(), len(list(Path("/proc/self/fd").iterdir()))))

    early, late = np.min(used[100:200], axis=0), np.min(used[400:], axis=0)
    print(f"MiB, threads and open files: {early} in cycles 100 to 200, {late} in the last 100")
    assert value(daemon, "price_usd_per_hour") == [10 + times[-1] % 7] * 2
    assert (late[1:] <= early[1:]).all()
    # A leak shows in every stretch. One step doesn't count: a table of Python's own doubles now and then.
    # Nor does the dip when a cycle happens to end between one DuckDB instance and the next.
    usual_mib = np.median(np.array(used)[100:, 0].reshape(-1, 50), axis=1)
    assert np.median(np.diff(usual_mib)) <= 2 * 50 / 300


def test_the_daemon_trains_although_a_query_has_published_an_outlook(start, load, files, monkeypatch):
    monkeypatch.setattr("forecast.outlook.training.QUICK_POOLS", 1)
    load(flat("us-east-1a", 10, days=20), flat("us-west-2a", 10, days=20))
    assert Service(files).refit().awaits_training

    daemon = start()
    daemon.republish()

    assert not daemon.outlook.awaits_training
