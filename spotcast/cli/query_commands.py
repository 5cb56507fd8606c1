"""The commands that answer questions."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from spotcast.cli import options
from spotcast.cli.terminal import Layout, service_for, show
from spotcast.settings import LONGEST_JOB, Settings
from storage import times
from storage.instance_types import normalise_patterns
from storage.problems import BadInput

if TYPE_CHECKING:
    from spotcast.answer import Answer
    from spotcast.asking import Query


def _query(settings: Settings, flags: dict[str, Any]) -> "Query":
    from forecast.selection import Scope
    from spotcast.asking import Query

    patterns, notices = normalise_patterns(settings["types"])
    scope = Scope(patterns, settings.limits, settings["product"], settings["max_age"])
    text = flags["as_of"]
    if text is None or text.lower() == "latest":
        return Query(scope, None if text is None else "latest", settings["offline"], notices)
    as_of = settings.time("--as-of", text)
    if as_of > times.now() + times.MINUTE:
        raise BadInput(f"--as-of {times.iso(as_of)} is in the future. Give a past time, or `latest`.")
    return Query(scope, as_of, True, notices)


def _show_and_plot(answer: "Answer", settings: Settings, layout: Layout, picture: Path | None) -> int:
    status = show(answer, settings, layout)
    if picture and not answer.error:
        from spotcast import pictures

        pictures.save(answer, settings.zone, picture)
    return status


@click.command("best-window")
@options.some_types
@options.setting("duration", "DURATION", "How long the job runs.")
@options.setting("nodes", "N", "How many instances it needs.")
@options.setting("within", "DURATION", "The latest start. 0h means now.")
@click.option("--deadline", metavar="TIME", help="The latest end, instead of --within.")
@click.option("--slack", type=options.duration(), help="Kept free before --deadline.  [default: a quarter of the job]")
@click.option("--max-price", type=options.DOLLARS, help="The most that one node may cost an hour.")
@click.option("--budget", type=options.DOLLARS, help="The most that the high end of the total may reach.")
@click.option("--top", type=click.IntRange(1, 10**6), metavar="N", default=5, help="Pools per type.  [default: 5]")
@options.query
def best_window(**flags: Any) -> int:
    """Where and when to run a job, what it will cost, and how sure that is.

    TYPE is a type (p4d.24xlarge), a family (p4d), an accelerator (h100) or a glob ('p5*').

    \b
      forecast best-window p4d
      forecast best-window h100 --duration 3d --nodes 4 --area eu
    """
    settings = Settings(flags)
    if flags["deadline"] is not None and flags["within"] is not None:
        raise BadInput("Give --within (the latest start) or --deadline (the latest end), not both.")
    if flags["slack"] is not None and flags["deadline"] is None:
        raise BadInput("--slack is time kept free before a deadline. Add --deadline, or leave it out.")
    from forecast.windows import Job
    from spotcast import queries, tables

    job = Job(
        settings["duration"],
        settings["nodes"],
        settings["within"],
        None if flags["deadline"] is None else settings.time("--deadline", flags["deadline"]),
        flags["slack"],
        flags["max_price"],
        flags["budget"],
    )
    answer = queries.best_window(service_for(settings), _query(settings, flags), job, flags["top"])
    return show(answer, settings, partial(tables.best_window, job=job))


@click.command()
@options.any_types
@options.since("30d", "How far back the mean, minimum and maximum reach.")
@click.option("--by", type=click.Choice(["zone", "region"], case_sensitive=False), default="zone", show_default=True)
@options.query
def prices(since: int, by: str, **flags: Any) -> int:
    """Current prices, their recent range, and the saving against on-demand.

    \b
      forecast prices p4d p5 --by region
    """
    settings = Settings(flags)
    from spotcast import queries, tables

    answer = queries.prices(service_for(settings), _query(settings, flags), since, by == "region")
    return show(answer, settings, partial(tables.prices, since=since, by_region=by == "region"))


@click.command()
@options.some_types
@options.since("30d", "How far back to go.")
@options.plot
@options.query
def history(since: int, **flags: Any) -> int:
    """The stored price records.

    \b
      forecast history p4d --region us-east-2 --since 1w
    """
    settings = Settings(flags)
    from spotcast import queries, tables

    answer = queries.history(service_for(settings), _query(settings, flags), since)
    return _show_and_plot(answer, settings, tables.history, flags["plot"])


@click.command()
@options.some_types
@click.option(
    "--horizon",
    type=options.duration(least=times.HOUR, most=LONGEST_JOB),
    default="7d",
    show_default=True,
    help="How far ahead to go.",
)
@options.plot
@options.query
def predict(horizon: int, **flags: Any) -> int:
    """Each pool's forecast by the hour, with an 80% band.

    \b
      forecast predict p5 --horizon 3d --format csv
    """
    settings = Settings(flags)
    from spotcast import queries, tables

    answer = queries.predict(service_for(settings), _query(settings, flags), horizon)
    return _show_and_plot(answer, settings, tables.predict, flags["plot"])


@click.command()
@options.any_types
@click.option(
    "--min-probability", type=options.PROBABILITY, default="0.2", show_default=True, help="The least to list."
)
@options.query
def spikes(min_probability: float, **flags: Any) -> int:
    """Pools at risk of a rise of 10% or more within 72 hours.

    \b
      forecast spikes p4d p5 --min-probability 5%
    """
    settings = Settings(flags)
    from spotcast import queries, tables

    answer = queries.spikes(service_for(settings), _query(settings, flags), min_probability)
    return show(answer, settings, partial(tables.spikes, least=min_probability))


@click.command()
@options.some_types
@options.plot
@options.query
def hours(**flags: Any) -> int:
    """Whether some hours or weekdays are really cheaper, and by how much.

    \b
      forecast hours p4d --plot hours.png
    """
    settings = Settings(flags)
    from spotcast import queries, tables

    answer = queries.hours(service_for(settings), _query(settings, flags))
    return _show_and_plot(answer, settings, tables.hours, flags["plot"])


@click.command()
@options.any_types
@options.setting("duration", "DURATION", "How long the job to be placed runs.")
@options.setting("within", "DURATION", "Its latest start.")
@options.since("365d", "How far back the test reaches.")
@click.option(
    "--origins", type=click.IntRange(1, 1000), metavar="N", default=8, help="Times to forecast from.  [default: 8]"
)
@options.query
def backtest(since: int, origins: int, **flags: Any) -> int:
    """How well the forecasts and the advice would have done on your stored prices.

    It refits at each origin, which takes a few seconds.

    \b
      forecast backtest p4d --origins 20 --duration 1d
    """
    settings = Settings(flags)
    from forecast.windows import Job
    from spotcast import queries, tables

    job = Job(settings["duration"], within=settings["within"])
    answer = queries.backtest(service_for(settings), _query(settings, flags), job, since, origins)
    return show(answer, settings, partial(tables.backtest, job=job))


COMMANDS = [best_window, prices, history, predict, spikes, hours, backtest]
