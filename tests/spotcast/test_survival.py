"""The daemon serves what it has through a fault, and catches up afterwards."""

import errno
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest
from apscheduler.schedulers.background import BackgroundScheduler

from forecast.selection import Scope
from forecast.windows import Job
from spotcast.daemon import Daemon, undo_clock_setback
from spotcast.refit_child import Refitter
from spotcast.service import Service
from storage.store import Store
from tests.conftest import duckdb_shell
from tests.exporter.samples import samples
from tests.fake_aws.market import Market
from tests.prices import flat, now, pool, together


@pytest.fixture
def start(files, monkeypatch):
    """Refits in this process, which is quicker, and lets a test's patches reach it."""
    monkeypatch.setattr(Refitter, "refit", lambda self: Service(files).refit(must_publish=True))

    def call():
        service = Service(files)
        service.store = Store(files, patience=0.2)
        return Daemon(service, Scope(), Job(), max_series=100)

    return call


def value(daemon, name):
    return [number for _, number in samples(daemon.published.metrics.decode(), name)]


@contextmanager
def aws_fault(kind, fake):
    fake.fail(kind)
    yield
    fake.faults.clear()


@contextmanager
def full_disk(monkeypatch):
    def refuse(*ignored):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("pathlib.Path.write_bytes", refuse)
        yield


def test_faults(aws, start, files, monkeypatch, caplog):
    history = flat("us-east-1a", 10, now() - 600)
    fake, daemon = aws(history), start()
    daemon.cycle()
    faults = {
        "throttling": aws_fault("RequestLimitExceeded", fake),
        "expired": aws_fault("RequestExpired", fake),
        "duckdb shell": duckdb_shell(files),
        "No space left": full_disk(monkeypatch),
    }

    for n, (cause, fault) in enumerate(faults.items(), 1):
        history = together(history, pool("us-east-1a", {now() - 100 + n: 10 + n}))
        fake.market = Market.of(history)
        with fault:
            daemon.cycle()
        assert cause in caplog.text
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
