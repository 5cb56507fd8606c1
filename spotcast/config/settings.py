"""Settings. Each comes from a flag, else a SPOTCAST_* variable, else the config file, else its default."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, overload

import platformdirs

from spotcast.config import kinds, values
from spotcast.config.kinds import Kind, one_of, whole_number, words_of
from spotcast.config.toml_file import check_keys, read_toml
from storage.db.engine.files import StoreFiles
from storage.domain.clouds import PROVIDERS
from storage.domain.errors import BadInput
from storage.domain.limits import Limit, Limits
from storage.domain.requirements import Requirement
from storage.domain.times import DAY, MINUTE

if TYPE_CHECKING:
    import polars as pl

    from spotcast.config.jobs import JobEntry

T = TypeVar("T")

LONGEST_JOB = 366 * DAY
# These don't replace one another from source to source: a place must pass those of every source.
LIMIT_KEYS = ("region", "exclude_region", "zone", "area")
_JOBS_KEY, _REQUIREMENTS_KEY = "job", "requirement"
_CARD_FIELDS = (
    "price",
    "price-per-gpu",
    "provider",
    "type",
    "gpu",
    "gpus",
    "gpu-memory",
    "total-gpu-memory",
    "region",
    "tier",
    "date",
)


class Definition(NamedTuple):
    """How a setting is read, and its default as a user would write it."""

    kind: Kind[Any]
    default: str | None


@overload
def _setting(kind: Kind[T]) -> T | None: ...
@overload
def _setting(kind: Kind[T], default: str) -> T: ...
def _setting(kind: Kind[Any], default: str | None = None) -> Any:
    value = None if default is None else kind.parse(default)
    return field(default=value, metadata={"definition": Definition(kind, default)})


def column_list(known: Sequence[str]) -> Kind[tuple[tuple[str, str], ...]]:
    """Pairs of a field and a file's name for its column. One text can hold several, with commas between them."""

    def parse(text: str) -> tuple[str, str]:
        key, _, name = (part.strip() for part in text.partition("="))
        if key.lower() not in known or not name:
            raise ValueError(f"write it like price=Cost, or price=4 for the fourth. The fields are {', '.join(known)}.")
        return key.lower(), name

    return kinds.list_of(Kind("FIELD=NAME", parse), lambda text: re.split(r",(?=\s*[\w-]+=)", text) if text else [])


def _machine_time_zone() -> tzinfo | None:
    """None if it has no name, as with TZ=UTC+8. People mean Singapore by that, and POSIX reads it as California."""
    import tzlocal

    try:
        return tzlocal.get_localzone()
    except (LookupError, ValueError, OSError):
        return None


class Source(NamedTuple):
    """The settings from one place, such as the config file."""

    name: str  # for messages
    written: Mapping[str, object]
    values: Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Every setting, by its key. docs/reference/settings.md says what each means."""

    db: Path | None = _setting(kinds.PATH)
    format: str = _setting(one_of("table", "json", "csv"), "table")
    tz: tzinfo = field(
        default_factory=lambda: _machine_time_zone() or UTC,  # `load_settings` refuses to fall back on UTC
        metadata={"definition": Definition(kinds.TIME_ZONE, None)},
    )
    demo: bool = _setting(kinds.SWITCH, "false")
    public: bool = _setting(kinds.SWITCH, "false")
    offline: bool = _setting(kinds.SWITCH, "false")
    max_age: int | None = _setting(kinds.duration(least=1))
    rate_card: Path | None = _setting(kinds.PATH)
    rate_card_date: int | None = _setting(Kind("DATE", lambda text: values.parse_time(text, UTC)))
    rate_card_provider: str | None = _setting(kinds.NAME)
    rate_card_column: tuple[tuple[str, str], ...] = _setting(column_list(_CARD_FIELDS), "")
    capacity_blocks: bool = _setting(kinds.SWITCH, "false")

    types: tuple[str, ...] = _setting(words_of(kinds.TYPE), "")
    product: str = _setting(kinds.PRODUCT, "linux")
    provider: tuple[str, ...] = _setting(words_of(replace(kinds.NAME, suggestions=list(PROVIDERS))), "")
    region: tuple[str, ...] = _setting(words_of(kinds.REGION), "")
    exclude_region: tuple[str, ...] = _setting(words_of(kinds.EXCLUDED_REGION), "")
    zone: tuple[str, ...] = _setting(words_of(kinds.NAME), "")
    area: tuple[str, ...] = _setting(kinds.AREA_LIST, "")
    local_zones: bool = _setting(kinds.SWITCH, "false")

    duration: int = _setting(kinds.duration(least=MINUTE, most=LONGEST_JOB), "8h")
    nodes: int = _setting(whole_number(100_000), "1")
    within: int = _setting(kinds.duration(), "7d")
    wait_cost: float | None = _setting(kinds.RATE)
    restart_time: int = _setting(kinds.duration(most=DAY), "10m")
    checkpoint_every: int = _setting(kinds.duration(most=LONGEST_JOB), "0m")
    availability: float | None = _setting(kinds.SHARE)
    interrupt_every: int | None = _setting(kinds.duration(least=MINUTE))
    max_interruption: float | None = _setting(kinds.SHARE)
    min_score: int | None = _setting(whole_number(10))
    move_time: int = _setting(kinds.duration(most=7 * DAY), "30m")
    transfer_rate: float | None = _setting(kinds.RATE)
    monthly_budget: float | None = _setting(kinds.DOLLARS)

    own_usage: bool = _setting(kinds.SWITCH, "false")
    scores: tuple[str, ...] = _setting(words_of(kinds.TYPE), "")
    advisor_url: str | None = _setting(
        Kind("URL", values.parse_url_or_off), "https://spot-bid-advisor.s3.amazonaws.com/spot-advisor-data.json"
    )
    public_url: str = _setting(
        kinds.URL, "https://raw.githubusercontent.com/skypilot-org/skypilot-catalog/master/catalogs/v8/aws/vms.csv"
    )
    public_history_url: str | None = _setting(
        Kind("URL", values.parse_url_or_off), "https://api.github.com/repos/skypilot-org/skypilot-catalog/commits"
    )
    azure_prices_url: str = _setting(kinds.URL, "https://prices.azure.com/api/retail/prices")
    gcp_compute_url: str = _setting(kinds.URL, "https://compute.googleapis.com/compute/v1")
    gcp_project: str | None = _setting(kinds.TEXT)
    aws_timeout: int = _setting(kinds.duration(least=1, most=10 * MINUTE), "30s")

    listen: tuple[str, int] = _setting(Kind("HOST:PORT", values.parse_listen_address), "127.0.0.1:9754")
    allowed_hosts: tuple[str, ...] = _setting(words_of(kinds.NAME), "")
    interval: int = _setting(kinds.duration(least=1, most=DAY), "15m")
    max_series: int = _setting(whole_number(10**8), "20000")
    log_format: str = _setting(one_of("text", "json"), "text")
    backup_dir: Path | None = _setting(kinds.PATH)
    backup_every: int = _setting(kinds.duration(least=1), "1d")
    backup_keep: int = _setting(whole_number(100_000), "7")
    server: str | None = _setting(Kind("URL", values.parse_daemon_url))
    token: str | None = _setting(Kind("TOKEN", values.parse_token))

    config_file: Path | None = None
    jobs: Sequence[JobEntry] = ()
    requirements: Mapping[str, Requirement] = field(default_factory=dict)
    sources: tuple[Source, ...] = ()  # the first that has a setting decides it
    standing_sources: tuple[Source, ...] = ()  # the same without the flags

    @property
    def files(self) -> StoreFiles:
        """The database in use."""
        files = StoreFiles.at(self.db or platformdirs.user_data_path("spotcast") / "spotcast.duckdb")
        return files.demo if self.demo else files

    @property
    def limits(self) -> Limits:
        """Where the user is willing to run."""
        layers = [
            Limit(
                regions=source.values.get("region", ()),
                excluded_regions=source.values.get("exclude_region", ()),
                zones=source.values.get("zone", ()),
                areas=source.values.get("area", ()),
                origin=source.name,
            )
            for source in self.sources
        ]
        return Limits(tuple(layers), self.local_zones)

    def read_rate_card(self, path: Path) -> pl.DataFrame:
        """A card's offers, as RATE_CARD. Only a command that has a card loads the reader."""
        from collector.files.context import Hints
        from collector.files.rate_cards import read_rate_card

        columns = {"time" if key == "date" else key: name for key, name in self.rate_card_column}
        hints = Hints(
            columns=columns,
            at=self.rate_card_date,
            is_card=True,
            provider=self.rate_card_provider,
            option=self._card_option,
        )
        return read_rate_card(path, hints)

    def _card_option(self, name: str, value: str) -> str:
        """The words that give a card's option a value, in the place where the card itself was named."""
        key, value = f"rate_card_{name}", re.sub("^time=", "date=", value)
        if not self.standing_sources or self.without_flags().rate_card != self.rate_card:
            return f"{flag_of(key)} {shlex.quote(value)}"
        if "rate_card" in self.standing_sources[0].written:
            return f"SPOTCAST_{key.upper()}={shlex.quote(value)}"
        return f"`{key} = {json.dumps([value] if name == 'column' else value, ensure_ascii=False)}` in the config file"

    def as_written(self, key: str) -> object:
        """A setting as the user wrote it, or None if it has its default."""
        for source in self.sources:
            if key in source.written:
                return source.written[key]
        return None

    def without_flags(self) -> Settings:
        """The settings that stand from one command to the next."""
        return _combine(self.standing_sources)

    def overridden_by(self, arguments: Mapping[str, object], name: str) -> Settings:
        """With one request's arguments on top. The limits beneath still bind."""
        source = _read_source(name, arguments, {key: flag_of(key) for key in arguments})
        return replace(self, sources=(source, *self.sources), **source.values)

    def as_daemons(self) -> Settings:
        """With the sources named so that a message can tell the daemon's limits from its caller's."""
        renamed = [source._replace(name=source.name.replace("the", "the daemon's", 1)) for source in self.sources]
        return replace(self, sources=tuple(renamed))


DEFINITIONS: dict[str, Definition] = {
    each.name: each.metadata["definition"] for each in fields(Settings) if "definition" in each.metadata
}


def flag_of(key: str) -> str:
    """What the command line calls a setting or an option."""
    if key == "types":
        return "TYPE"
    return "--" + key.replace("_", "-")


def load_settings(flags: Mapping[str, object], environment: Mapping[str, str] = os.environ) -> Settings:
    """Checks every source, so that a wrong value stops a command before it does anything.

    `flags` has those that were given, by their keys, and may name the `config` file.
    """
    path = _config_path(flags.get("config") or environment.get("SPOTCAST_CONFIG"))
    document = read_toml(path, "config file") if path else {}
    config = _read_config(document, path or Path())

    variable_names = {key: f"SPOTCAST_{key.upper()}" for key in DEFINITIONS}
    in_variables = {key: environment[name] for key, name in variable_names.items() if environment.get(name)}
    variables = _read_source("the variables", in_variables, variable_names)
    in_flags = {key: written for key, written in flags.items() if key in DEFINITIONS}
    origins = variable_names | {key: flag_of(key) for key in in_flags}
    options = _read_source("the options", in_variables | in_flags, origins)

    settings = replace(_combine((options, config)), standing_sources=(variables, config), config_file=path)
    if settings.as_written("tz") is None and _machine_time_zone() is None:
        where = f"TZ={environment['TZ']!r}" if environment.get("TZ") else "The machine's time zone"
        raise BadInput(
            f"{where} is not a name such as Europe/Berlin, so times could be misread. Give --tz, or set SPOTCAST_TZ "
            "or `tz` in the config file. There, UTC+8 is eight hours ahead of UTC."
        )
    if _JOBS_KEY in document:
        from spotcast.config.jobs import read_jobs

        settings = replace(settings, jobs=read_jobs(document, _JOBS_KEY, str(path), settings.tz))
    if _REQUIREMENTS_KEY in document:
        from spotcast.config.requirements import read_requirements

        settings = replace(settings, requirements=read_requirements(document, _REQUIREMENTS_KEY, str(path)))
    return settings


def _config_path(named: object) -> Path | None:
    if named:
        return values.parse_path(str(named))
    usual = platformdirs.user_config_path("spotcast") / "config.toml"
    return usual if os.path.isfile(usual) else None  # noqa: PTH113 (Path.is_file raises in a closed folder)


def _read_config(document: Mapping[str, object], path: Path) -> Source:
    check_keys(document, [*DEFINITIONS, _JOBS_KEY, _REQUIREMENTS_KEY], str(path))
    written = {key: value for key, value in document.items() if key in DEFINITIONS}
    source = _read_source("the config file", written, {key: f"{path}: {key}" for key in written})
    # A path in the file is relative to the file.
    paths = {key: path.parent / source.values[key] for key in written if DEFINITIONS[key].kind.is_path}
    return source._replace(values={**source.values, **paths})


def _read_source(name: str, written: Mapping[str, object], origins: Mapping[str, str]) -> Source:
    parsed = {}
    for key, value in written.items():
        items = value if isinstance(value, list | tuple) else [value]
        if not all(str(item).strip(", ") for item in items):
            raise BadInput(f"{origins[key]}: the value is empty.")
        parsed[key] = DEFINITIONS[key].kind.read(value, origins[key])
    return Source(name, written, parsed)


def _combine(sources: tuple[Source, ...]) -> Settings:
    chosen: dict[str, Any] = {}
    for source in reversed(sources):
        chosen.update(source.values)
    return Settings(sources=sources, **chosen)
