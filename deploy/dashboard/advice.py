"""The panels that say where and when to run: first for the chosen type, and then for all."""

from collections.abc import Iterator
from dataclasses import replace

from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.models.dashboard import Panel

from deploy.dashboard.panels import WITH_POINTS, Column, Line, Text, chart, coloured, figure, label_of, strip, table_of
from deploy.dashboard.promql import (
    CHOSEN_REGIONS,
    CHOSEN_TYPE,
    DAEMON,
    MARKET,
    POOL,
    STORED_POOL,
    TYPE,
    among,
    at_each_step,
    at_the_end,
    by,
    interruption_band,
    metric,
    newest,
    on,
    ones,
    placed,
    saving,
    spread,
    start_or_now,
    stored,
)
from deploy.dashboard.units import AXIS_DOLLARS, BAND, CHANCE, COUNT, DOLLARS, RATE, SHARE, START, words

Panels = Iterator[Builder[Panel]]

LIKELY = 0.5  # as in the alert SpotcastSpikeLikely
_BEST_COLOUR = "green"
_CHOOSE_TYPE = "/d/spotcast?var-type=${__value.text:percentencode}&${daemon:queryparam}&${datasource:queryparam}"
_JOB = "the job in the daemon's settings (`duration`, `nodes` and `within`)"
_ALL_IN = "All in adds restarts and lost work, by evidence of availability or else as is typical."
_SAVING = "Saving is all in, against on-demand in the same region."
_NOT_CHEAPEST = "It need not have the lowest price now: forecasts, interruptions and your limits count too."
_SPIKE = "Spike is the chance of a rise of 10% or more within 72 hours."
_BAND = "Band is AWS's monthly interruption rate, or Google's share of stops that were preemptions."
_EVIDENCE = f"{_SPIKE} {_BAND} Score is AWS's, out of 10. Quota is your spot vCPUs. A dash is unknown, not low."
_TYPE_WIDTH, _WHERE_WIDTH, _MONEY_WIDTH = 200, 130, 90  # pixels; Azure's types have long names
_CHARTED_ZONES = 8


def _of_window(name: str, windows: str, *matchers: str) -> str:
    return spread(metric(f"best_window_{name}", *matchers), TYPE, windows)


def _all_in(bound: str, windows: str) -> str:
    return _of_window("all_in_usd", windows, f'bound="{bound}"')


def _job_saving(windows: str) -> str:
    """Only spot has an all-in cost. Any other purchase costs its price."""
    price, cost = _of_window("usd_per_hour", windows), _of_window("cost_usd", windows)
    return saving(f"({price}) * ({_all_in('expected', windows)}) / ({cost}) or ({price})")


def _spike(pools: str) -> str:
    return among(metric("spike_probability"), pools)


def _place_columns(pools: str) -> list[Text]:
    return [Text("Where", "place", placed(pools), _WHERE_WIDTH), Text("Zone id", "availability_zone_id", width=100)]


def _evidence_columns(pools: str) -> list[Column]:
    return [
        Column("Spike", _spike(pools), CHANCE, LIKELY),
        Column("Band", interruption_band(pools), BAND, width=80),
        Column("Score", among(metric("placement_score"), pools), COUNT),
        Column("Quota", spread(metric("quota_vcpus"), MARKET, pools), COUNT),
    ]


def _best_of_chosen_type() -> str:
    """Of several daemons' answers, the one with the lowest price."""
    return f"bottomk(1, {_of_window('usd_per_hour', metric('best_window_info', CHOSEN_TYPE))})"


def _bought(windows: str) -> str:
    """Adds the label `buy`, which says in words how each is bought."""
    query = metric("best_window_purchase_info")
    query = f'label_join({query}, "how", " ", "purchase", "seller")'
    for shape, text in {"spot .*": "on spot", "on_demand .*": "on demand", "fixed (.*)": "from $1"}.items():
        query = f'label_replace({query}, "buy", "{text}", "how", "{shape}")'
    return f"{ones(POOL, windows)} * {on(TYPE)} group_left (buy) {by((*TYPE, 'buy'), query)}"


def caption() -> Panels:
    """Says what job the costs are of and how to buy it, and warns of simulated prices and of no remote read."""
    job = metric("best_window_job_info")
    job = f'label_replace({job}, "run", "$type for $1", "duration", "(.+)")'
    job = f'label_join({job}, "size", " x ", "nodes", "run")'
    job = f'label_replace({job}, "text", "Where and when to run $1", "size", "(.+)")'
    yield strip(label_of("", "", ones(("text",), job), "text", width=10))
    buy = f'label_replace({_bought(_best_of_chosen_type())}, "advice", "Buy $1", "buy", "(.+)")'
    yield strip(label_of("", "", buy, "advice", _BEST_COLOUR, width=4))
    # As far back as the chart goes, since it may show scraped prices.
    simulated = f"max(max_over_time({metric('simulated')}[30d]))"
    unread = f"group({metric('price_usd_per_hour', CHOSEN_TYPE)}) unless group({stored('history_usd_per_hour')})"
    warnings: dict[float, str] = {
        0: " ",
        1: "No remote read: the chart has only scraped prices",
        2: "SIMULATED prices: do not act on them",
        3: "SIMULATED prices, and no remote read",
    }
    yield strip(figure("", "", f"2 * {simulated} + ({unread} or vector(0))", words(warnings), red_from=2, width=10))


def headline() -> Panels:
    best = _best_of_chosen_type()
    where = f"The best place for {_JOB}. {_NOT_CHEAPEST}"
    yield label_of("Where", where, placed(best), "place", _BEST_COLOUR, 5).no_value("no advice")
    start = start_or_now(_of_window("start_timestamp_seconds", best))
    yield figure("Start", "A later start is advised only where it is worth the wait.", start, START, width=4)
    yield figure("$/hour", "One node's expected mean price during the job.", best, RATE)
    yield figure("Cost", "Of the whole job, if it is never interrupted.", _of_window("cost_usd", best), DOLLARS)
    yield figure("All in", _ALL_IN, _all_in("expected", best), DOLLARS)
    yield figure("Saving", _SAVING, _job_saving(best), SHARE, width=2)
    yield figure("Spike", _SPIKE, _spike(best), CHANCE, LIKELY, width=2)
    yield figure("Band", _BAND, interruption_band(best), BAND, width=2)


def price_chart() -> Panels:
    """Prices come by remote read, and where that gives none, from scrapes."""
    window_prices = at_the_end(metric("best_window_usd_per_hour", CHOSEN_TYPE))
    best = f"bottomk(1, {newest(metric('best_window_info', CHOSEN_TYPE))} * {on(TYPE)} group_left () {window_prices})"
    current = by(STORED_POOL, at_the_end(metric("price_usd_per_hour", CHOSEN_TYPE, CHOSEN_REGIONS)))
    cheap = f"bottomk({_CHARTED_ZONES}, {current})"

    def prices(*matchers: str) -> str:
        scraped = at_each_step(metric("price_usd_per_hour", CHOSEN_TYPE, *matchers))
        return f"({by(STORED_POOL, stored('history_usd_per_hour', *matchers))} or {by(STORED_POOL, scraped)})"

    def forecast(bound: str) -> str:
        predicted = stored("predicted_usd_per_hour", f'bound="{bound}"')
        return among(by(STORED_POOL, predicted), best, STORED_POOL)

    # In a time before the first scrape, none is known to be cheap, so all are drawn.
    charted = f"{prices(CHOSEN_REGIONS)} and {cheap} or {prices(CHOSEN_REGIONS)} unless on () {current}"
    others = f"({charted}) unless {on(STORED_POOL)} {best}"
    green = coloured(_BEST_COLOUR)
    bold = green | WITH_POINTS | {"custom.lineWidth": 3}
    edge = green | {"custom.lineWidth": 0, "custom.lineInterpolation": "linear"}
    dashed = {"custom.lineWidth": 2, "custom.lineStyle": {"fill": "dash", "dash": [8, 6]}}
    fill = {"custom.fillBelowTo": "80% band, low", "custom.fillOpacity": 25}
    yield chart(
        "$type: $/hour in the cheapest zones, and the best one's forecast",
        f"The best zone, and the {_CHARTED_ZONES} cheapest of the chosen regions. {_NOT_CHEAPEST} "
        "Stored prices and the forecast come by remote read. Without it, this shows only the prices that Prometheus "
        "has scraped. A gap is a time when the zone didn't offer the type, or its price is unknown.",
        AXIS_DOLLARS,
        [
            Line("{{place}} (best)", placed(among(prices(), best, STORED_POOL)), bold),
            Line("forecast", forecast("median"), edge | dashed),
            Line("80% band, high", forecast("high"), edge | fill),
            Line("80% band, low", forecast("low"), edge),
            Line("{{place}}", placed(others)),
        ],
    )


def all_types() -> Panels:
    windows = metric("best_window_info")
    price = _of_window("usd_per_hour", windows)
    placements = by((*TYPE, "now"), placed(metric("best_placement_info"), "now"))
    yield table_of(
        "All types",
        f"Where and when to run {_JOB}. Cost is if never interrupted. {_ALL_IN} {_SAVING} "
        f"Best now is the pool for a job that can't wait. {_EVIDENCE}",
        POOL,
        windows,
        [
            Text("Type", "instance_type", width=_TYPE_WIDTH, link=_CHOOSE_TYPE),
            Text("Where", "place", placed(windows), _WHERE_WIDTH),
            Text("Buy", "buy", _bought(windows), 95),
            Column("Start", start_or_now(_of_window("start_timestamp_seconds", windows)), START, width=145),
            Column("$/hour", price, RATE, width=85),
            Column("Cost", _of_window("cost_usd", windows), DOLLARS, width=_MONEY_WIDTH),
            Column("All in", _all_in("expected", windows), DOLLARS, width=_MONEY_WIDTH),
            Column("Saving", _job_saving(windows), SHARE),
            *_evidence_columns(windows),
            Text("Best now", "now", f"{ones(POOL, windows)} * {on(TYPE)} group_left (now) {placements}", _WHERE_WIDTH),
        ],
    )


def requirements() -> Panels:
    best = metric("requirement_best_placement_info")
    labels = (*POOL, "requirement")

    def of_pool(query: str) -> str:
        return spread(query, POOL, best, labels)

    price = spread(metric("requirement_best_placement_usd_per_hour"), (*DAEMON, "requirement"), best, labels)
    panel = table_of(
        "Named requirements",
        f"The best type and pool to start in now, among all that meet each requirement in the settings. {_EVIDENCE}",
        labels,
        best,
        [
            Text("Requirement", "requirement", width=_TYPE_WIDTH),
            Text("Type", "instance_type", width=_TYPE_WIDTH, link=_CHOOSE_TYPE),
            *_place_columns(best),
            Column("$/hour", price, RATE),
            Column("Saving", saving(price), SHARE),
            *(replace(column, query=of_pool(column.query)) for column in _evidence_columns(best)),
        ],
    )
    yield panel.height(4).no_value("The config file names no requirement that a stored type meets")


def zones() -> Panels:
    pools = by(POOL, metric("price_usd_per_hour", CHOSEN_TYPE, CHOSEN_REGIONS))
    best = among(metric("best_window_info"), pools)

    def forecast(horizon: str, bound: str) -> str:
        predicted = stored("predicted_usd_per_hour", f'bound="{bound}"')
        scraped = among(metric("forecast_usd_per_hour", f'horizon="{horizon}"', f'bound="{bound}"'), pools)
        return f"{spread(f'{predicted} offset -{horizon}', STORED_POOL, pools)} or {by(POOL, scraped)}"

    yield table_of(
        "$type by zone",
        f"The best pool first, and then by current price. {_NOT_CHEAPEST} Forecasts are medians, with the 80% band in "
        f"7 days. Without remote read, only the three best to start in now have them. {_EVIDENCE}",
        POOL,
        pools,
        [
            *_place_columns(pools),
            Column("$/hour", pools, RATE),
            Column("Saving", saving(pools), SHARE),
            Column("In 1 day", forecast("1d", "median"), RATE),
            Column("In 3 days", forecast("3d", "median"), RATE),
            Column("In 7 days", forecast("7d", "median"), RATE),
            Column("7 days, low", forecast("7d", "low"), RATE),
            Column("7 days, high", forecast("7d", "high"), RATE),
            *_evidence_columns(pools),
        ],
        order=f"0 * {by(POOL, best)} or {pools}",
    )
