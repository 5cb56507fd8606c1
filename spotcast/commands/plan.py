"""`forecast plan`: the cost of a whole job, item by item, under each way to buy."""

from pathlib import Path

from spotcast.config import kinds
from spotcast.config.kinds import Kind
from spotcast.request import shared
from spotcast.request.options import FrontEnd, option, setting

_PLAN_HELP = (
    'The plan, in TOML. The least is a [[phase]] with a type and its hours, such as type = "p4d" and hours = 96. '
    "A phase can also have name, nodes, utilisation, or tokens and throughput instead of hours. There can be "
    '[[storage]] (size, kind = "ssd" or "object"), [[transfer]] (size, kind = "internet" or "region"), [[commitment]] '
    "(name, years, and discount or usd_per_hour), [[cost]] (name, and usd or usd_per_month) and "
    "[rates] (interruption_overhead)."
)


@shared.request
class Request(shared.RateCard, shared.Interruptions, shared.Evidence, shared.PriceQuery, shared.Served):
    """The cost of a job that is described in TOML: on spot, on demand and under commitments."""

    examples = ("plan --example job.toml", "plan job.toml")
    columns_help = (
        "A commitment's Total is for this job's hours alone, and Commits is what it binds you to. Beats is the months "
        "of full use after which it has cost less than on-demand, or spot. From is where a rate came from. The plan "
        "can override every rate and assumption: see --example."
    )
    daemons_own = ("rate_card",)
    prices_sagemaker = True

    file: Path | None = option(kinds.PATH, "The plan.", positional="[FILE]", is_body=True)
    plan: str | None = option(Kind("TOML", str), _PLAN_HELP, front_ends=FrontEnd.HTTP | FrontEnd.MCP, is_body=True)
    capacity_blocks: bool = setting("Also ask AWS for Capacity Blocks that fit the plan.")
    example: bool = option(
        kinds.SWITCH,
        "Write a commented plan to a new FILE, or to stdout.",
        "false",
        front_ends=FrontEnd.COMMAND_LINE,
        local_only=True,
        stands_alone=True,
    )
