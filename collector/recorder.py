"""Stores one provider's events as they arrive, and keeps the tally for its report."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from collector.events import Advance, Event
from collector.report import Progress, RegionResult, Report, no_progress
from collector.threads import interleave
from storage.db.store import Store
from storage.domain.codes import Code
from storage.domain.errors import Notice, source_unavailable
from storage.domain.frames import POLL, SPOT_PRICES, Attempt, Catalogue, Origin, PriceBatch
from storage.domain.usage import Usage


class Recorder:
    """The one writer of a collection. Its sources only fetch, so no transaction waits for the network."""

    def __init__(
        self,
        store: Store,
        provider: str,
        now: int,
        regions: Sequence[str] = (),
        progress: Progress = no_progress,
        origin: Origin | None = None,
    ) -> None:
        """`origin` is for prices that don't come from the provider itself."""
        self.provider = provider
        self.now = now
        self.results = {region: RegionResult(provider, region) for region in sorted(regions)}
        self.notices: list[Notice] = []
        self._store = store
        self._origin = origin or provider
        self._progress = progress
        self._share_done = dict.fromkeys(regions, 0.0)
        self._optional_failures: list[Attempt] = []

    def run(self, sources: Sequence[Iterator[Event]]) -> None:
        """Runs the sources in parallel until all have ended, and records what they yield."""
        for events in interleave(sources):
            self.record(events)

    def record(self, events: Sequence[Event]) -> None:
        """Stores events in one transaction, and the account's own usage in another."""
        if usage := [event for event in events if isinstance(event, Usage)]:
            self._store.add_usage(self.provider, usage, self.now)
        batches = [event for event in events if isinstance(event, PriceBatch)]
        catalogues = [event for event in events if isinstance(event, Catalogue)]
        attempts = [event for event in events if isinstance(event, Attempt)]
        # A collection that fetches nothing must not migrate the store just to say so.
        if batches or catalogues or (attempts and not self._store.database.is_outdated()):
            added = self._store.add_collected(self._origin, self.now, batches, catalogues, attempts)
            for region, count in added.items():
                self._result(region).new_records += count
        for event in events:
            self._tally(event)
        # The extra unit of work stands for what is fetched after the spot prices.
        self._progress(sum(self._share_done.values()), len(self._share_done) + 1)

    def report(self) -> Report:
        """The outcome so far. Regions that failed in the same way share one notice."""
        errors = {result.region: result.error for result in self.results.values() if result.error}
        notices = list(self.notices)

        regions_by_failure: dict[tuple[str, str], list[str]] = defaultdict(list)
        for attempt in self._optional_failures:
            if attempt.region not in errors:  # there, the failure of its prices says it all
                regions_by_failure[attempt.part, str(attempt.error)].append(attempt.region)
        for (part, cause), regions in sorted(regions_by_failure.items()):
            notices.append(source_unavailable(part, regions, cause))

        for cause in sorted(set(errors.values())):
            where = ", ".join(region for region in errors if errors[region] == cause)
            notices.append(Notice(Code.REGION_FAILED, f"{where or self.provider}: {cause}."))
        return Report([self.results[region] for region in sorted(self.results)], notices)

    def _tally(self, event: Event) -> None:
        match event:
            case PriceBatch():
                self._result(event.region).listed = True
                self._result(event.region).records += event.records.height
            case Attempt() if event.part == SPOT_PRICES:
                self._result(event.region).error = event.error
                self._share_done[event.region] = 1
            case Attempt() if event.error and event.part != POLL:
                self._optional_failures.append(event)
            case Advance():
                self._share_done[event.region] = self._share_done.get(event.region, 0) + event.share
            case Notice():
                self.notices.append(event)

    def _result(self, region: str) -> RegionResult:
        # Some providers reveal their regions only through their prices.
        return self.results.setdefault(region, RegionResult(self.provider, region))
