"""What the stages of reading a file share: the user's hints, the limits, and the ways to refuse."""

import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import tzinfo

import polars as pl

from storage.domain.errors import BadInput

MIB = 2**20
# Each is far above real use: lines of 300 bytes, JSON 3 deep, 2 layers of packing, 0.5 GB packed for a year of the
# archive, 12 columns, under 300,000 pools, 100 million rows, probes of 16 instances and cards of 200 rows.
LONGEST_LINE = MIB
DEEPEST_JSON = 32
DEEPEST_PACKING = 4
LARGEST_UNPACKED = 100 * 2**30
HIGHEST_PACKING_RATIO, RATIO_COUNTS_FROM = 1000, 256 * MIB
MOST_COLUMNS = 1000
MOST_POOLS = 1_000_000
MOST_ROWS = 2_000_000_000
MOST_REQUESTED = 1_000_000
# These are read whole, into memory.
LARGEST_WORKBOOK = 256 * MIB  # unpacked
MOST_AZURE_ROWS = MOST_CARD_ROWS = 250_000

# A column of a chunk that says what is wrong with a row as a whole.
FAULT = "fault"
# Another has the name of the sheet, JSON list or folder that a row is in.
TABLE = "table"
GPUS_APART = "its GPUs are priced apart from their machines, so no row has the price of a whole GPU machine."


@dataclass(frozen=True)
class Hints:
    """What the user says of the files. The first three fill in for what a row lacks."""

    instance_type: str | None = None
    region: str | None = None
    product: str | None = None
    account: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)  # a field, and the file's name or number for it
    date_order: str | None = None
    zone: tzinfo | None = None
    only: tuple[str, ...] = ()
    skip_bad_rows: bool = False
    at: int | None = None  # the time of a snapshot
    table: str | None = None  # a workbook's sheet, or a list in JSON
    dry_run: bool = False
    is_card: bool = False  # a rate card, whose prices are fixed ones. `at` is then for rows with no date.
    provider: str | None = None  # for a card's rows that name none
    # The words with which the user gives an option a value, for messages.
    option: Callable[[str, str], str] = field(default=lambda name, value: f"--{name} {shlex.quote(value)}")


@dataclass(frozen=True)
class Chunk:
    """Some consecutive rows of a file, as they are written."""

    rows: pl.DataFrame  # a column for each field that the file has, and perhaps FAULT
    place_of: Callable[[int], str]  # "line 7" for a row's index
    header_place: str = ""
    spreadsheet_text: bool = False  # a leading ' may be guarding a formula
    sources: Mapping[str, str] = field(default_factory=dict)  # what the file calls each field, for the summary
    left_out: str = ""  # what the file holds besides, for a warning


class Refused(BadInput):
    """One file can't be used. The message says why, and `place` where, such as 'line 7'."""

    def __init__(self, message: str, place: str = "") -> None:
        super().__init__(message)
        self.place = place

    def about(self, name: str) -> str:
        """The whole message, with the file's name and the place in it."""
        return f"{name}, {self.place}: {self}" if self.place else f"{name}: {self}"


@contextmanager
def refusing_at(place: str) -> Iterator[None]:
    """Gives a place to the refusals of code that knows none."""
    try:
        yield
    except Refused as refusal:
        refusal.place = refusal.place or place
        raise


class NotPrices(Refused):
    """Neither a price file nor an availability file, like the README in a folder of them."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"{what}. spotcast reads AWS CLI output, CSV, TSV, JSON, JSON Lines, Parquet and .xlsx with a time and a "
            "price, or with a time and the columns Requested and Available. Name other columns with --column."
        )
        self.what = what
