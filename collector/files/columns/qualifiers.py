"""Tells what kind of price a heading or a row has, in lists that mix spot prices with others: its market and unit.

Only the spot price of a whole machine is imported, and no option overrides what a file says. A heading or a title that
says otherwise refuses the file. Where columns name the market, a row needs one that says spot and none that says on-
demand or reserved. Under a heading that says spot, nothing marks a row as another market's. A file that says nothing is
taken to hold spot prices.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache

import polars as pl

from collector.files.bad_rows import Rule
from collector.files.columns import values
from collector.files.context import TABLE, Chunk
from storage.domain.hardware import names_accelerator

# A file can have several columns of one of these, whose fields are then like "market 7".
FIELDS = ("market", "unit", "is-spot", "is-on-demand", "gpu")

# The patterns are for text as `words` gives it.
_SPOT = r"(?:spot|pre ?empt|interruptible|low ?priority)"
_NOT_SPOT = rf"\b(?:non|not|no|un) ?{_SPOT}"
_COMMITTED = r"(?<!no )(?<!un)(?:reserved|committed|commitment|contract|savings ?plan)"
_FIXED = rf"on ?demand|\bod\b|list price|{_COMMITTED}|{_NOT_SPOT}"
_TERM = r"\d ?(?:y|yrs?|years?|mo|months?|weeks?)\b"
_MARKET = rf"{_SPOT}(?:ible)?|(?:list )?(?:{_FIXED})(?: .{{1,12}})?|payg|pay as you go"
_MARKET_HEADING = (
    r"lifecycle|market|purchas|pricing|priority|provisioning|billing|tier|commitment|contract"
    r"|\b(?:term|mode|kind|type|sku)\b"
)
# Under such a heading, these too are markets, though a spot flag outweighs them.
_VAGUE_MARKET = rf"\b(?:payg|pay as you go|regular|normal|list|dedicated|consumption)\b|capacity ?block|{_TERM}"
# Words of a price's heading that mean the price without a discount.
_USUAL_PRICE = rf"{_VAGUE_MARKET}|standard|\b(?:retail|msrp|rrp|sticker|undiscounted|full price)"
_SHARE = r"%|\b(?:pct|percent|percentage|ratio)\b|^(?!.*price).*\b(?:savings?|discount)\b(?! plan)"
_UNIT_HEADING = r"(?:price|pricing|billing)?units?(?:ofmeasure)?|per"
_CURRENCY = r"[€£¥₹]|\b(?:euros?|eur|gbp|cny|rmb|jpy|inr|chf|cad|aud|cents?)\b"
_PERIOD_OR_PART = r"(?:sec|seconds?|minutes?|days?|weeks?|mo|months?|years?|v? ?cpu|core|gi? ?b)\b"
_PER_GPU = r"(?:per|/) ?(?:gpu|accelerator|card|chip|device)|gpu ?/? ?h(?:ou)?r?s?\b"


@lru_cache(4096)
def words(text: str) -> str:
    """A heading or a cell in lower case, with spaces between its words: "usd per gpu" for usdPerGPU."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[-_.:*()\[\]]", " ", unicodedata.normalize("NFKC", text))
    return " ".join(spaced.lower().split())


def is_spot(text: str) -> bool:
    """Whether a heading or a cell names the spot market."""
    return bool(re.search(_SPOT, re.sub(_NOT_SPOT, "", words(text))))


def is_fixed(text: str) -> bool:
    """Whether it names on-demand or reserved prices, and not spot."""
    return bool(re.search(_FIXED, words(text))) and not is_spot(text)


def is_commitment(text: str) -> bool:
    """Whether it names a price that holds only for a term, such as "reserved" or "3 years"."""
    return bool(re.search(f"{_COMMITTED}|{_TERM}", words(text)))


def is_per_gpu(text: str) -> bool:
    """Whether it gives one GPU as the unit of a price."""
    return bool(re.search(f"{_PER_GPU}|^gpu$", words(text)))


def is_other_unit(text: str) -> bool:
    """Whether it plainly gives another currency than dollars, another period than an hour, or a part of a machine."""
    return bool(re.search(rf"{_CURRENCY}|monthly|(?:per|/|^\d*) ?{_PERIOD_OR_PART}", words(text)))


def other_unit(text: str) -> str | None:
    """What it says that a price is, if that is not dollars for an hour of a whole machine."""
    if is_per_gpu(text) or re.search(r"gpu\b(?! (?:instance|machine|node|server|vm))", words(text)):
        return "a price per GPU"
    return "not in US dollars an hour" if is_other_unit(text) else None


def other_kind(heading: str) -> str | None:
    """What a heading says that its prices are, if that is not a node's spot price."""
    if re.search(_SHARE, words(heading)):
        return "a share or a saving"
    if is_fixed(heading) or (not is_spot(heading) and re.search(_USUAL_PRICE, words(heading))):
        return other_unit(heading) or "an on-demand or reserved price"
    return other_unit(heading)


def find(
    names: Sequence[str], found: Mapping[str, int], sample: Callable[[int], Sequence[str | None]]
) -> dict[str, int]:
    """The positions of the columns that give a row's market or unit. `names` are empty where there is no header."""
    if "price" not in found:
        return {}
    may_mix = not is_spot(names[found["price"]])  # what is under SpotPrice is a spot price, whatever a row says
    qualifiers: dict[str, int] = {}
    for at in (at for at in range(len(names)) if at not in found.values()):
        field = _field_of(words(names[at]), sample(at))
        if field and (may_mix or field.startswith(("unit", "gpu"))):
            qualifiers[f"{field} {at + 1}" if field in qualifiers or field in found else field] = at
    return qualifiers


def _field_of(heading: str, cells: Sequence[str | None]) -> str | None:
    joined = heading.replace(" ", "")
    if re.fullmatch(_UNIT_HEADING, joined) or _any_is(rf"(?:usd|\$)?[ /]?(?:{_PER_GPU})(?:[ /]h\w*)?", cells):
        return "unit"
    if re.fullmatch(rf"(?:is|use)?{_SPOT}(?:ible|instance|vm)?|(?:is)?ondemand", joined) and are_flags(cells):
        return "is-spot" if is_spot(heading) else "is-on-demand"
    has_gpu_rows = re.search("component|resource", heading) and _any_is("gpus?", cells)
    if has_gpu_rows or re.search("gpu (?:hourly |spot )?(?:price|cost|rate)", heading):
        return "gpus-apart"
    if not are_markets(cells) and any(names_accelerator(cell[:100]) for cell in cells if cell):
        return "gpu"
    return "market" if re.search(_MARKET_HEADING, heading) or are_markets(cells) else None


def are_flags(cells: Sequence[str | None]) -> bool:
    """Whether the cells only say yes or no."""
    return {words(cell) for cell in cells if cell} <= {"", *values.YES_OR_NO, "1", "0"}


def are_markets(cells: Sequence[str | None]) -> bool:
    """Whether any of the cells is the name of a market, and not a sentence that mentions one."""
    return _any_is(_MARKET, cells)


def _any_is(pattern: str, cells: Sequence[str | None]) -> bool:
    return any(re.fullmatch(pattern, words(cell[:100])) for cell in set(cells) if cell)


def says(rows: pl.DataFrame, field: str, test: Callable[[str], object]) -> pl.Series:
    """Which rows have a cell that passes the test, in any column whose field begins with that pattern."""
    passes = pl.repeat(False, rows.height, eager=True)
    for cells in rows.select(pl.col(f"^{field}.*$").cast(pl.String)):
        passes |= cells.is_in([cell for cell in cells.drop_nulls().unique() if test(cell)]).fill_null(False)
    return passes


def flags_as_markets(rows: pl.DataFrame) -> pl.DataFrame:
    """Rewrites each column of yes and no, such as is_spot, as one that names the market."""
    for cells in rows.select("^is-.*$"):
        is_set = values.read_words(cells, values.YES_OR_NO | {"1": True, "0": False})
        markets = {True: "spot", False: "not spot"} if "spot" in cells.name else {True: "on-demand", False: "spot"}
        rows = rows.with_columns(is_set.replace_strict(markets, default=None).alias(f"market {cells.name}"))
    return rows


def other_markets(chunk: Chunk) -> Iterator[Rule]:
    """The rows whose price is not a spot price. Where any row names its market, a spot row must do so too."""
    rows = flags_as_markets(chunk.rows)
    if TABLE in rows.columns and "price" in rows.columns and not is_spot(chunk.sources["price"]):
        yield Rule("is not spot", says(rows, TABLE, is_fixed), rows[TABLE], "sheet, list or folder")
    if "market" in " ".join(rows.columns):
        spot, fixed = says(rows, "market", is_spot), says(rows, "market", is_fixed)
        is_mixed = (spot | fixed | says(rows, "market", lambda cell: re.search(_VAGUE_MARKET, words(cell)))).any()
        is_mixed |= "provisioning" in chunk.sources.get("market", "").lower()  # Google's on-demand is STANDARD
        yield Rule("is not spot", fixed | (~spot & is_mixed), _joined(rows, "market"), "market")


def other_units(rows: pl.DataFrame) -> Iterator[Rule]:
    """The rows that say that their price is not in dollars for an hour of one instance."""
    if "unit" in rows.columns:
        is_other = says(rows, "unit", other_unit)
        yield Rule("is not US dollars an hour of a whole machine", is_other, _joined(rows, "unit"), "unit")


def _joined(rows: pl.DataFrame, field: str) -> pl.Series:
    cells = pl.col(f"^{field}.*$").cast(pl.String)
    return rows.select(pl.concat_str(cells, separator=", ", ignore_nulls=True)).to_series()
