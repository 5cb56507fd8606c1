"""`forecast serve`: the process, with its port, its schedule and its signals."""

import logging
import os
import signal
import socket
import sys
import threading
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from functools import partial
from ipaddress import ip_address

from apscheduler.schedulers.background import BackgroundScheduler

from spotcast.server.config import DaemonConfig
from spotcast.server.daemon import logs
from spotcast.server.daemon.cycle import Daemon
from spotcast.server.daemon.reload import FileWatch, ReadSettings, reread
from spotcast.server.http import api, connections, hosts, routes
from spotcast.server.http.remote_read import RemoteRead
from spotcast.server.http.report_page import ReportPage, State
from spotcast.service.service import Service
from storage.db.engine import drafts
from storage.db.store import Store
from storage.domain.errors import BadInput, Busy

log = logging.getLogger("spotcast")

# Between collections prices age, "now" moves on, and an import may arrive.
_REPUBLISH_SECONDS = 60
_CHECK_STORE_SECONDS = 5
# How often the clock and the config file are looked at.
_LOOK_SECONDS = 1


def run(read: ReadSettings, debug: bool) -> int:
    """Serves until a signal comes, and then ends the process."""
    hung_up = threading.Event()
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda *_: hung_up.set())
    config = DaemonConfig.of(*read())
    settings, service, files = config.settings, config.service, FileWatch(config.settings)
    with ExitStack() as held:
        held.enter_context(service.store.database.sole_daemon())
        _check_database(service)
        listener = held.enter_context(connections.listen(*settings.listen))
        # A scrape gets the interpreter back many times, and would wait 5 ms for it each time that we are ranking.
        sys.setswitchinterval(0.0002)
        logs.start(settings.log_format, debug)
        daemon = Daemon(config)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: daemon.stopping.set())
        queries = api.Api(settings, service, lambda: daemon.outlook, daemon.failures)
        daemon.on_new_config.append(lambda new: queries.configure(new.settings, new.service))
        reads = RemoteRead(lambda: daemon.outlook, lambda: daemon.config.scope, service.store.records)
        report = ReportPage(lambda: State(daemon.config, daemon.outlook, daemon.failures()))
        names = hosts.own_names(settings.listen[0], listener.getsockname()[0], settings.allowed_hosts)
        app = routes.application(lambda: daemon.published, queries, settings.token, reads, report, names)
        server = connections.server(app, listener)
        threading.Thread(target=server.run, daemon=True).start()
        _announce(listener, settings.token)

        # Without a grace time, APScheduler skips a run that is one second late.
        scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
        scheduler.add_job(daemon.cycle, "interval", seconds=settings.interval, next_run_time=datetime.now(UTC))
        scheduler.add_job(daemon.republish, "interval", seconds=_REPUBLISH_SECONDS)
        scheduler.add_job(daemon.check_store, "interval", seconds=_CHECK_STORE_SECONDS)
        scheduler.start()
        while not daemon.stopping.wait(_LOOK_SECONDS):
            undo_clock_setback(scheduler)
            if files.has_changed(daemon.config.settings) or hung_up.is_set():
                hung_up.clear()
                daemon.reload(partial(reread, read, daemon.config.settings))
                threading.Thread(target=daemon.catch_up, daemon=True).start()

        log.info("Stopping")
        daemon.refitter.stop()
        drafts.discard_all()
        sys.stderr.flush()
        # An orderly exit would wait for a collection to end. Every write is a transaction, so none needs to.
        os._exit(daemon.wrong_call.exit_status if daemon.wrong_call else 0)


def undo_clock_setback(scheduler: BackgroundScheduler) -> None:
    """The schedule follows the wall clock, so setting that back a day would pause it for a day."""
    for job in scheduler.get_jobs():
        now = datetime.now(UTC)
        if job.next_run_time - now > job.trigger.interval:
            job.modify(next_run_time=now)


def _announce(listener: socket.socket, token: str | None) -> None:
    host, port = listener.getsockname()[:2]
    address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    log.info("Serving %s/ for a browser, and %s/metrics", address, address)
    if not token and not ip_address(host).is_loopback:
        log.warning(
            "No token is set, so anyone who can reach port %d can read your jobs, spend and quotas. "
            "Set SPOTCAST_TOKEN, or listen on 127.0.0.1.",
            port,
        )


def _check_database(service: Service) -> None:
    """Refuses one that we can never use. One that is only busy must not keep the last outlook from being served."""
    with suppress(Busy):
        if Store(service.files, timeout=1).inventory().simulated and not service.demo:
            raise BadInput(f"{service.files.database} holds simulated prices. Choose another --db.")
