"""Which column holds what, by its name. Where two could, the user is asked.

Two columns that are named like the time or the price are rivals if they differ in the first rows. Date-only and hour-
only columns are ignored. If two columns give the same instants, the one with a UTC offset is used. `Price` is no rival
beside `SpotPrice`, and beside AWS's own columns neither is another price or a time that every row shares.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import polars as pl

from collector.files.columns import clocks, qualifiers, values
from collector.files.context import Hints, Refused
from storage.domain.errors import did_you_mean, some_of

# The first cells of the column at a position.
Sample = Callable[[int], Sequence[str | None]]
SAMPLE_ROWS = 50

# Tiers of spellings, without case, spaces or units. The earliest tier counts, unless `_rivals` objects.
_SPELLINGS = {
    "time": [
        "timestamp",
        "datetime timestamputc datetimeutc timeutc utctime utc ts epoch unixtime unixtimestamp epochtime",
        "time",
        "date day",
        "pricetime pricedate recordedat observedat effectivedate",
        "pricetimestamp spottimestamp effectivetime effectivefrom effectiveat validfrom",
    ],
    "price": [
        "spotprice",
        "spotpriceusd spotpriceperhour spotusd spothourly hourspot spotcost spotrate",
        "price priceusd usdperhour priceperhour hourlyprice pricehr priceusdperhour usdhr usd",
        "spot",
        "cost value rate",
    ],
    "type": ["instancetype", "instancetypename machinetype vmsize", "instance instancename", "type"],
    "zone": ["availabilityzone", "availabilityzonename azname zonename az zone availzone"],
    "zone-id": ["availabilityzoneid", "azid zoneid"],
    "region": ["region", "regionname regioncode awsregion regionid"],
    "product": ["productdescription", "product operatingsystem os platform productdesc osname"],
    "on-demand": ["ondemandprice", "ondemand ondemandusdperhour ondemandpriceusd ondemandusd odprice"],
    "requested": ["requested", "requestedcount requestedinstances instancesrequested requestednodes numrequested"],
    "available": [
        "available",
        "availablecount availableinstances instancesavailable availablenodes numavailable isavailable",
        "availability",
    ],
    "run": ["runid"],
    "until": ["rununtil"],
    "outcome": ["outcome"],
    "provider": ["provider", "cloud", "providerid providername cloudprovider"],
    "account": ["account"],
    "currency": ["currency currencycode"],
    "provenance": ["provenance"],
    "simulated": ["simulated"],
    "gpu": ["accelerator acceleratorname gpu", "gputype gpumodel gpuname acceleratortype"],
    "gpus": ["acceleratorcount accelerators gpucount gpus", "numgpus numberofgpus ngpus gpuspernode gpunum"],
}
_CARD_SPELLINGS = {
    "price": ["usdperhour price priceperhour hourlyprice ondemandprice ondemand", "odprice", "cost value rate"],
    "price-per-gpu": [],
    "time": ["date asof", *(tier.replace("date day", "day") for tier in _SPELLINGS["time"])],
    "provider": [*_SPELLINGS["provider"], "vendor"],
    "type": ["instancetype machinetype type instance name", "instancetypename instancename vmsize"],
    "region": ["region area", *_SPELLINGS["region"][1:]],
    "gpus": [*_SPELLINGS["gpus"], "count"],
    "gpu-memory": [
        "acceleratormemory acceleratormemorygb acceleratormemorygib gpumemory gpumemorygb vram",
        "vramgb gpuvram gpuvramgb vrampergpu vramgpu memorypergpu",
    ],
    "total-gpu-memory": ["totalvram totalgpumemory"],
} | {field: _SPELLINGS[field] for field in ("gpu", "currency")}
_NAMEABLE = ["time", "price", "type", "zone", "zone-id", "region", "product", "on-demand", "requested", "available"]
COUNTS = {"requested", "available"}
PRICES = {"price", "price-per-gpu"}
OTHER_PRICE = "other-price"  # not read, but pointed out
# An export's availability file has these too.
_RUN_FIELDS = {"run", "until", "outcome"}
# A price file can have such columns by chance, so they never decide how one is read.
_EVIDENCE_FIELDS = COUNTS | _RUN_FIELDS
# Those that the name of a folder can supply, as in region=us-east-1.
FOLDER_FIELDS = _SPELLINGS.keys() - {"time", "price", "available"} - _RUN_FIELDS
_TIERS, _CARD_TIERS = (
    {word: (field, n) for field, tiers in spellings.items() for n, tier in enumerate(tiers) for word in tier.split()}
    for spellings in (_SPELLINGS, _CARD_SPELLINGS)
)
_VAGUE_PRICE = 3
_OUR_UNIT = r"usd|us|dollars?|per|an?|in|h|hrs?|hours?|hourly|spot|linux|unix|windows|on|demand|gpu"
_FOR_FIXED_PRICES = " A list of fixed prices can be a --rate-card."
# Any other heading that says spot is too odd to be taken for the price, but beside a plain Price it is a rival.
_NO_PRICE = r"sav|discount|%|pct|percent|ratio|score|count|num|freq|interruption|avail|request|\bid\b|max|hours|quota"
# Such as "Total cost/hr" and "On-demand $/GPU".
_CARD_PRICE_WORDS = r"(?:price|cost|usd|per|hour|hourly|rate|dollars?|hr?|ondemand|list|total|instance|node|gpu)+"
# With these very names, the time and the price are those of AWS's API.
_AWS_KEYS = {"Timestamp", "SpotPrice", "InstanceType", "AvailabilityZone"}


def plain_name(name: str) -> str:
    """A heading without its case, spaces and unit."""
    return re.sub(r"\(.*?\)|\[.*?]|[\W_]", "", name.lower())


@lru_cache(4096)
def _field(name: str, is_card: bool = False) -> tuple[str | None, int]:
    """The field that a name stands for, if any, and the tier of that spelling."""
    tiers = _CARD_TIERS if is_card else _TIERS
    # json_normalize writes SpotPriceHistory.Timestamp.
    field, tier = tiers.get(plain_name(name)) or tiers.get(plain_name(name.rpartition(".")[2])) or (None, 0)
    if is_card and field is None and re.fullmatch(_CARD_PRICE_WORDS, plain_name(name)):
        is_money = re.search(r"(?i)price|cost|rate|usd|dollar|\$|per.?gpu", name)
        # "GPU price" may be that of one GPU or of them all.
        if is_money and ("gpu" not in name.lower() or qualifiers.is_per_gpu(name)):
            field, tier = "price", 1
    if is_card and field == "price" and (qualifiers.is_spot(name) or qualifiers.is_commitment(name)):
        return None, 0
    return ("price-per-gpu" if is_card and field == "price" and qualifiers.is_per_gpu(name) else field), tier


def label(names: Sequence[str], at: int) -> str:
    """A column as a message names it."""
    return repr(names[at][:40]) if names[at] else f"column {at + 1}"


def cells_at(rows: Sequence[Sequence[str]], at: int) -> list[str]:
    """One column of some rows, which may be too short for it."""
    return [row[at] if at < len(row) else "" for row in rows]


def sources(names: Sequence[str], found: Mapping[str, int]) -> dict[str, str]:
    """The name of each field's column, or else its number, as --column takes them."""
    return {field: names[at].strip()[:40] or str(at + 1) for field, at in found.items()}


def could_each_be(field: str, names: Sequence[str], positions: Sequence[int], hints: Hints) -> Refused:
    """The refusal to choose among columns. Beside a spot price, no other is offered as the price."""
    options, lower = [], [name.lower() for name in names]
    spot = [at for at in positions if field == "price" and qualifiers.is_spot(names[at])]
    for at in spot or positions:
        is_plain = re.fullmatch(r"[A-Za-z][\w.]{0,39}", names[at]) and lower.count(lower[at]) == 1
        options.append(hints.option("column", f"{field}={names[at] if is_plain else at + 1}"))
    both = " and ".join(label(names, at) for at in positions[:6])
    which = " the spot price" if field == "price" and not hints.is_card else ""
    return Refused(f"{both} could each be the {field}. Choose{which} with {' or '.join(options[:6])}.")


def known_fields(names: Sequence[str], hints: Hints) -> set[str]:
    """The fields of a price file or rate card that these names stand for."""
    return fields_of(names, hints) - (_EVIDENCE_FIELDS - hints.columns.keys())


def names_probes(names: Sequence[str], hints: Hints) -> bool:
    """Whether these names are enough for an availability file."""
    return ({"available"} if hints.at else {"time", "available"}) <= fields_of(names, hints)


def fields_of(names: Sequence[str], hints: Hints) -> set[str]:
    """The fields that these names stand for, by their spelling or by the user's word."""
    spelt = {field for name in names if (field := _field(name, hints.is_card)[0])}
    lower = {name.strip().lower() for name in names}
    return spelt | {field for field, name in hints.columns.items() if name.lower() in lower}


def price_names(names: Sequence[str], hints: Hints) -> list[str]:
    """The names that stand for a price. Vague ones, such as "value", count only where there is no other."""
    if named := [hints.columns[field].lower() for field in PRICES if field in hints.columns]:
        return [name for name in names if name.lower() in named]
    tiers = {name: tier for name in names for field, tier in [_field(name, hints.is_card)] if field in PRICES}
    return [name for name, tier in tiers.items() if tier < _VAGUE_PRICE] or list(tiers)


def as_named(names: Sequence[str], hints: Hints) -> dict[str, int]:
    """The positions of the columns that the user named."""
    lower = [name.strip().lower() for name in names]
    found = {}
    for field, name in hints.columns.items():
        if name.lower() in lower:
            found[field] = lower.index(name.lower())
        elif name.isdecimal() and 1 <= int(name) <= len(names):
            found[field] = int(name) - 1
        else:
            hint = did_you_mean(name, names) or f" Its columns are {some_of(filter(None, names), 12) or 'unnamed'}."
            raise Refused(f"it has no column {name!r}, which {hints.option('column', f'{field}={name}')} names.{hint}")
    return found


def by_name(names: Sequence[str], hints: Hints, sample: Sample) -> dict[str, int]:
    """Each field's position. Where a file has a date and a time apart, `date` is a field too."""
    found = as_named(names, hints)
    spellings = [(*_field(name, hints.is_card), at) for at, name in enumerate(names) if at not in found.values()]
    has_prices = "price" in found or any(spelt == "price" for spelt, _, _ in spellings)
    for field in [field for field in (_CARD_SPELLINGS if hints.is_card else _SPELLINGS) if field not in found]:
        candidates = sorted((tier, at) for spelt, tier, at in spellings if spelt == field)
        if field == "type":  # "Type" can be spot or on-demand
            candidates = [(tier, at) for tier, at in candidates if not qualifiers.are_markets(sample(at))]
        best = [at for tier, at in candidates if tier == candidates[0][0]]
        if (len(best) > 1 and field in COUNTS and has_prices) or (field in PRICES and found.keys() & PRICES):
            continue
        if len(best) == 1 and not hints.is_card:
            best += _rivals(field, [at for _, at in candidates], names, hints, sample)
        if len(best) > 1 and (field in _NAMEABLE or hints.is_card):
            raise could_each_be(field, names, sorted(best), hints)
        if best:
            found[field] = best[0]
    if hints.is_card:
        found["price"] = _card_price(found, hints, names)
        if qualifiers.is_per_gpu(names[found["price"]]):
            found["price-per-gpu"] = found["price"]
    else:
        _add_implied(found, names, hints, sample)
        if has_prices or not found.keys() >= _RUN_FIELDS:
            found = {field: at for field, at in found.items() if field not in _RUN_FIELDS}
        check_enough(found, hints, names)
        if "time" in found and hints.zone is None:
            _check_clock(found["time"], names, sample)
    if "price" in found and not PRICES & hints.columns.keys() and not _is_dollars_an_hour(names[found["price"]]):
        way_out = f"If it is, add {hints.option('column', 'price=' + str(found['price'] + 1))}. If not, convert it."
        raise Refused(f"{label(names, found['price'])} may not be in US dollars an hour. {way_out}")
    return found | qualifiers.find(names, found, sample)


def _add_implied(found: dict[str, int], names: Sequence[str], hints: Hints, sample: Sample) -> None:
    """Corrects a price file's fields for the names whose meaning depends on the other columns, or on their cells."""
    named, plain = hints.columns, list(map(plain_name, names))
    if not named and {"retailprice", "armskuname"} <= {*plain}:
        raise Refused("it holds Azure's Retail Prices, of which few are spot prices. Import Azure's own JSON reply.")
    at = found.get("provider")
    if at is not None and plain[at] == "providerid" and all(cell.strip().isdecimal() for cell in sample(at) if cell):
        del found["provider"]  # a key into another table
    # A vendor can also be the GPU's maker.
    if "provider" not in found and "vendor" in plain and _name_clouds(sample(plain.index("vendor"))):
        found["provider"] = plain.index("vendor")
    if "price" in found and qualifiers.is_spot(names[found["price"]]) and "on-demand" not in found:
        # Google's price lists call the on-demand price `hour`, and catalogues call it `Price`.
        if "hour" in plain and plain[found["price"]] == "hourspot":
            found["on-demand"] = plain.index("hour")
        elif others := [at for at in _plain_prices(names) if at not in found.values()]:
            found["on-demand" if hints.at and len(others) == 1 else OTHER_PRICE] = others[0]
    if (at := found.get("on-demand")) is not None and "on-demand" not in named:
        is_flag = plain[at] == "ondemand" and any(sample(at)) and qualifiers.are_flags(sample(at))
        if is_flag or qualifiers.other_unit(names[at]):
            del found["on-demand"]
    if "date" in plain and "time" in found:
        if plain[found["time"]] != "date":
            found["date"] = plain.index("date")
        elif "hour" in plain and "time" not in named and plain.index("hour") not in found.values():
            found |= {"date": found["time"], "time": plain.index("hour")}
        elif "time" not in named and (of_day := clocks.times_of_day(len(names), found, sample)):
            if len(of_day) > 1:
                raise could_each_be("time", names, of_day, hints)
            found |= {"date": found["time"], "time": of_day[0]}


def _plain_prices(names: Sequence[str]) -> list[int]:
    """The columns like Price, which beside a spot price usually hold the on-demand price."""
    return [at for at, name in enumerate(names) if _field(name) == ("price", 2) and not qualifiers.is_spot(name)]


def _rivals(field: str, candidates: list[int], names: Sequence[str], hints: Hints, sample: Sample) -> list[int]:
    """The lesser candidates for the time or the price that would give other records than the first does."""
    first, *others = candidates
    if field == "price" and "spot" not in names[first].lower():
        spot = [at for at, name in enumerate(names) if at not in candidates and qualifiers.is_spot(name)]
        others += [at for at in spot if not re.search(_NO_PRICE, qualifiers.words(names[at]))]
    if not others or field not in ("time", "price"):
        return []
    cells = {at: pl.Series(sample(at), dtype=pl.String) for at in [first, *others]}
    is_from_aws = {*names} >= _AWS_KEYS
    if field == "time":
        if is_from_aws and cells[first].n_unique() > 1:  # one time on every row is when the history was saved
            others = [at for at in others if cells[at].n_unique() > 1]
        # Times with no offset would be read as UTC, though another column has them in UTC and differs.
        is_unsure = hints.zone is None and not clocks.is_stated(names[first], cells[first])
        return [
            at
            for at in others
            if clocks.are_other_times(
                cells[first], cells[at], hints, is_unsure and clocks.is_stated(names[at], cells[at])
            )
        ]
    if is_from_aws:
        return []
    others = [at for at in others if not (qualifiers.is_spot(names[at]) and qualifiers.are_flags(sample(at)))]
    if "spot" in names[first].lower():  # beside SpotPrice, a plain Price is something else
        others = [at for at in others if "spot" in names[at].lower()]
    return [at for at in others if (values.read_prices(cells[at]) != values.read_prices(cells[first])).any()]


def _name_clouds(cells: Sequence[str | None]) -> bool:
    spellings = "|".join(values.PROVIDER_SPELLINGS)
    named = [cell.strip().lower() for cell in cells if cell]
    return bool(named) and all(re.match(rf"(?:{spellings})\b", cell) for cell in named)


def _check_clock(time: int, names: Sequence[str], sample: Sample) -> None:
    """Refuses to read times as UTC where their heading, or a column beside them, names another time zone."""
    zones = [at for at, name in enumerate(names) if plain_name(name) in ("timezone", "tz", "utcoffset")]
    naming = [time] if clocks.is_named_in(names[time]) else [at for at in zones if not clocks.are_utc(sample(at))]
    if naming and clocks.lack_offsets(pl.Series(sample(time), dtype=pl.String)):
        raise Refused(
            f"{label(names, naming[0])} names a time zone, and the times have no offset. "
            "Give that zone with --file-tz, such as Asia/Tokyo or UTC+8."
        )


def check_enough(found: Mapping[str, int], hints: Hints, names: Sequence[str]) -> None:
    """Refuses a file that lacks a needed field, or has the wrong price. Without a header, its `names` are empty."""
    if "price" in found:
        _check_price_kinds(found, names)
    if "time" in found and hints.at is not None:
        source = label(names, found["time"])
        raise Refused(f"{source} and --at could each be the time. Leave out --at, which is for files with no times.")
    if "time" not in found and hints.at is None:
        field, other_way = "time", " For a snapshot, give its time with --at, such as `--at 2024-01-31T21:00Z`."
    elif "price" in found or "available" in found:
        return
    elif "requested" in found:
        field, other_way = "available", ""
    else:
        field, other_way = "price", " For an availability file, name `requested` and `available` instead."
    what = "available count" if field == "available" else field
    if not any(names):
        message = f"it has no header that we know, and no column looks like the {what}. Use --column {field}=N."
        raise Refused(message + other_way)
    kinds = {name[:40]: field == "price" and qualifiers.other_kind(name) for name in names if name}
    others = "".join(f" {name!r} is {kind}." for name, kind in kinds.items() if kind)
    choices = some_of((repr(name) for name, kind in kinds.items() if not kind and not _field(name)[0]), 12)
    way_out = f" Name one of {choices} with --column {field}=NAME, if it does." if choices else ""
    raise Refused(f"no column holds the {what}.{others}{way_out}{_FOR_FIXED_PRICES if others else other_way}")


def _check_price_kinds(found: Mapping[str, int], names: Sequence[str]) -> None:
    """Refuses a column that says that it holds something else than a node's spot price, even if the user named it."""
    at = found["price"]
    kind = qualifiers.other_kind(names[at])
    if at in _plain_prices(names) and any(plain_name(name) in ("spotprice", "spotpriceusd") for name in names):
        kind = "the price beside a spot price"
    if "on-demand" in found and (unit := qualifiers.other_unit(names[found["on-demand"]])):
        raise Refused(f"{label(names, found['on-demand'])} is {unit}, and not a whole machine's price. Convert it.")
    if kind:
        raise Refused(f"{label(names, at)} is {kind}, and not a whole machine's spot price.{_FOR_FIXED_PRICES}")


def _card_price(found: Mapping[str, int], hints: Hints, names: Sequence[str]) -> int:
    """The position of a rate card's price, which must be a fixed one."""
    at = found.get("price-per-gpu", found.get("price"))
    if at is not None and not qualifiers.is_spot(names[at]) and not qualifiers.is_other_unit(names[at]):
        return at
    options = " or ".join(hints.option("column", f"{field}=NAME") for field in sorted(PRICES))
    choices = some_of((repr(name[:40]) for name in names if name), 20)
    raise Refused(f"no column holds a fixed price in US dollars an hour. If one of {choices} does, add {options}.")


def _is_dollars_an_hour(heading: str) -> bool:
    """False for a heading with a unit that we don't know, such as "Price (kr)"."""
    unit = re.findall(r"[^\W\d_]+", " ".join(re.findall(r"\(.*?\)|\[.*?]", heading.lower())))
    return all(re.fullmatch(_OUR_UNIT, word) for word in unit)
