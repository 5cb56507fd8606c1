"""The panels for what is already running: the watched jobs, and the daemon itself."""

from grafana_foundation_sdk.builders import table

from deploy.dashboard.advice import LIKELY, Panels
from deploy.dashboard.panels import (
    THIRD,
    WITH_POINTS,
    Column,
    Line,
    Text,
    chart,
    figure,
    label_of,
    table_of,
)
from deploy.dashboard.promql import (
    CHOSEN_DAEMONS,
    CHOSEN_REGIONS,
    DAEMON,
    POOL,
    REGION,
    at_each_step,
    by,
    metric,
    on,
    ones,
    placed,
    spread,
    with_label,
)
from deploy.dashboard.units import AGE, AXIS_DOLLARS, BYTES, CHANCE, COUNT, DOLLARS, DURATION, SHARE, words

_STALE_SECONDS = 2 * 3600  # as in the alert SpotcastPricesStale
_ESTIMATE = "An estimate from list prices, for the watched jobs. It is not a bill."
_STATE = words({0: "ok", 1: "failing"})


def jobs() -> Panels:
    job, labels = (*DAEMON, "job_name"), (*POOL, "job_name")
    running = metric("job_info")

    def of_job(name: str) -> str:
        return spread(metric(name), job, running, labels)

    targets = by((*job, "move_to"), placed(metric("job_move_info"), "move_to"))
    moves = f"{ones(labels, running)} * {on(job)} group_left (move_to) {targets}"
    gain = of_job("job_estimated_move_saving_usd")
    panel = table_of(
        "Watched jobs",
        f"{_ESTIMATE} The job that gains most by moving is first. `forecast jobs` gives the reasons.",
        labels,
        running,
        [
            Text("Job", "job_name"),
            Text("Type", "instance_type"),
            Text("Runs in", "place", placed(running)),
            Text("Move to", "move_to", f"{moves} or {on(job)} {with_label(f'{gain} == 0', 'move_to', 'stay')}"),
            Column("The move saves", gain, DOLLARS),
            Column("All nodes, an hour", of_job("job_estimated_usd_per_hour"), DOLLARS),
            Column("Spike", of_job("job_spike_probability"), CHANCE, LIKELY),
        ],
        order=f"-({gain}) or 0 * {ones(labels, running)}",
    )
    yield panel.height(6).no_value("No watched job is running")


def spend() -> Panels:
    spent, projected, budget = (
        by(DAEMON, metric(f"month_{name}_usd")) for name in ("estimated_spend", "projected_spend", "budget")
    )
    for title, amount in (("Spent this month", spent), ("By the month's end", projected)):
        yield figure(f"{title}, estimated", _ESTIMATE, amount, DOLLARS, width=5).no_value("no jobs")
        yield figure(f"{title}, of the budget", _ESTIMATE, f"{amount} / {budget}", SHARE, 0.9, 5).no_value("no budget")
    about = "Whether any spend is left out. `forecast jobs` says why."
    incomplete = by(DAEMON, metric("month_spend_incomplete"))
    yield figure("These are", about, incomplete, words({0: "complete", 1: "lower bounds"}), 1, 4).no_value("no jobs")

    def total(name: str) -> str:
        return f"sum({by(DAEMON, at_each_step(metric(f'month_{name}_usd')))})"

    lines = [
        Line("spent", total("estimated_spend"), WITH_POINTS),
        Line("projected", total("projected_spend"), WITH_POINTS),
        Line("budget", total("budget"), WITH_POINTS),
    ]
    panel = chart("The month's spend, as estimated at each scrape", _ESTIMATE, AXIS_DOLLARS, lines)
    yield panel.height(6).min(0).no_value("no jobs")


def daemon() -> Panels:
    def of_daemon(name: str) -> str:
        return by(DAEMON, metric(name))

    # A daemon that is down has no metrics, so it is known by its job's name or by its past.
    seen = f"last_over_time({metric('build_info')}[1d])"
    up = by(DAEMON, f'up{{{CHOSEN_DAEMONS}, job="spotcast"}} or (up{{{CHOSEN_DAEMONS}}} and {on(DAEMON)} {seen})')
    yield figure("Daemon", "Whether Prometheus can scrape it.", f"1 - {up}", words({0: "up", 1: "DOWN"}), 1)
    yield label_of("Version", "Of spotcast.", metric("build_info"), "version")
    age = f"time() - {of_daemon('outlook_timestamp_seconds')}"
    yield figure("Age of the forecasts", "Since the last refit.", age, AGE, _STALE_SECONDS, 4)
    age = f"time() - {of_daemon('backup_last_success_timestamp_seconds')}"
    about = "The setting `backup_dir` turns them on."
    yield figure("Age of the last backup", about, age, AGE, width=4).no_value("none")
    yield figure("Memory", "The daemon's, without its refits.", of_daemon("memory_bytes"), BYTES)
    yield figure("Database", "Its size on disk.", of_daemon("database_bytes"), BYTES)
    about = "Past max_series, so not in the table by zone. The advice counts them."
    yield figure("Pools left out", about, of_daemon("pools_left_out"), COUNT, 1, 4)


def failures() -> Panels:
    for panel in (_steps(), _sources(), _regions()):
        yield panel.span(THIRD).height(8).no_value("None has been tried")


def _steps() -> table.Panel:
    failing, took = metric("step_failing"), metric("step_duration_seconds")
    return table_of(
        "Steps",
        "The daemon's log gives the cause of a failure. A dash is a step that has not run.",
        (*DAEMON, "step"),
        failing,
        [
            Text("Step", "step"),
            Column("Last run", f"{failing} > 0 or {failing} and {took}", _STATE, 1),
            Column("Took", took, DURATION),
            Column("Failures, 24h", f"increase({metric('step_failures_total')}[1d])", COUNT, 0.5, 115),
        ],
        order=f"-{failing}",
    )


def _sources() -> table.Panel:
    failing = metric("source_failing")
    return table_of(
        "Sources",
        "Whether the last try failed in any region. `forecast status` gives the causes.",
        (*DAEMON, "provider", "source"),
        failing,
        [Text("Cloud", "provider"), Text("Source", "source", width=170), Column("Last try", failing, _STATE, 1)],
        order=f"-{failing}",
    )


def _regions() -> table.Panel:
    succeeded = metric("collect_last_success_timestamp_seconds", CHOSEN_REGIONS)
    errors = metric("collect_errors_total", CHOSEN_REGIONS)
    recent_errors = by(REGION, f"increase({errors}[1h])")
    return table_of(
        "Regions",
        "Collection of spot prices: the failing first, and then the stalest. A failure with no region came before any "
        "region was known.",
        REGION,
        errors,
        [
            Text("Region", "region"),
            Column("Last success", f"time() - {succeeded}", AGE, _STALE_SECONDS, 110),
            Column("Failures, 1h", recent_errors, COUNT, 0.5, 105),
        ],
        order=f"-({recent_errors} > 0) or {by(REGION, succeeded)} or time() + {by(REGION, errors)}",
    )
