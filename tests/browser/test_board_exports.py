"""The offline HTML, PowerPoint and study exports, as the browser file_names them."""

from io import BytesIO
from xml.etree import ElementTree

import plotly.graph_objects as go
import pytest
from PIL import Image
from pptx import Presentation

import topoviz
from topoviz.figures.chart import Chart, build_provenance
from topoviz.figures.theme import BLUE, build_figure
from topoviz.reporting import board
from topoviz.reporting.board import Pin
from topoviz.reporting.report import write_report
from topoviz.study import Answer

MARKUP = "=1 </script><script>window.ran = 1</script> <img src=x.png> ![x](x.png)"


@pytest.fixture
def populated_board(tiny_study):
    provenance = build_provenance(tiny_study)
    figure = build_figure("Layer", "Lifetime", [go.Bar(y=[3, 4], marker_color=BLUE)])
    with board.update_pins() as pins:
        pins[:] = [
            Pin.from_chart(Chart(MARKUP, "Bars.", figure, []), provenance),
            Pin.from_answers([Answer("Who?", "local", MARKUP, "neither")], provenance),
        ]
    yield
    board.get_board_path().unlink()


def open_offline(page, path):
    """Open `path` offline, and return a list that collects the URL of each request."""
    page.context.set_offline(True)
    page.goto("about:blank")
    request_urls = []

    def record_request(request):
        if not request.url.startswith(("blob:", "data:")):
            request_urls.append(request.url)

    page.on("request", record_request)
    page.goto(path.as_uri())
    return request_urls


def test_html_export_renders_offline_and_escapes_markup(
    populated_board, open_page, wait_for_panel, download_file
):
    page = open_page("board")
    page.get_by_placeholder("Add a note").first.fill(MARKUP)
    path = download_file(page, "Offline HTML")
    request_urls = open_offline(page, path)
    assert wait_for_panel("window.ran").locator(".tv-plot").evaluate("plot => plot.data[0].y") == [
        3,
        4,
    ]
    assert page.get_by_text(MARKUP, exact=True).count() == 3  # title, note and answer
    assert "study tiny" in download_file(page, "SVG").read_text("utf-8")
    assert page.evaluate("window.ran") is None
    assert request_urls == [path.as_uri()]


def test_html_export_includes_an_uncommitted_note(
    populated_board, open_page, wait_for_panel, download_file
):
    page = open_page("board")
    wait_for_panel("window.ran")
    file_names = []
    page.on("download", lambda download: file_names.append(download.suggested_filename))
    for index in range(8):
        page.get_by_placeholder("Add a note").nth(index % 2).fill(note := f"Revision {index}.")
        assert note in download_file(page, "Offline HTML").read_text("utf-8")
    assert [pin.note for pin in board.load_pins()] == ["Revision 6.", "Revision 7."]
    assert file_names == ["topoviz-board.html"] * 8


def test_deck_export_includes_an_uncommitted_note(
    populated_board, open_page, wait_for_panel, download_file
):
    page = open_page("board")
    wait_for_panel("window.ran")
    for index in range(3):
        page.get_by_placeholder("Add a note").first.fill(note := f"Revision {index}.")
        page.get_by_role("button", name="PowerPoint deck").click()
        slide = Presentation(download_file(page, "Save the deck")).slides[0]
        assert slide.notes_slide.notes_text_frame.text.startswith(note)
        page.keyboard.press("Escape")
        page.get_by_role("dialog").wait_for(state="detached")


def test_exports_replace_xml_forbidden_characters(
    populated_board, open_page, wait_for_panel, download_file
):
    text = "a\uffff\x01z"
    chart = Chart(f"Title {text}", text, build_figure(text, "y", [go.Bar(x=[text], y=[1])]), [])
    with board.update_pins() as pins:
        pins[0] = Pin.from_chart(chart, pins[0].provenance)
    page = open_page("board")
    wait_for_panel("Title")
    svg = ElementTree.parse(download_file(page, "SVG")).getroot()
    assert list(svg.itertext()).count("a\ufffd\ufffdz") == 2  # the axis title and the tick
    page.get_by_role("button", name="PowerPoint deck").click()
    slide = Presentation(download_file(page, "Save the deck")).slides[0]
    assert slide.shapes.title.text == "Title a\ufffd\ufffdz"


def test_deck_images_use_the_light_theme_in_dark_mode(
    populated_board, page, open_page, wait_for_panel, download_file
):
    page.emulate_media(color_scheme="dark")
    open_page("board")
    wait_for_panel("window.ran")
    page.get_by_role("button", name="PowerPoint deck").click()
    chart_slide, table_slide = Presentation(download_file(page, "Save the deck")).slides
    [png_bytes] = [shape.image.blob for shape in chart_slide.shapes if not shape.has_text_frame]
    image = Image.open(BytesIO(png_bytes)).convert("RGB")
    dominant_colors = [color for _, color in sorted(image.getcolors(1 << 20))[-2:]]
    assert set(dominant_colors) == {(255, 255, 255), tuple(bytes.fromhex(BLUE[1:]))}
    assert image.width > 2500
    assert any(shape.has_table for shape in table_slide.shapes)


def test_study_export_redacts_question_text(open_page, download_file):
    page = open_page("studies")
    page.locator(".st-key-export-tiny").get_by_role("button", name="Export").click()
    path = download_file(page, "Without the text")
    assert {question.text for question in topoviz.load_study(path).questions} == {""}


@pytest.mark.parametrize("questions", [[], [MARKUP]])
def test_report_renders_every_figure_offline(tiny_study, page, questions, tmp_path):
    write_report(tiny_study, questions, path := tmp_path / "report.html")
    request_urls = open_offline(page, path)
    page.wait_for_function(
        """() => [...document.querySelectorAll(".drawing")]
            .every((container) => container.querySelector(".main-svg"))"""
    )
    assert page.locator(".drawing").count() >= 5
    assert page.evaluate("window.ran") is None
    assert request_urls == [path.as_uri()]
