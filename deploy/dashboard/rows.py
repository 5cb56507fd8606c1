"""What the dashboard shows. To add a row, write a function that yields its panels, and list it in ROWS."""

from collections.abc import Callable, Iterator

from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.models.dashboard import Panel

from deploy.dashboard.panels import (
    COUNT,
    FULL,
    HALF,
    MOMENT,
    SECONDS,
    SHARE,
    TOTAL,
    USD,
    Column,
    Line,
    chart,
    figure,
    sign,
    table_of,
)
from deploy.dashboard.promql import (
    CHARTED_TYPE,
    CHOSEN_DAEMONS,
    CHOSEN_REGIONS,
    CHOSEN_TYPES,
    DAEMON,
    MARKET,
    POOL,
    REGION,
    TYPE,
    among,
    by,
    chosen,
    metric,
    saving,
    spread,
)

Panels = Iterator[Builder[Panel]]

_POOL_NAME = "{{region}} {{availability_zone}} {{availability_zone_id}} ({{instance}})"
_BEST = chosen("best_placement_info")
_PRICES = chosen("price_usd_per_hour")
_CHARTED_PRICES = chosen("price_usd_per_hour", CHARTED_TYPE)
_SPIKES = chosen("spike_probability")
_LIKELY = 0.5  # as in the alert SpotcastSpikeLikely
_STALE_SECONDS = 2 * 3600  # as in SpotcastPricesStale
_BOUNDS = ("low", "median", "high")
_HIDDEN = "A type is left out if its best pool is outside the chosen regions."


def banner() -> Builder[Panel]:
    return sign(
        "Source of the prices",
        "Whether any chosen daemon ran with --demo during the time range.",
        f"max(max_over_time({metric('simulated')}[$__range]))",
        {0: ("Real prices", "green"), 1: ("SIMULATED PRICES: do not act on them", "red")},
        FULL,
    )


def _of_type(name: str, pools: str) -> str:
    return spread(metric(name, CHOSEN_TYPES), TYPE, pools)


def advice() -> Panels:
    price = _of_type("best_placement_usd_per_hour", _BEST)
    yield table_of(
        "Best placement",
        f"Where to start each type now, for the daemon's configured job. {_HIDDEN}",
        POOL,
        [
            Column("$/hour", price, USD),
            Column("Saving", saving(price), SHARE),
            Column("Spike", among(_SPIKES, _BEST), SHARE, _LIKELY),
            Column("Interruptions up to", spread(chosen("interruption_ratio", 'bound="high"'), MARKET, _BEST), SHARE),
            Column("Score", among(chosen("placement_score"), _BEST), COUNT),
        ],
    )
    window = chosen("best_window_info")
    mean_price = _of_type("best_window_usd_per_hour", window)
    yield table_of(
        "Best window",
        f"Where and when to start if the job can wait, and one node's expected mean price. {_HIDDEN}",
        POOL,
        [
            Column("Start", f"1000 * ({_of_type('best_window_start_timestamp_seconds', window)})", MOMENT),
            Column("$/hour", mean_price, USD),
            Column("Saving", saving(mean_price), SHARE),
        ],
    )


def prices() -> Panels:
    yield chart(
        "Price by zone: $charted",
        "Dollars per hour. The history starts when Prometheus first scraped the daemon.",
        USD,
        [Line(_POOL_NAME, by(POOL, _CHARTED_PRICES))],
    )
    yield chart(
        "Saving against on-demand: $charted",
        "Of each region's cheapest zone, where the on-demand price is known.",
        SHARE,
        [Line("{{provider}} {{region}} ({{instance}})", by(MARKET, saving(_CHARTED_PRICES)))],
    )


def forecasts() -> Panels:
    def forecast(bound: str, *matchers: str) -> str:
        return chosen("forecast_usd_per_hour", f'bound="{bound}"', *matchers)

    def of_best(query: str) -> str:
        return by(TYPE, among(query, _BEST))

    yield chart(
        "Best placement's price and 3-day forecast: $charted",
        "At each time, the best pool's price, and the 80% band then forecast for three days later.",
        USD,
        [
            Line("{{provider}} price ({{instance}})", of_best(_CHARTED_PRICES)),
            *(
                Line(
                    "{{provider}} " + bound + " ({{instance}})",
                    of_best(forecast(bound, CHARTED_TYPE, 'horizon="3d"')),
                    dashed=True,
                )
                for bound in _BOUNDS
            ),
        ],
        FULL,
    )
    yield table_of(
        "Forecast bands: $charted",
        "The median and the 80% band, in dollars per hour, for the type's three best pools.",
        (*POOL, "horizon"),
        [Column(bound.title(), forecast(bound, CHARTED_TYPE), USD) for bound in _BOUNDS],
        sort="Horizon",
    )
    yield table_of(
        "Spike risk",
        "Each pool's chance of a rise of 10% or more within 72 hours.",
        POOL,
        [Column("Spike", _SPIKES, SHARE, _LIKELY), Column("$/hour", among(_PRICES, _SPIKES), USD)],
        sort="-Spike",
    )


def capacity() -> Panels:
    yield table_of(
        "Interruptions and quota",
        "AWS's monthly interruption rate, or Google's share of stops that were preemptions: don't compare the two. "
        "The quota is the spot vCPUs that the type falls under.",
        MARKET,
        [
            Column("Interruptions from", chosen("interruption_ratio", 'bound="low"'), SHARE),
            Column("Interruptions up to", chosen("interruption_ratio", 'bound="high"'), SHARE),
            Column("Quota, vCPUs", chosen("quota_vcpus"), COUNT),
        ],
        width=HALF,
    )
    yield table_of(
        "Placement scores",
        "From 1 to 10, for the types in the setting `scores`. A pool that isn't listed is unknown, not low.",
        POOL,
        [Column("Score", chosen("placement_score"), COUNT)],
        sort="-Score",
        width=HALF,
    ).no_value("Unknown: see the setting `scores`")


def spend() -> Panels:
    note = "An estimate from list prices, for the jobs in the config file. It is not a bill."
    spent, projected, budget = (
        by(DAEMON, metric(f"month_{name}_usd")) for name in ("estimated_spend", "projected_spend", "budget")
    )
    for title, amount in (("Budget used, estimated", spent), ("Budget used by the month's end, projected", projected)):
        yield figure(title, note, f"{amount} / {budget}", SHARE, 0.9, HALF).no_value("Needs jobs and a monthly_budget")
    lines = {"Spent": spent, "Projected": projected, "Budget": budget}
    yield chart(
        "This month's spend, estimated",
        note,
        TOTAL,
        [Line(name + " ({{instance}})", query, dashed=name != "Spent") for name, query in lines.items()],
        FULL,
    )
    job = (*DAEMON, "job_name")

    def of_job(name: str) -> str:
        places = f"group by ({', '.join([*POOL, 'job_name'])}) ({metric('job_info')})"
        return f"{places} * on ({', '.join(job)}) group_left () {by(job, metric(name))}"

    yield table_of(
        "Watched jobs, estimated",
        f"{note} `forecast jobs` says where to move.",
        (*POOL, "job_name"),
        [
            Column("$/hour, all nodes", of_job("job_estimated_usd_per_hour"), TOTAL),
            Column("Spike", of_job("job_spike_probability"), SHARE, _LIKELY),
            Column("A move saves", of_job("job_estimated_move_saving_usd"), TOTAL),
        ],
        sort="Job",
    ).no_value("No [[job]] in the config file is running")


def health() -> Panels:
    # A daemon that is down has no metrics, so it is known by its job's name or by its past.
    up = f"up{{{CHOSEN_DAEMONS}}}"
    seen = f"last_over_time({metric('simulated')}[1d])"
    yield sign(
        "Daemon",
        "Whether Prometheus can scrape it.",
        by(DAEMON, f'up{{{CHOSEN_DAEMONS}, job="spotcast"}} or ({up} and on (job, instance) {seen})'),
        {0: ("Down", "red"), 1: ("Up", "green")},
    )
    age = by(DAEMON, f"time() - {metric('outlook_timestamp_seconds')}")
    yield figure("Age of the forecasts", "Since the models were fitted.", age, SECONDS, _STALE_SECONDS)
    left_out = by(DAEMON, metric("pools_left_out"))
    yield figure("Pools left out", "Past max_series, so not shown here. The advice counts them.", left_out, COUNT, 1)
    succeeded = metric("collect_last_success_timestamp_seconds", CHOSEN_REGIONS)
    errors = metric("collect_errors_total", CHOSEN_REGIONS)
    yield table_of(
        "Collection by region",
        "A failure with no region came before any region was known. `forecast status` gives the causes.",
        REGION,
        [
            Column("Since last success", f"time() - {succeeded}", SECONDS, _STALE_SECONDS),
            Column("Failures in the last hour", f"increase({errors}[1h])", COUNT, 1),
        ],
        sort="-Since last success",
    )


ROWS: dict[str, Callable[[], Panels]] = {
    "Where and when": advice,
    "Prices": prices,
    "Forecasts": forecasts,
    "Capacity evidence": capacity,
    "Jobs and budget": spend,
    "Collector health": health,
}
