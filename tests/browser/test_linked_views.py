"""The linked views, query parameters, label placement and figure exports."""

import csv
import re
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from scipy.cluster.hierarchy import fcluster, linkage

from topoviz.reporting.board import load_pins

expect = pytest.importorskip("playwright.sync_api").expect


def get_traces(panel):
    return panel.locator(".tv-plot").evaluate("plot => plot.data")


def test_first_request_to_a_subpage_renders_the_app_frame(start_server, page, wait_for_panel):
    page.goto(f"{start_server()}/layers?study=tiny&scale=Raw")
    expect(wait_for_panel("H0 descriptors").locator(".ytitle")).to_have_text(
        re.compile(r"^Mean lifetime\s*length explains")
    )
    expect(page.get_by_text("Present", exact=True)).to_be_visible()


def test_sliders_and_selection_match_scipy_and_restore_from_the_url(
    open_page, wait_for_panel, tiny_study
):
    example, page = tiny_study.contents.examples[0].to_space("metric"), open_page()
    cloud, barcode = wait_for_panel("Point cloud"), wait_for_panel("H0 barcode")
    page.get_by_label("Layer", exact=True).fill("3")
    page.get_by_label("Filtration value", exact=True).fill("0.8")
    merges = linkage(example.clouds[2], "single")
    component_count = fcluster(merges, 0.8 * merges[-1, 2], "distance").max()
    edge_count = len(example.tokens) - component_count
    expect(cloud.locator("figcaption")).to_contain_text(f"{edge_count} of {len(merges)} edges")
    expect(page.locator(".tv-slider output").last).to_contain_text(
        f": {component_count} components"
    )
    expect(barcode.locator(".tv-title")).to_contain_text("layer 3")
    assert get_traces(barcode)[0]["x"] == pytest.approx(merges[:, 2], rel=1e-4)
    assert get_traces(cloud)[0]["x"].count(None) == edge_count
    isolated_token = example.isolated.token_index
    distances = np.linalg.norm(example.clouds[2] - example.clouds[2, isolated_token], axis=1)
    [bars] = get_traces(barcode)
    marked = [x for x, text in zip(bars["x"], bars["text"], strict=True) if text]
    assert marked == pytest.approx([np.sort(distances)[1]], rel=1e-4)
    expect(page.locator(".tv-sentence button").nth(isolated_token)).to_contain_class("tv-isolated")

    barcode.locator(".bars .point").last.click(force=True)
    endpoints = example.edges[2, -1].tolist()
    expect(page).to_have_url(re.compile(f"bar={endpoints[0]}-{endpoints[1]}"))
    page.goto(page.url)
    cloud = wait_for_panel("Point cloud, layer 3")
    expect(page.get_by_label("Filtration value", exact=True)).to_have_value("0.8")
    expect(page.locator(".tv-sentence [aria-pressed=true]")).to_have_count(2)
    _, edge_trace, _, token_trace = get_traces(cloud)
    assert edge_trace["x"][:2] == [token_trace["x"][index] for index in endpoints]
    clusters, colors = fcluster(merges, 2, "maxclust"), token_trace["marker"]["color"]
    assert len(set(zip(clusters, colors, strict=True))) == len(set(colors)) == 2

    page.locator(".tv-sentence button").first.click()
    [distance_trace] = get_traces(wait_for_panel("through the layers"))
    assert len(distance_trace["x"]) == tiny_study.settings.depth
    page.get_by_label("Play layer").click()
    expect(page).to_have_url(re.compile("layer=4"))
    page.get_by_text("Paper's space", exact=True).click()
    expect(page.locator("figcaption").first).to_contain_text("In the paper's space.")
    expect(page.locator(".tv-isolated")).to_have_count(0)
    expect(page).to_have_url(re.compile("space=paper"))


def test_zoom_and_camera_persist_across_layer_changes(open_page, wait_for_panel):
    page = open_page()
    plot = wait_for_panel("Point cloud").locator(".tv-plot")
    box = plot.locator(".nsewdrag").bounding_box()
    page.mouse.move(box["x"] + 40, box["y"] + 40)
    page.mouse.down()
    page.mouse.move(box["x"] + 180, box["y"] + 160, steps=3)
    page.mouse.up()
    get_x_range = "plot => plot._fullLayout.xaxis.range"
    zoomed_range = plot.evaluate(get_x_range)
    page.get_by_label("Layer", exact=True).fill("4")
    expect(page).to_have_url(re.compile("layer=4"))
    assert plot.evaluate(get_x_range) == pytest.approx(zoomed_range)

    page.get_by_text("3D", exact=True).click()
    plot.locator("canvas").last.wait_for()
    get_camera_eye = "plot => plot._fullLayout.scene._scene.getCamera().eye"
    initial_eye = plot.evaluate(get_camera_eye)
    for _ in range(20):  # the WebGL camera ignores a drag between two consecutive frames
        plot.locator("canvas").last.hover()
        page.mouse.down()
        page.mouse.move(box["x"] + 60, box["y"] + 90, steps=5)
        page.wait_for_timeout(300)
        page.mouse.up()
        if plot.evaluate(get_camera_eye) != pytest.approx(initial_eye, abs=0.05):
            break
    page.get_by_label("Layer", exact=True).fill("1")
    expect(page).to_have_url(re.compile("layer=1"))
    assert plot.evaluate(get_camera_eye) != pytest.approx(initial_eye, abs=0.05)


def test_exports_escape_markup_and_formulas_in_the_question(
    open_page, wait_for_panel, download_file, tiny_study
):
    question, page = "=1+1 <script>boom()</script> <s>who ![x](y.png) won?", open_page(layer=3)
    page.get_by_label("Question").fill(question)
    page.keyboard.press("Enter")
    expect(page.locator(".tv-sentence")).to_contain_text("boom")
    cloud = wait_for_panel("Point cloud")
    assert not page.locator("img[src*='y.png']").count()

    svg = ElementTree.parse(download_file(cloud, "SVG")).getroot()
    assert not {node.tag.partition("}")[2] for node in svg.iter()} & {"script", "image"}
    assert all(part in "".join(svg.itertext()) for part in ("study tiny", "layer 3", question))
    with Image.open(download_file(cloud, "PNG")) as image:
        assert image.width > 1600
    with download_file(cloud, "CSV").open(encoding="utf-8-sig", newline="") as csv_file:
        rows = list(csv.DictReader(csv_file))
    assert len(rows) == len(tiny_study.analyze(question).tokens)
    assert (rows[0]["token"], rows[0]["question"], rows[0]["layer"]) == ("'=", f"'{question}", "3")

    cloud.get_by_role("button", name="Pin").click()
    expect(page.get_by_text("Pinned to the board")).to_be_visible()
    assert load_pins()[-1].provenance.question == question
    assert load_pins()[-1].provenance.space == rows[0]["space"] == "metric"


def test_point_labels_do_not_overlap(open_page, wait_for_panel, question_rows):
    open_page(q=" ".join(row["question"] for row in question_rows[:16]))
    labels = wait_for_panel("Point cloud").locator(".textpoint text")
    expect(labels.nth(100)).to_have_count(0)  # wait until label placement has run
    boxes = labels.evaluate_all("nodes => nodes.map(node => node.getBoundingClientRect().toJSON())")
    assert len(boxes) > 5
    for first, second in combinations(boxes, 2):
        x_overlap = min(first["right"], second["right"]) - max(first["left"], second["left"])
        y_overlap = min(first["bottom"], second["bottom"]) - max(first["top"], second["top"])
        assert min(x_overlap, y_overlap) < 6  # a text box is taller than its glyphs


def test_figures_follow_the_theme_and_presentation_mode(open_page, wait_for_panel):
    page = open_page("layers")
    title = wait_for_panel("H0 descriptors").locator(".xtitle")
    page.emulate_media(color_scheme="dark")
    expect(title).to_have_css("fill", "rgb(232, 234, 237)")
    page.get_by_text("Present", exact=True).click()
    expect(title).to_have_css("font-size", "21px")
    expect(page.get_by_test_id("stSidebar")).to_be_hidden()
