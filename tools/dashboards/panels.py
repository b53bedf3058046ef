"""The few kinds of panel and variable that the dashboards are made of."""

from typing import Any, NamedTuple

from grafana_foundation_sdk.builders import (
    common,
    dashboard,
    prometheus,
    stat,
    statetimeline,
    table,
    timeseries,
)
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

Board = dashboard.Dashboard
Panel = stat.Panel | statetimeline.Panel | table.Panel | timeseries.Panel

SOURCE = model.DataSourceRef("prometheus", "${datasource}")
TAG = "nvml-exporter"
POINTS = 200  # A line has this many points. A query's cost grows with them.
NODE_LINK = {
    "title": "Open this node",
    "url": "/d/nvml-node?var-instance=${__data.fields.instance:percentencode}"
    "&${datasource:queryparam}&${__url_time_range}",
}
JOB_LINK = {
    "title": "Open this job",
    "url": "/d/nvml-job?var-job_name=${__data.fields.job_name:percentencode}"
    "&${namespace:queryparam}&${datasource:queryparam}&${__url_time_range}",
}
ACTIONS = {
    "restart_app": ("Restart the job", "yellow"),
    "restart_fabric_manager": ("Restart the fabric manager", "orange"),
    "reset_gpu": ("Drain and reset the GPU", "orange"),
    "reboot_node": ("Drain and reboot the node", "red"),
    "contact_support": ("Contact support", "purple"),
}


class Column(NamedTuple):
    """A table's query. Without a title, only its labels are shown."""

    query: str
    title: str = ""
    unit: str = "none"
    words: dict[str, tuple[str, str]] | None = None


def board(
    name: str,
    title: str,
    since: str,
    variables: list[dashboard.QueryVariable],
    rows: dict[str, list[Panel]],
) -> Board:
    others = dashboard.DashboardLink("GPU dashboards").type(model.DashboardLinkType.DASHBOARDS)
    source = dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
    built = (
        Board(title)
        .uid(f"nvml-{name}")
        .tags([TAG])
        .time(f"now-{since}", "now")
        .refresh("5m")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others.tags([TAG]).keep_time(True).include_vars(True))
        .variables([source, *variables])
    )
    number = 0
    for heading, panels in rows.items():
        built.with_row(dashboard.Row(heading).id(number := number + 1))
        for panel in panels:
            built.with_panel(panel.id(number := number + 1).datasource(SOURCE))
    return built


def variable(name: str, title: str, query: str, pattern: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .label(title)
        .datasource(SOURCE)
        .query(f"query_result({query})")
        .regex(f"/{pattern}/")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def any_of(
    name: str, title: str, query: str, label: str, *, only_listed: bool = False
) -> dashboard.QueryVariable:
    """All is any value at all, or with `only_listed` those that the query gives."""
    everything = model.VariableOption(text="All", value="$__all")
    chooser = variable(name, title, query, f'{label}="([^"]+)"')
    chooser.multi(True).include_all(True).current(everything)
    return chooser if only_listed else chooser.all_value(".*")


def number(title: str, about: str, query: str, unit: str = "none", alarm: str = "") -> stat.Panel:
    """Show one number. With `alarm`, it is green at 0 and has that colour from 1."""
    steps = [(None, "green"), (1, alarm)] if alarm else [(None, "text")]
    colours = dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE)
    return (
        stat.Panel()
        .title(title)
        .description(about)
        .span(4)
        .height(4)
        .unit(unit)
        .graph_mode(styles.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(colours.steps([model.Threshold(*step) for step in steps]))
        .with_target(_query(query).instant())
    )


def graph(title: str, about: str, unit: str, lines: dict[str, str]) -> timeseries.Panel:
    """Show a graph. `lines` has a query for each legend."""
    legend = common.VizLegendOptions().show_legend(True).display_mode(styles.LegendDisplayMode.LIST)
    return (
        timeseries.Panel()
        .title(title)
        .description(about)
        .span(8)
        .height(8)
        .unit(unit)
        .min(0)
        .max_data_points(POINTS)
        .show_points(styles.VisibilityMode.NEVER)
        .legend(legend.placement(styles.LegendPlacement.BOTTOM))
        .targets([_query(q, n).range().legend_format(k) for n, (k, q) in enumerate(lines.items())])
    )


def timeline(title: str, about: str, legend: str, query: str) -> statetimeline.Panel:
    """Show a timeline of a series that is 1 while all is well."""
    return (
        statetimeline.Panel()
        .title(title)
        .description(about)
        .span(12)
        .height(8)
        .max_data_points(POINTS)
        .mappings([_words({"0": ("down", "red"), "1": ("ok", "green")})])
        .with_target(_query(query).range().legend_format(legend))
    )


def listing(title: str, about: str, labels: str, *columns: Column, empty: str) -> table.Panel:
    """Show a row for each series, with these labels in order, sorted by the last column."""
    panel = table.Panel().title(title).description(about).span(12).height(8).no_value(empty)
    # Grafana tells the values of several queries apart by their letters.
    values = [f"Value #{_letter(n)}" for n in range(len(columns))] if columns[1:] else ["Value"]
    shown = {value: column for value, column in zip(values, columns, strict=True) if column.title}
    layout = {
        "excludeByName": {name: True for name in ("Time", *values) if name not in shown},
        "indexByName": {name: n for n, name in enumerate((*labels.split(), *values))},
        "renameByName": {value: column.title for value, column in shown.items()},
    }
    for n, column in enumerate(columns):
        panel.with_target(_query(column.query, n).instant().format(PromQueryFormat.TABLE))
    if columns[1:]:
        panel.with_transformation(model.DataTransformerConfig("merge", options={}))
    panel.with_transformation(model.DataTransformerConfig("organize", options=layout))

    # The text for an empty table would otherwise fill each empty cell too.
    panel.override_by_regexp(".*", _properties({"noValue": "-"}))
    for column in shown.values():
        style = _coloured(column.words) if column.words else {"unit": column.unit}
        panel.override_by_name(column.title, _properties(style))
        panel.sort_by([common.TableSortByFieldState().display_name(column.title).desc(True)])
    for label, style in _LABEL_STYLES.items():
        if label in labels.split():
            panel.override_by_name(label, _properties(style))
    return panel


def _query(expression: str, position: int = 0) -> prometheus.Dataquery:
    query = prometheus.Dataquery().datasource(SOURCE).ref_id(_letter(position)).expr(expression)
    # Values move every 30 s by default, and this step makes Grafana's rate window four minutes.
    return query.interval("1m") if "$__rate_interval" in expression else query


def _letter(position: int) -> str:
    return chr(ord("A") + position)


def _words(words: dict[str, tuple[str, str]]) -> model.ValueMap:
    return model.ValueMap({value: model.ValueMappingResult(*look) for value, look in words.items()})


def _coloured(words: dict[str, tuple[str, str]]) -> dict[str, Any]:
    return {"mappings": [_words(words)], "custom.cellOptions": {"type": "color-text"}}


def _properties(style: dict[str, Any]) -> list[model.DynamicConfigValue]:
    return [model.DynamicConfigValue(name, value) for name, value in style.items()]


_LABEL_STYLES: dict[str, dict[str, Any]] = {
    "node": {"links": [NODE_LINK]},
    "job_name": {"links": [JOB_LINK]},
    "instance": {"custom.hidden": True},  # Only the link needs it.
    "action": _coloured(ACTIONS),
}
