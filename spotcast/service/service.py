"""Puts the steps in order: collect, refit, publish.

DuckDB, boto3 and statsmodels are imported where they are needed. A query that a published outlook can answer
needs none of them, and they would take most of its time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import polars as pl

from collector.report import Access, CollectRequest, NoRegion, Report, Scoring
from forecast.offers.rate_card import with_on_demand
from forecast.offers.scope import Scope
from forecast.outlook import cache
from forecast.outlook.state import Outlook, describe
from forecast.prices.history.series import StepsOf
from spotcast.config.settings import Settings
from spotcast.render.hints import explain
from spotcast.render.progress import Bar
from spotcast.service.batches import read_steps
from spotcast.service.freshness import explain_pause, has_current_pools, providers_due
from spotcast.service.spend_cache import SpendCache
from spotcast.service.view import View
from storage.db.engine.failures import HeldByOlderRelease
from storage.db.engine.files import StoreFiles
from storage.db.engine.sign_in import current_sign_in
from storage.domain import times
from storage.domain.clouds import DEFAULT_PROVIDER
from storage.domain.codes import Code
from storage.domain.errors import BadInput, NoCredentials, Notice, SpotcastError
from storage.domain.frames import RATE_CARD
from storage.domain.instance_types import normalise_patterns, sagemaker_patterns

if TYPE_CHECKING:
    from collector.findings import Finding
    from forecast.outlook.model_file import Saved
    from storage.db.store import Store
    from storage.domain.blocks import FindBlocks
    from storage.domain.limits import Limits

ProgressBar = Callable[[str], AbstractContextManager[Bar]]
NO_CARD = RATE_CARD.to_frame()
NOT_READY = "The daemon is starting, and has no outlook yet. Try again soon."
# Of a reply that is made whole in memory, such as a table. A daemon has other callers to think of.
MAX_ROWS, MAX_SERVED_ROWS = 12_000_000, 300_000
MAX_SERVED_POOLS = 5000
_LONGEST_REFIT = 10 * times.MINUTE
_UNKNOWN_ACCOUNT = Notice(
    Code.UNKNOWN_ACCOUNT,
    "No account's zone names, quotas, scores or usage are used, since nothing was collected with these AWS settings. "
    "Set the AWS_PROFILE that collected, or run `forecast collect` once.",
)


@contextmanager
def no_bar(label: str) -> Iterator[Bar]:
    """For front ends that show no progress."""
    yield Bar()


def collection_request(scope: Scope) -> CollectRequest:
    """What to ask the collector for, to have the prices of a scope."""
    providers = scope.providers or (DEFAULT_PROVIDER,)
    request = CollectRequest(scope.patterns, scope.limits, scope.product, providers=providers)
    return replace(request, requirement=scope.requirement, sagemaker=sagemaker_patterns(scope.names))


class Service:
    """What a command works with: the store, the outlook and the collector."""

    def __init__(
        self,
        files: StoreFiles,
        demo: bool = False,
        access: Access | None = None,
        bar: ProgressBar = no_bar,
        rate_card: pl.DataFrame = NO_CARD,
        loaded: Callable[[], Outlook | None] | None = None,
    ) -> None:
        self._loaded = loaded
        self.files = files
        self.demo = demo
        self.bar = bar
        self.rate_card = rate_card
        self._access = access or Access()
        self.public = self._access.public and not demo
        # Whose zone names, quotas and usage the answers use. It changes only with a collection.
        self.sign_in = current_sign_in()
        self.spend_cache = SpendCache()
        files.narrow_companions()

    @classmethod
    def of(cls, settings: Settings, is_query: bool, bar: ProgressBar = no_bar) -> Service:
        """The service that the settings describe."""
        # A query's flags change from call to call, and each change would use up AWS's daily cap on scores.
        standing = settings.without_flags() if is_query else settings
        access = Access(
            timeout=settings.aws_timeout,
            advisor_url=settings.advisor_url,
            scoring=Scoring(normalise_patterns(standing.scores)[0], standing.nodes, standing.limits),
            public=settings.public,
            public_url=settings.public_url,
            public_history_url=settings.public_history_url,
            azure_prices_url=settings.azure_prices_url,
            gcp_compute_url=settings.gcp_compute_url,
            gcp_project=settings.gcp_project,
            own_usage=settings.own_usage,
            is_query=is_query,
        )
        card = settings.read_rate_card(settings.rate_card) if settings.rate_card else NO_CARD
        return cls(settings.files, settings.demo, access, bar, card)

    def answering_from(self, loaded: Callable[[], Outlook | None]) -> Service:
        """The service for a daemon's callers, which has what the daemon last loaded and never collects or refits."""
        served = Service(self.files, rate_card=self.rate_card, loaded=loaded)
        served.store, served.spend_cache = self.store, self.spend_cache
        return served

    @property
    def can_collect(self) -> bool:
        """Whether it may call a cloud."""
        return self._loaded is None

    @property
    def max_rows(self) -> int:
        """The most rows of a reply that is made whole."""
        return MAX_ROWS if self.can_collect else MAX_SERVED_ROWS

    @cached_property
    def store(self) -> Store:
        """The database."""
        from storage.db.store import Store

        return Store(self.files, sign_in=self.sign_in)

    def collect(self, request: CollectRequest) -> Report:
        """Fetches and stores what the request lacks. In demo mode, that is the simulated market up to now."""
        self._prepare_to_collect()
        if self.demo:
            from collector.demo import market

            return market.collect(self.store, times.now())
        from collector.registry import collect

        with self.bar("Collecting") as bar:
            return collect(self.store, request, replace(self._access, terminal=bar.terminal), bar)

    def collect_specs(self, request: CollectRequest) -> Report:
        """Fetches the catalogue of instance types, and no prices."""
        from collector.registry import collect_specs

        self._prepare_to_collect()
        with self.bar("Collecting") as bar:
            return collect_specs(self.store, request, replace(self._access, terminal=bar.terminal))

    def check_clouds(self, request: CollectRequest) -> list[Finding]:
        """Tries each call that a collection would make, and stores nothing."""
        from collector.registry import check

        with self.bar("Checking") as bar:
            return check(request, replace(self._access, terminal=bar.terminal))

    @contextmanager
    def finding_blocks(self, limits: Limits) -> Iterator[FindBlocks]:
        """Gives a way to ask for Capacity Blocks, for as long as one answer takes."""
        from collector.aws.capacity.blocks import BlockFinder

        with self.bar("Asking for Capacity Blocks") as bar:
            yield BlockFinder(replace(self._access, terminal=bar.terminal), limits).search

    def try_collecting(
        self, collect: Callable[[CollectRequest], Report], scope: Scope
    ) -> tuple[list[Notice], Notice | None]:
        """Collects for a query, which goes on if that fails. Returns warnings, and why nothing came if so."""
        try:
            report = collect(collection_request(scope))
        except NoRegion:
            return [], None  # the answer says which limits leave nothing
        except BadInput:
            raise
        except NoCredentials as error:
            return [], Notice(Code.NO_CREDENTIALS, explain(error))
        except SpotcastError as error:
            return [], Notice(Code.NOT_COLLECTED, explain(error))
        notices = [notice for notice in report.notices if notice.code != Code.UNKNOWN_TYPE]
        if not report.failed_wholly:
            return notices, None
        failures = " ".join(explain(notice) for notice in notices if notice.code == Code.REGION_FAILED)
        return [notice for notice in notices if notice.code != Code.REGION_FAILED], Notice(Code.NOT_COLLECTED, failures)

    def keep_demo_current(self) -> None:
        """In demo mode, simulates the hours that have passed since the last command."""
        if self.demo and not self.files.is_read_only():
            outlook = self.published() or self._describe(None)
            if not (outlook.coverage["until"] > times.now() - times.HOUR).any():
                with suppress(HeldByOlderRelease):  # whose daemon keeps it current
                    self.collect(CollectRequest())

    def published(self, patterns: Sequence[str] = ()) -> Outlook | None:
        """The cached outlook, if it was built from the store as it is now."""
        return cache.find(self.files, self.sign_in, self.files.fingerprint(), patterns)

    def train(self) -> dict[str, Saved]:
        """Trains the models thoroughly, if that is due. It holds no lock, so queries are answered meanwhile."""
        from spotcast.service import fitting

        with self.bar("Training"):
            return fitting.train(self.store, may_save=not self._is_older_releases(), thorough=True)

    def refit(self, must_publish: bool = False, trained: dict[str, Saved] | None = None) -> Outlook:
        """The outlook for the store as it is now. Where another process is fitting it, this waits for that one.

        `trained` is the result of `train`. Without it, the models are those that can be had at once.
        """
        from spotcast.service import fitting

        with self.store.database.exclusive("refit", _LONGEST_REFIT):
            if (outlook := self.published()) and not (trained and outlook.awaits_training):
                return outlook
            may_publish = not self._is_older_releases()
            with self.bar("Fitting"):
                outlook = fitting.update(self.store, trained, may_publish)
            try:
                if may_publish:
                    cache.publish(outlook, self.files.outlook_of(outlook.account), like=self.files.database)
            except OSError:
                if must_publish:  # otherwise a full disk costs only the cache
                    raise
            return outlook

    def view(self, scope: Scope, offline: bool, fitted: bool) -> View:
        """The present, after collecting whatever the scope lacks. `fitted` asks for forecasts too."""
        if self._loaded:
            if (loaded := self._loaded()) is None:
                raise SpotcastError(NOT_READY)
            return View(loaded, times.now())
        self.keep_demo_current()
        published = self.published(scope.patterns)
        outlook = published or self._describe(None)
        notices: list[Notice] = []
        not_collected = None
        if not (offline or outlook.simulated):
            if due := providers_due(outlook, scope, times.now(), self.public):
                notices, not_collected = self.try_collecting(self.collect, replace(scope, providers=due))
                if outlook.fingerprint != self.files.fingerprint():
                    outlook = self._describe(None)
            else:
                not_collected = explain_pause(outlook, scope, times.now(), self.public)
        now = times.now()
        if fitted and outlook is not published and has_current_pools(outlook, scope, now):
            outlook = self.refit()
        notices += self._about_account(outlook)
        return View(with_on_demand(outlook, self.rate_card, now), now, notices, not_collected)

    def view_as_of(self, as_of: int, fitted: bool) -> View:
        """The past, from the records up to then."""
        self.keep_demo_current()
        notices: list[Notice] = []
        if fitted and self.files.exists():
            from spotcast.service.fitting import Past

            past = Past(self.store)
            with self.bar("Fitting"):
                outlook, notices = past.outlook_at(as_of), past.notices()
        else:
            outlook = self._describe(as_of)
        # How collecting goes today says nothing about then.
        outlook = replace(outlook, attempts=outlook.attempts.clear(), regions=[])
        return View(with_on_demand(outlook, self.rate_card, as_of), as_of, notices + self._about_account(outlook))

    def past_steps_reader(self, view: View, pools: pl.DataFrame, period: int) -> StepsOf:
        """Reads the store once, and then gives steps for a few pools at a time. All at once can take gigabytes."""
        if self._loaded and pools.height > MAX_SERVED_POOLS:
            raise BadInput(
                f"That needs the history of {pools.height:,} pools, and the daemon reads up to {MAX_SERVED_POOLS:,} "
                "for one request. Name fewer types or regions."
            )
        return read_steps(self.store, view, pools, period)

    def past_steps(self, view: View, pools: pl.DataFrame, period: int) -> pl.DataFrame:
        """Each price of those pools in the last `period` seconds, with the time until which it held."""
        return self.past_steps_reader(view, pools, period)(pools)

    def _prepare_to_collect(self) -> None:
        """Refuses before anything is fetched if it could not be stored, and takes up any renewed credentials."""
        self.store.database.refuse_if_older_release_runs()
        self.sign_in = self.store.database.sign_in = current_sign_in()

    def _is_older_releases(self) -> bool:
        """Whether an older release is at work on the store, so that the caches beside it are that one's."""
        try:
            self.store.database.refuse_if_older_release_runs()
        except HeldByOlderRelease:
            return True
        return False

    def _about_account(self, outlook: Outlook) -> list[Notice]:
        return [_UNKNOWN_ACCOUNT] if outlook.account is None and not self.public else []

    def _describe(self, as_of: int | None) -> Outlook:
        return describe(self.store.snapshot(0, as_of), times.now())
