"""A figure's view in links, history, pins and exports, and the linked views' colours."""

import csv
import json
import re
from io import BytesIO
from urllib.parse import parse_qs, urlparse
from xml.etree import ElementTree

import pytest
from PIL import Image
from pptx import Presentation
from scipy.cluster.hierarchy import fcluster, linkage

from topoviz.figures.theme import GREY, INK
from topoviz.reporting import board

expect = pytest.importorskip("playwright.sync_api").expect

READ_VIEW = """plot => ({
  range: plot._fullLayout.xaxis.range.map((limit) => Number(limit.toFixed(3))),
  hidden: plot.data.filter((trace) => trace.visible === "legendonly").map((trace) => trace.name),
})"""

pytestmark = pytest.mark.slow


@pytest.fixture
def empty_board():
    board.get_board_path().unlink(missing_ok=True)
    yield
    board.get_board_path().unlink(missing_ok=True)


def read_view(panel):
    return panel.locator(".tv-plot").evaluate(READ_VIEW)


def wait_for_view(panel, expected):
    predicate = f"([plot, view]) => JSON.stringify(({READ_VIEW})(plot)) === JSON.stringify(view)"
    plot = panel.locator(".tv-plot").element_handle()
    panel.page.wait_for_function(predicate, arg=[plot, expected])


def wait_for_idle(page):
    expect(page.locator("[data-test-script-state=notRunning]")).to_be_attached()


def drag_across(panel, *fractions):
    """Drag through points given as fractions of the first subplot's width and height."""
    box, mouse = panel.locator(".nsewdrag").first.bounding_box(), panel.page.mouse
    for index, (x, y) in enumerate(fractions):
        mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=3)
        if index == 0:
            mouse.down()
    mouse.up()


def get_token_colors(page):
    read_colors = "nodes => nodes.map(node => node.style.getPropertyValue('--token-color'))"
    return page.locator(".tv-sentence button").evaluate_all(read_colors)


def test_hidden_curve_and_zoom_survive_link_history_pin_and_exports(
    empty_board, open_page, wait_for_panel, download_file, server_url, tmp_path
):
    page = open_page("layers")
    panel = wait_for_panel("H0 descriptors")
    default_view = read_view(panel)
    panel.locator(".legend .traces", has_text="this question").locator(".legendtoggle").click()
    expect(page).to_have_url(re.compile("visibility"))
    unzoomed_view = read_view(panel)
    drag_across(panel, (0.3, 0.2), (0.7, 0.8))
    expect(page).to_have_url(re.compile("ranges"))
    view, link = read_view(panel), page.url
    assert view["hidden"] and view["range"] != default_view["range"]

    page.go_back()
    wait_for_view(panel, unzoomed_view)
    page.goto(link)
    assert read_view(wait_for_panel("H0 descriptors")) == view
    ticks = panel.locator(".xtick text").all_text_contents()
    svg = ElementTree.parse(download_file(panel, "SVG"))
    assert ["".join(tick.itertext()) for tick in svg.iterfind(".//*[@class='xtick']")] == ticks

    panel.get_by_role("button", name="Pin").dblclick(delay=40)
    expect(page.get_by_text("Pinned to the board").first).to_be_visible()
    wait_for_idle(page)
    panel.locator(".nsewdrag").first.dblclick(force=True)
    wait_for_view(panel, unzoomed_view)
    assert len(board.load_pins()) == 1

    page.goto(f"{server_url}/board")
    assert read_view(wait_for_panel("H0 descriptors")) == view
    html_path = download_file(page, "Offline HTML")
    page.get_by_role("button", name="PowerPoint deck").click()
    [slide] = Presentation(download_file(page, "Save the deck")).slides
    [png] = [shape.image.blob for shape in slide.shapes if not shape.has_text_frame]
    image = Image.open(BytesIO(png)).convert("RGB")
    # The question's curve is the only trace in the text colour, and this crop holds no text.
    crop = image.crop(
        [int(f * s) for f, s in zip((0.12, 0.4, 0.25, 0.7), image.size * 2, strict=True)]
    )
    assert tuple(bytes.fromhex(INK[1:])) not in {color for _, color in crop.getcolors(1 << 20)}
    page.goto(html_path.as_uri())
    assert read_view(wait_for_panel("H0 descriptors")) == view


def test_lasso_survives_a_reload_and_its_table_follows_the_highlight(open_page, wait_for_panel):
    page = open_page("atlas")
    count_selected = "plot => plot.data.find(t => t.name === 'questions').selectedpoints?.length"
    panel = wait_for_panel("Topology space")
    drag_across(panel, (0.02, 0.02), (0.6, 0.02), (0.6, 0.98), (0.02, 0.98), (0.02, 0.1))
    expect(page).to_have_url(re.compile("outlines"))
    selected_count = panel.locator(".tv-plot").evaluate(count_selected)
    assert selected_count > 5

    page.goto(f"{page.url}&search=no+such+question")
    wait_for_panel("Topology space")
    page.get_by_placeholder("Search the study's questions").fill("")
    page.keyboard.press("Enter")
    expect(page.get_by_text(f"{selected_count} selected")).to_be_visible()
    assert panel.locator(".tv-plot").evaluate(count_selected) == selected_count
    wait_for_idle(page)
    panel.locator(".nsewdrag").dblclick(position={"x": 3, "y": 3}, force=True)
    expect(page.get_by_text(f"{selected_count} selected")).to_be_hidden()
    expect(page).not_to_have_url(re.compile("view-"))


def test_confusion_cell_survives_a_reload(open_page, wait_for_panel):
    page = open_page("detection", detection="Errors")
    box = wait_for_panel("Confusion matrix").locator(".nsewdrag").bounding_box()
    page.mouse.click(box["x"] + box["width"] * 0.75, box["y"] + box["height"] * 0.75, delay=100)
    expect(page).to_have_url(re.compile("point"))
    page.reload()
    expect(page.get_by_text("True “ill-posed”, predicted “ill-posed”")).to_be_visible()
    expect(wait_for_panel("Confusion matrix").locator(".shapelayer path")).to_have_count(1)


def test_camera_survives_a_reload_and_a_pin(empty_board, open_page, wait_for_panel, server_url):
    page, eye = open_page(dimensions="3D"), {"x": 0.5, "y": -2, "z": 1}
    read_eye = "plot => plot._fullLayout.scene._scene.getCamera().eye"
    plot = wait_for_panel("Point cloud").locator(".tv-plot")
    plot.evaluate(
        """async (plot, eye) => {
          await Plotly.relayout(plot, { "scene.camera": { ...plot._fullLayout.scene.camera, eye } })
        }""",
        eye,
    )
    expect(page).to_have_url(re.compile("camera"))
    page.reload()
    wait_for_panel("Point cloud").get_by_role("button", name="Pin").click()
    assert plot.evaluate(read_eye) == pytest.approx(eye, abs=0.01)
    expect(page.get_by_text("Pinned to the board")).to_be_visible()
    page.goto(f"{server_url}/board")
    wait_for_panel("Point cloud")
    assert plot.evaluate(read_eye) == pytest.approx(eye, abs=0.01)


def test_link_with_unknown_view_keys_opens_the_default_view(open_page, wait_for_panel):
    view = {"chart": {"ranges": {"xaxis": [1, 2]}, "images": [{"source": "x.png"}]}}
    open_page("layers", **{"view-layers": json.dumps(view)})
    assert read_view(wait_for_panel("H0 descriptors"))["range"] != [1, 2]


def test_each_press_of_csv_saves_a_file(open_page, wait_for_panel, download_file):
    open_page("atlas", study="ambigqa")  # too many rows for the payload
    panel = wait_for_panel("Topology space")
    for _ in range(2):
        with download_file(panel, "CSV").open(encoding="utf-8-sig", newline="") as csv_file:
            assert len(list(csv.DictReader(csv_file))) > 1000


def test_colors_follow_the_filtration_and_separate_neighboring_components(
    open_page, wait_for_panel, tiny_study, question_rows
):
    question = " ".join(row["question"] for row in question_rows[:6])
    analysis = tiny_study.analyze(question)
    page = open_page(q=question, layer=2, token=1, space="paper")
    wait_for_panel("Point cloud")
    merges = linkage(analysis.clouds[1], "single")
    largest_count = 0
    for percent in range(10, 100, 6):
        page.get_by_label("Filtration value", exact=True).fill(str(percent / 100))
        clusters = fcluster(merges, percent / 100 * merges[-1, 2], "distance").tolist()
        expect(page.locator(".tv-slider output").last).to_contain_text(f": {max(clusters)} comp")
        colors = get_token_colors(page)
        assert [color == GREY for color in colors] == [clusters.count(c) == 1 for c in clusters]
        merged = {(c, color) for c, color in zip(clusters, colors, strict=True) if color != GREY}
        assert len(merged) == len({cluster for cluster, _ in merged})
        assert len({color for _, color in merged}) == min(len(merged), 10)
        for first, second in analysis.edges[1].tolist():
            if clusters[first] != clusters[second] and colors[first] != GREY:
                assert colors[first] != colors[second]
        largest_count = max(largest_count, len(merged))
    assert largest_count >= 4


def test_leaving_during_playback_keeps_the_layer(open_page, wait_for_panel):
    page = open_page(study="default", layer=1)
    wait_for_panel("Point cloud")
    page.clock.install()
    page.get_by_label("Play layer").click()
    page.clock.fast_forward(7700)
    expect(page.locator(".tv-slider output").first).to_have_text(re.compile(r"Layer \d\d"))
    page.get_by_role("link", name="Compare").click(delay=100)
    wait_for_panel("Both point clouds")
    [layer] = parse_qs(urlparse(page.url).query)["layer"]
    assert 10 <= int(layer) < 32
    wait_for_panel(f"Both point clouds, layer {layer}")


def test_figures_appear_after_a_failed_request_for_plotly(page, open_page, wait_for_panel):
    page.route("**/plotly.min.js*", lambda route: route.abort(), times=1)
    open_page("guide")
    expect(wait_for_panel("Point cloud")).to_be_visible()
