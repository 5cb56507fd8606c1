"""Turns one file's chunks into records and evidence, or says what is wrong with them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from collector.files.bad_rows import BadRows, Rule
from collector.files.checks.availability import EvidenceFile, Observations, spooled_evidence
from collector.files.checks.coverage import (
    COVERAGE_KEY,
    clashes,
    file_coverage,
    from_provenance,
    on_demand_runs,
    sample_of,
)
from collector.files.checks.pools import POOL_KEY, Pools
from collector.files.checks.spool import Spool
from collector.files.columns import headings, qualifiers, values
from collector.files.context import FAULT, Chunk, Hints, Refused
from storage.db.store import PriceFile
from storage.domain.clouds import PROVIDERS
from storage.domain.clouds.aws import AWS
from storage.domain.codes import Code
from storage.domain.errors import Notice, plural, some_of
from storage.domain.frames import HIGHEST_PRICE, LOWEST_PRICE, MARKET, coverage_account
from storage.domain.instance_types import by_family, matching_types, unknown_type
from storage.domain.products import EC2_NAMES
from storage.domain.provenance import Provenance
from storage.domain.regions import is_restricted
from storage.domain.times import MINUTE

_CLOCK_SLACK = 15 * MINUTE
_FIRST_ROWS = 5
_Warnings = Iterator[tuple[Code, str]]  # each a code, and what follows the file's name


@dataclass(frozen=True)
class Checked:
    """What a file holds, ready to store, and its warnings."""

    prices: PriceFile | None
    evidence: EvidenceFile | None
    notices: list[Notice]
    has_companion: bool = False  # it was exported together with an availability file
    is_companion: bool = False


class Checker:
    """Checks one file: `add` each chunk, then `finish`. Good rows wait in the spool."""

    def __init__(self, hints: Hints, own_label: str | None, spool: Spool, now: int) -> None:
        self._hints, self._spool, self._latest = hints, spool, now + _CLOCK_SLACK
        self._pools = Pools(hints, own_label)
        self._times = values.TimeReader(hints.date_order, hints.zone, self._latest)
        self._counts = np.zeros(0, np.int64)
        self._provenance: dict[int, str] = {}
        self._has_on_demand = False
        self._bad = BadRows()
        # Beside a price, bad counts don't make a bad row: the columns may mean something else.
        self._bad_counts = BadRows()
        # Rows that are sound but of no use to us, which don't get a file refused.
        self._left_out = BadRows()
        self._first = pl.DataFrame()
        self._unread = self._other_price = ""
        self.sources: dict[str, str] = {}  # what the file calls each field
        self._must_read_counts = bool(headings.COUNTS & hints.columns.keys())
        self._has_good_rows = self._assumes_one = self._has_answers = self._lacks_requested = False
        self._is_companion = False
        self.span: tuple[int, int] | None = None  # of the file's prices, with the rows that --only leaves out

    @property
    def bad_rows(self) -> int:
        return self._bad.count + self._left_out.count

    def first_rows(self) -> pl.DataFrame:
        """The first few records or probes as they were understood, each with its pool."""
        if self._first.is_empty():
            return self._first
        return self._first.hstack(self._pools.table[self._first["pool"]].select(POOL_KEY))

    def add(self, chunk: Chunk) -> None:
        """Raises Refused at the first bad row, unless bad rows are to be skipped."""
        pool, rows = self._pools.numbers(chunk), chunk.rows
        if rows.is_empty():
            return
        self.sources = {**chunk.sources, **self.sources}
        self._unread = chunk.left_out
        self._other_price = self.sources.pop(headings.OTHER_PRICE, "")
        if "time" not in rows.columns:
            rows = rows.with_columns(time=pl.lit(self._hints.at, pl.Int64).mul(1000).cast(pl.Datetime("ms", "UTC")))
        elif "date" in rows.columns:
            time, date = (pl.col(name).cast(pl.String).str.strip_chars() for name in ("time", "date"))
            rows = rows.with_columns(
                time=pl.when(time.str.contains(r"^\d\d?(?::|$)")).then(date + " " + time).otherwise(time)
            )
        chunk = replace(chunk, rows=rows)
        records = pl.DataFrame({"pool": pool, "time": self._read_times(rows["time"], chunk)})
        wanted = self._pools.table["wanted"].gather(pool)
        seen = self._observations(chunk, records)
        if "price" in rows.columns:
            self._add_priced_rows(chunk, records, wanted, seen)
        elif seen:
            self._add_evidence(seen, self._check(chunk, records, seen.rules(), wanted) & wanted)

    def _observations(self, chunk: Chunk, records: pl.DataFrame) -> Observations | None:
        fields = chunk.rows.columns
        if "available" not in fields:
            return None
        if "price" in fields and "requested" not in fields and "available" not in self._hints.columns:
            self._lacks_requested = True
            return None
        self._is_companion = "run" in fields
        until = self._read_times(chunk.rows["until"], chunk) if "until" in fields else None
        return Observations(chunk.rows, records, until, self._latest)

    def _add_priced_rows(
        self, chunk: Chunk, records: pl.DataFrame, wanted: pl.Series, seen: Observations | None
    ) -> None:
        rows = chunk.rows
        records = records.with_columns(price=values.read_prices(rows["price"]))
        if "on-demand" in rows.columns:
            self._has_on_demand = True
            records = records.with_columns(on_demand=values.read_prices(rows["on-demand"]).fill_nan(None))
        rules = list(_price_rules(rows, records))
        if seen is None:
            self._add_records(rows, records, self._check(chunk, records, rules, wanted), wanted)
            return
        # A row can hold a price, a probe or both.
        is_probe = ~seen.are_blank()
        has_price = ~(is_probe & seen.are_sound() & values.is_unknown(rows["price"]))
        self._must_read_counts |= not has_price.all()
        good = self._check(chunk, records, [rule._replace(breaks=rule.breaks & has_price) for rule in rules], wanted)
        self._add_records(rows, records, good & has_price, wanted)
        probes = good & wanted & is_probe
        self._add_evidence(seen, probes & self._bad_counts.check(chunk, seen.rules(), probes))
        if self._must_read_counts:
            self._refuse_any(self._bad_counts)

    def _add_records(self, rows: pl.DataFrame, records: pl.DataFrame, good: pl.Series, wanted: pl.Series) -> None:
        pool, times = records["pool"], records["time"].filter(good)
        if times.len():
            ends = [*(self.span or ()), *times.to_frame().select(a=pl.all().min(), b=pl.all().max()).row(0)]
            self.span = min(ends), max(ends)
        kept = good & wanted
        if "provenance" in rows.columns:
            noted = kept & rows["provenance"].is_not_null()
            self._provenance |= zip(pool.filter(noted), rows["provenance"].filter(noted).cast(pl.String), strict=True)
        records = records if kept.all() else records.filter(kept)
        counts = np.bincount(records["pool"].to_numpy(), minlength=self._pools.table.height)
        counts[: len(self._counts)] += self._counts
        self._counts = counts
        self._note_first(records)
        self._spool.add(records)

    def _note_first(self, rows: pl.DataFrame) -> None:
        if self._first.height < _FIRST_ROWS:
            self._first = pl.concat([self._first, rows.head(_FIRST_ROWS)], how="diagonal").head(_FIRST_ROWS)

    def _add_evidence(self, seen: Observations, kept: pl.Series) -> None:
        if kept.any():
            self._assumes_one |= seen.assumes_one
            self._has_answers |= seen.rows["answer"].filter(kept).count() > 0
            probes = seen.spooled(kept)
            self._note_first(probes)
            self._spool.insert("evidence", probes)

    def _read_times(self, written: pl.Series, chunk: Chunk) -> pl.Series:
        try:
            return self._times.read(written)
        except values.AmbiguousDate as doubt:
            message = f"in {doubt.text!r}, the order of day and month is unclear. Add --date-order dmy, mdy or ymd."
            raise Refused(message, chunk.place_of((written == doubt.text).arg_true()[0])) from doubt

    def _check(self, chunk: Chunk, records: pl.DataFrame, own_rules: Iterable[Rule], wanted: pl.Series) -> pl.Series:
        """Which rows are good, by the rules for every file and those for this kind."""
        rows, time = chunk.rows, records["time"]
        rules = []
        if FAULT in rows.columns:
            rules.append(Rule("malformed", rows[FAULT].is_not_null(), rows[FAULT]))
        skipped = f"does not exist in --file-tz {self._hints.zone}: the clocks skipped it"
        rules += [
            Rule(skipped, self._times.were_skipped(rows["time"], time), rows["time"], "time"),
            Rule("is not a time such as 2024-01-31T21:00:00Z", time.is_null(), rows["time"], "time"),
            Rule("is in the future", time > self._latest, rows["time"], "time"),
            Rule("is before there were spot prices", time < values.FIRST_SPOT_PRICE, rows["time"], "time"),
            *own_rules,
        ]
        harmless = list(qualifiers.other_markets(chunk))
        if self._hints.at and "price" in rows.columns and "available" not in rows.columns:
            # A catalogue also lists what is not sold as spot.
            harmless.append(Rule("is not given", values.is_unknown(rows["price"]), rows["price"], "price"))
        if self._pools.table[FAULT].count():
            faults = self._pools.table[FAULT].gather(records["pool"])
            rules.append(Rule("no usable pool", faults.is_not_null(), faults))
            is_unplaced = self._pools.table["is_unplaced"].gather(records["pool"])
            harmless.append(Rule("in a region that is new to us, which --region can name", is_unplaced, faults))
        usable = self._left_out.check(chunk, harmless, wanted)
        good = usable & self._bad.check(chunk, rules, wanted & usable)
        self._refuse_any(self._bad)
        self._has_good_rows |= good.any()
        return good

    def _refuse_any(self, bad: BadRows) -> None:
        if bad.count and not self._hints.skip_bad_rows:
            more = f" At least {plural(bad.count - 1, 'more row')} can't be used." if bad.count > 1 else ""
            hint = "Correct that, or add --skip-bad-rows. Nothing was imported from this file."
            raise Refused(f"{bad.examples[0].complaint}{more} {hint}", bad.examples[0].place)

    def finish(self, name: str) -> Checked:
        """The file, ready to store."""
        if self.bad_rows and not self._has_good_rows:
            why = self._bad.examples[0] if self._bad.count else self._left_out.details()
            raise Refused(f"none of its {plural(self.bad_rows, 'row')} can be used. {why}")
        all_pools = self._pools.table.with_row_index("pool")
        pools = all_pools.head(len(self._counts)).with_columns(records=self._counts).filter(pl.col("records") > 0)
        evidence = None
        if self._hints.skip_bad_rows or not self._bad_counts.count:
            evidence = spooled_evidence(self._spool, all_pools)
        warnings = [*self._row_warnings(), *self._pool_warnings(pools, evidence), *self._count_warnings(evidence)]
        notices = [Notice(code, f"{name}: {text}") for code, text in warnings]
        notices += self._type_notices(name, pools.is_empty() and evidence is None)
        if self.span is None or pools.is_empty():
            return Checked(None, evidence, notices, is_companion=self._is_companion)
        coverage, on_demand = from_provenance(pools, self._provenance, self._latest)
        if self._provenance and coverage.n_unique(COVERAGE_KEY) < pools.select(*MARKET, coverage_account()).n_unique():
            message = f"{name} is an incomplete or edited export, so the period that it covers is taken from its rows."
            notices.append(Notice(Code.EXPORT_CHANGED, message))
        others = pools.with_columns(coverage_account()).join(coverage, COVERAGE_KEY, "anti")
        if others.height:
            sample = sample_of(pools, self._spool)
            notices += clashes(name, pools, sample, self._hints.skip_bad_rows, self.sources)
            inferred, silent = file_coverage(pools, self._spool, sample, self.span)
            coverage = pl.concat([coverage, inferred.join(others, COVERAGE_KEY, "semi")])
            if silent:
                message = (
                    f"{name}: {some_of(silent)} fell silent over two days before the file's end, so pools there count "
                    "as withdrawn. If regions were fetched on different days, keep them in separate files."
                )
                notices.append(Notice(Code.REGION_SILENT, message))
            if self._has_on_demand:
                runs = on_demand_runs(pools, self._spool)
                on_demand = pl.concat([on_demand, runs.join(others, MARKET, "semi")])
        prices = PriceFile(name, pools.select("pool", *POOL_KEY, "records"), self._spool.batches(), coverage, on_demand)
        noted = Provenance.from_text(next(iter(self._provenance.values()), ""), self._latest)
        return Checked(prices, evidence, notices, has_companion=noted is not None and noted.availability)

    def _row_warnings(self) -> _Warnings:
        if self._bad.count:
            yield Code.BAD_ROWS, f"skipped {plural(self._bad.count, 'bad row')} {self._bad.details()}"
        if left_out := self._left_out.count:
            yield Code.BAD_ROWS, f"left out {plural(left_out, 'row')} {self._left_out.details()}"
        if self._unread:
            yield Code.ROWS_LEFT_OUT, f"left out {self._unread}."
        if self._other_price:
            option = self._hints.option("column", f"on-demand={self._other_price}")
            yield Code.PRICE_IGNORED, f"{self._other_price!r} was not read. If it is the on-demand price, add {option}."

    def _type_notices(self, name: str, is_empty: bool) -> Iterator[Notice]:
        if is_empty:
            of_types = " of the types in --only" if self._has_good_rows else ""
            yield Notice(Code.EMPTY_FILE, f"{name} holds no records{of_types}.")
        stored = by_family(self._pools.table["instance_type"].drop_nulls().unique())
        for pattern in (pattern for pattern in self._hints.only if stored and not matching_types(pattern, stored)):
            yield unknown_type(f"{name} has no {pattern!r}, which --only names.", pattern, stored)

    def _pool_warnings(self, pools: pl.DataFrame, evidence: EvidenceFile | None) -> _Warnings:
        types = pools.select("provider", "instance_type")
        if evidence:
            types = pl.concat([types, evidence.sites.select(types.columns)])
        if types.is_empty():
            return
        odd = types.filter(pl.col("instance_type").str.count_matches(r"\.") != 1, provider=AWS)["instance_type"]
        if odd.len():
            yield Code.ODD_TYPES, f"{some_of(odd, 3)} is not a type like p4d.24xlarge. See --column type=NAME."
        places = pools.select("provider", "region").unique().rows()
        if new := {repr(region) for cloud, region in places if _is_new_region(cloud, region)}:
            yield Code.ODD_REGIONS, f"the region {some_of(new, 3)} is new to us, or misspelt. It is in no --area."
        if pools["product_assumed"].any():
            yield Code.PRODUCT_ASSUMED, "rows without a product were read as Linux. See --product."
        if new := {repr(product) for product in pools["product"].unique() if product not in EC2_NAMES}:
            yield Code.ODD_PRODUCTS, f"the product {some_of(new, 3)} is new to us. Queries need --product for it."
        if twice := self._times.repeated:
            yield Code.REPEATED_HOUR, f"the clocks showed times such as {twice} twice. They were read as the earlier."
        if self._times.saw_no_offset and self._hints.zone is None:
            yield Code.UTC_ASSUMED, "times without an offset were read as UTC. See --file-tz."
        if pools.filter(pl.coalesce("availability_zone", "availability_zone_id").is_null(), provider=AWS).height:
            yield Code.NO_ZONE, "rows without a zone become one series per region. It will jump if they mix zones."

    def _count_warnings(self, evidence: EvidenceFile | None) -> _Warnings:
        bad, ignored = self._bad_counts, "only its prices were read"
        if bad.count and self._hints.skip_bad_rows:
            yield Code.BAD_ROWS, f"kept only the price of {plural(bad.count, 'row')} with bad counts {bad.details()}"
        elif bad.count:
            way_out = "If those columns count instances, correct that or add --skip-bad-rows."
            yield Code.AVAILABILITY_IGNORED, f"{ignored}, and not its availability. {bad.examples[0]} {way_out}"
        if self._lacks_requested:
            cause = f"{ignored}, since no column says how many instances were requested."
            yield Code.AVAILABILITY_IGNORED, f"{cause} If each row asked for one, add --column available=NAME."
        if evidence and self._assumes_one:
            yield Code.COUNTS_ASSUMED, "each row was read as a request for one instance. See --column requested=NAME."
        if evidence and self._has_answers:
            yield Code.YES_OR_NO, "true or yes was read as all that were requested, and false or no as fewer than that."


def _is_new_region(cloud: str, region: str) -> bool:
    return cloud in PROVIDERS and region not in PROVIDERS[cloud].places and not is_restricted(cloud, region)


def _price_rules(rows: pl.DataFrame, records: pl.DataFrame) -> Iterator[Rule]:
    price = records["price"]
    yield Rule("is not a number of US dollars", price.is_null() | price.is_nan(), rows["price"], "price")
    kind = f"is not from {LOWEST_PRICE:f} to {HIGHEST_PRICE:,.0f}"
    yield Rule(kind, ~price.is_between(LOWEST_PRICE, HIGHEST_PRICE), rows["price"], "price")
    yield from qualifiers.other_units(rows)
    if "on-demand" in rows.columns:
        # Catalogues say "unknown" with 0 or -1 too.
        price, written = records["on_demand"], rows["on-demand"]
        unread = price.is_null() & written.is_not_null()
        if unread.any():
            unread &= ~values.is_unknown(written)
        is_absurd = (price > HIGHEST_PRICE) | ((price < 0) & (price != -1))
        yield Rule("is not a price", unread | is_absurd, written, "on-demand")
