"""Turns a table with the API's column names into records, or says what is wrong with it."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from storage.frames import HIGHEST_PRICE, IS_PRICE, LOWEST_PRICE
from storage.places import AWS, REGION_SHAPE, ZONE_ID_SHAPE, region_of_zone
from storage.problems import BadInput, Notice, some_of
from storage.products import LINUX, product_name
from storage.times import MINUTE

_REQUIRED = ("Timestamp", "InstanceType", "SpotPrice")
_PLACES = ("AvailabilityZone", "AvailabilityZoneId", "Region")
_OPTIONAL = ("ProductDescription", "Provider", "OnDemandPrice")

_UNKNOWN = ["", "nan", "na", "n/a", "null", "none", "-"]
_FIRST_SPOT_PRICE = 1_230_768_000  # 2009, when spot began
_CLOCK_SLACK = 15 * MINUTE


@dataclass(frozen=True)
class Table:
    file: str
    rows: pl.DataFrame
    place_of: Callable[[int], str]  # "line 7" for a row's index


def to_records(table: Table, now: int) -> tuple[pl.DataFrame, list[Notice]]:
    """Records, with one more column: `on_demand`."""
    raw = _api_columns(table)
    notices = []
    if raw["ProductDescription"].has_nulls():
        message = f"{table.file}: rows without a ProductDescription were read as Linux."
        notices.append(Notice("product_assumed", message))
    times, naive = _times(raw["Timestamp"])
    if naive:
        notices.append(Notice("utc_assumed", f"{table.file}: times without an offset were read as UTC, as AWS's are."))

    zone = _word("AvailabilityZone")
    holds_an_id = zone.str.contains(f"^{ZONE_ID_SHAPE}$")
    records = raw.select(
        provider=_word("Provider").fill_null(AWS),
        instance_type=_word("InstanceType"),
        product=_translate(raw["ProductDescription"], product_name).fill_null(LINUX),
        region=_word("Region"),
        availability_zone=pl.when(~holds_an_id).then(zone),
        availability_zone_id=pl.coalesce(_word("AvailabilityZoneId"), pl.when(holds_an_id).then(zone)),
        time=times,
        usd_per_hour=_price("SpotPrice"),
        on_demand=_price("OnDemandPrice"),
    )
    implied = [_translate(records[name], region_of_zone) for name in ("availability_zone", "availability_zone_id")]
    records = records.with_columns(region=pl.coalesce("region", *implied), implied_region=pl.coalesce(*implied))
    _check(table, raw, records, now)
    return records.drop("implied_region"), notices


def _api_columns(table: Table) -> pl.DataFrame:
    """All of the API's columns, as trimmed text in which an empty cell is null. Typed times stay typed."""
    found = {name.strip().lower(): name for name in table.rows.columns}
    missing = [name for name in _REQUIRED if name.lower() not in found]
    if not any(name.lower() in found for name in _PLACES):
        missing.append(" or ".join(_PLACES))
    if missing:
        raise BadInput(
            f"{table.file} has no column {', '.join(missing)}. Its columns are {some_of(table.rows.columns, 8)}. "
            "Name them as the AWS API does."
        )

    def column(name: str) -> pl.Series:
        if name.lower() not in found:
            return pl.repeat(None, table.rows.height, dtype=pl.String, eager=True).alias(name)
        values = table.rows[found[name.lower()]].alias(name)
        if name == "Timestamp" and isinstance(values.dtype, pl.Datetime):
            return values
        text = values.cast(pl.String).str.strip_chars()
        return text.set(text.str.to_lowercase().is_in(_UNKNOWN if name == "OnDemandPrice" else [""]), None)

    return pl.DataFrame([column(name) for name in (*_REQUIRED, *_PLACES, *_OPTIONAL)])


def _word(column: str) -> pl.Expr:
    return pl.col(column).str.to_lowercase()


def _price(column: str) -> pl.Expr:
    return pl.col(column).cast(pl.Float64, strict=False)


def _translate(values: pl.Series, function: Callable[[str], str | None]) -> pl.Series:
    words = {value: function(value) for value in values.drop_nulls().unique()}
    return values.replace_strict(words, default=None, return_dtype=pl.String)


def _times(values: pl.Series) -> tuple[pl.Series, bool]:
    """Whole seconds, null where unreadable, and whether any lacked an offset."""
    if isinstance(values.dtype, pl.Datetime):
        return values.dt.epoch("s"), values.dtype.time_zone is None
    text = values.str.replace(" ", "T", literal=True).str.replace(r"\s*(Z|z|UTC)$", "+00:00")
    text = text.str.replace(r"(T\d\d:\d\d)([+-]|$)", "$1:00$2")
    zoned = text.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%#z", time_zone="UTC", strict=False).dt.epoch("s")
    naive = text.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f", strict=False).dt.epoch("s")
    return zoned.fill_null(naive), naive.null_count() < naive.len()


def _check(table: Table, raw: pl.DataFrame, records: pl.DataFrame, now: int) -> None:
    time, is_aws = pl.col("time"), pl.col("provider") == AWS
    # An on-demand price of 0 is how some catalogues say "unknown".
    on_demand_fits = pl.col("on_demand").is_between(0, HIGHEST_PRICE) | raw["OnDemandPrice"].is_null()
    rules = [
        ("Timestamp", time.is_not_null(), "is not an ISO 8601 time such as 2024-01-31T21:00:00Z"),
        ("Timestamp", time <= now + _CLOCK_SLACK, "is in the future"),
        ("Timestamp", time >= _FIRST_SPOT_PRICE, "is before there were spot prices"),
        ("SpotPrice", IS_PRICE, f"is not a price from {LOWEST_PRICE:f} to {HIGHEST_PRICE:.0f}"),
        ("OnDemandPrice", on_demand_fits, "is not a price"),
        ("InstanceType", pl.col("instance_type").is_not_null(), "names no type"),
        ("Region", pl.col("region").is_not_null(), "names no region, and the zone implies none"),
        ("Region", ~is_aws | pl.col("region").str.contains(f"^{REGION_SHAPE}$"), "is not a code such as us-east-1"),
        ("Region", ~is_aws | (pl.col("implied_region") == pl.col("region")).fill_null(True), "is not the zone's"),
    ]
    for column, holds, complaint in rules:
        bad = records.select(pl.arg_where(~holds.fill_null(False))).to_series()
        if not bad.is_empty():
            value = "(empty)" if raw[column][bad[0]] is None else repr(str(raw[column][bad[0]])[:60])
            others = f" and the {bad.len() - 1:,} like it" if bad.len() > 1 else ""
            raise BadInput(
                f"{table.file}, {table.place_of(bad[0])}: {column} {value} {complaint}. "
                f"Correct or remove that row{others}. Nothing was imported from this file."
            )
