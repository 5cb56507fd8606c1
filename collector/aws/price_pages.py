"""Pages of spot price history as columns of text.

botocore builds a dictionary and a datetime for each record, which takes most of a backfill's time. Its undocumented
`before-parse` event lets us read the XML instead. Where that event doesn't fire, or the XML is not as expected,
botocore's own result is used.
"""

import re
from typing import Any

import polars as pl
import pyarrow as pa

EVENT = "before-parse.ec2.DescribeSpotPriceHistory"
KEY = "SpotPriceHistory"
_OPEN, _CLOSE = b"<spotPriceHistorySet>", b"</spotPriceHistorySet>"
_COLUMNS_KEY = "SpotPriceColumns"
_FIELDS = ("AvailabilityZone", "AvailabilityZoneId", "InstanceType", "ProductDescription", "SpotPrice", "Timestamp")
_PAGE = pl.Schema(dict.fromkeys(_FIELDS, pl.String()) | {"Timestamp": pl.Int64()})


def read_quickly(response_dict: Any = None, customized_response_dict: Any = None, **others: object) -> None:
    """Takes the records out of the reply, and leaves botocore the rest, with its token."""
    try:
        if response_dict["status_code"] != 200 or not isinstance(customized_response_dict, dict):
            return
        before, _, rest = response_dict["body"].partition(_OPEN)
        records, _, after = rest.partition(_CLOSE)
        page = _columns(records.decode()) if after else None
    except (AttributeError, LookupError, TypeError, ValueError):
        return
    if page is not None:
        response_dict["body"] = before + _OPEN + _CLOSE + after
        customized_response_dict[_COLUMNS_KEY] = page


def _columns(records: str) -> pl.DataFrame | None:
    """None unless all records have the plain elements of the first, which a pattern can read as a parser would."""
    tags = re.findall(r"<([A-Za-z]+)>", records.partition("</item>")[0])[1:]
    elements = "".join(rf"<{tag}>([^<&]++)</{tag}>\s*+" for tag in tags)
    # What lies before a record, then its cells, and so on.
    parts, step = re.split(rf"<item>\s*{elements}</item>", records), len(tags) + 1
    if "".join(parts[::step]).strip():
        return None
    cells, absent = {tag: parts[n::step] for n, tag in enumerate(tags, 1)}, [None] * ((len(parts) - 1) // step)
    page = {field: pl.Series(cells.get(field[0].lower() + field[1:], absent), dtype=pl.String) for field in _FIELDS}
    # Arrow reads ISO 8601 eight times as fast as Polars.
    microseconds = page["Timestamp"].to_arrow().cast(pa.timestamp("us", "UTC")).cast(pa.int64())
    page["Timestamp"] = pl.Series(microseconds) // 1_000_000
    return pl.DataFrame(page)


def to_frame(replies: list[dict[str, Any]]) -> pl.DataFrame:
    """`Timestamp` is in whole seconds, and null where a record has none."""
    items = [item for reply in replies for item in reply[KEY]]
    columns = {field: [item.get(field) or None for item in items] for field in _FIELDS}
    columns["Timestamp"] = [time and int(time.timestamp()) for time in columns["Timestamp"]]
    quick = (reply[_COLUMNS_KEY] for reply in replies if _COLUMNS_KEY in reply)
    return pl.concat([pl.DataFrame(columns, _PAGE), *quick], rechunk=True)
