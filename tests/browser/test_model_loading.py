"""Pages must render while the model loader is inside an import."""

import sys
from pathlib import Path

import pytest

LAUNCHER_PATH = Path(__file__).with_name("suspended_loader.py")
APP_PATH = Path(__file__).parents[2] / "app.py"
# A page may import submodules of these at any time: no library that the loader imports needs them.
PAGE_ONLY_PACKAGES = {"topoviz", "streamlit", "plotly", "_plotly_utils", "narwhals"}

pytestmark = pytest.mark.slow


def test_pages_render_while_the_model_loader_is_importing(start_server, page, tmp_path):
    import_log = tmp_path / "imports.txt"
    command = sys.executable, LAUNCHER_PATH, "run", APP_PATH
    base_url = start_server(command, IMPORT_LOG=str(import_log))
    page.goto(f"{base_url}/layers?study=tiny")
    page.get_by_text("Loading the model").wait_for()
    while not import_log.exists():
        assert page.get_by_text("Loading the model").is_visible()
        page.wait_for_timeout(100)
    for path in ("neurons", "layers", "atlas"):
        page.goto(f"{base_url}/{path}?study=tiny")
        page.locator(".main-svg, [data-testid=stException]").first.wait_for()
        page.locator("[data-test-script-state=notRunning]").wait_for()
        assert page.get_by_test_id("stException").all_inner_texts() == []
    packages = {name.partition(".")[0] for name in import_log.read_text().split()}
    assert packages - sys.stdlib_module_names <= PAGE_ONLY_PACKAGES
