"""The dialog that saves a figure for a paper, checked by reading the saved files."""

import re
from xml.etree import ElementTree

import plotly.graph_objects as go
import pytest
from PIL import Image

from topoviz.figures.chart import Chart, build_provenance
from topoviz.figures.theme import build_figure
from topoviz.reporting import board
from topoviz.reporting.board import Pin

expect = pytest.importorskip("playwright.sync_api").expect

pytestmark = pytest.mark.slow


@pytest.fixture
def pinned_lines(tiny_study):
    traces = [go.Scatter(y=[1, 2], name=name) for name in ("first", "second", "third")]
    chart = Chart("Three lines", "", build_figure("x", "y", traces), [])
    pin = Pin.from_chart(chart, build_provenance(tiny_study))
    with board.update_pins() as pins:
        pins[:] = [pin.replace_view({"ranges": {"xaxis": [0, 800]}})]
    yield
    board.get_board_path().unlink()


def open_dialog(panel):
    panel.get_by_role("button", name="Paper").click()
    return panel.page.get_by_role("dialog")


def close_dialog(dialog):
    dialog.get_by_role("button", name="Close").click()
    dialog.wait_for(state="detached")


def test_pin_is_saved_in_its_view_and_the_style_is_remembered(
    pinned_lines, open_page, wait_for_panel, download_file
):
    page = open_page("board")
    panel = wait_for_panel("Three lines")
    panel.locator(".legend .traces", has_text="second").locator(".legendtoggle").click()
    expect(page).to_have_url(re.compile("visibility"))
    dialog = open_dialog(panel)
    dialog.get_by_role("combobox").fill("300pt")
    page.keyboard.press("Enter")
    dialog.get_by_role("spinbutton").fill("7")
    svg = ElementTree.parse(download_file(dialog, "Save SVG")).getroot()
    assert {"first", "second", "third", "600"} & set(svg.itertext()) == {"first", "third", "600"}
    assert svg.get("width") == "300pt"
    assert float(svg.get("viewBox").split()[2]) == pytest.approx(300 / 7 * 14)

    close_dialog(dialog)
    page.get_by_role("link", name="Layers").click()
    path = download_file(open_dialog(wait_for_panel("H0 descriptors")), "Save PDF")
    assert re.fullmatch(r"h0-descriptors[\w-]*\.pdf", path.name)
    assert re.search(rb"/MediaBox \[0 0 300 ", path.read_bytes())
    expect(dialog.get_by_role("spinbutton")).to_have_value("7")


def test_linked_views_are_saved_at_their_layer_and_filtration_value(
    open_page, wait_for_panel, download_file, tiny_study
):
    page = open_page(layer=1)
    cloud = wait_for_panel("Point cloud")
    page.get_by_label("Layer", exact=True).fill("3")
    page.get_by_label("Filtration value", exact=True).fill("0.8")
    lifetimes = tiny_study.contents.examples[0].to_space("metric").lifetimes[2]
    edge_count = (lifetimes <= 0.8 * lifetimes[-1]).sum()
    assert 0 < edge_count < len(lifetimes)
    expect(cloud.locator("figcaption")).to_contain_text(f"{edge_count} of")
    dialog = open_dialog(cloud)
    svg = ElementTree.parse(download_file(dialog, "Save SVG"))
    assert "layer 3" in svg.findtext("{*}desc")
    assert len(svg.findall(".//*[@class='js-line']")) == edge_count
    expect(dialog.get_by_role("button", name="Filtration, layer 3")).to_be_visible()
    with Image.open(download_file(dialog, "Layer sweep")) as gif:
        assert gif.n_frames == 4

    close_dialog(dialog)
    page.get_by_text("Present", exact=True).click()
    expect(cloud.get_by_role("button", name="Paper")).to_have_count(0)


def test_server_without_a_browser_says_so(start_server, page, wait_for_panel):
    page.goto(f"{start_server(TOPOVIZ_BROWSER='missing')}/?study=tiny")
    dialog = open_dialog(wait_for_panel("Point cloud"))
    dialog.get_by_role("button", name="Save PDF").click()
    expect(dialog.locator(".tv-error")).to_contain_text("is not an executable")
