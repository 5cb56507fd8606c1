"""Pages of spot price history as columns of text.

botocore builds a dictionary and a datetime for each record, which takes most of a backfill's time. Its undocumented
`before-parse` event lets us read the XML instead. Where that event doesn't fire, or the XML is not as expected,
botocore's own result is used.
"""

from typing import Any
from xml.etree import ElementTree

import polars as pl

EVENT = "before-parse.ec2.DescribeSpotPriceHistory"
KEY = "SpotPriceHistory"
_COLUMNS_KEY = "SpotPriceColumns"
_FIELDS = ("AvailabilityZone", "AvailabilityZoneId", "InstanceType", "ProductDescription", "SpotPrice", "Timestamp")
_PAGE = pl.Schema(dict.fromkeys(_FIELDS, pl.String()) | {"Timestamp": pl.Int64()})


def read_quickly(response_dict: Any = None, customized_response_dict: Any = None, **others: object) -> None:
    """Takes the records out of the reply, and leaves botocore the rest, with its token."""
    try:
        if response_dict["status_code"] != 200 or not isinstance(customized_response_dict, dict):
            return
        root = ElementTree.fromstring(response_dict["body"])
        (records,) = root.iterfind("{*}spotPriceHistorySet")
        space = records.tag.removesuffix("spotPriceHistorySet")
        tags = {field: space + field[0].lower() + field[1:] for field in _FIELDS}
        columns = {field: [record.findtext(tag) or None for record in records] for field, tag in tags.items()}
        page = pl.DataFrame(columns, dict.fromkeys(_FIELDS, pl.String)).with_columns(
            pl.col("Timestamp").str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%#z", time_zone="UTC").dt.epoch("s")
        )
    except (ElementTree.ParseError, pl.exceptions.PolarsError, LookupError, TypeError, ValueError):
        return
    records.clear()
    response_dict["body"] = ElementTree.tostring(root)
    customized_response_dict[_COLUMNS_KEY] = page


def to_frame(replies: list[dict[str, Any]]) -> pl.DataFrame:
    """`Timestamp` is in whole seconds, and null where a record has none."""
    items = [item for reply in replies for item in reply[KEY]]
    columns = {field: [item.get(field) or None for item in items] for field in _FIELDS}
    columns["Timestamp"] = [time and int(time.timestamp()) for time in columns["Timestamp"]]
    quick = (reply[_COLUMNS_KEY] for reply in replies if _COLUMNS_KEY in reply)
    return pl.concat([pl.DataFrame(columns, _PAGE), *quick], rechunk=True)
