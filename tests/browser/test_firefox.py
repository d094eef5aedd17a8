"""The exports of an offline HTML file in Firefox, which Selenium drives."""

import csv
import shutil
from xml.etree import ElementTree

import plotly.graph_objects as go
import pytest
from PIL import Image

from topoviz.figures.chart import Chart, build_provenance
from topoviz.figures.theme import BLUE, build_figure
from topoviz.reporting.board import Pin
from topoviz.reporting.document import render_board

webdriver = pytest.importorskip("selenium.webdriver")
WebDriverWait = pytest.importorskip("selenium.webdriver.support.wait").WebDriverWait

TIMEOUT_SECONDS = 90


@pytest.fixture
def firefox(tmp_path):
    """Provide a headless Firefox that downloads to `tmp_path`."""
    browser_path = shutil.which("firefox-esr") or shutil.which("firefox")
    driver_path = shutil.which("geckodriver")
    if not (browser_path and driver_path):
        pytest.skip("Firefox and geckodriver must be on PATH.")
    options = webdriver.FirefoxOptions()
    options.binary_location = browser_path
    options.add_argument("-headless")
    options.set_preference("browser.download.folderList", 2)  # use browser.download.dir
    options.set_preference("browser.download.dir", str(tmp_path))
    options.set_preference("browser.download.alwaysOpenPanel", False)
    service = webdriver.FirefoxService(driver_path)
    # geckodriver has no shutdown endpoint, and Selenium leaves the error response unclosed.
    service.send_remote_shutdown_command = lambda: None
    with webdriver.Firefox(options, service) as driver:
        driver.implicitly_wait(TIMEOUT_SECONDS)
        yield driver


def test_offline_board_saves_svg_png_and_csv(firefox, tiny_study, tmp_path):
    figure = build_figure("Layer", "Lifetime ε", [go.Bar(y=[3, 4], marker_color=BLUE)])
    chart = Chart("Bars", "Two bars.", figure, [{"token": 'é "a"', "lifetime": 3}])
    html = render_board([Pin.from_chart(chart, build_provenance(tiny_study))])
    (board_path := tmp_path / "board.html").write_text(html, "utf-8")
    firefox.get(board_path.as_uri())
    firefox.find_element("css selector", ".bars .point")
    buttons = firefox.find_elements("css selector", ".tv-panel header button")
    assert [button.text for button in buttons] == ["SVG", "PNG", "CSV"]

    def download_file(label):
        firefox.find_element("xpath", f"//button[.='{label}']").click()
        path = tmp_path / f"bars.{label.lower()}"
        # Firefox creates an empty file, and replaces it when the download is complete.
        WebDriverWait(firefox, TIMEOUT_SECONDS, 0.1).until(
            lambda _: path.exists() and path.stat().st_size and not any(tmp_path.glob("*.part"))
        )
        return path

    svg = ElementTree.parse(download_file("SVG")).getroot()
    assert {"Bars", "Two bars.", "Lifetime ε"} <= set(svg.itertext())
    assert len(svg.findall(".//*[@class='point']")) == 2
    with Image.open(download_file("PNG")) as image:
        assert image.size == (4 * int(svg.get("width")), 4 * int(svg.get("height")))
        colors = sorted(image.convert("RGB").getcolors(1 << 20))
    assert {color for _, color in colors[-2:]} == {(255, 255, 255), tuple(bytes.fromhex(BLUE[1:]))}
    with download_file("CSV").open(encoding="utf-8-sig", newline="") as csv_file:
        [row] = csv.DictReader(csv_file)
    assert (row["token"], row["lifetime"], row["study"]) == ('é "a"', "3", "tiny")
