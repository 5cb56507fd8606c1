"""From a frame's rows to a gauge's series."""

from collections.abc import Sequence

import polars as pl
from prometheus_client.core import GaugeMetricFamily, Metric


def gauge(name: str, meaning: str, rows: pl.DataFrame, labels: Sequence[str], value: str | pl.Expr) -> Metric:
    """An unknown value has no series, and an unknown label is empty."""
    family = GaugeMetricFamily(f"spotcast_{name}", meaning, labels=labels)
    # Two accounts' files can each hold a zone of one name, and Prometheus refuses a repeated series.
    samples = rows.with_columns(value=value).drop_nulls("value").unique(labels, keep="first", maintain_order=True)
    for *texts, number in samples.select(pl.col(labels).fill_null(""), "value").iter_rows():
        family.add_metric(texts, number)
    return family
