"""Reads a plan. plan_example.toml shows every key."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import msgspec

from forecast.advice.transfer import BETWEEN_REGIONS, TO_THE_INTERNET
from forecast.plan.plan import Commitment, DataOut, OtherCost, Phase, Plan, Rate, RateSource, Storage
from spotcast.config import kinds, values
from spotcast.config.tables import (
    Count,
    Dollars,
    DollarsOrFree,
    Nodes,
    Share,
    Size,
    Text,
    read_table,
    read_tables,
)
from spotcast.config.toml_file import check_keys
from storage.domain.errors import BadInput
from storage.domain.instance_types import family
from storage.domain.times import HOUR, YEAR

# Typical list prices, by the kind of storage or transfer.
_USUAL_RATES = {"ssd": 0.08, "object": 0.023, "internet": TO_THE_INTERNET, "region": BETWEEN_REGIONS}
_LONGEST_HOURS = 10 * YEAR / HOUR
# Of each kind. Every phase is forecast and ranked by itself, and itemised under every commitment.
MOST_ENTRIES = 50


def _parse_positive(text: str, most: float) -> float:
    try:
        number = float(text)
    except ValueError:
        number = 0
    if not 1e-6 <= number <= most:
        raise ValueError(f"{text!r} is not a number above 0 and up to {most:,.0f}.")
    return number


class _Hours(float):
    @staticmethod
    def parse(text: str) -> float:
        if text.strip()[-1].isalpha():
            return values.parse_duration(text, 1, int(_LONGEST_HOURS * HOUR)) / HOUR
        return _parse_positive(text, _LONGEST_HOURS)


class _Discount(float):
    @staticmethod
    def parse(text: str) -> float:
        share = values.parse_share(text)
        if share == 1:
            raise ValueError("nothing is 100% off. Write the share that you save, like 0.25 or 25%.")
        return share


class _Utilisation(float):
    @staticmethod
    def parse(text: str) -> float:
        share = values.parse_share(text)
        if share < 1e-6:
            raise ValueError("a utilisation of 0 does no work. Write it like 0.8 or 80%.")
        return share


class _Years(float):
    parse = staticmethod(partial(_parse_positive, most=10))


class _Months(float):
    parse = staticmethod(partial(_parse_positive, most=120))


class _HoursPerMonth(float):
    parse = staticmethod(partial(_parse_positive, most=744))


class _StorageKind(str):
    parse = staticmethod(lambda text: values.parse_choice(text.strip(), ("ssd", "object")))


class _TransferKind(str):
    parse = staticmethod(lambda text: values.parse_choice(text.strip(), ("internet", "region")))


def _one_of(table: msgspec.Struct, first: str, second: str, *, required: bool) -> None:
    given = [key for key in (first, second) if getattr(table, key) is not None]
    if len(given) == 2:
        raise ValueError(f"give {first} or {second}, not both.")
    if required and not given:
        raise ValueError(f"give {first} or {second}.")


class _PhaseTable(msgspec.Struct):
    usual_slips: ClassVar = {
        "duration": 'a phase has `hours`, and no duration. Write it like hours = 10 or hours = "4d".'
    }

    type: Text
    name: Text | None = None
    nodes: Nodes | None = None
    hours: _Hours | None = None
    tokens: Count | None = None
    throughput: Count | None = None
    epochs: Count | None = None
    utilisation: _Utilisation | None = None
    utilization: _Utilisation | None = None
    on_demand_usd_per_hour: Dollars | None = None
    spot_usd_per_hour: Dollars | None = None
    spot_discount: _Discount | None = None

    def __post_init__(self) -> None:
        _one_of(self, "hours", "tokens", required=True)
        _one_of(self, "spot_usd_per_hour", "spot_discount", required=False)
        _one_of(self, "utilisation", "utilization", required=False)
        if self.tokens and not self.throughput:
            raise ValueError("tokens need a throughput: the tokens per second that you measured on one node.")
        if self.hours and self.epochs:
            raise ValueError("epochs go with tokens, and not with hours.")


class _StorageTable(msgspec.Struct):
    name: Text | None = None
    size: Any = None  # it is read only where it counts, which it doesn't beside `usd_per_month`
    kind: _StorageKind | None = None
    usd_per_gb_month: DollarsOrFree | None = None
    usd_per_month: DollarsOrFree | None = None
    hours: _Hours | None = None

    def __post_init__(self) -> None:
        _one_of(self, "usd_per_gb_month", "usd_per_month", required=False)
        if self.size is None and self.usd_per_month is None:
            raise ValueError("size is missing. Add it.")


class _TransferTable(msgspec.Struct):
    size: Size
    name: Text | None = None
    kind: _TransferKind | None = None
    usd_per_gb: DollarsOrFree | None = None


class _CostTable(msgspec.Struct):
    name: Text
    usd: DollarsOrFree | None = None
    usd_per_month: DollarsOrFree | None = None
    months: _Months | None = None

    def __post_init__(self) -> None:
        _one_of(self, "usd", "usd_per_month", required=True)
        if self.months and self.usd_per_month is None:
            raise ValueError("months go with usd_per_month, and not with usd.")


class _CommitmentTable(msgspec.Struct):
    name: Text | None = None
    years: _Years | None = None
    discount: _Discount | None = None
    usd_per_hour: Any = None  # one rate, or a table of them by type

    def __post_init__(self) -> None:
        _one_of(self, "discount", "usd_per_hour", required=True)
        name = self.name or ""
        if name in ("spot", "on-demand") or name.startswith(("reserved 1y ", "reserved 3y ")):
            raise ValueError(f"the name {name!r} is taken. Choose another.")


class _RatesTable(msgspec.Struct):
    interruption_overhead: Share | None = None
    hours_per_month: _HoursPerMonth | None = None
    ssd_usd_per_gb_month: DollarsOrFree | None = None
    object_usd_per_gb_month: DollarsOrFree | None = None
    internet_usd_per_gb: DollarsOrFree | None = None
    region_usd_per_gb: DollarsOrFree | None = None

    def rate_for(self, kind: str, own_rate: float | None) -> Rate:
        """An entry's own rate, else the plan's for its kind, else the usual one."""
        by_kind = {
            "ssd": self.ssd_usd_per_gb_month,
            "object": self.object_usd_per_gb_month,
            "internet": self.internet_usd_per_gb,
            "region": self.region_usd_per_gb,
        }
        for usd in (own_rate, by_kind[kind]):
            if usd is not None:
                return Rate(usd, RateSource.PLAN)
        return Rate(_USUAL_RATES[kind], RateSource.DEFAULT)


def read_plan(document: Mapping[str, Any], origin: str) -> Plan:
    """The plan in a TOML or JSON document. `origin` names it in errors."""
    check_keys(document, ["region", "phase", "storage", "transfer", "cost", "commitment", "rates"], origin)
    for key, entries in document.items():
        if key != "region" and isinstance(entries, list) and len(entries) > MOST_ENTRIES:
            raise BadInput(
                f"{origin}: it has {len(entries):,} of [[{key}]], and the limit is {MOST_ENTRIES}. "
                "Join those that are alike, or split the plan."
            )
    rates = read_table(document.get("rates", {}), _RatesTable, f"{origin}: [rates]")

    phases: list[Phase] = []
    for phase, where in read_tables(document, "phase", _PhaseTable, origin):
        phases.append(_phase(phase, f"phase {len(phases) + 1}", where))
    if not phases:
        raise BadInput(f"{origin}: it has no [[phase]]. `forecast plan --example` shows one.")

    patterns = sorted({phase.pattern for phase in phases})
    commitments: list[Commitment] = []
    for commitment, where in read_tables(document, "commitment", _CommitmentTable, origin):
        commitments.append(_commitment(commitment, f"commitment {len(commitments) + 1}", patterns, where))
    if len({commitment.name for commitment in commitments}) < len(commitments):
        raise BadInput(f"{origin}: two commitments have the same name. Rename one.")

    return Plan(
        phases,
        [_storage(table, rates, where) for table, where in read_tables(document, "storage", _StorageTable, origin)],
        [_transfer(table, rates) for table, _ in read_tables(document, "transfer", _TransferTable, origin)],
        commitments,
        _regions(document.get("region", []), origin),
        rates.interruption_overhead,
        rates.hours_per_month or Plan.hours_per_month,
        other_costs=[
            OtherCost(str(table.name), table.usd or table.usd_per_month or 0, table.usd is None, table.months)
            for table, _ in read_tables(document, "cost", _CostTable, origin)
        ],
    )


def _phase(table: _PhaseTable, default_name: str, origin: str) -> Phase:
    nodes = int(table.nodes or 1)
    utilisation = table.utilisation or table.utilization or 1
    hours: float = table.hours or 0
    if table.tokens and table.throughput:
        hours = table.tokens * (table.epochs or 1) / (table.throughput * nodes * HOUR * utilisation)
    if hours > _LONGEST_HOURS:
        years = hours * HOUR / YEAR
        raise BadInput(f"{origin}: that would take {years:,.0f} years. Check tokens, throughput and nodes.")
    return Phase(
        str(table.name or default_name),
        str(table.type).strip().lower(),
        nodes,
        hours,
        utilisation,
        table.on_demand_usd_per_hour,
        table.spot_usd_per_hour,
        table.spot_discount,
        table.throughput,
    )


def _storage(table: _StorageTable, rates: _RatesTable, origin: str) -> Storage:
    if table.usd_per_month is not None:
        return Storage(table.name or "storage", None, Rate(table.usd_per_month, RateSource.PLAN), table.hours)
    kind = table.kind or "ssd"
    size = kinds.SIZE.read(table.size, f"{origin}: size")
    return Storage(table.name or kind, size, rates.rate_for(kind, table.usd_per_gb_month), table.hours)


def _transfer(table: _TransferTable, rates: _RatesTable) -> DataOut:
    kind = table.kind or "internet"
    return DataOut(table.name or kind, table.size, rates.rate_for(kind, table.usd_per_gb))


def _commitment(table: _CommitmentTable, default_name: str, patterns: Sequence[str], origin: str) -> Commitment:
    name = str(table.name or default_name)
    if table.discount is not None:
        return Commitment(name, table.years, table.discount)
    origin = f"{origin}: usd_per_hour"
    if isinstance(table.usd_per_hour, dict):
        return Commitment(name, table.years, rates=_rates_by_type(table.usd_per_hour, patterns, origin))
    if len(patterns) > 1:
        raise BadInput(f'{origin}: the phases have several types, so write it like {{ "{patterns[0]}" = 1.5, ... }}.')
    return Commitment(name, table.years, rates={patterns[0]: kinds.DOLLARS.read(table.usd_per_hour, origin)})


def _rates_by_type(table: Mapping[str, Any], patterns: Sequence[str], origin: str) -> dict[str, float]:
    """A rate for each of the phases' patterns. A key may name a phase's family, or the one size of its family."""
    written = {}
    for key, value in table.items():
        if isinstance(value, dict):  # TOML reads an unquoted p4d.24xlarge as a table in a table
            written.update({f"{key}.{size}".lower(): rate for size, rate in value.items()})
        else:
            written[key.lower()] = value

    wanted = f"Give a rate for each of {', '.join(patterns)}."
    rates = {}
    for key, rate in written.items():
        related = [pattern for pattern in patterns if key == family(pattern) or pattern == family(key)]
        matches = [key] if key in patterns else related
        if len(matches) != 1 or matches[0] in rates:
            raise BadInput(f"{origin}: {key!r} is not the type of one phase. {wanted}")
        rates[matches[0]] = kinds.DOLLARS.read(rate, f"{origin}: {key}")
    for pattern in patterns:
        if pattern not in rates:
            raise BadInput(f"{origin}: {pattern} is missing. {wanted}")
    return rates


def _regions(written: object, origin: str) -> tuple[str, ...]:
    regions = written if isinstance(written, list) else [written]
    if not all(isinstance(region, str) and region.strip() for region in regions):
        raise BadInput(f'{origin}: region: write it like "us-east-1" or ["us-*", "eu-west-1"].')
    return tuple(str(region).strip().lower() for region in regions)
