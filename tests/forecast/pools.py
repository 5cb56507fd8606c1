"""Pools with forecasts that a test dictates, and the advice on them."""

from types import SimpleNamespace

import numpy as np
import polars as pl

from forecast.advice.move import stay_or_move
from forecast.advice.ranking import rank
from forecast.advice.start import choices
from forecast.availability.evidence import Seen, recent, sum_up
from forecast.offers.market import on_spot
from forecast.offers.offer import Offer, Place, Purchase
from forecast.offers.running import Home
from forecast.prices.model.output import FORECAST_COLUMNS, KNOTS
from spotcast.render.records.windows import WINDOW_FIELDS, Window
from storage.domain.clouds.provider import Spec
from storage.domain.evidence import Evidence
from storage.domain.frames import EVIDENCE_FIELDS, QUOTAS
from tests.prices import P4D, T0


def forecast_pools(*paths, on_demand=None, spread=0.0, checked=T0):
    """Each path maps knots to prices, and holds its last price from there on. Zones are z0, z1, ..."""
    prices = np.array([np.interp(KNOTS, list(path), list(path.values())) for path in paths])
    median = np.log(prices / prices[:, :1])
    band = {"low": median - spread * (KNOTS > 0), "median": median, "high": median + spread * (KNOTS > 0)}
    return pl.DataFrame(
        {
            "provider": "aws",
            "instance_type": P4D,
            "product": "linux",
            "region": [f"r{n}" for n in range(len(paths))],
            "availability_zone": [f"z{n}" for n in range(len(paths))],
            "availability_zone_id": None,
            "usd_per_hour": prices[:, 0],
            "on_demand_usd_per_hour": pl.Series(on_demand or [None] * len(paths), dtype=pl.Float64),
            **dict.fromkeys(Spec._fields),
            "accelerator": "A100",
            "accelerator_count": 8.0,
            "price_checked_at": pl.Series([checked] * len(paths)),
            "forecast_from": pl.Series([checked] * len(paths)),
            "spike_probability": 0.01,
            "vcpus": 96,
            **{name: pl.Series([None] * len(paths), dtype=pl.Int64) for name in [*EVIDENCE_FIELDS, "best_score"]},
            "quota_series": "p",
            "quota_unlisted": False,
            "pool_id": range(len(paths)),
            **dict.fromkeys(["thin", "is_unconfirmed", "name_is_foreign"], False),
            "last_record_at": checked,
            "jump_ratio": pl.Series([None] * len(paths), dtype=pl.Float64),
            "season": pl.Series([None] * len(paths), dtype=FORECAST_COLUMNS["season"]),
            "floor": 0.0,
            "cap": np.inf,
        }
        | {name: pl.Series(values, dtype=FORECAST_COLUMNS[name]) for name, values in band.items()}
    )


def market_of(pools, probes=None):
    """By type: the pools as offers, and on-demand in each region that has a price."""
    seen = Seen() if probes is None else sum_up(recent(Evidence(probes)))
    types = on_spot(pools, SimpleNamespace(quotas=pl.DataFrame(schema=QUOTAS), seen=seen), T0)
    for of_type in types:
        prices = {offer.place[:4]: offer.pool.on_demand_usd_per_hour for offer in of_type.offers}
        of_type.offers.extend(
            Offer(Purchase.ON_DEMAND, Place(*place), of_type.spec, price) for place, price in prices.items() if price
        )
    return types


def ranking_of(pools, job, now=T0, probes=None):
    (ranking,) = rank(market_of(pools, probes), job, now)
    return ranking


def table(advice):
    """Choices, as `best-window` gives them."""
    rows = [Window(choice, None, None) for choice in advice]
    return pl.DataFrame(
        {name: [value(row) for row in rows] for name, (_, value) in WINDOW_FIELDS.items()}, strict=False
    )


def windows(pools, job, now=T0):
    return table(choices(ranking_of(pools, job, now)))


def moves(pools, job, move):
    """For a job that runs in the first pool."""
    (of_type,) = market_of(pools)
    home = next(offer for offer in of_type.offers if offer.pool_id == 0)
    neighbours = [offer for offer in of_type.offers if offer.pool_id and offer.site == home.site]
    return table(stay_or_move(Home(home, neighbours), of_type.offers, job, move, T0))
