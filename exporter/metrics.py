"""Renders the table of metrics in Prometheus's text format."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from exporter.table import METRICS, PREFIX, Definition, Sources

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


@dataclass(frozen=True)
class _Collector:
    """Finished metrics, in the form that prometheus_client renders."""

    families: Sequence[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


def render(sources: Sources) -> bytes:
    """The metrics that are read from those sources."""
    families = [_family(metric, sources[metric.source]) for metric in METRICS if metric.source in sources]
    return generate_latest(_Collector(families))


def _family(metric: Definition, rows: pl.DataFrame) -> Metric:
    """An unknown value has no series, and an unknown label is empty."""
    kind = CounterMetricFamily if metric.is_counter else GaugeMetricFamily
    family = kind(PREFIX + metric.name, metric.help, labels=metric.labels)
    values = rows[metric.column].to_list() if metric.column else [1] * rows.height
    samples: dict[tuple[str, ...], float] = {}
    for value, *labels in zip(values, *(rows[name].to_list() for name in metric.labels), strict=True):
        if value is not None:
            # Two accounts' files can each hold a zone of one name, and Prometheus refuses a repeated series.
            samples.setdefault(tuple(label or "" for label in labels), value)
    for series, value in samples.items():
        family.add_metric(series, value)
    return family
