"""Reads the durations, times, amounts and addresses that users type. Each raises ValueError with an example."""

import math
import os
import re
from collections.abc import Sequence
from datetime import datetime, timedelta, tzinfo
from importlib.util import find_spec
from pathlib import Path

from spotcast.config.time_zones import split_time_zone
from storage.domain.times import DAY, HOUR, MINUTE, WEEK, WIDEST_OFFSET, spell_duration

CENTURY = 36_500 * DAY
_SECONDS_IN = {"s": 1, "m": MINUTE, "h": HOUR, "d": DAY, "w": WEEK}
_DURATION_PART = r"(\d+(?:\.\d+)?)\s*([smhdw])\s*"
_MULTIPLES = {"k": 1e3, "m": 1e6, "b": 1e9, "t": 1e12}
_GB_IN = {"m": 1 / 1024, "g": 1.0, "t": 1024.0, "p": 1024.0**2}
_YEARS = range(1971, 2200)


def parse_choice(text: str, choices: Sequence[str]) -> str:
    """One of `choices`, in any letter case."""
    if text.lower() not in choices:
        raise ValueError(f"{text!r} is not one of {', '.join(choices)}.")
    return text.lower()


def parse_switch(text: str) -> bool:
    """On or off."""
    return parse_choice(text, ("true", "false", "1", "0", "yes", "no")) in ("true", "1", "yes")


def parse_duration(text: str, least: int = 0, most: int = CENTURY) -> int:
    """The seconds in a duration such as 2d12h."""
    plain = text.strip().lower()
    if plain != "0" and not re.fullmatch(f"(?:{_DURATION_PART})+", plain):
        raise ValueError(f"{text!r} is not a duration. Write it like 90m, 8h, 2d12h or 1w.")
    seconds = sum(float(count) * _SECONDS_IN[unit] for count, unit in re.findall(_DURATION_PART, plain))
    if seconds < least:
        raise ValueError(f"{text!r} is too short. The least is {spell_duration(least)}.")
    if seconds > most:
        raise ValueError(f"{text!r} is too long. The most is {spell_duration(most)}.")
    return round(seconds)


def parse_time(text: str, zone: tzinfo) -> int:
    """An ISO 8601 time, as seconds since 1970. One that names no offset or time zone is in `zone`."""
    written, zone = split_time_zone(text, zone)
    try:
        moment = datetime.fromisoformat(written)
    except ValueError:
        raise ValueError(f"{text!r} is not a time. Write it like 2026-03-01T18:00 or 2026-03-01T18:00Z.") from None
    if abs(moment.utcoffset() or timedelta()).total_seconds() > WIDEST_OFFSET:  # as in 18:00-20:00
        raise ValueError(f"{text!r} has an offset from UTC that no place uses. Give one time, like 2026-03-01T18:00.")
    if moment.year not in _YEARS:
        raise ValueError(f"{text!r} is out of range. Give a year from {_YEARS[0]} to {_YEARS[-1]}.")
    return int(moment.replace(tzinfo=moment.tzinfo or zone).timestamp())


def _number(text: str) -> float:
    """NaN, which fails every range check, for text that is no number or is too large to mean anything."""
    plain = text.strip()
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?", plain):
        plain = plain.replace(",", "")
    try:
        number = float(plain)
    except ValueError:
        return math.nan
    return number if abs(number) <= 1e18 else math.nan


def parse_whole(text: str, most: int) -> int:
    """A whole number from 1 to `most`."""
    number = _number(text)
    if not (number.is_integer() and 1 <= number <= most):
        raise ValueError(f"{text!r} is not a whole number from 1 to {most:,}.")
    return int(number)


def parse_count(text: str) -> float:
    """A number above 0, which may end in K, M, B or T."""
    plain = text.strip().lower()
    multiple = _MULTIPLES.get(plain[-1:])
    count = _number(plain[:-1]) * multiple if multiple else _number(plain)
    if not 1e-6 <= count <= 1e18:
        raise ValueError(f"{text!r} is not a number above 0. Write it like 2500, 500M or 10B.")
    return count


def parse_size(text: str) -> float:
    """A size in GB. As on AWS's bills and on accelerators, a GB is a GiB, and a TB is 1,024 of them."""
    parts = re.fullmatch(r"(.*?)\s*([mgtp])(?:i?b)?", text.strip().lower())
    size = _number(parts[1]) * _GB_IN[parts[2]] if parts else math.nan
    if not 0 < size <= 2**40:
        raise ValueError(f"{text!r} is not a size above 0. Write it with a unit, like 560GB or 5TB.")
    return size


def parse_dollars(text: str) -> float:
    """An amount above 0, with or without its dollar sign."""
    amount = _number(text.strip().removeprefix("$"))
    if not amount > 0:
        raise ValueError(f"{text!r} is not an amount above 0. Write US dollars like 12.50.")
    return amount


def parse_rate(text: str) -> float:
    """Dollars for one of something, which can be free."""
    amount = _number(text.strip().removeprefix("$"))
    if not amount >= 0:
        raise ValueError(f"{text!r} is not an amount of 0 or more. Write US dollars like 12.50.")
    return amount


def parse_share(text: str) -> float:
    """A probability or other share of 1, written as a fraction or a percentage."""
    whole = 100 if "%" in text else 1
    try:
        share = float(text.strip().removesuffix("%")) / whole
    except ValueError:
        share = math.nan
    if not 0 <= share <= 1:
        raise ValueError(f"{text!r} is not from 0 to 1. Write it like 0.2 or 20%.")
    return share


def parse_path(text: str) -> Path:
    """A file's name, in which ~ is the home folder."""
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path's own raises for a name like ~job.toml)


def parse_month(text: str) -> str:
    """A calendar month as YYYY-MM, or `last`."""
    month = text.strip().lower()
    found = re.fullmatch(r"([0-9]{4})-(0[1-9]|1[0-2])", month)
    if month != "last" and not (found and int(found[1]) in _YEARS):
        raise ValueError(f"{text!r} is not a month. Write it like 2026-03, or `last`.")
    return month


def _parse_output_file(text: str, *suffixes: str) -> Path:
    """Checked now, so that no work is done for a file that can't be written."""
    path = parse_path(text)
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"{text!r} must end in {' or '.join(suffixes)}.")
    if not os.path.isdir(path.parent):  # noqa: PTH112 (never raises)
        raise ValueError(f"the folder {path.parent} does not exist.")
    return path


def parse_report_file(text: str) -> Path:
    """Where to write a report."""
    path = _parse_output_file(text, ".html", ".md")
    if os.path.isdir(path):  # noqa: PTH112
        raise ValueError(f"{path} is a folder. Name a file.")
    return path


def parse_picture(text: str) -> Path:
    """Where to draw a picture."""
    path = _parse_output_file(text, ".png", ".svg")
    if find_spec("matplotlib") is None:
        raise ValueError("pictures need matplotlib. Install spotcast with its `plot` extra: pipx install '.[plot]'")
    return path


def parse_url(text: str) -> str:
    """The address of a feed."""
    if not re.fullmatch(r"https?://\S+", text.strip()):
        raise ValueError("write an address that begins with http:// or https://.")
    return text.strip()


def parse_url_or_off(text: str) -> str | None:
    """The address of a feed that can be switched off."""
    if text.lower() in ("off", "false"):
        return None
    return parse_url(text)


def parse_daemon_url(text: str) -> str:
    """A daemon's address. Messages repeat it, so it must hold no password."""
    if not re.fullmatch(r"https?://[^\s/?#@]+[^\s?#]*", text.strip()) or "@" in text:
        raise ValueError("write the daemon's address like http://host:9754, and put any token in SPOTCAST_TOKEN.")
    return text.strip().rstrip("/")


def parse_listen_address(text: str) -> tuple[str, int]:
    """A host and a port. No host means every interface."""
    host, colon, port = text.strip().rpartition(":")
    if not (colon and port.isdecimal() and int(port) <= 65535):
        raise ValueError(f"{text!r} is not an address. Write it like 127.0.0.1:9754.")
    return host.strip("[]") or "0.0.0.0", int(port)


def parse_launch_template(text: str) -> str:
    """The name or id of an EC2 launch template."""
    if not re.fullmatch(r"[a-zA-Z0-9().\-/_]{3,128}", text):
        raise ValueError(f"{text!r} is not a launch template's name, which is 3 to 128 letters, digits and ( ) . - / _")
    return text


def parse_token(text: str) -> str:
    """A bearer token, which the error must not repeat."""
    if not re.fullmatch(r"[!-~]+", text.strip()):
        raise ValueError("a token is ASCII, without spaces.")
    return text.strip()
