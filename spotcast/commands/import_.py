"""`forecast import`: loads price and availability files into the store."""

import re
from dataclasses import replace
from datetime import tzinfo

from spotcast.config import kinds
from spotcast.config.kinds import Kind
from spotcast.config.settings import column_list
from spotcast.request import shared
from spotcast.request.options import option
from storage.domain.errors import did_you_mean
from storage.domain.products import EC2_NAMES, product_name

_COLUMNS = ("time", "price", "type", "zone", "zone-id", "region", "product", "on-demand", "requested", "available")


def _parse_type(text: str) -> str:
    if not re.fullmatch(r"[\w-]+[._-][\w.-]+", text.strip()):
        raise ValueError(f"{text!r} is not a whole instance type, such as p4d.24xlarge. To filter, use --only.")
    return text.strip()


def _parse_product(text: str) -> str:
    if product_name(text) not in EC2_NAMES:
        raise ValueError(f"{text!r} is not one of {', '.join(EC2_NAMES)}.{did_you_mean(text, EC2_NAMES)}")
    return product_name(text)


@shared.request
class Request(shared.Request):
    """Load price history or availability from files, folders, globs, URLs, or - for stdin.

    The format is found from the content: AWS CLI output, CSV, TSV, JSON, JSON Lines, Parquet or .xlsx, packed or
    not. An import can't be undone, so try a new kind of file with --dry-run first.
    An availability file has the columns Timestamp, InstanceType, a zone or region, Requested and Available.
    """

    examples = ("import history.parquet", "import saved/ 'logs/*.json.gz' --only p4d")

    files: tuple[str, ...] = option(
        kinds.list_of(Kind("FILE", str, is_path=True)), "What to load.", "", positional="FILE_OR_URL...", required=True
    )
    only: tuple[str, ...] = option(
        kinds.list_of(kinds.TYPE, lambda text: text.split(",")), "Keep only these types.", ""
    )
    skip_bad_rows: bool = option(kinds.SWITCH, "Count and leave out bad rows, instead of refusing the file.", "false")
    account: str | None = option(kinds.TEXT, "Whose zone names these are: any label, or `own` for your account.")
    type: str | None = option(Kind("TYPE", _parse_type), "For rows that name no type.")
    region: str | None = option(kinds.REGION, "For rows that name no zone or region.")
    product: str | None = option(replace(kinds.PRODUCT, parse=_parse_product), "For rows that name no product.")
    column: tuple[tuple[str, str], ...] = option(column_list(_COLUMNS), "Names a column.", "")
    date_order: str | None = option(kinds.one_of("dmy", "mdy", "ymd"), "How to read 03/04/2024.")
    file_tz: tzinfo | None = option(kinds.TIME_ZONE, "The time zone of times with no offset. By default UTC.")
    at: str | None = option(kinds.TIME, "The time of a snapshot that has no time column.")
    table: str | None = option(replace(kinds.TEXT, metavar="NAME"), "Which sheet of a workbook, or which list in JSON.")
    dry_run: bool = option(kinds.SWITCH, "Show how each file would be read, and store nothing.", "false")
