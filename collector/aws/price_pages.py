"""Pages of spot price history as columns of text.

botocore builds a dictionary and a datetime for each record, which takes most of a backfill's time. Its undocumented
`before-parse` event lets us read the XML instead. Where that event doesn't fire, or the XML is not as expected,
botocore's own result is used.
"""

from typing import Any

import polars as pl

EVENT = "before-parse.ec2.DescribeSpotPriceHistory"
KEY = "SpotPriceHistory"
_OPEN, _CLOSE = b"<spotPriceHistorySet>", b"</spotPriceHistorySet>"
_PLAIN_ITEM = r"^\s*<item>(?:\s*<[A-Za-z]+(?:/>|>[^<&]*</[A-Za-z]+>))*\s*$"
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
    except (pl.exceptions.PolarsError, AttributeError, LookupError, TypeError, ValueError):
        return
    if page is not None:
        response_dict["body"] = before + _OPEN + _CLOSE + after
        customized_response_dict[_COLUMNS_KEY] = page


def _columns(records: str) -> pl.DataFrame | None:
    """None unless every record is a flat list of plain elements, which patterns can read as a parser would."""
    *items, tail = records.split("</item>")
    item = pl.col("item")
    cells = {field: item.str.extract(f"<{field[0].lower()}{field[1:]}>([^<]+)") for field in _FIELDS}
    cells["Timestamp"] = cells["Timestamp"].str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%#z", time_zone="UTC").dt.epoch("s")
    page = pl.DataFrame({"item": items}, {"item": pl.String}).select(**cells, is_plain=item.str.contains(_PLAIN_ITEM))
    return page.drop("is_plain") if page["is_plain"].all() and not tail.strip() else None


def to_frame(replies: list[dict[str, Any]]) -> pl.DataFrame:
    """`Timestamp` is in whole seconds, and null where a record has none."""
    items = [item for reply in replies for item in reply[KEY]]
    columns = {field: [item.get(field) or None for item in items] for field in _FIELDS}
    columns["Timestamp"] = [time and int(time.timestamp()) for time in columns["Timestamp"]]
    quick = (reply[_COLUMNS_KEY] for reply in replies if _COLUMNS_KEY in reply)
    return pl.concat([pl.DataFrame(columns, _PAGE), *quick], rechunk=True)
