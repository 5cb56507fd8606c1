"""Turns the rows of a rate card, as the importer reads them, into offers at fixed prices.

A machine's tiers are named like "big (secure)", and different machines of one name like "n1 (2x T4)". A committed rate
from a seller with no plain one gets a provider like acme-1-year. A price per GPU with no count is for one GPU.
"""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from collector.files import context
from collector.files.columns import qualifiers, values
from collector.files.context import FAULT, GPUS_APART, TABLE, Chunk, Hints, NotPrices, Refused, refusing_at
from collector.files.formats import detection
from collector.files.sources.archives import members
from collector.files.sources.inputs import Opened
from collector.report import no_progress
from storage.domain import times
from storage.domain.clouds import PROVIDERS
from storage.domain.clouds.accelerators import VENDORS
from storage.domain.clouds.gcp import GCP
from storage.domain.clouds.provider import MIB_PER_GIB, Hardware
from storage.domain.errors import BadInput, some_of
from storage.domain.frames import HIGHEST_PRICE, RATE_CARD
from storage.domain.hardware import is_same_hardware, is_too_much_memory, parse_hardware, usual_hardware
from storage.domain.instance_types import spelling_at

Row = dict[str, str]  # the filled cells, by field
_OFFER = ["provider", "instance_type", "region"]
_COLUMNS = pl.Schema({**RATE_CARD, **dict.fromkeys(["gpus", "tier", "place"], pl.String())})
_COUNT = r"(?i)(\d{1,4}(?:[.,]\d+)?) ?(?:x|gpus?)?"
_MEMORY = r"(?i)(\d{1,9}(?:[.,]\d+)?) ?(?:([mg])(?:i?b)?)?(?: (?:hbm|gddr)\w*)?"
# What can follow a cloud's name. Anything else, as in aws-edp, makes it a provider of the user's own.
_REST_OF_NAME = "cloud|platform|compute|engine|web|services"


def read_rate_card(path: Path, hints: Hints) -> pl.DataFrame:
    """The card's offers, as RATE_CARD. A card that can't be used raises BadInput, which names the line."""
    try:
        offers = [offer for chunk in _chunks(path, hints) for offer in _offers(chunk, hints)]
        return _told_apart(pl.DataFrame(offers, _COLUMNS, orient="row"), hints).select(RATE_CARD.names())
    except OSError as error:
        raise BadInput(f"Can't read the rate card {path}: {error.strerror}. Check its name.") from error
    except NotPrices as refusal:
        way_out = f"If it is a table, name its columns: {hints.option('column', 'price=NAME,gpu=NAME')}."
        raise BadInput(f"{path} is no rate card: {refusal.what}. {way_out}") from refusal
    except Refused as refusal:
        raise BadInput(refusal.about(str(path))) from refusal


def _chunks(path: Path, hints: Hints) -> list[Chunk]:
    chunks: list[Chunk] = []
    with path.open("rb") as file:
        for member in members(Opened(file, None), Path(tempfile.gettempdir()), no_progress):
            if chunks:
                raise Refused("the archive holds several files. Unpack the rate card.")
            for chunk in detection.chunks(member.content, hints, no_progress):
                chunks.append(chunk)
                if sum(each.rows.height for each in chunks) > context.MOST_CARD_ROWS:
                    raise Refused(f"it has over {context.MOST_CARD_ROWS:,} rows, which is the limit for a rate card.")
    return chunks


def _offers(chunk: Chunk, hints: Hints) -> Iterator[tuple[object, ...]]:
    """A row of _COLUMNS for each fixed price. Spot rows are left out, as are prices like "Contact us"."""
    rows = pl.DataFrame([values.read_text(cells, chunk.spreadsheet_text) for cells in chunk.rows])
    rows = rows.with_columns(pl.lit(None, pl.String).alias(field) for field in {FAULT, TABLE, "time"} - {*rows.columns})
    rows = qualifiers.flags_as_markets(rows.with_columns(pl.all().str.normalize("NFKC").str.replace_all(r"\s+", " ")))
    is_offer = rows["price"].str.contains("[1-9#]").fill_null(False) | rows[FAULT].is_not_null()  # as in #REF!
    is_offer &= ~qualifiers.says(rows, f"(?:market|tier|type|gpu$|{TABLE})", qualifiers.is_spot)
    if len(lists := set(rows[TABLE].filter(is_offer))) > 1:
        raise Refused(f"the lists {some_of(map(repr, lists))} could each be the rate card. Keep one.")
    is_per_gpu = qualifiers.says(rows, "(?:unit|price)", qualifiers.is_per_gpu) | ("price-per-gpu" in rows.columns)
    prices = values.read_prices(rows["price"].str.replace_all(r"(?i)\*| ?(?:/|per) ?gpu(?:[- ]?h(?:ou)?r?)?", ""))
    dates = _dates(rows["time"], chunk, hints)
    for at in is_offer.arg_true():
        row = {field: cell for field, cell in rows.row(at, named=True).items() if cell}
        with refusing_at(chunk.place_of(at)):
            if problems := list(_problems(row, prices[at], dates[at], hints)):
                raise Refused(row.get(FAULT) or " Also, ".join(problems))
            gpus = _hardware(row, chunk, hints, is_per_gpu[at])
        provider, name = _provider(row.get("provider") or hints.provider or ""), row.get("type")
        name = spelling_at(provider, name) if name and provider in PROVIDERS else name
        price = round(prices[at] * gpus.accelerator_count, 9) if is_per_gpu[at] else prices[at]
        tier = _tier(row, chunk)
        region = row.get("region", "").lower() or None
        yield provider, name, region, *gpus, price, dates[at], _description(row, gpus), tier, chunk.place_of(at)


def _tier(row: Row, chunk: Chunk) -> str:
    """All that a row says of how it is bought. Under a heading like term_months, 36 is 36 months."""
    parts = []
    for field, cell in row.items():
        if re.fullmatch(r"tier|market(?: \d+)?", field):
            unit = re.search(r"\b(?:years?|months?|weeks?)\b", qualifiers.words(chunk.sources.get(field, "")))
            if unit and cell.isdecimal():
                cell = f"{cell} {unit[0]}" if int(cell[:9]) else ""
            parts.append(cell)
    return " ".join(filter(None, parts)).lower()


def _dates(written: pl.Series, chunk: Chunk, hints: Hints) -> list[int | None]:
    """Each row's date. The one that the user gave stands in for those that are missing or unclear."""
    try:
        return [date or hints.at for date in values.TimeReader(None, None, times.now() + times.YEAR).read(written)]
    except values.AmbiguousDate as doubt:
        if hints.at is None:
            message = f"in the date {doubt.text!r}, the order of day and month is unclear. {_date_hint(hints)}"
            raise Refused(message, chunk.place_of((written == doubt.text).arg_true()[0])) from doubt
        return [hints.at] * written.len()


def _date_hint(hints: Hints) -> str:
    return f"Give the day when its prices held, as with {hints.option('date', times.iso_date(times.now()))}."


def _problems(row: Row, price: float | None, date: int | None, hints: Hints) -> Iterator[str]:
    """All that keeps a row from being an offer."""
    if FAULT in row or not 0 < (price or 0) <= HIGHEST_PRICE:
        yield f"the price {row.get('price')!r} is not a number of US dollars above 0."
    if row.get("currency", "usd").lower() not in values.DOLLAR_WORDS:
        yield f"the price is in {row['currency']!r}, not USD. Convert it."
    for unit in (cell for field, cell in row.items() if field.startswith("unit") and qualifiers.is_other_unit(cell)):
        yield f"the unit is {unit!r}. Convert the price to US dollars an hour."
    if "type" not in row and _description(row, Hardware(None, None, None)) is None:
        yield f"it names no machine or GPU. If a column does, add {hints.option('column', 'type=NAME')}, or gpu=NAME."
    if not row.get("provider", hints.provider):
        yield f"it names no provider. Add {hints.option('provider', 'NAME')}."
    if date is None:
        yield f"it has no date like 2026-03-01. {_date_hint(hints)}"


def _provider(text: str) -> str:
    for spellings, name in values.PROVIDER_SPELLINGS.items():
        if re.fullmatch(rf"(?:{spellings})(?:[ (]+(?:{spellings}|{_REST_OF_NAME})\)?)*", text.lower()):
            return name
    return text.lower()


def _hardware(row: Row, chunk: Chunk, hints: Hints, is_per_gpu: bool) -> Hardware:
    """A row's accelerators: from their own columns, else from a well-known type, else from a name like 8x-h100."""
    spelt, counted = parse_hardware(row.get("type", "")), re.fullmatch(_COUNT, row.get("gpus", ""))
    described = [parse_hardware(row[field]) for field in (["gpu"] if counted else ["gpu", "gpus"]) if field in row]
    if "gpus" in row and not counted and not described[-1].accelerator_count:
        raise Refused(
            f"{row['gpus']!r} is not a number of GPUs. If it names them, add {hints.option('column', 'gpu=NAME')}."
        )
    described += [usual_hardware(row.get("type", "")), *([spelt] if spelt.accelerator in VENDORS else [])]
    name, count, mib = (next(filter(None, facts), None) for facts in zip(*described, strict=True))
    count = (counted and float(counted[1].replace(",", "."))) or count or spelt.accelerator_count
    if is_per_gpu and not count:
        if "type" in row and spelt.accelerator not in VENDORS:
            raise Refused(f"the price is per GPU, with no count. Add {hints.option('column', 'gpus=NAME')}.")
        count = 1
    for field, sharers in ("total-gpu-memory", count), ("gpu-memory", 1):
        if field in row and sharers:
            if not (size := re.fullmatch(_MEMORY, re.sub(r",(?=\d{3})", "", row[field]))):
                raise Refused(f"{row[field]!r} is not a size of memory, like 80 or 80GB.")
            is_mib = re.search(r"\bm(?:i? ?b)?\b", qualifiers.words(size[2] or chunk.sources[field]))
            mib = round(float(size[1].replace(",", ".")) * (1 if is_mib else MIB_PER_GIB) / sharers) or mib
    if is_too_much_memory(name, mib or 0):
        option = hints.option("column", f"total-gpu-memory={chunk.sources.get('gpu-memory', 'NAME')}")
        raise Refused(f"no {name} has that much memory. If it is that of all the GPUs together, add {option}.")
    return Hardware(name, count, mib)


def _description(row: Row, gpus: Hardware) -> str | None:
    """Such as "8x H100 SXM 80GB", in the seller's words, which can tell apart what our names don't."""
    text = row.get("gpu") or row.get("gpus")
    if not text or re.fullmatch(_COUNT, text):
        return None
    said = parse_hardware(text)
    if gpus.accelerator_count and not said.accelerator_count:
        text = f"{gpus.accelerator_count:g}x {text}"
    if gpus.accelerator_memory_mib and not said.accelerator_memory_mib:
        text += f" {gpus.accelerator_memory_mib / MIB_PER_GIB:.0f}GB"
    return text


def _told_apart(offers: pl.DataFrame, hints: Hints) -> pl.DataFrame:
    """Gives each machine and tier a name of its own, since of a name's rows only the newest counts."""
    if offers.is_empty():
        raise Refused("none of its rows has a fixed price. Spot prices go through `forecast import`.")
    name, tier, day = pl.col("instance_type"), pl.col("tier"), "price_checked_at"
    googles = offers.filter(pl.col("accelerator").is_not_null(), provider=GCP)
    if googles["instance_type"].has_nulls() and googles["gpus"].has_nulls():
        raise Refused(f"{GPUS_APART} Give each machine's total.")
    is_shared = pl.struct("^accelerator.*$").n_unique().over("provider", name, day) > 1
    offers = offers.with_columns(
        instance_type=pl.coalesce(pl.when(is_shared).then(name + " (" + pl.col("gpus") + ")"), name, "gpus"),
        is_committed=qualifiers.says(offers, "tier", qualifiers.is_commitment),
        is_on_demand=qualifiers.says(offers, "tier", qualifiers.is_fixed) | (tier == ""),
    )
    # A job can't buy at a three-year rate for a day. Where a seller has no other, it is the user's own contract.
    offers = offers.filter(~pl.col("is_committed") | pl.col("is_committed").all().over("provider")).with_columns(
        pl.when("is_committed").then(pl.col("provider") + "-" + tier.str.replace_all(r"\W+", "-")).otherwise("provider")
    )
    is_tiered = (tier.n_unique().over(*_OFFER, day) > 1) & ~pl.col("is_on_demand")
    offers = offers.with_columns(pl.when(is_tiered).then(name + " (" + tier + ")").otherwise(name))
    machines: dict[tuple[str, str], Hardware] = {}
    prices: dict[tuple[object, ...], tuple[float, str]] = {}
    for provider, machine, region, *gpus, price, date, place in offers.select(*RATE_CARD, "place").iter_rows():
        if not is_same_hardware(machines.setdefault((provider, machine), Hardware(*gpus)), Hardware(*gpus)):
            raise Refused(f"an earlier row gives {provider}'s {machine} other accelerators. Name the two apart.", place)
        first_price, first_place = prices.setdefault((provider, machine, region, date), (price, place))
        if first_price != price:
            raise Refused(
                f"{provider}'s {machine} costs {price:g} here, and {first_price:g} at {first_place}. Keep one, or "
                f"name the column that tells them apart: {hints.option('column', 'tier=NAME')}, or region=NAME.",
                place,
            )
    return offers
