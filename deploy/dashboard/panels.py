"""The kinds of panel, with their looks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from deploy.dashboard.promql import Labels, by

SOURCE = style.DataSourceRef(type_val="prometheus", uid="${datasource}")
FULL, HALF, THIRD = 24, 12, 8

_HEADINGS = {
    "job_name": "Job",
    "instance_type": "Type",
    "provider": "Provider",
    "region": "Region",
    "availability_zone": "Zone",
    "availability_zone_id": "Zone id",
    "product": "Product",
    "horizon": "Horizon",
    "instance": "Daemon",
}


@dataclass(frozen=True)
class Unit:
    name: str
    decimals: int = 0


USD = Unit("currencyUSD", 4)
TOTAL = Unit("currencyUSD", 2)
SHARE = Unit("percentunit")
COUNT = Unit("none")
SECONDS = Unit("s")
MOMENT = Unit("dateTimeAsLocal")  # in milliseconds


@dataclass(frozen=True)
class Column:
    heading: str
    query: str
    unit: Unit
    red_from: float | None = None


@dataclass(frozen=True)
class Line:
    legend: str
    query: str
    dashed: bool = False


def _target(number: int, query: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(ascii_uppercase[number]).datasource(SOURCE).expr(query)


def _red_from(value: float | None) -> dashboard.ThresholdsConfig:
    steps = [model.Threshold(None, "text"), *([] if value is None else [model.Threshold(value, "red")])]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)


def _properties(values: Mapping[str, object]) -> list[model.DynamicConfigValue]:
    return [model.DynamicConfigValue(name, value) for name, value in values.items()]


def table_of(
    title: str, about: str, labels: Labels, columns: Sequence[Column], sort: str = "Type", width: int = FULL
) -> table.Panel:
    """A row for each set of `labels`. `sort` is a heading, with a minus before it for the largest first."""
    panel = table.Panel().title(title).description(about).datasource(SOURCE).span(width).height(10).filterable(True)
    headings = {label: heading for label, heading in _HEADINGS.items() if label in labels}
    for number, column in enumerate(columns):
        panel.with_target(_target(number, by(labels, column.query)).instant().format(PromQueryFormat.TABLE))
        headings["Value" if len(columns) == 1 else f"Value #{ascii_uppercase[number]}"] = column.heading
        looks: dict[str, object] = {"unit": column.unit.name, "decimals": column.unit.decimals, "noValue": "unknown"}
        if column.red_from is not None:
            looks["thresholds"] = _red_from(column.red_from).build()
            looks["custom.cellOptions"] = style.TableColorTextCellOptions()
        panel.override_by_name(column.heading, _properties(looks))
    layout = {
        "excludeByName": {"Time": True, "job": True},
        "indexByName": {name: place for place, name in enumerate(headings)},
        "renameByName": headings,
    }
    return (
        panel.with_transformation(model.DataTransformerConfig("merge", options={}))
        .with_transformation(model.DataTransformerConfig("organize", options=layout))
        .sort_by([common.TableSortByFieldState().display_name(sort.removeprefix("-")).desc(sort.startswith("-"))])
    )


def chart(title: str, about: str, unit: Unit, lines: Sequence[Line], width: int = HALF) -> timeseries.Panel:
    legend = common.VizLegendOptions().show_legend(True).display_mode(style.LegendDisplayMode.LIST)
    panel = (
        timeseries.Panel()
        .title(title)
        .description(about)
        .datasource(SOURCE)
        .span(width)
        .height(10)
        .unit(unit.name)
        .line_interpolation(style.LineInterpolation.STEP_AFTER)  # a price holds until the next one
        .legend(legend.placement(style.LegendPlacement.BOTTOM))
        .tooltip(common.VizTooltipOptions().mode(style.TooltipDisplayMode.MULTI).sort(style.SortOrder.ASCENDING))
    )
    for number, line in enumerate(lines):
        panel.with_target(_target(number, line.query).range().legend_format(line.legend))
        if line.dashed:
            dashes = style.LineStyle(fill="dash", dash=[10, 10])
            panel.override_by_query(ascii_uppercase[number], _properties({"custom.lineStyle": dashes}))
    return panel


def _stat(title: str, about: str, query: str, width: int) -> stat.Panel:
    return (
        stat.Panel()
        .title(title)
        .description(about)
        .datasource(SOURCE)
        .span(width)
        .height(4)
        .with_target(_target(0, query).instant().legend_format("{{instance}}"))
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(style.BigValueGraphMode.NONE)
    )


def figure(title: str, about: str, query: str, unit: Unit, red_from: float, width: int = THIRD) -> stat.Panel:
    """A number for each daemon."""
    return _stat(title, about, query, width).unit(unit.name).thresholds(_red_from(red_from))


def sign(title: str, about: str, query: str, states: Mapping[int, tuple[str, str]], width: int = THIRD) -> stat.Panel:
    """A text on a colour, for each value of the query."""
    texts = {str(value): model.ValueMappingResult(text, colour) for value, (text, colour) in states.items()}
    return (
        _stat(title, about, query, width)
        .mappings([model.ValueMap(texts)])
        .thresholds(_red_from(None))  # Grafana's default would show "no data" in green
        .color_mode(style.BigValueColorMode.BACKGROUND)
    )
