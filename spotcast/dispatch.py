"""Has a command answered, on this machine or by a daemon. The command line and the MCP server both start here."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from spotcast.commands import Command
from spotcast.config.salvage import salvage_settings
from spotcast.config.settings import Settings, load_settings
from spotcast.render.printout import Printout
from spotcast.request.parsing import Arguments, parse_request, settings_among
from storage.domain.errors import BadInput, NoCredentials

if TYPE_CHECKING:
    from spotcast.service.service import ProgressBar


def dispatch(
    command: Command,
    arguments: Arguments,
    bar: ProgressBar,
    terminal_width: int | None = None,
) -> tuple[Printout, Callable[[], None] | None]:
    """Returns what to print, and what to call to draw any picture that was asked for."""
    flags = settings_among(arguments, command.options) | {"config": arguments.get("config")}
    if "launch" in arguments:  # a format in the settings must not turn a launcher's document into JSON
        flags.setdefault("format", "table")
    if any(option.stands_alone and option.name in arguments for option in command.options):
        settings = Settings()
    elif command.request_type.reports_wrong_settings:
        settings, _ = salvage_settings(flags)
    else:
        settings = load_settings(flags)
    region = _cluster_region(arguments, settings)
    if region is None:
        return _ask(command, arguments, settings, bar, terminal_width)
    settings = load_settings(flags | {"region": [region]})
    printout, draw = _ask(command, arguments, settings, bar, terminal_width)
    note = "Note", f"The cluster is taken to be in {region}, as your AWS settings say. For another, give --region."
    return replace(printout, complaints=[*printout.complaints, note]), draw


def _cluster_region(arguments: Arguments, settings: Settings) -> str | None:
    """For Karpenter, whose cluster is in one region: the caller's own, unless the question points elsewhere.

    It is looked up here because a daemon knows only its own.
    """
    if str(arguments.get("launch")).lower() != "karpenter" or "running_in" in arguments or "on_demand_in" in arguments:
        return None
    limits = settings.limits
    if limits.only_region:
        return None
    from collector.aws.auth.region import own_region  # and so botocore

    try:
        region = own_region()
    except NoCredentials as error:
        raise BadInput(f"Your region is unknown, so give the cluster's with --region. {error}") from error
    return region if region and limits.allows_region(region) and limits.may_have_zone(region) else None


def _ask(
    command: Command, arguments: Arguments, settings: Settings, bar: ProgressBar, terminal_width: int | None
) -> tuple[Printout, Callable[[], None] | None]:
    # An option such as --db beats the `server` setting. Beside --server it is refused.
    is_local = "server" not in arguments and any(each.local_only and each.name in arguments for each in command.options)
    if settings.server and command.is_served and not is_local:
        from spotcast.client import ask_daemon  # and so the HTTP library, which a local answer doesn't wait for

        return ask_daemon(command, arguments, settings, terminal_width), None

    request = parse_request(command.request_type, arguments, settings)
    # Only now, so that neither a wrong call nor a daemon's answer waits for Polars.
    from spotcast.render.formats import to_printout
    from spotcast.service.service import Service

    service = Service.of(settings, command.is_query, bar)
    answer = command.run(request, service)
    return to_printout(answer, settings.format, terminal_width), answer.draw
