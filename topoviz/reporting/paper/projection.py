"""Project a 3D scene to a 2D figure, because Plotly draws 3D only as a WebGL bitmap."""

from itertools import product

import numpy as np

from topoviz.arrays import Array
from topoviz.figures.aliases import PlotlySpec
from topoviz.figures.theme import GREY

FRAME_MARGIN = 0.08  # in scene units
FIELD_OF_VIEW = np.pi / 4  # vertical, as in Plotly
VIEWPORT_ASPECT_RATIO = 1.3
DEFAULT_EYE = (1.25, 1.25, 1.25)


def to_vector(spec: PlotlySpec, default: tuple[float, float, float]) -> Array:
    return np.array([spec.get(axis, value) for axis, value in zip("xyz", default, strict=True)])


def compute_screen_axes(camera: PlotlySpec) -> Array:
    """Return the [3, 2] unit vectors that point right and up on the screen."""
    eye = to_vector(camera.get("eye", {}), DEFAULT_EYE)
    forward = to_vector(camera.get("center", {}), (0, 0, 0)) - eye
    right = np.cross(forward, to_vector(camera.get("up", {}), (0, 0, 1)))
    right = right if right.any() else np.array([1.0, 0, 0])  # looking along `up`
    axes = np.column_stack([right, np.cross(right, forward)])
    return axes / np.linalg.norm(axes, axis=0)


def compute_frame(camera: PlotlySpec, aspect_ratios: Array) -> Array:
    """Return the [(low, high), (x, y)] limits of the bounding box, or of a zoomed camera's view."""
    screen_axes = compute_screen_axes(camera)
    corners = np.array(list(product((0, 1), repeat=3))) * aspect_ratios @ screen_axes
    centre = to_vector(camera.get("center", {}), (0, 0, 0))  # relative to the box's centre
    distance = np.linalg.norm(to_vector(camera.get("eye", {}), DEFAULT_EYE) - centre)
    half_size = distance * np.tan(FIELD_OF_VIEW / 2) * np.array([VIEWPORT_ASPECT_RATIO, 1])
    view_centre = (centre + aspect_ratios / 2) @ screen_axes
    if (np.abs(corners - view_centre) <= half_size).all():
        return np.array([corners.min(0) - FRAME_MARGIN, corners.max(0) + FRAME_MARGIN])
    return np.array([view_centre - half_size, view_centre + half_size])


def project_scene(traces: list[PlotlySpec], layout: PlotlySpec) -> PlotlySpec:
    """Project `traces` in place, orthographically from the scene's camera. Return the 2D layout."""
    scene = layout["scene"]
    axes = [scene[f"{axis}axis"] for axis in "xyz"]
    low, high = np.transpose([axis["range"] for axis in axes])
    aspect_ratios = to_vector(scene.get("aspectratio", {}), (1, 1, 1))
    matrix = aspect_ratios[:, None] * compute_screen_axes(scene.get("camera", {}))
    for trace in traces:
        points = np.array([trace["x"], trace["y"], trace.pop("z")], float).T
        x, y = ((points - low) / (high - low) @ matrix).T.tolist()
        trace.update(type="scatter", x=x, y=y)
        if isinstance(size := trace.get("marker", {}).get("size"), int | float):
            trace["marker"]["size"] = 2 * size  # 3D markers appear twice as large
        if width := trace.get("line", {}).get("width"):
            trace["line"]["width"] = width / 2  # and 3D lines half as wide
    # The three axes leave the corner of the lowest coordinates, and their titles are point labels.
    titles = [axis["title"]["text"] for axis in axes]
    axis_lines = {"mode": "lines", "line": {"color": GREY, "width": 1, "dash": "dot"}}
    traces[:0] = [axis_lines | {"x": [0, x], "y": [0, y]} for x, y in matrix.tolist()]
    x, y = matrix.T.tolist()
    traces.append({"x": x, "y": y, "mode": "text", "meta": "labels", "hovertext": titles})
    x_range, y_range = compute_frame(scene.get("camera", {}), aspect_ratios).T
    return {
        "showlegend": False,
        "xaxis": {"visible": False, "range": x_range.tolist()},
        "yaxis": {"visible": False, "range": y_range.tolist(), "scaleanchor": "x"},
    }
