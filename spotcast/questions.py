"""From a command's options to the work that answers it. The command line and the HTTP API both come through here."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from forecast.selection import Scope
from forecast.windows import Job
from spotcast import queries, tables
from spotcast.answer import Answer, Layout
from spotcast.asking import Query
from spotcast.service import Service
from spotcast.settings import Settings
from storage import times
from storage.instance_types import normalise_patterns
from storage.problems import BadInput

Flags = Mapping[str, Any]


class Question(NamedTuple):
    ask: Callable[[Service], Answer]
    layout: Layout


def scope_of(settings: Settings, patterns: tuple[str, ...]) -> Scope:
    demands = settings["max_interruption"], settings["min_score"]
    return Scope(patterns, settings.limits, settings["product"], settings["max_age"], *demands)


def _query(settings: Settings, flags: Flags) -> Query:
    patterns, notices = normalise_patterns(settings["types"])
    scope = scope_of(settings, patterns)
    text = flags.get("as_of")
    if text is None or text.lower() == "latest":
        return Query(scope, None if text is None else "latest", settings["offline"], notices)
    as_of = settings.time("--as-of", text)
    if as_of > times.now() + times.MINUTE:
        raise BadInput(f"--as-of {times.iso(as_of)} is in the future. Give a past time, or `latest`.")
    return Query(scope, as_of, True, notices)


def _best_window(settings: Settings, flags: Flags) -> Question:
    if flags["deadline"] is not None and flags["within"] is not None:
        raise BadInput("Give --within (the latest start) or --deadline (the latest end), not both.")
    if flags["slack"] is not None and flags["deadline"] is None:
        raise BadInput("--slack is time kept free before a deadline. Add --deadline, or leave it out.")
    job = Job(
        settings["duration"],
        settings["nodes"],
        settings["within"],
        None if flags["deadline"] is None else settings.time("--deadline", flags["deadline"]),
        flags["slack"],
        flags["max_price"],
        flags["budget"],
    )
    ask = partial(queries.best_window, query=_query(settings, flags), job=job, top=flags["top"])
    return Question(ask, partial(tables.best_window, job=job))


def _prices(settings: Settings, flags: Flags) -> Question:
    choices = {"since": flags["since"], "by_region": flags["by"] == "region"}
    return Question(
        partial(queries.prices, query=_query(settings, flags), **choices), partial(tables.prices, **choices)
    )


def _history(settings: Settings, flags: Flags) -> Question:
    return Question(partial(queries.history, query=_query(settings, flags), since=flags["since"]), tables.history)


def _predict(settings: Settings, flags: Flags) -> Question:
    return Question(partial(queries.predict, query=_query(settings, flags), horizon=flags["horizon"]), tables.predict)


def _spikes(settings: Settings, flags: Flags) -> Question:
    least = flags["min_probability"]
    return Question(
        partial(queries.spikes, query=_query(settings, flags), least=least), partial(tables.spikes, least=least)
    )


def _hours(settings: Settings, flags: Flags) -> Question:
    return Question(partial(queries.hours, query=_query(settings, flags)), tables.hours)


def _backtest(settings: Settings, flags: Flags) -> Question:
    job = Job(settings["duration"], within=settings["within"])
    ask = partial(
        queries.backtest, query=_query(settings, flags), job=job, since=flags["since"], origins=flags["origins"]
    )
    return Question(ask, partial(tables.backtest, job=job))


def _types(settings: Settings, flags: Flags) -> Question:
    from spotcast import type_listing

    return Question(partial(type_listing.types, query=_query(settings, flags)), type_listing.layout)


def _status(settings: Settings, flags: Flags) -> Question:
    from spotcast import intake, intake_tables

    ask = partial(intake.status, max_age=settings["max_age"])
    return Question(ask, partial(intake_tables.status, database=settings.files.database))


QUESTIONS: dict[str, Callable[[Settings, Flags], Question]] = {
    "best-window": _best_window,
    "prices": _prices,
    "history": _history,
    "predict": _predict,
    "spikes": _spikes,
    "hours": _hours,
    "backtest": _backtest,
    "types": _types,
    "status": _status,
}
