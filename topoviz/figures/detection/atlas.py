"""A study's questions, projected onto the first two principal axes of topology space."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import plotly.graph_objects as go

from topoviz.arrays import Array
from topoviz.figures import theme
from topoviz.figures.aliases import PlotlySpec, Row
from topoviz.figures.chart import Chart
from topoviz.figures.formats import Table, format_hover_text
from topoviz.figures.theme import build_figure, escape_markup
from topoviz.steering.directions import find_nearest
from topoviz.study import Analysis, Study
from topoviz.study.evaluation.aggregates import Atlas, compute_atlas, compute_topology_vectors
from topoviz.topology import Space

COLOUR_MODES = ("subtype", "length", "error")
OUTCOME_COLOURS = {
    "right": theme.BLUE,
    "false alarm": theme.ORANGE,
    "missed": theme.VERMILION,
    "not a test question": theme.apply_opacity(theme.GREY, 0.3),  # the detector was fitted on it
}
MISSING_TEXT = "(text not on this machine)"
REDACTED_TEXT = "(text not included)"
NEIGHBOUR_COUNT = 10
OUTLIER_MARGIN = 0.5  # beyond the central 99% of points, as a fraction of their range
MAX_SVG_POINTS = 1500  # beyond this, WebGL draws faster


@dataclass(frozen=True, eq=False)
class QuestionAtlas:
    """The cached projection, records and hover texts of a study's questions."""

    study: Study
    redacted_sources: Collection[str] = ()  # their text appears in no record or hover label
    space: str = Space.PAPER

    @cached_property
    def projection(self) -> Atlas:
        return compute_atlas(self.study.contents, self.space)

    @cached_property
    def topology(self) -> Array:
        return compute_topology_vectors(self.study.contents, self.space)

    @cached_property
    def records(self) -> list[Row]:
        contents = self.study.contents
        measurements = contents.lengths.tolist(), contents.p_ill_posed.tolist()
        return [
            {
                "question": REDACTED_TEXT
                if question.source in self.redacted_sources
                else question.text or MISSING_TEXT,
                "subtype": question.subtype,
                "tokens": tokens,
                "p(ill-posed)": round(probability, 3),
                "outcome": classify_outcome(question.split, bool(question.ill_posed), probability),
                "split": question.split,
                "source": question.source,
            }
            for question, tokens, probability in zip(
                self.study.questions, *measurements, strict=True
            )
        ]

    @cached_property
    def hover_texts(self) -> Array:
        lines = [
            f"{format_hover_text(record['question'])}<br>"
            f"<i>{escape_markup(record['subtype'])}, {record['tokens']} tokens</i>"
            for record in self.records
        ]
        return np.array(lines, object)

    def get_column(self, name: str) -> Array:
        return np.array([record[name] for record in self.records])

    def get_rows(self, rows: Array) -> Table:
        return [self.records[row] for row in rows]

    def filter_questions(self, search: str = "", **allowed: Collection[str]) -> Array:
        """Return a [question] mask: has every word of `search`, and `allowed` column values."""
        words = search.casefold().split()
        texts = (question.text.casefold() for question in self.study.questions)
        mask = np.array([all(word in text for word in words) for text in texts])
        for name, values in allowed.items():
            if values:
                mask &= np.isin(self.get_column(name), list(values))
        return mask

    def project_question(self, analysis: Analysis) -> tuple[Array, Array]:
        """Return the question's [2] projection and its [question] distances in the full space."""
        features = analysis.features
        values = features.metric_descriptors if self.space == Space.METRIC else features.topology
        vector = self.study.contents.get_descriptors(self.space).scaler(values.ravel())
        return vector @ self.projection.axes, np.linalg.norm(self.topology - vector, axis=1)

    def build_point_trace(self, rows: Array, name: str, **marker: object) -> go.Scatter:
        x, y = self.projection.points[rows].astype(np.float32).T
        hover = {"hovertext": self.hover_texts[rows], "hoverinfo": "text"}
        return self.build_scatter(x=x, y=y, name=name, mode="markers", marker=marker, **hover)

    def build_scatter(self, **trace: object) -> go.Scatter:
        return (go.Scattergl if len(self.records) > MAX_SVG_POINTS else go.Scatter)(**trace)

    def build_question_marker(self, analysis: Analysis) -> go.Scatter:
        x, y = self.project_question(analysis)[0].tolist()
        outline = {"color": theme.INK, "width": 1.5}
        return self.build_scatter(
            x=[x],
            y=[y],
            name="this question",
            mode="markers",
            marker={"symbol": "star", "size": 20, "color": "#f0e442", "line": outline},
            hovertext=format_hover_text(analysis.question),
            hoverinfo="text",
            unselected={"marker": {"opacity": 1}},
        )

    @cached_property
    def outlier_mask(self) -> Array:
        """The [question] mask of points that lie outside the default axis ranges."""
        points = self.projection.points
        low, high = np.quantile(points, [0.005, 0.995], axis=0)
        margin = OUTLIER_MARGIN * (high - low)
        return np.asarray(((points < low - margin) | (points > high + margin)).any(1))

    def build_figure(
        self, traces: list[go.Scatter], in_view: Array, analysis: Analysis | None, **layout: object
    ) -> go.Figure:
        """Build a figure whose axes cover the questions `in_view` and the analysed question."""
        points = self.projection.points[in_view]
        if analysis:
            points = np.vstack([points, self.project_question(analysis)[0]])
        margin = np.maximum(0.05 * np.ptp(points, axis=0), 0.01)
        x_range, y_range = np.transpose([points.min(0) - margin, points.max(0) + margin]).tolist()
        layout |= {"xaxis_range": x_range, "yaxis_range": y_range}
        x, y = (
            f"topology axis {i} ({share:.0%} of variance)"
            for i, share in enumerate(self.projection.variance, 1)
        )
        y = y.replace(" (", "<br>(")  # on one line, it is longer than a short plot's height
        return build_figure(x, y, traces, uirevision=self.study.name, **layout)


def classify_outcome(split: str, ill_posed: bool, probability: float) -> str:
    if split != "test":
        return "not a test question"
    return "right" if (probability > 0.5) == ill_posed else "missed" if ill_posed else "false alarm"


def plot_atlas(
    questions: QuestionAtlas,
    colour_mode: str = "subtype",
    visible: Array | None = None,
    analysis: Analysis | None = None,
    include_outliers: bool = False,
) -> Chart:
    """Plot the questions in the [question] mask `visible`, and the others as faint points."""
    question_count = len(questions.records)
    visible = np.ones(question_count, bool) if visible is None else visible
    # One shuffled trace: no class occludes another, and a selection survives recolouring.
    order = np.random.default_rng(0).permutation(question_count)
    marker, legend_traces = build_colour_encoding(questions, colour_mode, order)
    marker_size = 8 if question_count < 500 else 5
    visible_trace = questions.build_point_trace(
        order, "questions", size=marker_size, opacity=0.8, **marker
    )
    visible_trace.update(
        x=np.where(visible[order], visible_trace.x, np.nan), customdata=order, showlegend=False
    )
    hidden_trace = questions.build_point_trace(
        np.flatnonzero(~visible), "", size=3, color=theme.GREY, opacity=0.2
    )
    traces = [
        hidden_trace.update(hoverinfo="skip", hovertext=None, showlegend=False),
        visible_trace,
        *legend_traces,
    ]
    first_axis = questions.projection.points[:, 0]
    with np.errstate(invalid="ignore", divide="ignore"):
        correlation = np.nan_to_num(
            np.corrcoef(first_axis, np.log(questions.study.contents.lengths))[0, 1]
        )
    caption = (
        f"{visible.sum():,} of {question_count:,} questions, by the descriptors of all layers. "
        f"Axis 1 correlates with log length at |r| = {abs(correlation):.2f}."
    )
    if questions.space == Space.METRIC:
        caption += " Training questions can be better separated than unseen ones."
    in_view = ~questions.outlier_mask | include_outliers
    if clipped_count := (visible & ~in_view).sum():
        caption += f" Outliers beyond the frame: {clipped_count}."
    points = questions.projection.points.round(4).tolist()
    rows = [
        questions.records[row] | {"x": points[row][0], "y": points[row][1]}
        for row in np.flatnonzero(visible).tolist()
    ]
    if analysis:
        point, _ = questions.project_question(analysis)
        neighbour_marker = {"symbol": "circle-open", "size": marker_size + 7, "color": theme.INK}
        neighbour_trace = questions.build_point_trace(
            find_neighbours(questions, analysis, visible), "nearest neighbours", **neighbour_marker
        )
        traces += [
            neighbour_trace.update(hoverinfo="skip"),
            questions.build_question_marker(analysis),
        ]
        caption += " Neighbours are found in all dimensions, not in this projection."
        question_row = {"question": analysis.question, "x": float(point[0]), "y": float(point[1])}
        rows.append(dict.fromkeys(questions.records[0]) | question_row)
    legend = {"itemclick": False, "itemdoubleclick": False}
    figure = questions.build_figure(traces, in_view, analysis, dragmode="lasso", legend=legend)
    return Chart(f"Topology space, by {colour_mode}", caption, figure, rows).with_space(
        questions.space
    )


def build_colour_encoding(
    questions: QuestionAtlas, colour_mode: str, order: Array
) -> tuple[PlotlySpec, list[go.Scatter]]:
    """Return the marker colours of the questions in `order`, and empty traces for the legend."""
    if colour_mode == "length":
        lengths = questions.study.contents.lengths
        ticks = [2**power for power in range(12)]
        colourbar = {"title": {"text": "tokens"}, "tickvals": np.log2(ticks), "ticktext": ticks}
        scale = {"colorscale": theme.SEQUENTIAL_SCALE, "colorbar": colourbar | {"thickness": 14}}
        return {"color": np.log2(lengths[order]), **scale}, []
    column = "subtype" if colour_mode == "subtype" else "outcome"
    values = questions.get_column(column)[order].tolist()
    palette = theme.assign_subtype_colours(values) if colour_mode == "subtype" else OUTCOME_COLOURS
    codes, max_code = {name: i for i, name in enumerate(palette)}, max(len(palette) - 1, 1)
    stops = [[i / max_code, colour] for i, colour in enumerate(palette.values())]
    marker = {"color": np.array([codes[value] for value in values]), "cmin": 0, "cmax": max_code}
    legend_traces = [
        go.Scatter(
            x=[None], name=escape_markup(name), mode="markers", marker={"color": colour, "size": 10}
        )
        for name, colour in palette.items()
    ]
    return marker | {"colorscale": [*stops, [1, stops[-1][1]]]}, legend_traces


def find_neighbours(questions: QuestionAtlas, analysis: Analysis, visible: Array) -> Array:
    return find_nearest(questions.project_question(analysis)[1], visible, NEIGHBOUR_COUNT)


def get_selected_rows(points: list[PlotlySpec], visible: Array) -> Array:
    """Return the question indices of the `points` selected in `plot_atlas` that are visible."""
    indices = [point["customdata"] for point in points if point.get("customdata") is not None]
    return np.intersect1d(np.array(indices, int), np.flatnonzero(visible))
