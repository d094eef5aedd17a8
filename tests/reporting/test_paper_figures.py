"""Figures for papers, measured in the browser that renders them."""

from dataclasses import replace
from io import BytesIO
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import topoviz
from topoviz.errors import TopovizError
from topoviz.figures.browser import encode_json
from topoviz.figures.chart import Chart, build_provenance
from topoviz.figures.detection import atlas, scores
from topoviz.figures.persistence import clouds, curves
from topoviz.figures.steering.sweep import plot_steering_rates
from topoviz.figures.theme import build_figure, build_template
from topoviz.reporting import PaperStyle, render_animation, render_figure
from topoviz.reporting.board import Pin
from topoviz.reporting.paper import chromium
from topoviz.reporting.paper.overview import build_overview
from topoviz.reporting.paper.renderer import compose_chart
from topoviz.reporting.paper.restyle import restyle_figure
from topoviz.reporting.paper.style import parse_width
from topoviz.study.analysis import TopologyAnalysis
from topoviz.topology import compute_pca_layout

MEASURE_SCRIPT = """() => {
  const svg = document.querySelector("body > svg");
  const texts = [...svg.querySelectorAll("text")].filter((node) => node.textContent.trim());
  return [svg.getBoundingClientRect().toJSON(), texts.map((node) => {
    const { a, b } = node.getScreenCTM();
    const points = 0.75 * Math.hypot(a, b) * parseFloat(getComputedStyle(node).fontSize);
    const isSlanted = Math.abs(a * b) > 0.01;
    return { ...node.getBoundingClientRect().toJSON(), text: node.textContent, points, isSlanted };
  })];
}"""
TOLERANCE_PIXELS = 1.5  # a text's box includes the blank space above and below its glyphs


@pytest.fixture(scope="module")
def study():
    return topoviz.load_study("clamber")


def compose_example(study, name):
    contents, analysis = study.contents, study.contents.examples[1]
    binary, subtype = contents.results["binary"], contents.results["subtype"]
    if name == "overview":
        return build_overview(study, analysis, contents.example_answers[4:8], name).composition
    builders = {
        "accuracy": lambda: scores.plot_accuracy(scores.get_headline_scores(subtype), ["clamber"]),
        "confusion": lambda: scores.plot_confusion_matrix(binary.scores[0], binary.task.classes),
        "transfer": lambda: scores.plot_transfer([study], "neurons"),
        "3d": lambda: clouds.plot_point_cloud(analysis, compute_pca_layout(analysis.clouds, 3), 14),
    }
    return compose_chart(builders[name]())


@pytest.mark.parametrize(
    ("name", "style"),
    [
        ("overview", PaperStyle("page", 9)),
        ("accuracy", PaperStyle("acl")),
        ("confusion", PaperStyle("85mm", 7)),
        ("transfer", PaperStyle("4in")),
        ("3d", PaperStyle()),
    ],
)
def test_text_has_the_chosen_size_and_is_neither_clipped_nor_overlapping(
    renderer, study, name, style
):
    svg = renderer.render_svg(compose_example(study, name), build_provenance(study), style)
    assert b"<image" not in svg
    frame, boxes = renderer.browser_thread.run(lambda page: page.evaluate(MEASURE_SCRIPT))
    assert 0.75 * frame["width"] == pytest.approx(style.width_points, abs=0.1)
    assert len(boxes) >= 10
    for box in boxes:
        assert box["points"] == pytest.approx(style.font_size, abs=0.05), box["text"]
        margins = [box[side] - frame[side] for side in ("left", "top")]
        margins += [frame[side] - box[side] for side in ("right", "bottom")]
        assert min(margins) > -TOLERANCE_PIXELS, box["text"]
    for first, second in combinations([box for box in boxes if not box["isSlanted"]], 2):
        overlaps = [
            min(first[high], second[high]) - max(first[low], second[low])
            for low, high in (("left", "right"), ("top", "bottom"))
        ]
        assert min(overlaps) < TOLERANCE_PIXELS, (first["text"], second["text"])


@pytest.mark.usefixtures("renderer")
def test_pinned_chart_keeps_tokens_as_text(study):
    tokens = ["<s>", "</svg>", "a&b", "\x01"]
    analysis = TopologyAnalysis("?", tokens, np.random.default_rng(0).normal(size=(2, 4, 8)))
    chart = clouds.plot_point_cloud(analysis, compute_pca_layout(analysis.clouds), 1)
    pin = Pin.from_chart(chart, replace(build_provenance(study), model="/home/private/model-7b"))
    svg = render_figure(pin.chart, pin.provenance, PaperStyle("100mm"), "svg")
    texts = set(ElementTree.fromstring(svg).itertext())
    assert {*tokens[:3], "\ufffd"} <= texts
    assert b"model model-7b" in svg
    assert b"private" not in svg


@pytest.mark.usefixtures("renderer")
def test_pinned_chart_renders_in_its_view(study):
    traces = [
        {"type": "scattergl", "name": name, "mode": "markers", "x": [1, 2, 3], "y": [y] * 3}
        for y, name in enumerate(["first", "second", "hidden"])
    ]
    box = {"xref": "x", "yref": "y", "vertices": [[1.5, -1], [1.5, 0.5], [4, 0.5], [4, -1]]}
    view = {"visibility": {"hidden": False}, "ranges": {"xaxis": [0, 800]}, "outlines": [box]}
    chart = Chart("Points", "", build_figure("x", "y", traces), [])
    pin = Pin.from_chart(chart, build_provenance(study)).replace_view(view)
    svg = ElementTree.fromstring(render_figure(pin.chart, pin.provenance, format="svg"))
    assert {"first", "second", "hidden", "600"} & set(svg.itertext()) == {"first", "second", "600"}
    points = svg.iterfind(".//*[@class='points']/*[@class='point']")
    is_opaque = [point.get("style").startswith("opacity: 1;") for point in points]
    assert is_opaque == [False, True, True, False, False, False]


def test_atlas_y_title_fits_a_short_plot_in_presentation_mode(renderer, tiny_study):
    layout = atlas.plot_atlas(atlas.QuestionAtlas(tiny_study)).figure.to_dict()["layout"]
    layout |= {"template": build_template(large=True), "width": 900, "height": 300}
    script = """async (text) => {
      const plot = document.body.appendChild(document.createElement("div"));
      await Plotly.newPlot(plot, [{ x: [0], y: [0] }], JSON.parse(text));
      const title = plot.querySelector(".ytitle").getBoundingClientRect();
      const frame = plot.getBoundingClientRect();
      return [title.top - frame.top, title.left - frame.left];
    }"""
    text = encode_json(layout).decode()
    assert min(renderer.browser_thread.run(lambda page: page.evaluate(script, text))) >= 0


def test_every_series_differs_in_more_than_hue(study):
    lines = curves.build_subtype_lines(study.contents, True, "paper")
    subplots = restyle_figure(
        curves.plot_descriptor_trajectories(lines, True, "paper").figure.to_dict()
    )
    assert len(subplots) == 3
    for subplot in subplots:
        traces = [trace for trace in subplot["data"] if "name" in trace]
        assert len({(t["line"]["dash"], t["marker"]["symbol"]) for t in traces}) == len(lines)

    [bars] = restyle_figure(plot_steering_rates(study.contents.sweep).figure.to_dict())
    assert len({trace["marker"]["color"].rpartition(",")[2] for trace in bars["data"]}) == 2


def test_atlas_points_have_the_symbol_of_their_legend_entry(study):
    [figure] = restyle_figure(atlas.plot_atlas(atlas.QuestionAtlas(study)).figure.to_dict())
    _, points, *legend = figure["data"]
    symbols = {trace["name"]: trace["marker"]["symbol"] for trace in legend}
    assert points["type"] == "scatter"
    assert len(set(symbols.values())) == len(symbols)
    subtypes = [study.contents.questions[row].subtype for row in points["customdata"]]
    assert points["marker"]["symbol"] == [symbols[subtype] for subtype in subtypes]


def test_3d_scene_is_projected_from_its_camera():
    axis = {"range": [0, 1], "title": {"text": "axis"}}
    scene = {f"{name}axis": axis for name in "xyz"} | {"camera": {"eye": {"x": 2, "y": 0, "z": 0}}}
    trace = {"type": "scatter3d", "name": "points", "x": [0.9], "y": [0.2], "z": [0.7]}
    [figure] = restyle_figure({"data": [trace], "layout": {"scene": scene}})
    [projected] = [trace for trace in figure["data"] if trace.get("name")]
    assert projected["x"] + projected["y"] == pytest.approx([0.2, 0.7])


@pytest.mark.parametrize(("distance", "expected"), [(3, [-0.08, 1.08]), (1, [0.0858, 0.9142])])
def test_3d_frame_is_the_bounding_box_unless_the_camera_crops_it(distance, expected):
    axis, eye = {"range": [0, 1], "title": {"text": "axis"}}, {"x": distance, "y": 0, "z": 0}
    scene = {f"{name}axis": axis for name in "xyz"} | {"camera": {"eye": eye}}
    trace = {"type": "scatter3d", "x": [0.9], "y": [0.2], "z": [0.7]}
    [figure] = restyle_figure({"data": [trace], "layout": {"scene": scene}})
    assert figure["layout"]["yaxis"]["range"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.usefixtures("renderer")
def test_layer_animation_has_a_distinct_frame_for_each_layer():
    analysis = TopologyAnalysis(
        "a b c", list("abc"), np.random.default_rng(0).normal(size=(3, 3, 8))
    )
    with Image.open(BytesIO(render_animation(analysis, "layers"))) as gif:
        assert (gif.n_frames, gif.width) == (3, 1280)  # Pillow merges equal frames
    with pytest.raises(TopovizError, match="from 1 to 3"):
        render_animation(analysis, "filtration", layer=4)


def test_width_units_agree():
    assert [parse_width(text) for text in ("2in", "50.8mm", "5.08 cm", "144pt")] == pytest.approx(
        [144] * 4
    )


@pytest.mark.parametrize(
    "arguments", [("wide",), ("3",), ("-3in",), ("1in",), ("page", 0), ("page", float("nan"))]
)
def test_invalid_style_is_an_error(arguments):
    with pytest.raises(TopovizError, match=r"width|font size"):
        PaperStyle(*arguments)


def test_missing_browser_error_says_how_to_install_one(monkeypatch):
    monkeypatch.delenv("TOPOVIZ_BROWSER", raising=False)
    monkeypatch.setattr(chromium, "BROWSER_EXECUTABLES", ())
    with pytest.raises(TopovizError, match="playwright install chromium"):
        chromium.find_browser("missing")
