"""The pools that a file's rows name. Each distinct spelling is cleaned and checked once, however many rows have it."""

from collections.abc import Callable
from functools import cache

import polars as pl
import pyarrow.compute as pc

from collector.files import context
from collector.files.columns.values import DOLLAR_WORDS, PROVIDER_SPELLINGS, read_text
from collector.files.context import FAULT, GPUS_APART, Chunk, Hints, Refused
from storage.domain.clouds import PROVIDERS, traits
from storage.domain.clouds.aws import AWS, REGION_SHAPE, ZONE_ID_SHAPE, region_of_zone
from storage.domain.clouds.azure import AZURE, AZURE_SIZES
from storage.domain.clouds.gcp import GCP
from storage.domain.frames import IMPORT_ACCOUNT, OWN_ACCOUNT, POOL_FIELDS, foreign_account, pool_account
from storage.domain.hardware import names_accelerator, usual_hardware
from storage.domain.instance_types import by_family, select_types
from storage.domain.products import LINUX, product_name
from storage.domain.regions import PLACES

_FIELDS = ["provider", "type", "product", "region", "zone", "zone-id", "account", "currency", "simulated"]
_GPU_FIELDS = ["gpu", "gpus"]
_LONGEST_CELL = 200
# Narrower than REGION_SHAPE, which also fits Oracle's us-ashburn-1 and an aggregator's alb-us-east-1.
_AWS_REGION = r"^(?:eusc-)?[a-z]{2}(?:-gov|-iso[a-z]?)?-(?:north|south|east|west|central)+-\d+$"
_OTHER_CLOUDS_REGIONS = [name for name, place in PLACES.items() if place.provider != AWS]
_GCP_REGION = f"^{traits(GCP).region_shape}$"
POOL_KEY = [*POOL_FIELDS, "account"]
_FLAGS = ["product_assumed", "wanted", "is_unplaced"]
_TABLE = dict.fromkeys([*POOL_KEY, FAULT], pl.String) | dict.fromkeys(_FLAGS, pl.Boolean)


class Pools:
    """Numbers the pools of one file, and notes in `table` what is wrong with each."""

    def __init__(self, hints: Hints, own_label: str | None) -> None:
        self._hints, self._own_label = hints, own_label
        self._spellings: dict[tuple[str, ...], pl.DataFrame] = {}
        self.table = pl.DataFrame(schema=_TABLE)  # a row for each spelling

    def numbers(self, chunk: Chunk) -> pl.Series:
        """For each of the chunk's rows, its row in `table`."""
        fields = [field for field in [*_FIELDS, *_GPU_FIELDS] if field in chunk.rows.columns]
        self._check_columns(fields, chunk)
        written = pl.DataFrame(
            [_as_category(chunk.rows[field]) for field in fields] or [pl.Series("none", [0] * chunk.rows.height)]
        )
        layout = (*fields, *(field for field in ("price", "available") if field in chunk.rows.columns))
        known = self._spellings.get(layout, written.clear().with_columns(number=pl.lit(0, pl.UInt32)))

        numbers = _look_up(written, known)
        if not numbers.has_nulls():
            return numbers
        new = written.filter(numbers.is_null()).unique(maintain_order=True)
        if self.table.height + new.height > context.MOST_POOLS:
            raise Refused(f"it names over {context.MOST_POOLS:,} pools, which is the limit. Are its columns mixed up?")
        known = pl.concat([known, new.with_row_index("number", self.table.height).select(known.columns)])
        self._spellings[layout] = known
        self.table = pl.concat([self.table, self._clean(new, chunk)], rechunk=True)
        return _look_up(written, known)

    def _check_columns(self, fields: list[str], chunk: Chunk) -> None:
        lacking = []
        if "type" not in fields and not self._hints.instance_type:
            lacking.append("the instance type. Give it with --type, such as `--type p4d.24xlarge`")
        if not {"region", "zone", "zone-id"} & {*fields} and not self._hints.region:
            lacking.append("the zone or region. Give it with --region, such as `--region us-east-1`")
        if lacking:
            message = f"no column holds {'. None holds '.join(lacking)}. If a column does, name it with --column."
            raise Refused(message, chunk.header_place)

    def _clean(self, written: pl.DataFrame, chunk: Chunk) -> pl.DataFrame:
        hints, height = self._hints, written.height
        absent = pl.repeat(None, height, dtype=pl.String, eager=True)
        raw = pl.DataFrame(
            {
                f: read_text(written.get_column(f, default=absent), chunk.spreadsheet_text)
                for f in [*_FIELDS, *_GPU_FIELDS]
            }
        )
        has_prices = "price" in chunk.rows.columns
        if not has_prices or {"requested", "available"} <= {*chunk.rows.columns}:
            raw = _with_regions_of_zones(raw)
        if not has_prices:
            raw = _with_whole_zone_names(raw, hints.region)

        def word(field: str, default: str | None = None) -> pl.Expr:
            return pl.coalesce(field, pl.lit(default, pl.String)).str.normalize("NFKC").str.to_lowercase()

        provider = pl.coalesce(word("provider"), _provider_of_region(word("region", hints.region)))
        for spellings, name in PROVIDER_SPELLINGS.items():
            provider = provider.str.replace(rf"^(?:{spellings})\b.*", name)
        # As a column it is worked out once, and not again by each expression that mentions it.
        raw = raw.with_columns(provider.alias("cloud"))
        provider = pl.col("cloud")
        # People put a zone's name, its id or the region under any of the three headings.
        places = [word(field) for field in ("zone", "zone-id", "region")]

        def shaped(shape: str) -> list[pl.Expr]:
            return [pl.when(provider == AWS, place.str.contains(f"^{shape}$")).then(place) for place in places]

        names, ids, regions = shaped(rf"{REGION_SHAPE}[a-z-][a-z0-9-]*"), shaped(ZONE_ID_SHAPE), shaped(REGION_SHAPE)
        # Azure's portal shows eastus as East US.
        joined = places[2].str.replace_all(" ", "")
        others = pl.when(provider == AZURE, joined.is_in(_OTHER_CLOUDS_REGIONS)).then(joined).otherwise(places[2])
        region = pl.coalesce(*reversed(regions), pl.when(provider != AWS).then(others))
        lettered = pl.when(provider == AWS, places[0].str.contains("^[a-z]$")).then(
            pl.coalesce(region, pl.lit(hints.region, pl.String)) + places[0]
        )
        odd = [
            pl.when(provider == AWS, pl.coalesce(*read).is_null()).then(place)
            for place, *read in zip(places, names, ids, regions, [lettered, None, None], strict=True)
        ]
        pools = raw.select(
            provider=provider,
            instance_type=pl.when(provider == AZURE)
            .then(_azure_size(hints.instance_type))
            .otherwise(word("type", hints.instance_type)),
            product=_translate(raw["product"], product_name).fill_null(hints.product or LINUX),
            region=region,
            availability_zone=pl.when(provider == AWS).then(pl.coalesce(*names, lettered)).otherwise(places[0]),
            availability_zone_id=pl.when(provider == AWS)
            .then(pl.coalesce(ids[1], ids[0], ids[2]))
            .otherwise(places[1]),
            account=_translate(raw["account"], self._account).fill_null(self._default_account()),
            product_assumed=pl.col("product").is_null() & (hints.product is None),
            odd_zone=pl.coalesce(odd[:2]),
            odd_region=odd[2],
            currency=word("currency", "usd"),
            simulated=word("simulated", "false").is_in(["true", "1", "yes"]),
            is_garbled=pl.any_horizontal(pl.col(_FIELDS).str.contains("\ufffd", literal=True)),
            longest=pl.max_horizontal(pl.col(_FIELDS).str.len_chars()),
        )
        implied = [_translate(pools[name], region_of_zone) for name in ("availability_zone", "availability_zone_id")]
        pools = pools.with_columns(
            region=pl.coalesce("region", *implied, pl.lit(hints.region, pl.String)),
            by_name=implied[0],
            by_id=implied[1],
        )
        pools = pools.hstack(_gpu_checks(raw, pools, chunk.rows.columns))
        if pools["simulated"].any():
            what = "prices" if has_prices else "probes"
            raise Refused(f"it holds simulated {what}, which never go into a real store. Use --demo to see them.")
        wanted = pl.lit(True)
        if hints.only:
            types = pools["instance_type"].drop_nulls().unique()
            wanted = pl.col("instance_type").is_in(select_types(hints.only, by_family(types)))
        if has_prices and pools.filter(wanted, "lacks_its_gpus").height:
            raise Refused(f"{GPUS_APART} `forecast collect --provider gcp` fetches Google's prices.")
        return pools.select(
            *POOL_KEY,
            _fault(has_prices).alias(FAULT),
            "product_assumed",
            wanted=wanted.fill_null(True),
            is_unplaced=_has_new_prefix(),
        )

    def _account(self, label: str) -> str:
        is_claimed = self._default_account() == OWN_ACCOUNT and label.startswith(f"{OWN_ACCOUNT}-")
        if label == self._own_label or is_claimed:
            return OWN_ACCOUNT
        return foreign_account(label)

    def _default_account(self) -> str:
        label = self._hints.account
        if not label:
            return IMPORT_ACCOUNT
        return OWN_ACCOUNT if label.lower() == OWN_ACCOUNT else foreign_account(label)


def _gpu_checks(raw: pl.DataFrame, pools: pl.DataFrame, fields: list[str]) -> pl.DataFrame:
    """Which rows price only a part of a machine: its GPUs, some of them, or all else."""
    types, is_googles = pools["instance_type"], pools["provider"] == GCP
    counts = {name: float(usual_hardware(name).accelerator_count or 0) for name in types.drop_nulls().unique()}
    usual = types.replace_strict(counts, default=0, return_dtype=pl.Float64)
    is_gpu = types.is_in([name for name in counts if names_accelerator(name)])
    count = pl.coalesce(pl.col("gpus").str.extract(r"^([\d.]+)"), pl.col("gpu").str.extract(r"^(\d+) ?x"))
    is_one_gpu = pl.col("type").is_null() & pl.col("gpu").is_not_null()  # a row that names a GPU and no machine
    stated = pl.coalesce(count.cast(pl.Float64, strict=False), pl.when(is_one_gpu).then(1))
    # Google's price lists have a row for a machine, and another for the GPUs that it comes with.
    names_no_gpu = pl.col("gpu").is_null() & (stated.fill_null(0) == 0) & any(field in fields for field in _GPU_FIELDS)
    names_no_machine = is_googles & raw["type"].is_null() & ("type" in fields)
    has_gpu_rows = ((is_googles & is_gpu) | names_no_machine).any()
    is_too_few = (stated >= 1) & ((stated < usual) | names_no_machine)
    return raw.select(
        is_for_gpus=(is_gpu & pools["provider"].is_in(list(PROVIDERS))) | is_too_few,
        lacks_its_gpus=(names_no_gpu | has_gpu_rows | ("gpus-apart" in fields)) & (is_googles & (usual > 0)),
    )


def _look_up(written: pl.DataFrame, known: pl.DataFrame) -> pl.Series:
    """Each row's `number`, or null. A row's hash is found in a third of the time that a join takes."""
    codes, known_codes = (rows.select(pl.col(written.columns).to_physical()) for rows in (written, known))
    found = pl.Series(pc.index_in(codes.hash_rows().to_arrow(), known_codes.hash_rows().to_arrow()))
    if known_codes[found.drop_nulls()].equals(codes.filter(found.is_not_null())):
        return known["number"].gather(found)
    return written.join(known, written.columns, "left", nulls_equal=True, maintain_order="left")["number"]


def _region_in(zone: pl.Expr) -> pl.Expr:
    """The region of a zone like Google's us-central1-a or Azure's eastus-1, and null for any other."""
    stem = zone.str.to_lowercase().str.extract(r"^(.+)-[a-z0-9]+$")
    return pl.when(stem.is_in(_OTHER_CLOUDS_REGIONS) | stem.str.contains(_GCP_REGION)).then(stem)


def _with_regions_of_zones(raw: pl.DataFrame) -> pl.DataFrame:
    """Fills in the region, and Google's name, from a zone of another cloud than AWS."""
    implied = _region_in(pl.col("zone"))
    is_googles = implied.str.contains(_GCP_REGION) & ~pl.col("type").str.contains(".", literal=True).fill_null(False)
    return raw.with_columns(
        region=pl.coalesce("region", implied), provider=pl.coalesce("provider", pl.when(is_googles).then(pl.lit(GCP)))
    )


def _with_whole_zone_names(raw: pl.DataFrame, default_region: str | None) -> pl.DataFrame:
    """Puts other clouds' zones and regions under their own headings, and spells out a lone letter of Google's."""
    zone, region = (pl.col(field).str.to_lowercase() for field in ("zone", "region"))
    holds_region = zone.is_in(_OTHER_CLOUDS_REGIONS).fill_null(False)
    known_region = pl.coalesce(region, pl.lit(default_region, pl.String))
    is_letter = zone.str.contains("^[a-z]$") & known_region.str.contains(_GCP_REGION)
    return raw.with_columns(
        zone=pl.when(is_letter)
        .then(known_region + "-" + zone)
        .when(zone.is_null(), _region_in(region).is_not_null())
        .then(region)
        .when(~holds_region)
        .then(zone),
        region=pl.coalesce(_region_in(region), region, pl.when(holds_region).then(zone)),
    )


def _provider_of_region(region: pl.Expr) -> pl.Expr:
    """A type with a dot is AWS's, so with it us-east1 is a typo and not Google's region."""
    providers = {name: place.provider for name, place in PLACES.items()}
    is_dotted = pl.col("type").str.contains(".", literal=True)
    return pl.when(is_dotted).then(pl.lit(AWS)).otherwise(region.replace_strict(providers, default=AWS))


def _azure_size(default: str | None) -> pl.Expr:
    written = pl.coalesce("type", pl.lit(default, pl.String))
    # The portal and the price list write Standard_NC24ads_A100_v4 as NC24ads A100 v4.
    short = written.str.to_lowercase().str.replace_all(" ", "_").str.strip_prefix("standard_")
    sizes = {name.lower().removeprefix("standard_"): name for name in AZURE_SIZES}
    return short.replace_strict(sizes, default=written)


def count_pools(pools: pl.DataFrame) -> int:
    """How many different pools the spellings stand for."""
    zone = pl.coalesce("availability_zone_id", "availability_zone")
    return pools.select(*POOL_FIELDS[:4], zone, pool_account(pl.col("account"))).n_unique()


def _as_category(values: pl.Series) -> pl.Series:
    return values if values.dtype == pl.Categorical else values.cast(pl.String).cast(pl.Categorical)


def _translate(values: pl.Series, function: Callable[[str], str | None]) -> pl.Series:
    words = {value: function(value) or None for value in values.drop_nulls().unique()}
    return values.replace_strict(words, default=None, return_dtype=pl.String)


def _has_new_prefix() -> pl.Expr:
    """Whether only a zone's id says where a pool is, and its region is newer than our list."""
    return (pl.col("provider") == AWS) & pl.col("region").is_null() & pl.col("availability_zone_id").is_not_null()


def _foreign_region() -> tuple[pl.Expr, pl.Expr]:
    """Which pools are in a region that their cloud can't have, and the complaint. A new region of its own passes."""
    provider, region = pl.col("provider"), pl.col("region")
    is_foreign = pl.lit(False)
    for name, cloud in PROVIDERS.items():
        shape = _AWS_REGION if name == AWS else f"^(?:{cloud.region_shape})[a-z]*$"
        is_foreign |= (provider == name) & ~region.is_in(list(cloud.places)) & ~region.str.contains(shape)
    unknown = pl.format("{} ({})", region, provider).filter(~region.is_in(list(PLACES)) | is_foreign)
    complaint = pl.format(
        "{} has no region '{}'. Write a region's code, such as us-east-1, eastus or us-east1, and name any other "
        "cloud in a column Provider. Among the regions that aren't known: {}",
        provider,
        region,
        unknown.unique().sort().head(6).str.join(", "),
    )
    return is_foreign, complaint


@cache
def _fault(has_prices: bool) -> pl.Expr:
    """The first thing that is wrong with a pool, or null."""
    region = pl.col("region")
    is_elsewhere = (pl.col("by_name") != region) | (pl.col("by_id") != region)
    odd_region = pl.coalesce(
        pl.when(pl.coalesce("by_name", "by_id").is_null()).then("odd_region"),
        pl.when(~region.str.contains(f"^{REGION_SHAPE}$"), provider=AWS).then(region),
    )
    rules = [
        (pl.col("longest") > _LONGEST_CELL, pl.lit(f"a cell is over {_LONGEST_CELL} characters long")),
        (pl.col("is_garbled"), pl.lit("a name is not in the encoding of the file's start. Save the file as UTF-8")),
        (pl.col("instance_type").is_null(), pl.lit("the row names no instance type. Give one with --type")),
        (pl.col("odd_zone").is_not_null(), pl.format("the zone '{}' is not like us-east-1a or use1-az1", "odd_zone")),
        (odd_region.is_not_null(), pl.format("the region '{}' is not a code such as us-east-1", odd_region)),
        _foreign_region(),
        (_has_new_prefix(), pl.format("the region of the zone {} is not known", "availability_zone_id")),
        (region.is_null(), pl.lit("the row names no region, and its zone implies none. Give one with --region")),
        ((pl.col("provider") == AWS) & is_elsewhere, pl.format("the zone is not in the region {}", region)),
    ]
    if has_prices:
        rules += [
            (pl.col("is_for_gpus"), pl.lit("the price is for a GPU or some GPUs, and not for a whole machine")),
            (region.str.starts_with("cn-"), pl.lit("China's prices are in CNY, and spotcast stores USD only")),
            (~pl.col("currency").is_in(DOLLAR_WORDS), pl.format("the price is in '{}', not USD", "currency")),
        ]
    else:
        is_misplaced = (pl.col("provider") != AWS) & (_region_in(pl.col("availability_zone")) != region)
        rules.append((is_misplaced, pl.format("the zone is not in the region {}", region)))
    return pl.coalesce(pl.when(breaks).then(complaint) for breaks, complaint in rules)
