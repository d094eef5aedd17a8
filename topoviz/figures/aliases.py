"""Types of the heterogeneous dictionaries that are passed to Plotly and to the exporters."""

from typing import Any

type PlotlySpec = dict[str, Any]  # the attributes of a trace, layout, axis, shape or event point
type Row = dict[str, Any]  # one record of a chart's data, by column name
