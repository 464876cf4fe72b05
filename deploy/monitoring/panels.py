"""The few kinds of panel that the dashboards are made of."""

from collections.abc import Mapping, Sequence

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, statetimeline, timeseries
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.variants import Dataquery
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as model

Panel = Builder[model.Panel]

SOURCE = model.DataSourceRef(type_val="prometheus", uid="sparkd")


def _queries(by_legend: Mapping[str, str], *, instant: bool = False) -> list[Builder[Dataquery]]:
    queries: list[Builder[Dataquery]] = []
    for index, (legend, expression) in enumerate(by_legend.items()):
        query = prometheus.Dataquery().datasource(SOURCE).ref_id(chr(ord("A") + index))
        query.expr(expression).legend_format(legend)
        queries.append(query.instant() if instant else query.range())
    return queries


def _colours(*steps: tuple[float | None, str]) -> dashboard.ThresholdsConfig:
    thresholds = [model.Threshold(value=value, color=colour) for value, colour in steps]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(thresholds)


def graph(title: str, unit: str, by_legend: Mapping[str, str], about: str = "") -> Panel:
    legend = common.VizLegendOptions().show_legend(True)
    legend.display_mode(styles.LegendDisplayMode.LIST).placement(styles.LegendPlacement.BOTTOM)
    tooltip = common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI).sort(styles.SortOrder.DESCENDING)
    panel = timeseries.Panel().title(title).description(about).datasource(SOURCE).span(8).height(8)
    panel.unit(unit).min(0).fill_opacity(10).show_points(styles.VisibilityMode.NEVER).legend(legend).tooltip(tooltip)
    return panel.targets(_queries(by_legend))


def figure(title: str, unit: str, expression: str, *, red_from: float | None = None, legend: str = "") -> Panel:
    colours = _colours((None, "green"), (red_from, "red")) if red_from else _colours((None, "text"))
    panel = stat.Panel().title(title).datasource(SOURCE).span(4).height(4).unit(unit).thresholds(colours)
    panel.graph_mode(styles.BigValueGraphMode.NONE).reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    panel.text_mode(styles.BigValueTextMode.VALUE_AND_NAME if legend else styles.BigValueTextMode.VALUE)
    return panel.targets(_queries({legend: expression}, instant=True))


def timeline(title: str, legend: str, expression: str, states: Sequence[tuple[str, str]]) -> Panel:
    """`states` has a name and a colour for the values 0, 1 and so on."""
    names = {str(value): model.ValueMappingResult(text=it[0], color=it[1]) for value, it in enumerate(states)}
    panel = statetimeline.Panel().title(title).datasource(SOURCE).span(24).height(6).line_width(0).fill_opacity(70)
    panel.mappings([model.ValueMap(options=names)]).legend(common.VizLegendOptions().show_legend(False))
    panel.color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color("text"))
    return panel.targets(_queries({legend: expression}))


def board(name: str, variable: str, series: str, rows: Mapping[str, Sequence[Panel]]) -> model.Dashboard:
    """`variable` is a label of `series`, by which the user can narrow the view."""
    choice = dashboard.QueryVariable(variable).label(variable.capitalize()).datasource(SOURCE)
    choice.query(f"label_values({series}, {variable})").refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
    choice.multi(True).include_all(True).all_value(".*").current(model.VariableOption(text="All", value="$__all"))
    others = dashboard.DashboardLink("sparkd").type(model.DashboardLinkType.DASHBOARDS).tags(["sparkd"]).keep_time(True)
    result = dashboard.Dashboard(f"sparkd: {name}").uid(f"sparkd-{name}").tags(["sparkd"]).refresh("10s")
    result.time("now-30m", "now").tooltip(model.DashboardCursorSync.CROSSHAIR).with_variable(choice).link(others)
    for title, panels in rows.items():
        result.with_row(dashboard.Row(title))
        for panel in panels:
            result.with_panel(panel)
    built = result.build()
    for number, placed in enumerate(built.panels or [], 1):
        placed.id_val = number
    return built
