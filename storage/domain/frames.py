"""The frames that pass between packages. Times are whole seconds, and prices USD per hour."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from storage.domain.evidence import RUNS, Evidence
from storage.domain.times import DAY

# Where a load came from: the name of the cloud that was asked, "import", "demo" or PUBLIC.
# Coverage can also be "relayed": listed by a cloud to another store, and imported from its export.
Origin = str
PUBLIC = "public"  # a catalogue that needs no account, and that has every price in each of its versions

# Whose zone names a load uses. An import's label is prefixed, so that it can never be taken for ours.
OWN_ACCOUNT = "own"
IMPORT_ACCOUNT = "import"

# The parts of a collection, as `Attempt` names them. Only the first must succeed.
SPOT_PRICES = "spot prices"
ON_DEMAND_PRICES = "on-demand prices"
SAGEMAKER_PRICES = "SageMaker prices"
# For a polled cloud, the subject of this part is the request that was made.
POLL = "poll"
INSTANCE_SPECS = "instance specs"
PUBLIC_CATALOGUE = "public catalogue"
PUBLIC_DATE = "date for the public prices"

# On-demand prices change seldom but by a lot, so one that was not confirmed for this long is unknown.
ON_DEMAND_LIFETIME = 30 * DAY

# How every row of output names a pool.
ZONE_FIELDS = ["availability_zone", "availability_zone_id"]
POOL_FIELDS = ["provider", "instance_type", "product", "region", *ZONE_FIELDS]
# The pools of one type and product in one region, which share an on-demand price.
MARKET = ["provider", "region", "instance_type", "product"]

_TEXT = pl.String()
_WHOLE = pl.Int64()
_NUMBER = pl.Float64()

RECORDS = pl.Schema(dict.fromkeys(POOL_FIELDS, _TEXT) | {"time": _WHOLE, "usd_per_hour": _NUMBER})
ON_DEMAND = pl.Schema(dict.fromkeys(MARKET, _TEXT) | {"since": _WHOLE, "confirmed_at": _WHOLE, "usd_per_hour": _NUMBER})
# For a value that holds for a while: when it was first seen, and when last.
_HELD = {"since": _WHOLE, "confirmed_at": _WHOLE}
INTERRUPTION_RATES = pl.Schema(dict.fromkeys(MARKET, _TEXT) | _HELD | {"low_ratio": _NUMBER, "high_ratio": _NUMBER})
RESERVED = pl.Schema(
    dict.fromkeys(MARKET, _TEXT) | {"years": _WHOLE, "payment": _TEXT} | _HELD | {"usd_per_hour": _NUMBER}
)
PREEMPTIONS = pl.Schema(dict.fromkeys(MARKET, _TEXT) | {"since": _WHOLE, "until": _WHOLE, "ratio": _NUMBER})
QUOTAS = pl.Schema(dict.fromkeys(["provider", "region", "series"], _TEXT) | _HELD | {"vcpus": _WHOLE})
# A quota of on-demand vCPUs has this before its series, and one of spot has nothing.
ON_DEMAND_SERIES = "on-demand "
SCORES = pl.Schema(
    dict.fromkeys(["provider", "region", "zone_id", "instance_type"], _TEXT)
    | dict.fromkeys(["nodes", "time", "score"], _WHOLE)
)
ZONES = pl.Schema(dict.fromkeys(["provider", "region", "name", "zone_id", "kind"], _TEXT))
RATE_CARD = pl.Schema(
    dict.fromkeys(["provider", "instance_type"], _TEXT)
    | {"region": _TEXT}  # or an area, or null for anywhere
    | {"accelerator": _TEXT, "accelerator_count": _NUMBER, "accelerator_memory_mib": _WHOLE}
    | {"usd_per_hour": _NUMBER, "price_checked_at": _WHOLE}
)
SPECS = pl.Schema(
    {
        "provider": _TEXT,
        "instance_type": _TEXT,
        "vcpus": _WHOLE,
        "memory_mib": _WHOLE,
        "accelerator": _TEXT,
        "accelerator_count": _NUMBER,
        "accelerator_memory_mib": _WHOLE,
        "network_gbps": _NUMBER,
        "efa": pl.Boolean(),
        "architecture": _TEXT,
        "accelerator_vendor": _TEXT,
    }
)
# `account` is empty for pools that are known by zone id. `repeats_since` is null where the source drops repeats.
COVERAGE = pl.Schema(
    dict.fromkeys([*MARKET, "account"], _TEXT) | dict.fromkeys(["since", "until", "repeats_since"], _WHOLE)
)

# How an instance of the account's own was bought.
SPOT, ON_DEMAND_PURCHASE, CAPACITY_BLOCK = "spot", "on_demand", "capacity_block"
OWN_RUNS = pl.Schema(RUNS | {"purchase": _TEXT})
# What a cloud counted in the hour from `time`: instance-hours, spot's interruptions, and its estimate of the cost.
METERED = pl.Schema(
    dict.fromkeys(["provider", "region", "availability_zone_id", "instance_type", "purchase"], _TEXT)
    | {"time": _WHOLE, "hours": _NUMBER, "interruptions": _NUMBER, "usd": _NUMBER}
)
# A region's instance-hours in the day from `time`, by the cloud's count and by the runs that were seen.
METERED_DAYS = pl.Schema({"region": _TEXT, "time": _WHOLE, "metered_hours": _NUMBER, "seen_hours": _NUMBER})
# For which times each part of the account's usage has been read.
USAGE_READ = pl.Schema({"region": _TEXT, "part": _TEXT, "since": _WHOLE, "until": _WHOLE})

# What is known of a pool's capacity, as every row of output gives it.
EVIDENCE = pl.Schema(
    {
        "interruption_low_ratio": _NUMBER,
        "interruption_high_ratio": _NUMBER,
        "interruption_basis": _TEXT,
        "interruption_dated_at": _WHOLE,
        "placement_score": _WHOLE,
        "placement_score_nodes": _WHOLE,
        "placement_scored_at": _WHOLE,
        "quota_vcpus": _WHOLE,
        "quota_checked_at": _WHOLE,
        "quota_used_vcpus": _WHOLE,
    }
)
EVIDENCE_FIELDS = EVIDENCE.names()

# What DECIMAL(12, 6) can hold, and never 0.
LOWEST_PRICE, HIGHEST_PRICE = 0.000001, 999_999.0
IS_PRICE = pl.col("usd_per_hour").is_between(LOWEST_PRICE, HIGHEST_PRICE)


def foreign_account(label: str) -> str:
    """The account of an imported file's zone names, from the label that the user gave it."""
    return f"{IMPORT_ACCOUNT} {label}"


def pool_account(account: pl.Expr) -> pl.Expr:
    """The account that a pool belongs to. That is none unless its zone is known only by name, since ids are shared."""
    by_name = pl.col("availability_zone_id").is_null() & pl.col("availability_zone").is_not_null()
    return pl.when(by_name).then(account).otherwise(pl.lit("")).alias("account")


def coverage_account() -> pl.Expr:
    """The account that a pool's coverage is kept under. Our own named zones share it with those known by id."""
    return pool_account(pl.col("account")).replace(OWN_ACCOUNT, "")


@dataclass(frozen=True)
class PriceBatch:
    """Everything that a provider listed for some types in one region and stretch of time."""

    provider: str
    region: str
    product: str
    instance_types: tuple[str, ...]
    since: int
    until: int
    records: pl.DataFrame
    # From a provider that doesn't repeat prices: each type, with a stretch for which its price is known.
    spans: Sequence[tuple[str, int, int]] | None = None


@dataclass(frozen=True)
class Catalogue:
    """Facts about one region, other than its spot prices. None is a part that was not fetched."""

    provider: str
    region: str
    zones: pl.DataFrame | None = None
    specs: pl.DataFrame | None = None
    on_demand: pl.DataFrame | None = None
    interruption_rates: pl.DataFrame | None = None
    quotas: pl.DataFrame | None = None
    scores: pl.DataFrame | None = None
    reserved_rates: pl.DataFrame | None = None
    preemptions: pl.DataFrame | None = None


@dataclass(frozen=True)
class Attempt:
    """How the latest try at something went. `region` is empty for a call that serves all regions."""

    provider: str
    region: str
    part: str
    time: int
    error: str | None = None
    subject: str = ""  # for a part that is fetched piece by piece

    def failed(self, cause: str) -> "Attempt":
        """The same attempt, with why it failed."""
        return replace(self, error=cause)


@dataclass(frozen=True)
class Account:
    """The AWS account whose zone names, quotas and usage were read."""

    name: str | None = OWN_ACCOUNT  # within the store; None where the credentials in use have never collected
    sign_ins: list[str] = field(default_factory=list)  # which lead to it; none until some account has collected
    id_digest: str | None = None  # once AWS has said whose the credentials are


@dataclass(frozen=True)
class AccountUsage:
    """All that the account is known to have run, however it was bought, and how complete that knowledge is."""

    # With `metered_usd_per_hour`: the cloud's own estimate of the price, where it gives one.
    runs: pl.DataFrame = field(
        default_factory=lambda: pl.Schema(OWN_RUNS | {"metered_usd_per_hour": _NUMBER}).to_frame()
    )
    # A launch that was missed has a row too, for its moment.
    read: pl.DataFrame = field(default_factory=USAGE_READ.to_frame)
    metered_days: pl.DataFrame = field(default_factory=METERED_DAYS.to_frame)

    @property
    def spot_runs(self) -> pl.DataFrame:
        """The RUNS that are evidence of spot capacity."""
        return self.runs.filter(purchase=SPOT).select(RUNS.names())


@dataclass(frozen=True)
class Prices:
    """The part of a Snapshot that the price models read."""

    pools: pl.DataFrame  # pool_id, POOL_FIELDS, account, is_edge, name_is_foreign
    records: pl.DataFrame  # pool_id, time, usd_per_hour; sorted so
    coverage: pl.DataFrame  # COVERAGE and source
    on_demand: pl.DataFrame
    as_of: int | None


@dataclass(frozen=True)
class Snapshot(Prices):
    """One consistent read of the store."""

    specs: pl.DataFrame
    offerings: pl.DataFrame  # provider, region, instance_type, accelerator
    attempts: pl.DataFrame  # provider, region, part, subject, attempted_at, succeeded_at, error, failures_in_a_row
    interruption_rates: pl.DataFrame  # the latest of each, as are the next two
    quotas: pl.DataFrame
    scores: pl.DataFrame
    regions: list[str]  # enabled in the account
    simulated: bool
    fingerprint: str
    evidence: Evidence  # every spot run, and the probes of the same span as the records
    zones: pl.DataFrame  # as our own account names them
    account: Account
    usage: AccountUsage
