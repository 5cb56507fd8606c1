"""Which column holds what, by what it holds: for files without a header, and for headings that we don't know."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial

from collector.files.columns import headings, qualifiers
from collector.files.columns.values import UNKNOWN_WORDS
from collector.files.context import MOST_COLUMNS, Hints, Refused
from storage.domain.clouds.aws import REGION_SHAPE, ZONE_ID_SHAPE
from storage.domain.errors import some_of
from storage.domain.products import EC2_NAMES, product_name

Rows = Sequence[Sequence[str]]

_SHAPES = {
    "zone-id": ZONE_ID_SHAPE,
    "region": REGION_SHAPE,
    "zone": rf"{REGION_SHAPE}[a-z-][a-z0-9-]*",
    "type": r"[a-z][a-z0-9-]*\.(?:\d*x?large|metal[a-z0-9-]*|nano|micro|small|medium)",
    "time": r"\d{1,4}[-/.]\d\d?[-/.]\d{2,4}(?:[t ].*)?|1\d{9}(?:\d{3}){0,3}(?:\.\d+)?",
    "price": r"\$?\d{0,6}[.,]\d+|\$\d+",
}
# Such as "Windows with SQL Server".
_OTHER_PRODUCT = r"(?i)\W*(?:linux|windows|red hat|rhel|suse|ubuntu)[ /]"
# Under half, since one column can mix zones' names and ids.
_USUALLY = 0.4


@lru_cache(4096)
def shape_of(cell: str) -> str | None:
    """The field that a cell looks like, if any."""
    text = cell.strip().strip('"').lower()
    if product_name(text) in EC2_NAMES:
        return "product"
    return next((field for field, shape in _SHAPES.items() if re.fullmatch(shape, text)), None)


def under_other_names(rows: Rows, names: Sequence[str], found: Mapping[str, int], hints: Hints) -> dict[str, int]:
    """Finds types, zones, regions and products in columns whose names we don't know."""
    found = dict(found)
    # "Instance" can be an id.
    is_vague = "type" in found and not headings.plain_name(names[found["type"]]).endswith("instancetype")
    if is_vague and "type" not in hints.columns and not _looks_like("type", headings.cells_at(rows, found["type"])):
        del found["type"]
    taken = {at for field, at in found.items() if field not in headings.COUNTS and not field.startswith("market")}
    free = [at for at in range(min(len(names), MOST_COLUMNS)) if at not in taken]
    fields = [field for field in ("type", "zone", "zone-id", "region", "product") if field not in found]
    if "region" in fields and "zone" in found and _looks_like("zone", headings.cells_at(rows, found["zone"])):
        fields.remove("region")  # the zone says it, so a column of regions is about something else
    return _find(fields, free, rows, names, hints)


def by_content(rows: Rows, names: Sequence[str], hints: Hints) -> dict[str, int]:
    """Each field's position in a file without a header, such as the old API tools' lines or the Zenodo archive."""
    width = min(len(rows[0]), MOST_COLUMNS)
    names = names or [""] * width
    found = headings.as_named(names, hints)
    fields = [field for field in [*_SHAPES, "product"] if field not in found]
    if "available" in found and "price" in fields:
        fields.remove("price")  # a decimal beside the counts could be anything
    found |= _find(fields, [at for at in range(width) if at not in found.values()], rows, names, hints)
    headings.check_enough(found, hints, names)
    return found | qualifiers.find(names, found, partial(headings.cells_at, rows))


def _find(fields: list[str], free: list[int], rows: Rows, names: Sequence[str], hints: Hints) -> dict[str, int]:
    """The one free column that looks like each field."""
    found: dict[str, int] = {}
    cells = {at: headings.cells_at(rows, at) for at in free}
    for field in fields:
        alike = [at for at in free if at not in found.values() and _looks_like(field, cells[at])]
        if field == "price":
            alike = [at for at in alike if not qualifiers.other_kind(names[at])]
        if any(cells[at] != cells[alike[0]] for at in alike):
            raise headings.could_each_be(field, names, alike, hints)
        if alike:
            found[field] = alike[0]
    products = cells[found["product"]] if "product" in found else []
    if odd := [cell for cell in products if not _is_product(cell) and cell.strip().lower() not in UNKNOWN_WORDS]:
        at = found.pop("product")
        if not hints.product:
            raise Refused(
                f"{headings.label(names, at)} holds products, but also {some_of(map(repr, odd), 3)}. If it is the "
                f"product, add --column product={at + 1}. If not, give every row's with --product."
            )
    return found


def _looks_like(field: str, cells: Sequence[str]) -> bool:
    if field == "product":
        # One is enough, since taking another system's prices for Linux would be a silent error.
        return any(map(_is_product, cells))
    return sum(shape_of(cell) == field for cell in cells) > _USUALLY * len(cells)


def _is_product(cell: str) -> bool:
    return shape_of(cell) == "product" or bool(re.match(_OTHER_PRODUCT, cell))
