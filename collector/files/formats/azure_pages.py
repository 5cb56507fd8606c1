"""Reads saved replies of Azure's Retail Prices API, with the collector's own choice of rows."""

from collections.abc import Iterable
from decimal import Decimal
from itertools import islice
from typing import Any

import polars as pl

from collector.files.context import MOST_AZURE_ROWS, Chunk, Hints, Refused
from collector.files.formats.records import Record
from storage.domain import times
from storage.domain.clouds.azure import AZURE
from storage.domain.errors import plural

KEYS = {"retailPrice", "armSkuName", "unitOfMeasure"}
_SOURCES = {
    "time": "effectiveStartDate",
    "price": "retailPrice",
    "on-demand": "retailPrice",
    "type": "armSkuName",
    "region": "armRegionName",
    "product": "productName",
}


def is_item(value: Any) -> bool:
    """Whether it is a row of a reply, whatever that row sells."""
    return isinstance(value, dict) and "retailPrice" in value


def chunk(records: Iterable[Record], hints: Hints) -> Chunk:
    """Each spot price from when it began, with its on-demand price. With --at it is known to have held until then."""
    from collector.azure import retail  # not at the top, or every query with a rate card would load urllib3

    written = (record.values for record in islice(records, MOST_AZURE_ROWS + 1) if is_item(record.values))
    items = [{key: float(cell) if isinstance(cell, Decimal) else cell for key, cell in one.items()} for one in written]
    if len(items) > MOST_AZURE_ROWS:
        raise Refused(f"it has over {MOST_AZURE_ROWS:,} of Azure's rows, which is the limit. Split it by region.")
    rows, unmatched = [], 0
    for product in retail.PRODUCTS:
        try:
            found = retail.prices_in_force(items, product, hints.at or times.now())
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise Refused(f"a row is not as Azure's Retail Prices API gives it ({error}). Save it again.") from error
        unmatched += sum(len(prices) for (_, is_spot), prices in found.items() if not is_spot)
        for region in sorted(region for region, is_spot in found if is_spot):
            on_demand = {price.instance_type: price.usd_per_hour for price in found.get((region, False), [])}
            for size, since, _, usd in found[region, True]:
                unmatched -= size in on_demand
                for time in sorted({since, hints.at or since}):
                    rows.append((time, usd, on_demand.get(size), size, region, product, AZURE))
    if not rows:
        raise Refused("none of Azure's rows in it is a spot price of a virtual machine, in US dollars and in force.")
    frame = pl.DataFrame(rows, [*_SOURCES, "provider"], orient="row", infer_schema_length=None)
    left_out = ""
    if unmatched:
        left_out = (
            f"{plural(unmatched, 'on-demand price')} with no spot price in it. Join a listing's pages in one file"
        )
    places = frame["type"] + " in " + frame["region"]
    return Chunk(frame, places.item, sources=_SOURCES, left_out=left_out)
