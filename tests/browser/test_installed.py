"""The installation: the wheel outside the checkout, and the compiled dependencies of UMAP."""

import subprocess
import sys
from pathlib import Path

import psutil
import pytest

expect = pytest.importorskip("playwright.sync_api").expect
PROJECT_DIRECTORY = Path(__file__).parents[2]
FIGURE_PAGES = ["", "layers", "neurons", "compare", "detection", "atlas", "guide"]
EXPECTED_TEXT_BY_PAGE = {"steering": "unsteered", "studies": "situatedqa", "board": "Pin"}


@pytest.mark.slow
def test_wheel_serves_every_page_on_localhost_only(start_server, page, tmp_path):
    site_directory = tmp_path / "site"
    pip_options = ["--quiet", "--no-deps", "--no-build-isolation", "--target", site_directory]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *pip_options, PROJECT_DIRECTORY], check=True
    )
    environment = {
        "PYTHONPATH": str(site_directory),
        "TOPOVIZ_CACHE": "",
        "HOME": str(tmp_path),
        "XDG_CACHE_HOME": "",
    }
    script = "from topoviz.storage.paths import *; print(PACKAGE_DIRECTORY, get_cache_directory())"
    command = [sys.executable, "-c", script]
    output = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    package_directory, cache_directory = map(Path, output.split())
    assert package_directory.is_relative_to(site_directory)
    assert cache_directory.is_relative_to(tmp_path)
    assert not cache_directory.is_relative_to(site_directory)

    base_url = start_server(
        [sys.executable, site_directory / "bin" / "topoviz", "app"], cwd=tmp_path, **environment
    )
    for path in *FIGURE_PAGES, *EXPECTED_TEXT_BY_PAGE:
        page.goto(f"{base_url}/{path}")
        main = page.get_by_test_id("stMain")
        expected_text = EXPECTED_TEXT_BY_PAGE.get(path)
        content = main.get_by_text(expected_text) if expected_text else main.locator(".main-svg")
        expect(content.first).to_be_attached()
        expect(page.get_by_test_id("stException")).to_have_count(0)
    listening_addresses = {
        connection.laddr.ip
        for child in psutil.Process().children()
        for connection in child.net_connections()
        if connection.status == "LISTEN" and base_url.endswith(f":{connection.laddr.port}")
    }
    assert listening_addresses
    assert listening_addresses <= {"127.0.0.1", "::1"}


def test_a_typed_question_is_drawn_in_pca_and_umap(open_page, wait_for_panel):
    """Fail if the installed numba cannot run with the installed NumPy."""
    page = open_page(q="Which of the two roads leads to the old harbour?")
    plot = wait_for_panel("Point cloud").locator(".tv-plot")
    get_coordinates = "plot => plot.data.at(-1).x"
    pca_coordinates = plot.evaluate(get_coordinates)
    page.get_by_text("UMAP", exact=True).click()
    expect(page.locator(".xtitle", has_text="UMAP")).to_be_visible(timeout=300_000)
    umap_coordinates = plot.evaluate(get_coordinates)
    assert len(umap_coordinates) == len(pca_coordinates) > 5
    assert umap_coordinates != pca_coordinates
