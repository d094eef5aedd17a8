"""Trajectories of the three H0 descriptors across layers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np
import plotly.graph_objects as go

from topoviz.arrays import Array
from topoviz.data import CLEAR_SUBTYPE
from topoviz.figures.aliases import PlotlySpec
from topoviz.figures.chart import Chart
from topoviz.figures.theme import (
    DASHES,
    GREY,
    INK,
    VERDICT_COLOURS,
    apply_opacity,
    assign_subtype_colours,
    escape_markup,
)
from topoviz.study.analysis import TopologyAnalysis
from topoviz.study.contents import Contents
from topoviz.study.evaluation.aggregates import (
    Curve,
    compute_class_curves,
    compute_length_shares,
    compute_mean_curve,
    compute_subtype_curves,
    standardize_descriptors,
)
from topoviz.topology import DESCRIPTORS, Space

SUBPLOT_GAP = 0.11  # between subplots, as a fraction of the figure's width
LENGTH_NOTE = (
    " An axis states the share of the descriptor's variance that the token count explains, "
    "averaged over the layers."
)
HELD_OUT_NOTE = " Groups omit the training questions."


@dataclass(frozen=True, eq=False)
class DescriptorLine:
    name: str
    curve: Curve  # with n = 1, it has no band
    colour: str
    dash: str = "solid"
    width: float = 2


def build_raw_question_line(analysis: TopologyAnalysis) -> DescriptorLine:
    """Build the line of one question's unstandardised descriptors, which needs no study."""
    curve = Curve(analysis.descriptors, np.zeros_like(analysis.descriptors), 1)
    return DescriptorLine("this question", curve, INK, width=3.5)


def build_question_line(
    contents: Contents, analysis: TopologyAnalysis, standardize: bool
) -> DescriptorLine:
    line = build_raw_question_line(analysis)
    if not standardize:
        return line
    values = standardize_descriptors(contents, line.curve.mean, analysis.space)
    return replace(line, curve=replace(line.curve, mean=values))


def build_subtype_lines(contents: Contents, standardize: bool, space: str) -> list[DescriptorLine]:
    curves = compute_subtype_curves(contents, standardize, space)
    colours, dashes = assign_subtype_colours(curves), cycle(np.repeat(DASHES, 5).tolist())
    return [
        DescriptorLine(
            "none (clear)" if name == CLEAR_SUBTYPE else name, curve, colours[name], next(dashes)
        )
        for name, curve in curves.items()
    ]


def build_class_lines(contents: Contents, standardize: bool, space: str) -> list[DescriptorLine]:
    curves = compute_class_curves(contents, standardize, space)
    return [DescriptorLine(name, curve, VERDICT_COLOURS[name]) for name, curve in curves.items()]


def build_length_lines(
    contents: Contents, length: int, standardize: bool, space: str
) -> list[DescriptorLine]:
    """Build the control line for questions of `length` tokens."""
    curve = compute_mean_curve(contents, contents.lengths == length, standardize, space)
    return [DescriptorLine(f"any of {length} tokens", curve, GREY, "dot", 3)] if curve else []


def plot_descriptor_trajectories(
    lines: Sequence[DescriptorLine],
    standardize: bool,
    space: str,
    contents: Contents | None = None,
    descriptor: str | None = None,
) -> Chart:
    """Plot `lines`, which are in `space`, for `descriptor` or by default for all three."""
    unit_note = "In standard deviations (SD) from the training mean at each layer. " * standardize
    note = (
        "A band is the 95% interval of a group's mean; single questions spread far wider."
        if any(line.curve.question_count > 1 for line in lines)
        else "The descriptors summarise each layer's H0 barcode, and can depend on the token count."
    )
    return plot_descriptor_lines(
        f"{descriptor.capitalize() if descriptor else 'H0 descriptors'} across layers",
        unit_note + note,
        lines,
        standardize,
        [descriptor] if descriptor else DESCRIPTORS,
        space,
        [contents] if contents else [],
        relative=False,
    )


def plot_subtype_trajectories(contents: Contents, standardize: bool, space: str) -> Chart:
    lines = build_subtype_lines(contents, standardize, space)
    return plot_descriptor_trajectories(lines, standardize, space, contents)


def plot_question_trajectories(contents: Contents, analysis: TopologyAnalysis) -> Chart:
    """Plot a question's standardised descriptors over both classes and equally long questions."""
    lines = [
        *build_class_lines(contents, True, analysis.space),
        *build_length_lines(contents, len(analysis.tokens), True, analysis.space),
        build_question_line(contents, analysis, True),
    ]
    return plot_descriptor_trajectories(lines, True, analysis.space, contents)


def plot_study_trajectories(
    studies: Mapping[str, Contents], standardize: bool, space: str
) -> Chart:
    lines = [
        DescriptorLine(f"{name}: {line.name}", line.curve, line.colour, dash)
        for (name, contents), dash in zip(studies.items(), ("solid", "dot"), strict=False)
        for line in build_class_lines(contents, standardize, space)
    ]
    unit_note = (
        "Each study is in standard deviations (SD) from its own training mean."
        if standardize
        else "Raw lifetimes depend on each study's model and projection."
    )
    caption = f"{unit_note} A band is the 95% interval of a mean."
    return plot_descriptor_lines(
        "Two studies by relative layer",
        caption,
        lines,
        standardize,
        DESCRIPTORS,
        space,
        list(studies.values()),
        relative=True,
    )


def plot_descriptor_lines(
    title: str,
    caption: str,
    lines: Sequence[DescriptorLine],
    standardize: bool,
    descriptors: Sequence[str],
    space: str,
    studies: Sequence[Contents],
    relative: bool,
) -> Chart:
    """Plot one subplot per descriptor. `relative` divides the layer by the layer count.

    Each axis states the descriptor's length share in each of `studies`.
    """
    length_shares = [compute_length_shares(contents, space).mean(0) for contents in studies]
    if studies:
        caption += HELD_OUT_NOTE * (space == Space.METRIC) + LENGTH_NOTE
    traces: list[PlotlySpec] = []
    rows = []
    layout: PlotlySpec = {"template": {}, "legend": {"tracegroupgap": 0}, "showlegend": True}
    layout["meta"] = {"rows": 14}  # the legend takes some of the height
    width = (1 + SUBPLOT_GAP) / len(descriptors)
    for index, descriptor in enumerate(descriptors):
        suffix, column = str(index + 1) * (index > 0), DESCRIPTORS.index(descriptor)
        layout[f"xaxis{suffix}"] = {
            "title": {"text": "Layer ÷ layer count" if relative else "Layer"},
            "domain": [index * width, min((index + 1) * width - SUBPLOT_GAP, 1)],
            "anchor": f"y{suffix}",
        }
        percentages = " and ".join(f"{shares[column]:.0%}" for shares in length_shares)
        length_label = f"<br>length explains {percentages}" * bool(studies)
        layout[f"yaxis{suffix}"] = {
            "title": {"text": descriptor.capitalize() + " (SD)" * standardize + length_label},
            "anchor": f"x{suffix}",
        }
        for line in lines:
            mean, margin = line.curve.mean[:, column], line.curve.margin[:, column]
            positions = np.arange(1, len(mean) + 1) / (len(mean) if relative else 1)
            placement = {
                "xaxis": f"x{suffix}",
                "yaxis": f"y{suffix}",
                "legendgroup": escape_markup(line.name),
            }
            traces += [
                trace | placement
                for trace in build_line_traces(line, positions, mean, margin, index == 0)
            ]
            rows += [
                {
                    "group": line.name,
                    "n": line.curve.question_count,
                    "descriptor": descriptor,
                    "layer": layer,
                }
                | {
                    "standardised": standardize,
                    "mean": value,
                    "low": value - error,
                    "high": value + error,
                }
                for layer, (value, error) in enumerate(
                    zip(mean.tolist(), margin.tolist(), strict=True), 1
                )
            ]
    traces.sort(key=lambda trace: "fill" not in trace)  # no band covers a line
    return Chart(title, caption, go.Figure(traces, layout), rows).with_space(space)


def build_line_traces(
    line: DescriptorLine, x: Array, mean: Array, margin: Array, show_legend: bool
) -> list[PlotlySpec]:
    """Build the trace of the [layer] `mean`, preceded by its confidence band if n > 1."""
    count_label = f" (n = {line.curve.question_count})" * (line.colour != INK)
    mean_trace = {
        "x": x.tolist(),
        "y": mean.tolist(),
        "name": escape_markup(line.name) + count_label,
        "mode": "lines",
        "line": {"color": line.colour, "dash": line.dash, "width": line.width},
        "showlegend": show_legend,
        "hovertemplate": "%{y:.3~f} at %{x:.2~f}",
    }
    band = {
        "x": [*x.tolist(), *x[::-1].tolist()],
        "y": [*(mean + margin).tolist(), *(mean - margin)[::-1].tolist()],
        "mode": "none",
        "fill": "toself",
        "fillcolor": apply_opacity(line.colour, 0.17),
        "showlegend": False,
        "hoverinfo": "skip",
    }
    return [band, mean_trace] if line.curve.question_count > 1 else [mean_trace]
