"""Point selection, WebGL rendering and cancellation on the pages that show a study."""

import csv
import re
from urllib.parse import parse_qs, urlparse

import pytest

import topoviz

expect = pytest.importorskip("playwright.sync_api").expect


def get_plot_box(panel):
    panel.scroll_into_view_if_needed()
    return panel.locator(".nsewdrag").first.bounding_box()


def test_activation_chart_marks_the_entered_question(open_page, wait_for_panel):
    page = open_page("neurons")
    wait_for_panel("Activations")
    page.get_by_label("Question", exact=True).fill("Is <b>it</b> open?")
    page.keyboard.press("Enter")
    expect(wait_for_panel("Activations")).to_contain_text("Is <b>it</b> open?")
    expect(wait_for_panel("Activations").locator(".legend")).to_contain_text("this question")


def test_confusion_cell_lists_its_questions_and_links_to_explore(
    open_page, wait_for_panel, tiny_study
):
    page = open_page("detection", detection="Errors")
    box = get_plot_box(wait_for_panel("Confusion matrix"))
    page.mouse.click(box["x"] + box["width"] * 0.75, box["y"] + box["height"] * 0.75, delay=100)
    results = tiny_study.contents.results["binary"]
    predictions = zip(results.task.split.test, results.predictions["combined"], strict=True)
    true_positives = [
        row for row, is_flagged in predictions if is_flagged and tiny_study.questions[row].ill_posed
    ]
    title = f"True “ill-posed”, predicted “ill-posed” by combined: {len(true_positives)}"
    expect(page.get_by_text(title)).to_be_visible()
    expect(page.locator("[data-test-script-state=notRunning]")).to_be_attached()
    page.locator(".dvn-scroller").click(position={"x": 35, "y": 52}, delay=100)
    page.wait_for_url(re.compile(r"/(explore)?\?.*q="))
    assert parse_qs(urlparse(page.url).query)["q"] == [tiny_study.questions[true_positives[0]].text]


def test_lasso_selection_fills_the_table_and_persists_across_color_changes(
    open_page, wait_for_panel
):
    page = open_page("atlas")
    box = get_plot_box(wait_for_panel("Topology space"))
    vertices = [(0.1, 0.1), (0.6, 0.1), (0.6, 0.9), (0.1, 0.9), (0.1, 0.15)]
    for index, (x, y) in enumerate(vertices):
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=3)
        if index == 0:
            page.mouse.down()
    page.mouse.up()
    get_selected_count = (
        "plot => plot.data.find(trace => trace.name === 'questions').selectedpoints?.length"
    )
    plot = wait_for_panel("Topology space").locator(".tv-plot")
    selected_count = plot.evaluate(get_selected_count)
    expect(page.get_by_text(f"{selected_count} selected")).to_be_visible()
    page.get_by_text("error", exact=True).click()
    recolored_plot = wait_for_panel("by error").locator(".tv-plot")
    assert recolored_plot.evaluate(get_selected_count) == selected_count
    expect(page.get_by_text(f"{selected_count} selected")).to_be_visible()


def test_large_atlas_uses_webgl_and_exports_every_point(open_page, wait_for_panel, download_file):
    question_count = len(topoviz.load_study("clamber").questions)
    open_page("atlas", study="clamber")
    panel = wait_for_panel("Topology space")
    assert panel.locator(".tv-plot").evaluate("plot => plot.data[1].type") == "scattergl"
    with download_file(panel, "CSV").open(encoding="utf-8-sig", newline="") as csv_file:
        assert len(list(csv.DictReader(csv_file))) == question_count + 1  # the current question
    svg = download_file(panel, "SVG").read_text("utf-8")
    assert svg.count('class="point plotly-customdata"') == question_count
    assert "<image" not in svg


def test_large_atlas_falls_back_to_svg_without_webgl(page, open_page, wait_for_panel):
    page.add_init_script(
        """const getContext = HTMLCanvasElement.prototype.getContext;
        HTMLCanvasElement.prototype.getContext = function (contextType, ...rest) {
          return contextType.includes("webgl") ? null : getContext.call(this, contextType, ...rest);
        };"""
    )
    open_page("atlas", study="clamber")
    expect(wait_for_panel("Topology space").locator(".point").nth(3000)).to_be_attached()


def test_stop_button_cancels_generation(open_page):
    page = open_page("steering", q="Which is it?", tokens=1024)
    page.get_by_test_id("stMain").get_by_role("button", name="Stop").click()
    expect(page.get_by_text("Unfinished answers are neither judged")).to_be_visible()
    expect(page.get_by_role("button", name="Answer again")).to_be_visible()
