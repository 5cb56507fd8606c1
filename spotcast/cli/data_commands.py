"""The commands that get prices in, and keep them coming."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from spotcast.cli import options
from spotcast.cli.terminal import complain, service_for, show
from spotcast.settings import Settings
from storage.instance_types import normalise_patterns
from storage.problems import BadInput


@click.command()
@options.any_types
@options.since("90d", "How far back to fill in. AWS keeps 90 days.")
@options.regions
@options.common
def collect(since: int, **flags: Any) -> int:
    """Fetch the spot prices that are not stored yet from AWS.

    By default, every accelerator type in every enabled region.

    \b
      forecast collect
      forecast collect p4d p5 --region 'us-*'
    """
    settings = Settings(flags)
    from collector.report import Request
    from spotcast import intake, intake_tables

    patterns, notices = normalise_patterns(settings["types"])
    request = Request(patterns, settings.limits, settings["product"], since)
    return show(intake.collect(service_for(settings), request, notices), settings, intake_tables.collected)


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(readable=False, path_type=Path))
@click.option("--account", metavar="LABEL", help="Whose zone names these are. Keeps different accounts' files apart.")
@options.common
def import_(files: tuple[Path, ...], account: str | None, **flags: Any) -> int:
    """Load price history from Parquet or CSV files with the AWS API's column names.

    \b
      forecast import history.parquet
    """
    settings = Settings(flags)
    if settings["demo"]:
        raise BadInput("Demo mode is on, and real prices don't go into the simulated market. Turn `demo` off.")
    from spotcast import intake, intake_tables

    return show(intake.import_files(service_for(settings), files, account), settings, intake_tables.imported)


@click.command()
@options.max_age
@options.demo
@options.common
def status(**flags: Any) -> int:
    """What is stored, how fresh it is, and what failed."""
    settings = Settings(flags)
    from spotcast import intake, intake_tables

    answer = intake.status(service_for(settings), settings["max_age"])
    return show(answer, settings, partial(intake_tables.status, database=settings.files.database))


@click.command()
@options.any_types
@options.setting("listen", "HOST:PORT", "Where to serve /metrics, /healthz and /readyz.")
@options.setting("interval", "DURATION", "How often to collect.")
@options.regions
@options.zones
@options.switch("offline", "Serve what is stored, and collect nothing.")
@options.max_age
@options.demo
@options.common
def serve(**flags: Any) -> int:
    """Collect on a schedule, refit, and publish Prometheus metrics.

    \b
      forecast serve p4d p5 --listen 0.0.0.0:9754
    """
    settings = Settings(flags)
    from spotcast import daemon

    patterns, notices = normalise_patterns(settings["types"])
    for notice in notices:
        complain("Warning", notice.message)
    return daemon.run(settings, patterns, flags["debug"])


COMMANDS = [collect, import_, serve, status]
