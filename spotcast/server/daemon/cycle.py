"""The daemon's work: it collects, refits, publishes and backs up."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import polars as pl

from collector.report import CollectRequest, Report
from exporter import metrics
from exporter.advice import requirement_sources
from exporter.daemon_health import attempt_sources, process_sources, step_sources
from exporter.sources import collection_sources, market_sources
from exporter.spend import spend_sources
from exporter.table import Sources
from forecast.offers.inquiry import Inquiry
from forecast.offers.rate_card import with_on_demand
from forecast.outlook import cache
from forecast.outlook.state import Outlook
from forecast.spend.seen_jobs import seen_types
from spotcast.render.hints import explain
from spotcast.render.text import printable
from spotcast.server.config import DaemonConfig
from spotcast.server.daemon.refit import Refitter
from spotcast.server.daemon.steps import Step, Steps
from spotcast.server.http import routes
from spotcast.service.service import collection_request
from storage.db.engine.failures import Unusable
from storage.domain import times
from storage.domain.codes import NOTES
from storage.domain.errors import BadInput, Notice, SpotcastError, plural
from storage.domain.frames import SPOT_PRICES
from storage.domain.instance_types import as_patterns, sagemaker_patterns
from storage.domain.regions import regions_of

log = logging.getLogger("spotcast")

# Ranking every type of AWS takes seconds. So the next render waits for this many times as long as the last took.
_REST_FACTOR = 50
# For how long the last page stands in for one that fails to render.
_OLDEST_PAGE_SECONDS = 15 * 60


class Daemon:
    """The steps that the schedule runs, and what they last produced."""

    def __init__(self, config: DaemonConfig) -> None:
        self.config = config
        self.on_new_config: list[Callable[[DaemonConfig], None]] = []
        self.refitter = Refitter(config.service.files, config.service.sign_in)
        self.stopping = threading.Event()
        self.wrong_call: BadInput | None = None  # a typo that only AWS could reveal
        self._proven: DaemonConfig | None = None  # the last config with which collecting worked
        self._errors: Counter[tuple[str, str]] = Counter()
        self._steps = Steps()
        self._can_read = self._can_write = True  # the store, as far as is known
        self._checked: str | None = None  # the store's fingerprint when it last opened
        self._busy, self._rendering = threading.RLock(), threading.Lock()
        self._behind = threading.Event()  # set by a reload, until a cycle has begun with its config
        # Whatever was published last is better than nothing while the first collection runs.
        self.outlook = self._load()
        # Read after each collection, so that a failing refit doesn't pass for a failing collection.
        self._attempts: pl.DataFrame | None = self.outlook.attempts if self.outlook else None
        self._page, self._page_made_at = b"", 0.0
        self._rendered, self._next_render_at = self.outlook, 0.0
        # The watched jobs need the database, which may be busy.
        self._publish(with_jobs=False)

    def cycle(self) -> None:
        """Collects, refits and publishes. A step that fails is logged, and the next runs all the same."""
        with self._busy:
            self._behind.clear()
            if self.outlook is None:
                self.republish()
            elif self.config.watch.has_jobs(self.outlook) and not self._proven:
                self._publish()
            if not self.config.offline:
                with self._steps.attempt(Step.COLLECT):
                    self._collect(self.config)
                self._read_attempts()
            if self.wrong_call:  # only now, or the process could end before the cause is logged
                self.stopping.set()
                return
            self.check_store()
            self._refit()
            self._publish()
            if backups := self.config.backups:
                with self._steps.attempt(Step.BACKUP):
                    if backup := backups.run_if_due(times.now()):
                        log.info("Backed up to %s", printable(str(backup)))
                self._publish_own_health()

    def republish(self) -> None:
        """Between collections, takes in what other processes have stored, and renders the metrics for the present."""
        if self._busy.acquire(blocking=False):
            try:
                self._refit()
            finally:
                self._busy.release()
        if self.outlook is not self._rendered or time.monotonic() >= self._next_render_at:
            self._publish()
        else:
            self._publish_own_health()

    def check_store(self) -> None:
        """Opens the store if it has changed, since a daemon that can't use it is not ready."""
        service, could_read = self.config.service, self._can_read
        try:
            fingerprint = service.files.fingerprint()
            if fingerprint != self._checked or not could_read:
                service.store.label()
            self._checked, self._can_read = fingerprint, True
        except (SpotcastError, OSError) as error:
            self._can_read = False
            if could_read:
                log.error("Not ready, since the database can't be used. %s", printable(str(error)))
        if self._can_read != could_read:
            self._publish_own_health()

    def reload(self, read: Callable[[], DaemonConfig]) -> None:
        """Takes on a new config, or keeps the old one if the new can't be read."""
        with self._steps.attempt(Step.RELOAD):
            self._adopt(read())
            self._behind.set()
            log.info("Reloaded the settings")

    def catch_up(self) -> None:
        """After a reload: publishes by the new settings at once, and then collects what they lack."""
        self._publish()
        with self._busy:
            if self._behind.is_set():
                self.cycle()

    def failures(self) -> list[Notice]:
        """A warning for each step that failed at its last try."""
        return self._steps.warnings()

    def _adopt(self, config: DaemonConfig) -> None:
        self.config = config
        self._can_write |= config.offline
        self.outlook = self._load() or self.outlook  # with the new rate card
        for listener in self.on_new_config:
            listener(config)

    def _collect(self, config: DaemonConfig) -> None:
        sagemaker = sagemaker_patterns(as_patterns(config.settings.types))  # for callers who ask by those names
        request = replace(collection_request(config.scope), is_routine=True, sagemaker=sagemaker)
        try:
            report = self._fetch(config, request)
        except Exception as error:
            self._can_write, self._checked = not isinstance(error, Unusable), None
            if isinstance(error, BadInput) and config is not self._proven:
                self._give_up(config, error)
            self._errors.update((name, region) for name in request.providers for region in self._known_regions(name))
            raise
        self._proven, self._can_write = config, True
        self._errors.update({(result.provider, result.region): int(bool(result.error)) for result in report.regions})
        for notice in report.notices:
            log.log(logging.INFO if notice.code in NOTES else logging.WARNING, "%s", printable(explain(notice)))
        log.info(
            "Stored %s from %d of %s%s",
            plural(sum(result.new_records for result in report.regions), "new record"),
            len(report.regions) - len(report.failed),
            plural(len(report.regions), "region"),
            " (simulated)" if config.service.demo else "",
        )

    def _fetch(self, config: DaemonConfig, request: CollectRequest) -> Report:
        if request.patterns:  # with none, every accelerator type is collected anyway
            watched = [job.pattern for job in config.watch.settings.jobs]
            if self.outlook and config is self._proven:  # not at first, or they would hide that no named type exists
                watched += seen_types(self.outlook, times.now(), request.providers)
            request = replace(request, patterns=tuple(dict.fromkeys([*request.patterns, *watched])))
        report = config.service.collect(request)
        report.check_types(request)
        for requirement in config.settings.requirements.values():
            if request.patterns or not requirement.needs_gpu:
                report.include(config.service.collect(replace(request, patterns=(), requirement=requirement)))
        return report

    def _give_up(self, config: DaemonConfig, error: BadInput) -> None:
        """Drops a config that the cloud has shown to be wrong. At the start, that ends the daemon."""
        if not self._steps.has_run(Step.RELOAD):
            self.wrong_call = error
        elif self._proven and config is self.config:
            self._adopt(self._proven)
            self._steps.fail(Step.RELOAD, error)

    def _known_regions(self, provider: str) -> set[str]:
        """Those to blame when a collection fails as a whole. With none known, the label is empty."""
        limits = self.config.scope.limits
        regions = limits.named_regions.intersection(regions_of(provider))
        if self._attempts is not None:
            tried = self._attempts.filter(provider=provider, part=SPOT_PRICES)["region"]
            regions.update(filter(limits.allows_region, tried))
        return regions or {""}

    def _read_attempts(self) -> None:
        with suppress(SpotcastError):  # collecting has just logged the same trouble
            self._attempts = self.config.service.store.holdings().attempts

    def _refit(self) -> None:
        service = self.config.service
        with suppress(OSError):  # the attempt below reports it
            if not service.files.exists():
                return
            is_ours = self.outlook and service.sign_in in (self.outlook.sign_ins or [service.sign_in])
            is_current = self.outlook and self.outlook.fingerprint == service.files.fingerprint()
            if self.outlook and is_ours and is_current and not self.outlook.awaits_training:
                self._steps.forget_failure(Step.REFIT)
                return
        with self._steps.attempt(Step.REFIT):
            if (published := service.published()) is None or published.awaits_training:
                self.refitter.sign_in = service.sign_in
                self.refitter.refit()
            if outlook := self._load():
                self.outlook, self._attempts = outlook, outlook.attempts

    def _load(self) -> Outlook | None:
        service = self.config.service
        outlook = cache.find(service.files, service.sign_in, None)
        if outlook is None:
            return None
        return with_on_demand(outlook, service.rate_card, times.now())

    def _publish(self, with_jobs: bool = True) -> None:
        # One at a time, or a slow render of older prices could land after a newer one.
        with self._rendering:
            config, outlook = self.config, self.outlook
            jobs = None
            if with_jobs:
                with self._steps.attempt(Step.JOBS):
                    jobs = config.watch.estimate(config.service, outlook, config.scope)
            started = time.monotonic()  # the jobs keep a pace of their own
            with self._steps.attempt(Step.RENDER):
                sources = spend_sources(jobs, config.watch.settings.monthly_budget)
                if outlook:
                    inquiry = Inquiry(outlook, config.scope, times.now(), config.service.rate_card)
                    sources |= requirement_sources(inquiry, config.settings.requirements, config.job)
                    sources |= market_sources(inquiry, config.job, config.max_series)
                self._page = metrics.render(sources)
                self._page_made_at = time.monotonic()
            if time.monotonic() - self._page_made_at > _OLDEST_PAGE_SECONDS:
                self._page = b""  # old advice would pass for new
            self._rendered, self._next_render_at = outlook, started + _REST_FACTOR * (time.monotonic() - started)
        self._publish_own_health()

    def _publish_own_health(self) -> None:
        """This part is rendered apart, so that it can tell of a failure to render the rest."""
        with self._rendering:
            page = metrics.render(self._own_health()) + self._page
            has_prices = self._rendered is not None and not self._rendered.pools.is_empty()
            self.published = routes.Published(page, has_prices and self._can_read and self._can_write)

    def _own_health(self) -> Sources:
        config, now = self.config, times.now()
        backup_every = last_backup_at = None
        if config.backups:
            backup_every, last_backup_at = config.backups.every, config.backups.last_good_at(now)
        providers = () if config.offline or config.service.demo else collection_request(config.scope).providers
        return (
            step_sources(self._steps.records())
            | process_sources(config.service.files.size(), backup_every, last_backup_at)
            | attempt_sources(self._attempts, providers, now)
            | collection_sources(self._attempts, config.scope, dict(self._errors))
        )
