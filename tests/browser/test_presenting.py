"""Presentation mode: the boxes of each page's main view and of the slides, and the keys."""

import re
from dataclasses import replace

import pytest

from topoviz.figures.chart import build_provenance
from topoviz.figures.persistence.barcodes import merge_tree_chart
from topoviz.figures.persistence.clouds import plot_point_cloud
from topoviz.reporting import board
from topoviz.reporting.board import Pin
from topoviz.study import Answer, load_study
from topoviz.topology import compute_pca_layout

expect = pytest.importorskip("playwright.sync_api").expect

SCREENS = ((1280, 720, "light"), (1920, 1080, "dark"))
QUESTION = "Nina told her aunt that she had won. Who won?"
# Whether the element ends at the bottom of the screen, and its plots contain their axis titles.
FILLS_SCREEN = """(selector) => {
  const element = document.querySelector(selector);
  const gap = innerHeight - element.getBoundingClientRect().bottom;
  const isContained = (title) => {
    const inner = title.getBoundingClientRect();
    const outer = title.closest("svg").getBoundingClientRect();
    return inner.top >= outer.top - 1 && inner.bottom <= outer.bottom + 1
      && inner.left >= outer.left - 1;
  };
  const titles = [...element.querySelectorAll(".xtitle, .ytitle")];
  return gap >= 0 && gap < 30 && titles.every(isContained);
}"""

pytestmark = pytest.mark.slow


def set_screen(page, width, height, color_scheme):
    page.set_viewport_size({"width": width, "height": height})
    page.emulate_media(color_scheme=color_scheme)


@pytest.fixture
def slides():
    study = load_study("default")
    analysis, provenance = study.analyze(QUESTION), build_provenance(study, 14, QUESTION)
    cloud = plot_point_cloud(analysis, compute_pca_layout(analysis.clouds), 14)
    answer = Answer(QUESTION, "local", "Do you mean Nina or her aunt? " * 12, "grounded")
    pins = [
        Pin.from_chart(cloud, provenance),
        Pin.from_chart(merge_tree_chart(analysis, 14), provenance),
        Pin.from_answers([replace(answer, reasoning="“She” has two readings.")] * 4, provenance),
    ]
    with board.update_pins() as stored_pins:
        stored_pins[:] = [replace(pin, note="First line.\nSecond line.\nThird.") for pin in pins]
    yield
    board.get_board_path().unlink()


@pytest.mark.parametrize(
    "path", ["", "layers", "neurons", "compare", "detection", "atlas", "guide"]
)
def test_main_view_fills_the_screen(open_page, path):
    stored_example = "How much does a wild jaguar weigh?"  # the server has no Hub model
    page = open_page(path, study="default", q=QUESTION, versus=stored_example, present="true")
    plot = page.locator(".tv-plot").first
    plot.locator(".main-svg").first.wait_for()
    for width, height, color_scheme in SCREENS:
        set_screen(page, width, height, color_scheme)
        page.wait_for_function(FILLS_SCREEN, arg=".tv-plot")
        assert plot.bounding_box()["height"] > 0.35 * height


@pytest.mark.parametrize("tab", ["Answers", "Ladder of α"])
def test_long_answers_fit_the_screen(open_page, tab):
    page = open_page("steering", steering=tab, present="true")
    button = page.get_by_role("button", name="Pin these answers")
    button.wait_for()
    answers = page.locator('[data-testid="stColumn"] .tv-text:not(.tv-note)')
    answers.evaluate_all("nodes => nodes.forEach(node => node.textContent = 'word '.repeat(300))")
    for width, height, color_scheme in SCREENS:
        set_screen(page, width, height, color_scheme)
        page.wait_for_function(
            "node => node.getBoundingClientRect().bottom <= innerHeight",
            arg=button.element_handle(),
        )
        assert answers.first.bounding_box()["height"] > 0.1 * height


def test_slides_fill_the_screen_and_follow_the_keys(slides, open_page, wait_for_panel):
    page = open_page("board")
    page.get_by_text("Present", exact=True).click()  # leaves the focus on the toggle
    expect(page.get_by_text("1 of 3")).to_be_visible()
    read_y_coverage = """plot => {
      const { y } = plot.data[1], [low, high] = plot._fullLayout.yaxis.range;
      return (Math.max(...y) - Math.min(...y)) / (high - low);
    }"""
    plot = wait_for_panel("Point cloud").locator(".tv-plot")
    assert plot.evaluate(read_y_coverage) > 0.7

    for key, number, content in (
        ("Space", 2, ".tv-plot:has(.main-svg)"),
        ("PageDown", 3, ".tv-answers"),
        ("Home", 1, ".tv-plot:has(.main-svg)"),
    ):
        page.keyboard.press(key)
        expect(page.get_by_text(f"{number} of 3")).to_be_visible()
        for screen in SCREENS:
            set_screen(page, *screen)
            expect(page.locator(content)).to_be_visible()
            page.wait_for_function(FILLS_SCREEN, arg=".st-key-slide")
            page.wait_for_function(
                """() => [...document.querySelectorAll(".tv-answers, .st-key-slide .tv-text")]
                    .every((node) => node.scrollHeight <= node.clientHeight)"""
            )
    for key in ("ArrowRight", "ArrowRight", "PageUp", "ArrowLeft", "ArrowRight", "ArrowDown"):
        page.keyboard.press(key)
    expect(page).to_have_url(re.compile("slide=3"))
    page.reload()
    expect(page.get_by_text("3 of 3")).to_be_visible()
    expect(page.get_by_text("local: reasoning").first).to_be_visible()


def test_arrow_keys_step_the_layer_without_a_click(open_page, wait_for_panel):
    page = open_page(layer=2, present="true")
    wait_for_panel("Point cloud, layer 2")
    page.keyboard.press("ArrowRight")
    wait_for_panel("Point cloud, layer 3")
    expect(page).to_have_url(re.compile("layer=3"))
