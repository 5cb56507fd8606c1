"""The options that describe a job, and how to launch it."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from spotcast.config import kinds, values
from spotcast.request import shared
from spotcast.request.options import FrontEnd, option, setting
from storage.domain.clouds.aws import region_of_zone
from storage.domain.errors import BadInput
from storage.domain.limits import Limit

if TYPE_CHECKING:
    from forecast.offers.scope import Scope

NOT_MCP = FrontEnd.COMMAND_LINE | FrontEnd.HTTP


def _parse_speeds(text: str) -> tuple[tuple[str, float], ...]:
    """One TYPE=N, or several with commas between. A number can have commas too."""
    pairs = re.findall(r"\s*([^=,\s]+)\s*=([^=]+?)(?:,(?=[^=,]+=)|$)", text)
    if not pairs or len(pairs) != text.count("="):
        raise ValueError(f"{text!r} names no type and speed. Write a node's tokens per second like p4d=2500.")
    return tuple((name.lower(), values.parse_count(speed)) for name, speed in pairs)


def throughput_option() -> Any:
    """Pairs of a type and a speed."""
    speeds = kinds.Kind("TYPE=N", _parse_speeds, {"type": "array", "items": {"type": "string"}}, is_list=True)
    return option(speeds, "One node's measured tokens per second, as in p4d=2500.", "")


def speeds_of(throughput: tuple[tuple[str, float], ...]) -> dict[str, float]:
    """That option's speeds, by pattern."""
    if len(dict(throughput)) < len(throughput):
        raise BadInput("--throughput names a type twice. Keep one.")
    return dict(throughput)


@shared.request
class JobQuery(
    shared.Hardware, shared.RateCard, shared.Interruptions, shared.Evidence, shared.PriceQuery, shared.Served
):
    """A query about what to buy for a job."""

    daemons_own = ("rate_card",)
    prices_sagemaker = True

    types: tuple[str, ...] = shared.types_argument(required=True, or_hardware=True)
    duration: int = setting("How long the job runs.")
    nodes: int = setting("How many instances it needs.", excludes=["memory", "accelerators"])
    memory: float | None = option(
        kinds.SIZE, "Instead of --nodes: the accelerator memory that it needs, such as 560GB."
    )
    deadline: str | None = option(
        kinds.DEADLINE, "The latest end, such as friday, 'tomorrow 9:00' or 5d.", excludes=["within"]
    )
    budget: float | None = option(kinds.DOLLARS, "The most that the high end of the all-in range may reach.")
    data: float | None = option(
        kinds.SIZE, "Data that must follow the job to another region, such as 5TB.", needs=["data_region", "running_in"]
    )
    data_region: str | None = option(kinds.REGION, "Where that data is now.", needs=["data"])
    transfer_rate: float | None = setting(
        "The price of moving data, per GB. By default 0.02, and 0.09 between clouds.", needs=["data"]
    )


@shared.request
class Launching(shared.Request):
    """For commands that can print a launcher's document."""

    launch: str | None = option(
        kinds.one_of("skypilot", "fleet", "karpenter"),
        "Print that launcher's document instead of the table.",
        front_ends=NOT_MCP,
    )
    launch_template: str | None = option(
        kinds.LAUNCH_TEMPLATE, "For fleet: your EC2 launch template.", needs=["launch"], front_ends=NOT_MCP
    )

    @property
    def scope(self) -> Scope:
        """The pools that it is about. Under Karpenter, a running job can't leave the region of its cluster."""
        scope = super().scope
        region = getattr(self, "on_demand_in", None) or region_of_zone(getattr(self, "running_in", None) or "")
        if self.launch != "karpenter" or not region or scope.limits.only_region:
            return scope
        layers = (*scope.limits.layers, Limit((region,), origin="the cluster"))
        return replace(scope, limits=replace(scope.limits, layers=layers))

    def check_launcher(self) -> None:
        """Raises BadInput unless the two options go together."""
        if self.launch == "fleet" and self.launch_template is None:
            raise BadInput("A fleet needs --launch-template, which has your image and keys.", option="launch_template")
        if self.launch != "fleet" and self.launch_template is not None:
            raise BadInput("--launch-template is only for a fleet. Leave it out.", option="launch_template")
