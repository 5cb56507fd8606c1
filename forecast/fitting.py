"""Builds the outlook. The only way in to statsmodels, which is slow to import."""

from dataclasses import replace

import numpy as np
import polars as pl

from forecast import momentum
from forecast.liveness import steps
from forecast.outlook import Outlook, describe
from forecast.paths import FORECAST_COLUMNS
from forecast.series import Series
from storage.frames import Snapshot
from storage.times import HOUR

_HOURS = momentum.TRAINING_HOURS + momentum.MEMORY
HISTORY_NEEDED = _HOURS * HOUR
_POOLS_AT_ONCE = 2000


def build_outlook(snapshot: Snapshot, now: int) -> Outlook:
    """Fits once per provider and product, over all of its pools."""
    outlook = describe(snapshot, now)
    series = Series(steps(outlook.pools, snapshot.records, snapshot.coverage))
    markets = outlook.pools.filter(~pl.col("withdrawn")).partition_by("provider", "product")
    empty = outlook.pools.select("pool_id").clear().hstack(FORECAST_COLUMNS.to_frame())
    forecasts = pl.concat([empty, *(_forecast(series, pools) for pools in markets)])
    return replace(outlook, pools=outlook.pools.join(forecasts, "pool_id", "left", maintain_order="left"))


def _forecast(series: Series, pools: pl.DataFrame) -> pl.DataFrame:
    model = momentum.fit(series.hourly_logs(pools.gather_every(pools.height // _POOLS_AT_ONCE + 1), _HOURS))
    ratio = pl.col("usd_per_hour") / pl.col("on_demand_usd_per_hour")
    pools = pools.with_columns(down=(ratio.min() / ratio).log(), up=(1 / ratio).log().clip(0))
    parts = []
    for batch in pools.iter_slices(_POOLS_AT_ONCE):
        band, risk, thin = model.forecast(series.hourly_logs(batch, momentum.MEMORY))
        down, up = batch["down"].fill_null(-np.inf).to_numpy(), batch["up"].fill_null(np.inf).to_numpy()
        paths = {name: np.clip(path, down[:, None], up[:, None]) for name, path in band._asdict().items()}
        columns = pl.DataFrame(paths | {"spike_probability": risk, "thin": thin}, FORECAST_COLUMNS)
        parts.append(batch.select("pool_id").hstack(columns.with_columns(pl.col("spike_probability").fill_nan(None))))
    return pl.concat(parts)
