"""The frames of the layer sweep and of the filtration: a point cloud beside its barcode."""

from dataclasses import dataclass

import numpy as np

from topoviz.figures.chart import Chart
from topoviz.figures.persistence.barcodes import get_filtration_limit, plot_barcode
from topoviz.figures.persistence.clouds import (
    build_coordinates,
    build_segments,
    plot_point_cloud,
)
from topoviz.figures.theme import BLUE, GREY, ORANGE
from topoviz.study.analysis import TopologyAnalysis
from topoviz.topology import Layout, compute_pca_layout

FILTRATION_FRAME_COUNT = 20


@dataclass(frozen=True)
class Frame:
    caption: str
    cloud: Chart
    barcode: Chart


def plot_layer_cloud(analysis: TopologyAnalysis, layout: Layout, layer: int) -> Chart:
    """Plot the point cloud of `layer`, with axes that cover only that layer."""
    chart, points = plot_point_cloud(analysis, layout, layer), layout.points[layer - 1]
    x_range, y_range = np.transpose([points.min(0) - 0.5, points.max(0) + 0.5]).tolist()
    chart.figure.update_layout(xaxis_range=x_range, yaxis_range=y_range)
    return chart


def list_layer_frames(analysis: TopologyAnalysis) -> list[Frame]:
    layout, layer_count = compute_pca_layout(analysis.clouds), len(analysis.clouds)

    def build_frame(layer: int) -> Frame:
        cloud = plot_point_cloud(analysis, layout, layer)
        caption = f"Layer {layer} of {layer_count}. {cloud.caption}"
        return Frame(caption, cloud, plot_barcode(analysis, layer))

    return [build_frame(layer) for layer in range(1, layer_count + 1)]


def list_filtration_frames(analysis: TopologyAnalysis, layer: int) -> list[Frame]:
    """Increase ε past the longest bar. Singleton tokens, and bars that have not ended, are grey."""
    layout = compute_pca_layout(analysis.clouds)
    edges, lifetimes = analysis.edges[layer - 1], analysis.lifetimes[layer - 1]
    token_indices = np.arange(len(analysis.tokens))

    def build_frame(epsilon: float) -> Frame:
        has_ended = lifetimes <= epsilon
        cloud, barcode = plot_layer_cloud(analysis, layout, layer), plot_barcode(analysis, layer)
        edge_trace, token_trace = cloud.figure.data
        segments = build_coordinates(build_segments(layout.points[layer - 1], edges[has_ended]))
        edge_trace.update(x=segments["x"], y=segments["y"])
        is_merged = np.isin(token_indices, edges[has_ended])
        token_trace.marker.color = np.where(is_merged, BLUE, GREY).tolist()
        barcode.figure.update_traces(
            x=np.minimum(lifetimes, epsilon).tolist(),
            marker_color=np.where(has_ended, BLUE, GREY).tolist(),
        )
        barcode.figure.add_shape(
            type="line", x0=epsilon, x1=epsilon, yref="paper", y0=0, y1=1, line_color=ORANGE
        )
        count = len(token_indices) - has_ended.sum()
        state = f"ε = {epsilon:.4g}: {count} connected component{'s' * bool(count > 1)}"
        return Frame(f"Layer {layer}, {state}. {cloud.caption}", cloud, barcode)

    # In many dimensions the shortest bar is long, and no components merge before it ends.
    limit = 0.96 * get_filtration_limit(lifetimes)
    step_count = FILTRATION_FRAME_COUNT - 1
    knots = [0, step_count // 4, step_count], [0, lifetimes.min(initial=limit), limit]
    epsilons = np.unique([0, *np.interp(np.arange(step_count + 1), *knots)])
    return list(map(build_frame, epsilons.tolist()))
