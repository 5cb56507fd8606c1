"""The store's operations. Each is one short transaction, except for an import."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np
import polars as pl
from duckdb import DuckDBPyConnection

from storage.db.database import Database
from storage.db.engine.files import StoreFiles
from storage.db.tables import (
    accounts,
    capacity,
    catalogue,
    coverage,
    dated_values,
    digest,
    evidence,
    loads,
    on_demand,
    pools,
    prices,
    snapshots,
    totals,
)
from storage.db.tables import attempts as attempt_log
from storage.db.tables import usage as own_usage
from storage.db.tables.prices import Selection
from storage.db.tables.snapshots import END_OF_TIME
from storage.domain.evidence import Evidence
from storage.domain.frames import (
    IMPORT_ACCOUNT,
    ON_DEMAND_LIFETIME,
    OWN_ACCOUNT,
    POOL_FIELDS,
    AccountUsage,
    Attempt,
    Catalogue,
    Origin,
    PriceBatch,
    Prices,
    Snapshot,
    pool_account,
)
from storage.domain.prefetch import one_ahead
from storage.domain.times import HOUR, Interval
from storage.domain.usage import Usage, UsageHeld


@dataclass(frozen=True)
class PriceFile:
    """The checked contents of one file, ready to import."""

    name: str
    pools: pl.DataFrame  # `pool`, POOL_FIELDS, `account` and the number of `records`
    batches: Iterable[pl.DataFrame]  # `pool`, `time` and `usd_per_hour`; each is stored in one transaction
    coverage: pl.DataFrame  # COVERAGE and `source`
    on_demand: pl.DataFrame


@dataclass(frozen=True)
class Holdings:
    """What a collector needs to know about the store, to fetch only what is missing."""

    pools: pl.DataFrame
    coverage: pl.DataFrame
    zones: pl.DataFrame
    specs: pl.DataFrame
    offerings: pl.DataFrame
    sold_in: pl.DataFrame
    attempts: pl.DataFrame
    regions: list[str]


@dataclass(frozen=True)
class Inventory:
    """An overview of the store, for people: how much each region holds, and how collecting went."""

    regions: pl.DataFrame
    attempts: pl.DataFrame
    coverage: pl.DataFrame
    simulated: bool
    probes: int
    runs: int


class Store:
    """Everything that other packages can do with the database. It keeps nothing open between calls."""

    def __init__(self, files: StoreFiles, timeout: float = 30, sign_in: str | None = None) -> None:
        """`sign_in` chooses the AWS account whose data is read and written. By default it is the environment's."""
        self.database = Database(files, timeout, sign_in=sign_in)

    def remember_account(self, id_digest: str | None) -> None:
        """Notes whose the credentials are. With no `id_digest`, unknown ones count as an account of their own."""
        with self.database.read() as connection:
            account = accounts.current(connection)
        is_known = account.name is not None and bool(account.sign_ins)
        if not is_known or id_digest not in (None, account.id_digest):
            with self.database.write() as connection:
                accounts.remember(connection, id_digest)
                # A daemon starts on an outdated outlook, and this one no longer says rightly who may use it.
                self.database.files.outlook_of(account.name).unlink(missing_ok=True)

    def add_collected(
        self,
        origin: Origin,
        now: int,
        batches: Sequence[PriceBatch] = (),
        catalogues: Sequence[Catalogue] = (),
        attempts: Sequence[Attempt] = (),
    ) -> dict[str, int]:
        """Stores what a collector fetched, in one transaction. Returns the number of new records in each region."""
        added = {}
        with self.database.write() as connection:
            _add_catalogues(connection, catalogues, now)
            if batches:
                added = _add_price_batches(connection, batches, origin, now)
            if batches or catalogues:
                pools.merge_identified(connection)
            if attempts:
                attempt_log.add(connection, attempts)
        return added

    def set_enabled_regions(self, provider: str, regions: Sequence[str]) -> None:
        """Remembers which regions the account can use."""
        with self.database.write() as connection:
            catalogue.replace_enabled_regions(connection, provider, regions)
            attempt_log.keep_only_regions(connection, provider, regions)

    def set_type_names(self, provider: str, names: Sequence[str]) -> None:
        """Remembers the name of every type that the provider has, for regions whose own list can't be had."""
        with self.database.write() as connection:
            catalogue.replace_offerings(connection, {(provider, ""): names})

    def add_file(self, file: PriceFile, now: int, progress: Callable[[int, int], None]) -> tuple[int, Interval]:
        """Imports a file. Returns the number of new records, and the times of the file's first and last.

        It takes many transactions, so that others can use the database meanwhile. Nothing shows until the last.
        """
        self.database.upgrade()  # which takes the import's lock itself
        with self.database.exclusive("import", timeout=HOUR):
            with self.database.write() as connection:
                if OWN_ACCOUNT in file.pools.select(pool_account(pl.col("account")))["account"]:
                    accounts.refuse_unknown(connection, "Your own zone names")
                # Only one import runs at a time, so an incomplete load is one that was killed.
                loads.delete_incomplete(connection)
                load_id = loads.begin(connection, "import", file.name, now)
                pool_ids = pools.find_or_create(connection, file.pools)

            time_span = self._add_file_records(file, pool_ids, load_id, progress)

            with self.database.write() as connection:
                # Only the provider may say which ids our own zone names stand for. So no order of imports matters.
                as_imported = pl.col("account").replace(OWN_ACCOUNT, IMPORT_ACCOUNT)
                pools.add_zones_of(connection, file.pools.with_columns(as_imported))
                on_demand.add_history(connection, file.on_demand)
                coverage.add(connection, file.coverage)
                loads.complete(connection, load_id, keeps_repeats=file.coverage["repeats_since"].is_not_null().any())
                pools.merge_identified(connection)
                return loads.count_records(connection, load_id), time_span

    def _add_file_records(
        self, file: PriceFile, pool_ids: pl.Series, load_id: int, progress: Callable[[int, int], None]
    ) -> Interval:
        file_pools = file.pools["pool"].to_numpy()
        id_of_pool = np.zeros(file_pools.max() + 1, np.int32)
        id_of_pool[file_pools] = pool_ids.to_numpy()

        def prepare(batch: pl.DataFrame) -> pl.DataFrame:
            return prices.in_storage_order(batch.with_columns(pool_id=id_of_pool[batch["pool"].to_numpy()]))

        done, total = 0, int(file.pools["records"].sum())
        times = []
        for records in one_ahead(map(prepare, file.batches)):
            with self.database.write() as connection:
                prices.add(connection, records, load_id)
            times += [records["time"][0], records["time"][-1]]
            done += records.height
            progress(done, total)
        return min(times), max(times)

    def add_evidence(self, origin: Origin, seen: Evidence, now: int) -> int:
        """Stores probes and runs in one transaction. Returns how many are new."""
        with self.database.write() as connection:
            load_id = loads.begin(connection, origin, None, now)  # which keeps real and simulated evidence apart
            if evidence.needs_account(seen):
                accounts.refuse_unknown(connection, "Runs, and probes with your own zone names,")
            added = evidence.add(connection, seen)
            loads.complete(connection, load_id, keeps_repeats=False, has_records=False)
            return added

    def add_usage(self, origin: Origin, batches: Sequence[Usage], now: int) -> None:
        """Stores sightings of the account's own instances, and the evidence that follows, in one transaction."""
        with self.database.write() as connection:
            load_id = loads.begin(connection, origin, None, now)
            own_usage.add(connection, batches, now)
            loads.complete(connection, load_id, keeps_repeats=False, has_records=False)

    def usage_held(self, provider: str) -> UsageHeld:
        """How far the account's own usage has been read."""
        with self.database.read() as connection:
            return own_usage.held(connection, provider)

    def evidence(self, span: int, as_of: int | None = None) -> Evidence:
        """Every spot run, and each type's newest `span` seconds of probes, as they stood at `as_of`."""
        until = END_OF_TIME if as_of is None else as_of
        with self.database.read() as connection:
            return Evidence(evidence.probes(connection, span, until), own_usage.read(connection, until).spot_runs)

    def account_usage(self) -> AccountUsage:
        """Every run of the account's own, however it was bought."""
        with self.database.read() as connection:
            return own_usage.read(connection, END_OF_TIME)

    def own_label(self) -> str | None:
        """What this store's exports call our own account, or None if there is no database yet."""
        if not self.database.exists():
            return None
        with self.database.read() as connection:
            return pools.own_label(connection)

    def label(self) -> str | None:
        """What tells this store, and its copies, from others. None if there is no database yet."""
        if not self.database.exists():
            return None
        with self.database.read() as connection:
            return pools.store_label(connection)

    def holdings(self) -> Holdings:
        """What is stored already, other than the prices themselves."""
        with self.database.read() as connection:
            return Holdings(
                pools=pools.read(connection),
                coverage=coverage.read(connection),
                zones=pools.own_zones(connection),
                specs=catalogue.specs(connection),
                offerings=catalogue.offerings(connection),
                sold_in=catalogue.sold_in(connection),
                attempts=attempt_log.read(connection),
                regions=catalogue.enabled_regions(connection),
            )

    def inventory(self) -> Inventory:
        """How much each region holds, and how collecting went: for our account, or for any if ours is unknown."""
        with self.database.read() as connection:
            is_known = accounts.current(connection).name is not None
            return Inventory(
                totals.by_region(connection),
                attempt_log.read(connection) if is_known else attempt_log.read_any_accounts(connection),
                coverage.read(connection),
                loads.is_simulated(connection),
                *evidence.counts(connection),
            )

    def gaps(self) -> pl.DataFrame:
        """The holes in the history: `provider`, `region`, `instance_type`, `since` and `until`."""
        with self.database.read() as connection:
            return coverage.gaps(connection)

    def newest_price_times(self) -> dict[str, int]:
        """The time up to which each provider's prices are known."""
        with self.database.read() as connection:
            newest_records = prices.newest_times(connection, END_OF_TIME)
            return coverage.known_until(coverage.read(connection), newest_records, END_OF_TIME)

    def last_prices(self) -> pl.DataFrame:
        """The last record of each pool that has no zone, and when its provider was last polled for it."""
        with self.database.read() as connection:
            return totals.last_regional_prices(connection)

    def records(self, pool_ids: Sequence[int], since: int, until: int) -> pl.DataFrame:
        """Those pools' records between two times, and each one's last record before them."""
        with self.database.read() as connection:
            return prices.read(connection, [Selection(since, until, pool_ids)])

    def record_counts(self, pool_ids: Sequence[int], since: int, until: int) -> pl.DataFrame:
        """How many `records` each `pool_id` has between two times. Those with none are left out."""
        with self.database.read() as connection:
            return prices.count_by_pool(connection, pool_ids, since, until)

    def on_demand_history(self, until: int) -> pl.DataFrame:
        """Every on-demand price that had begun by `until`: MARKET, `since`, `confirmed_at` and `usd_per_hour`."""
        with self.database.read() as connection:
            history = on_demand.read_history(connection)
        return history.filter(pl.col("since") <= until).with_columns(pl.col("confirmed_at").clip(upper_bound=until))

    def reserved_rates(self, until: int) -> pl.DataFrame:
        """The reserved rates in force at `until`, if they were confirmed recently enough to trust."""
        with self.database.read() as connection:
            rates = dated_values.in_force(connection, "reserved_rates", until)
        return rates.filter(pl.col("confirmed_at") >= until - ON_DEMAND_LIFETIME)

    def scores(self, since: int, until: int) -> pl.DataFrame:
        """Every placement score between two times."""
        with self.database.read() as connection:
            return capacity.score_history(connection, since, until)

    def time_span(self, pool_ids: Sequence[int], since: int, until: int) -> Interval | None:
        """The times of those pools' first and last records between `since` and `until`, if they have any."""
        with self.database.read() as connection:
            return prices.time_span(connection, pool_ids, since, until)

    def newest_records_and_on_demand(self, as_of: int | None) -> tuple[dict[str, int], pl.DataFrame]:
        """The time of each provider's newest record up to `as_of`, and the on-demand prices in force then."""
        until = END_OF_TIME if as_of is None else as_of
        with self.database.read() as connection:
            return prices.newest_times(connection, until), on_demand.in_force(connection, until)

    def digest(self, provider: str, until: int) -> str:
        """Changes whenever the provider's prices up to `until` do, and not with later ones."""
        with self.database.read() as connection:
            return digest.of_prices(connection, provider, until)

    def prices_until(self, provider: str, until: int, span: int) -> Prices:
        """The prices as they stood at `until`, with the last `span` seconds of one provider's records."""
        with self.database.read() as connection:
            return snapshots.read_prices(connection, until, lambda name: span if name == provider else 0)

    def snapshot(
        self, span: int, as_of: int | None = None, record_span: Callable[[str], int] | None = None
    ) -> Snapshot:
        """One consistent read of the store, as it stood at `as_of`, for building an outlook.

        It has each provider's newest `span` seconds of records and probes, and each pool's last record before those.
        `record_span` gives a provider another span for its records. No provider's part depends on another's.
        """
        with self.database.read() as connection:
            fingerprint = self.database.files.fingerprint()
            return snapshots.read(connection, span, as_of, record_span or (lambda _: span), fingerprint)


def _add_price_batches(
    connection: DuckDBPyConnection, batches: Sequence[PriceBatch], origin: Origin, now: int
) -> dict[str, int]:
    """Stores records together with the coverage that they complete, as one load. Counts the new ones by region."""
    load_id = loads.begin(connection, origin, None, now)
    records = pl.concat([batch.records for batch in batches])
    added = {}
    if not records.is_empty():
        own_pools = records.select(POOL_FIELDS).unique().with_columns(account=pl.lit(OWN_ACCOUNT))
        pools.add_zones_of(connection, own_pools)
        own_pools = own_pools.with_columns(pools.find_or_create(connection, own_pools))
        records = prices.in_storage_order(records.join(own_pools, POOL_FIELDS, nulls_equal=True))
        if prices.add(connection, records, load_id, since=min(batch.since for batch in batches)):
            added = loads.count_records_by_region(connection, load_id)
    coverage.add_collected(connection, batches, origin, now)
    loads.complete(connection, load_id, keeps_repeats=batches[0].spans is None, has_records=bool(added))
    return added


def _add_catalogues(connection: DuckDBPyConnection, catalogues: Sequence[Catalogue], now: int) -> None:
    """Stores each part of all the catalogues at once, since a statement costs about the same whatever its size."""

    def combined(part: str) -> pl.DataFrame | None:
        frames = [getattr(one, part) for one in catalogues if getattr(one, part) is not None]
        return pl.concat(frames) if frames else None

    if (zones := combined("zones")) is not None:
        pools.add_zones(connection, zones, OWN_ACCOUNT)
    if (specs := combined("specs")) is not None:
        catalogue.replace_specs(connection, specs)
        offered = {}
        for one in catalogues:
            if one.specs is not None:
                offered[one.provider, one.region] = one.specs["instance_type"].to_list()
        catalogue.replace_offerings(connection, offered)
    if (on_demand_prices := combined("on_demand")) is not None:
        on_demand.add_current(connection, on_demand_prices, now)
    for table in get_args(dated_values.Table):
        values = combined(table)
        if values is not None and not values.is_empty():
            dated_values.add(connection, table, values)
    if (days := combined("preemptions")) is not None:
        capacity.add_preemptions(connection, days)
    if (scores := combined("scores")) is not None:
        capacity.add_scores(connection, scores, now)
