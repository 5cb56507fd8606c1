"""The groups of options that several commands share. A command's request inherits those that it takes."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeVar, dataclass_transform

from spotcast.config import kinds, moments, values
from spotcast.config.settings import Settings, flag_of
from spotcast.request.options import FrontEnd, option, setting
from storage.domain import times
from storage.domain.codes import Code
from storage.domain.errors import BadInput, Notice
from storage.domain.instance_types import as_patterns, normalise_patterns
from storage.domain.regions import AREAS
from storage.domain.requirements import Requirement

if TYPE_CHECKING:
    from forecast.advice.job import Risk
    from forecast.offers.scope import Scope

T = TypeVar("T")

# The time to answer for: a past one, that of the newest stored prices, or None for the present.
AsOf = int | Literal["latest"] | None

_HERE = FrontEnd.COMMAND_LINE
_NOT_HTTP = FrontEnd.COMMAND_LINE | FrontEnd.MCP
_PUBLIC_HELP = "Take AWS's prices from SkyPilot's public catalogue, with no account."
_TYPES_HELP = "Each is a type (p4d.24xlarge), a family (p4d), an accelerator (h100) or a glob ('p5*')."


@dataclass_transform(kw_only_default=True)
def request(cls: type[T]) -> type[T]:
    """Makes a dataclass with nothing but its constructor, since each generated method slows every start."""
    return dataclass(cls, kw_only=True, eq=False, repr=False)


def types_argument(*, required: bool, or_hardware: bool = False) -> Any:
    """The instance types that a command is about. `or_hardware` is for a request that is also a `Hardware`."""
    usage = "TYPE..." if required and not or_hardware else "[TYPE]..."
    yields_to = list(inspect.get_annotations(Hardware)) if or_hardware else []
    return setting(_TYPES_HELP, positional=usage, required=required, yields_to=yields_to)


def plot_option() -> Path | None:
    """For commands whose answer has a picture."""
    return option(kinds.PICTURE, "Also draw it, to a .png or .svg file. This needs the `plot` extra.", local_only=True)


@contextmanager
def _naming(option_name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise BadInput(f"{flag_of(option_name)}: {error}", option=option_name) from error


@request
class Request:
    """What every command takes. A subclass's docstring is its command's help."""

    examples: ClassVar[tuple[str, ...]] = ()
    reports_wrong_settings: ClassVar[bool] = False  # so a wrong variable or config file must not stop it
    prices_sagemaker: ClassVar[bool] = False  # or else an `ml.` name always stands for EC2's type
    columns_help: ClassVar[str] = ""  # what the table's columns mean, for the end of --help

    settings: Settings  # with this request's own on top
    given: frozenset[str]  # the options that the caller named

    format: str = setting("How to print the result.", front_ends=_HERE)
    db: Path | None = setting("The DuckDB file. By default it is in your data folder.", local_only=True)
    config: Path | None = option(kinds.PATH, "A TOML file of settings.")
    tz: tzinfo = setting("The time zone of sentences, tables and times without an offset. By default the machine's.")
    debug: bool = option(kinds.SWITCH, "Show a traceback on failure.", "false", front_ends=_HERE)

    @property
    def scope(self) -> Scope:
        """The pools that it is about."""
        from forecast.offers.scope import Scope

        settings = self.settings
        return Scope(
            patterns=normalise_patterns(self._types)[0],
            given=as_patterns(self._types) if self.prices_sagemaker else (),
            limits=settings.limits,
            product=settings.product,
            max_age=settings.max_age,
            max_interruption=settings.max_interruption,
            min_score=settings.min_score,
            providers=tuple(dict.fromkeys(settings.provider)),
        )

    @property
    def notices(self) -> list[Notice]:
        """Warnings about how the types were named."""
        return [] if self.prices_sagemaker else normalise_patterns(self._types)[1]

    @property
    def _types(self) -> tuple[str, ...]:
        return getattr(self, "types", self.settings.types)

    def time(self, name: str) -> int | None:
        """A field of the kind TIME, read on the request's clock."""
        text = getattr(self, name)
        if text is None:
            return None
        with _naming(name):
            return values.parse_time(text, self.tz)

    def period_until(self, now: int, since: str) -> int:
        """The seconds that a --since stands for."""
        with _naming("since"):
            return moments.parse_period(since, now, self.tz)

    def deadline_from(self, now: int, deadline: str | None, duration: int) -> tuple[int | None, list[Notice]]:
        """The time that a --deadline stands for, and a note of how it was read if that could be in doubt."""
        if deadline is None:
            return None, []
        with _naming("deadline"):
            time = moments.parse_deadline(deadline, now, self.tz, duration)
        if moments.is_iso(deadline):
            return time, []
        when = datetime.fromtimestamp(time, self.tz).strftime("%a %Y-%m-%d %H:%M %Z")
        return time, [Notice(Code.DEADLINE_READ, f"The deadline {deadline!r} was read as {when}.")]


@request
class Demo(Request):
    """For commands that can work on the simulated market."""

    demo: bool = setting("Use a simulated market, kept apart from your data.", front_ends=_HERE, local_only=True)


@request
class Public(Request):
    """For commands that can do without an account."""

    public: bool = setting(_PUBLIC_HELP, front_ends=_HERE, local_only=True)


@request
class PublicOrDemo(Public, Demo):
    """For commands that can do either."""

    public: bool = setting(_PUBLIC_HELP, front_ends=_HERE, local_only=True, excludes=["demo"])


@request
class Query(PublicOrDemo):
    """A question, which changes nothing but what is collected and cached. The MCP server has a tool for each."""


@request
class Served(Query):
    """A query that the daemon answers too."""

    # The settings that a daemon takes from its own config file, whatever the caller's has.
    daemons_own: ClassVar[tuple[str, ...]] = ()

    server: str | None = setting("Ask a daemon, instead of the local database and AWS.", front_ends=_HERE)


@request
class Regions(Request):
    """Which clouds and regions."""

    provider: tuple[str, ...] = setting("aws (the default), azure or gcp.")
    region: tuple[str, ...] = setting("Only these regions. Globs work.")
    exclude_region: tuple[str, ...] = setting("Not these regions. Globs work.")
    area: tuple[str, ...] = setting(f"Only regions in this area: {', '.join(AREAS)}. eu is the member states.")


@request
class Product(Request):
    """Which operating system."""

    product: str = setting("The operating system: linux, windows, rhel, suse or ubuntu-pro.")


@request
class MaxAge(Request):
    """How old a price may be."""

    max_age: int | None = setting("Prices checked longer ago than this are not current. By default 48h for AWS.")


@request
class Offline(Request):
    """For commands that would otherwise collect."""

    offline: bool = setting("Use what is stored, and collect nothing.", front_ends=_NOT_HTTP)


@request
class Zones(Request):
    """Which zones."""

    zone: tuple[str, ...] = setting("Only these zones, by name or id. Globs work.")
    local_zones: bool = setting("Also rank Local and Wavelength Zones.")


@request
class Pools(Regions, Zones, Product, MaxAge, Offline):
    """Which pools, and how fresh."""


@request
class Dated(Query):
    """A query that can be asked about the past."""

    as_of: str | None = option(
        replace(kinds.TIME, metavar="TIME|latest", suggestions=["latest"]),
        "Answer from the records up to then, or up to the `latest`, and collect nothing.",
        front_ends=_NOT_HTTP,
        local_only=True,
    )

    @property
    def moment(self) -> AsOf:
        """The time that it asks about."""
        if self.as_of is not None and self.as_of.lower() == "latest":
            return "latest"
        time = self.time("as_of")
        if time is not None and time > times.now() + times.MINUTE:
            raise BadInput(f"--as-of {times.iso(time)} is in the future. Give a past time, or `latest`.")
        return time


@request
class PriceQuery(Pools, Dated):
    """A query about prices, now or as they stood at some time."""


@request
class Hardware(Request):
    """The least that one node must have."""

    gpus: int | None = option(kinds.whole_number(1000), "At least this many GPUs in a node.")
    gpu_memory: float | None = option(kinds.SIZE, "At least this much memory in each GPU, such as 80GB.")
    vcpus: int | None = option(kinds.whole_number(10**5), "At least this many vCPUs in a node.")
    ram: float | None = option(kinds.SIZE, "At least this much RAM in a node, such as 64GB.")
    arch: str | None = option(kinds.ARCHITECTURE, "Only this kind of CPU.")
    vendor: str | None = option(kinds.GPU_VENDOR, "Only GPUs from this maker.")
    efa: bool = option(kinds.SWITCH, "Only types with EFA, or another cloud's network for clusters.", "false")

    @property
    def scope(self) -> Scope:
        """The pools that it is about."""
        needed = Requirement(self.gpus, self.gpu_memory, self.vcpus, self.ram, self.arch, self.vendor, self.efa)
        return replace(super().scope, requirement=None if needed == Requirement() else needed)


@request
class Evidence(Request):
    """What a pool's evidence of capacity must be."""

    max_interruption: float | None = setting("Leave out pools whose interruption band reaches above this, such as 10%.")
    min_score: int | None = setting("Leave out pools with a lower placement score, from 1 to 10.")


@request
class Interruptions(Request):
    """What all-in costs need to know."""

    restart_time: int = setting("Paid time without progress at each start.")
    checkpoint_every: int = setting("How often work is saved. 0m is at the warning, so that none is lost.")
    availability: float | None = setting(
        "Assume capacity this share of the time, like 60%, instead of what is typical. 100% is never interrupted."
    )
    interrupt_every: int | None = setting("With --availability: assume an interruption this often, like 4h.")

    @property
    def risk(self) -> Risk:
        """The same, for a job."""
        from forecast.advice.job import Risk
        from forecast.availability.prior import Assumption

        if self.availability is None and self.interrupt_every is not None:
            raise BadInput("--interrupt-every needs --availability too, such as 60%.", option="interrupt_every")
        assumed = None if self.availability is None else Assumption(self.availability, self.interrupt_every)
        return Risk(self.restart_time, self.checkpoint_every, assumed)


@request
class Month(Request):
    """For commands that tell what the jobs cost."""

    month: str | None = option(kinds.MONTH, "The month whose spend to tell, in UTC. By default this one.")

    def past_month(self, now: int) -> times.Interval | None:
        """The month that was asked for, or None if it is the one that `now` lies in."""
        from forecast.spend.watched import this_month

        start_of_this = this_month(now)[0]
        if self.month is None:
            return None
        if self.month == "last":
            return this_month(start_of_this - 1)
        start = values.parse_time(f"{self.month}-01", UTC)
        if start > now:
            raise BadInput(f"--month {self.month} has not begun as of {times.iso(now)}. Name an earlier month.")
        return None if start == start_of_this else this_month(start)


@request
class RateCard(Request):
    """For commands that also price fixed offers."""

    rate_card: Path | None = setting("A file of fixed prices, from GPU clouds or private quotes.", local_only=True)
    rate_card_date: int | None = setting("For the card's rows with no date.", front_ends=_HERE, local_only=True)
    rate_card_provider: str | None = setting("For a card's rows with no provider.", front_ends=_HERE, local_only=True)
    rate_card_column: tuple[tuple[str, str], ...] = setting(
        "Names a card's column, as in price=Cost or price-per-gpu=Rate.", front_ends=_HERE, local_only=True
    )


@request
class Sources(Request):
    """What to collect besides prices."""

    scores: tuple[str, ...] = setting("Also collect placement scores for this type.")
    own_usage: bool = setting("Also read your account's own spot requests, launches, refusals and interruptions.")
