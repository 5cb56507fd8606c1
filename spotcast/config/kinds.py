"""The kinds of value that settings and options take. Every front end reads and describes a value through its kind."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from typing import Any, Generic, TypeVar

from spotcast.config import values
from spotcast.config.time_zones import parse_time_zone
from storage.domain.clouds.aws import REGION_SHAPE, ZONE_ID_SHAPE
from storage.domain.clouds.provider import ARM, X86
from storage.domain.errors import BadInput
from storage.domain.hardware import FAMILY_ACCELERATORS
from storage.domain.limits import is_glob
from storage.domain.products import EC2_NAMES, product_name
from storage.domain.regions import AREAS, PLACES
from storage.domain.requirements import GPU_VENDORS

T = TypeVar("T", covariant=True)
Item = TypeVar("Item")


@dataclass(frozen=True)
class Kind(Generic[T]):
    """How a value is written, and how it is read."""

    metavar: str  # stands for the value in --help
    parse: Callable[[str], T]  # raises ValueError
    schema: Mapping[str, Any] = field(default_factory=lambda: {"type": "string"})  # JSON Schema, for OpenAPI and MCP
    suggestions: Sequence[str] = ()  # for shell completion
    is_list: bool = False  # can be given many times; `parse` then returns a tuple, and the tuples are joined
    is_path: bool = False  # names a file on this machine

    def read(self, written: object, origin: str) -> Any:
        """Reads text, or a TOML or JSON value. `origin` says in an error where it was written."""
        try:
            if not self.is_list:
                return self.parse(as_text(written))
            items = written if isinstance(written, list | tuple) else [written]
            parsed: list[Any] = [self.parse(as_text(item)) for item in items]
            return tuple(value for some in parsed for value in some)
        except ValueError as error:
            raise BadInput(f"{origin}: {error}") from error


def as_text(written: object) -> str:
    """TOML and JSON have numbers, booleans and dates, which are read as if they had been typed."""
    if not isinstance(written, str | int | float | date):
        raise ValueError("expected one plain value.")
    return str(written)


def duration(least: int = 0, most: int = values.CENTURY) -> Kind[int]:
    """Seconds, within limits."""
    schema = {"type": "string", "examples": ["90m", "8h", "2d12h"]}
    return Kind("DURATION", partial(values.parse_duration, least=least, most=most), schema)


def whole_number(most: int) -> Kind[int]:
    """From 1 to `most`."""
    return Kind("N", partial(values.parse_whole, most=most), {"type": "integer", "minimum": 1, "maximum": most})


def one_of(*choices: str, metavar: str = "") -> Kind[str]:
    """A word from a fixed list."""
    parse = partial(values.parse_choice, choices=choices)
    return Kind(metavar or "|".join(choices), parse, {"type": "string", "enum": list(choices)}, choices)


def list_of(kind: Kind[Item], split: Callable[[str], Sequence[str]] = lambda text: [text]) -> Kind[tuple[Item, ...]]:
    """Any number of values. `split` lets one piece of text hold several."""

    def parse(text: str) -> tuple[Item, ...]:
        return tuple(map(kind.parse, split(text)))

    schema = {"type": "array", "items": kind.schema}
    return Kind(kind.metavar, parse, schema, kind.suggestions, is_list=True, is_path=kind.is_path)


def words_of(kind: Kind[Item]) -> Kind[tuple[Item, ...]]:
    """A list whose items can also have commas or spaces between them, as they must in a variable."""
    return list_of(kind, lambda text: text.replace(",", " ").split())


def _parse_excluded_region(text: str) -> str:
    """A slip here would exclude nothing, so likely slips are refused. Any other name may be a new region's."""
    name = text.lower()
    if name in PLACES or is_glob(name):
        return name
    if re.fullmatch(rf"{REGION_SHAPE}[a-z]|{ZONE_ID_SHAPE}", name):
        raise ValueError(f"{text!r} is a zone. Name a region, or choose zones with --zone.")
    letters = re.sub(r"[\W_]", "", name)
    if alike := [region for region in PLACES if region.replace("-", "") == letters]:
        raise ValueError(f"{text!r} is no region. Did you mean {' or '.join(alike)}?")
    return name


_NUMBER = {"type": "number"}
_NUMBER_OR_TEXT = {"anyOf": [{"type": "number"}, {"type": "string"}]}

SWITCH = Kind("", values.parse_switch, {"type": "boolean"})
TEXT = Kind("TEXT", str.strip)
NAME = Kind("NAME", lambda text: text.strip().lower())
TYPE = Kind("TYPE", str, suggestions=sorted(FAMILY_ACCELERATORS))
REGION = replace(NAME, suggestions=sorted(PLACES))
EXCLUDED_REGION = replace(REGION, parse=_parse_excluded_region)
AREA_LIST = words_of(one_of(*AREAS, metavar="NAME"))
PRODUCT = Kind("NAME", product_name, suggestions=list(EC2_NAMES))
TIME_ZONE = Kind("ZONE", parse_time_zone)
# Only the request knows the time zone, so it reads these itself: see `Request.time`.
TIME = Kind("TIME", str.strip, {"type": "string", "examples": ["2026-03-01T18:00Z"]})
# These also depend on the time that is asked about: see `Request.deadline_from` and `Request.period_until`.
DEADLINE = Kind(
    "TIME", str.strip, {"type": "string", "examples": ["friday", "tomorrow 9:00", "5d", "2026-03-01T18:00Z"]}
)
PERIOD = Kind("DURATION|DATE", str.strip, {"type": "string", "examples": ["30d", "2026-03-01"]})
MONTH = Kind("YYYY-MM|last", values.parse_month, {"type": "string", "examples": ["2026-03", "last"]}, ["last"])
ARCHITECTURE = one_of(X86, ARM)
GPU_VENDOR = one_of(*GPU_VENDORS)
LAUNCH_TEMPLATE = Kind("NAME", values.parse_launch_template)
DOLLARS = Kind("USD", values.parse_dollars, _NUMBER)
RATE = Kind("USD", values.parse_rate, _NUMBER)
SHARE = Kind("SHARE", values.parse_share, {**_NUMBER_OR_TEXT, "examples": [0.2, "20%"]})
COUNT = Kind("N", values.parse_count, {**_NUMBER_OR_TEXT, "examples": [2500, "10B"]})
SIZE = Kind("SIZE", values.parse_size, {"type": "string", "examples": ["560GB", "5TB"]})
URL = Kind("URL", values.parse_url)
PATH = Kind("PATH", values.parse_path, is_path=True)
REPORT_FILE = Kind("FILE", values.parse_report_file, is_path=True)
PICTURE = Kind("FILE", values.parse_picture, is_path=True)
