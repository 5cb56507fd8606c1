"""Settings: a flag, else a SPOTCAST_* variable, else the config file, else the default."""

import os
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, tzinfo
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import platformdirs

from spotcast import units
from storage.files import StoreFiles
from storage.limits import Limit, Limits
from storage.places import AREAS
from storage.problems import BadInput, did_you_mean
from storage.products import product_name
from storage.times import DAY, MINUTE

FORMATS = ("table", "json", "csv")
LONGEST_JOB = 366 * DAY
_MOST_NODES = 100_000


def _one_of(choices: tuple[str, ...], text: str) -> str:
    if text.lower() not in choices:
        raise ValueError(f"{text!r} is not one of {', '.join(choices)}.")
    return text.lower()


def _yes_or_no(text: str) -> bool:
    return _one_of(("true", "false", "1", "0", "yes", "no"), text) in ("true", "1", "yes")


def _nodes(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= _MOST_NODES):
        raise ValueError(f"{text!r} is not a whole number from 1 to {_MOST_NODES:,}.")
    return int(text)


@dataclass(frozen=True)
class Setting:
    parse: Callable[[str], Any]
    default: str | None = None
    is_list: bool = False


SETTINGS = {
    "db": Setting(lambda text: Path(text).expanduser()),
    "format": Setting(partial(_one_of, FORMATS), "table"),
    "tz": Setting(units.parse_zone),
    "demo": Setting(_yes_or_no, "false"),
    "offline": Setting(_yes_or_no, "false"),
    "max_age": Setting(partial(units.parse_duration, least=1), "48h"),
    "types": Setting(str, is_list=True),
    "product": Setting(product_name, "linux"),
    "region": Setting(str.lower, is_list=True),
    "exclude_region": Setting(str.lower, is_list=True),
    "zone": Setting(str.lower, is_list=True),
    "area": Setting(partial(_one_of, tuple(AREAS)), is_list=True),
    "local_zones": Setting(_yes_or_no, "false"),
    "duration": Setting(partial(units.parse_duration, least=MINUTE, most=LONGEST_JOB), "8h"),
    "nodes": Setting(_nodes, "1"),
    "within": Setting(units.parse_duration, "7d"),
    "listen": Setting(units.parse_address, "127.0.0.1:9754"),
    "interval": Setting(partial(units.parse_duration, least=1, most=DAY), "15m"),
    "aws_timeout": Setting(partial(units.parse_duration, least=1, most=10 * MINUTE), "30s"),
}
_LIMIT_FIELDS = {"region": "regions", "exclude_region": "excluded_regions", "zone": "zones", "area": "areas"}


def _parse(key: str, value: object, origin: str) -> Any:
    setting = SETTINGS[key]
    values = value if setting.is_list and isinstance(value, list | tuple) else [value]
    try:
        if not all(isinstance(item, str | int | float) for item in values):
            raise ValueError(f"expected {'text or a list of it' if setting.is_list else 'one plain value'}.")
        if not all(str(item).strip(", ") for item in values):
            raise ValueError("the value is empty.")
        if not setting.is_list:
            return setting.parse(str(value))
        return tuple(setting.parse(word) for item in values for word in str(item).replace(",", " ").split())
    except ValueError as error:
        raise BadInput(f"{origin}: {error}") from error


def _read_config(path: Path) -> dict[str, Any]:
    try:
        content = path.read_bytes()
        # Windows PowerShell writes UTF-16.
        table = tomllib.loads(content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"))
    except OSError as error:
        raise BadInput(f"Can't read the config file {path}: {error.strerror}. Check --config.") from error
    except ValueError as error:
        raise BadInput(f"{path} is not valid TOML: {error}.") from error
    for key in table:
        if key not in SETTINGS:
            hint = did_you_mean(key.lower(), SETTINGS) or f" The keys are {', '.join(SETTINGS)}."
            raise BadInput(f"{path}: unknown key {key!r}.{hint}")
    values = {key: _parse(key, value, f"{path}: {key}") for key, value in table.items()}
    if "db" in values:
        values["db"] = path.parent / values["db"]
    return values


class Settings:
    """Every source is checked when this is built, so a wrong value stops a command before it does anything."""

    def __init__(self, flags: Mapping[str, object], environment: Mapping[str, str] = os.environ) -> None:
        named = flags.get("config") or environment.get("SPOTCAST_CONFIG")
        path = Path(str(named)).expanduser() if named else platformdirs.user_config_path("spotcast") / "config.toml"
        self._file = _read_config(path) if named or os.path.isfile(path) else {}  # noqa: PTH113 (never raises)
        self._given: dict[str, Any] = {}
        for key in SETTINGS:
            variable = f"SPOTCAST_{key.upper()}"
            if flags.get(key) not in (None, ()):
                self._given[key] = _parse(key, flags[key], "TYPE" if key == "types" else "--" + key.replace("_", "-"))
            elif environment.get(variable):
                self._given[key] = _parse(key, environment[variable], variable)

    def __getitem__(self, key: str) -> Any:
        setting = SETTINGS[key]
        for source in (self._given, self._file):
            if key in source:
                return source[key]
        if setting.default is None:
            return () if setting.is_list else None
        return setting.parse(setting.default)

    @property
    def files(self) -> StoreFiles:
        files = StoreFiles.at(self["db"] or platformdirs.user_data_path("spotcast") / "spotcast.duckdb")
        return files.demo if self["demo"] else files

    @property
    def limits(self) -> Limits:
        def layer(source: Mapping[str, Any], origin: str) -> Limit:
            return Limit(**{field: source.get(key, ()) for key, field in _LIMIT_FIELDS.items()}, origin=origin)

        return Limits((layer(self._given, "the options"), layer(self._file, "the config file")), self["local_zones"])

    @cached_property
    def zone(self) -> tzinfo:
        import tzlocal

        try:
            zone: tzinfo = self["tz"] or tzlocal.get_localzone()
        except (LookupError, ValueError):  # a TZ that names no zone
            return UTC
        return zone

    def time(self, option: str, text: str) -> int:
        try:
            return units.parse_time(text, self.zone)
        except ValueError as error:
            raise BadInput(f"{option}: {error}") from error
