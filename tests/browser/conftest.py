"""Fixtures that run the dashboard and Chromium. The server uses the test cache and is offline."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlencode

import pytest

DASHBOARD_COMMAND = (sys.executable, "-m", "streamlit", "run", Path(__file__).parents[2] / "app.py")
TIMEOUT_SECONDS = 90


def find_unused_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_for_port(process, port):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as client:
            if client.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)
    pytest.fail(f"The dashboard is not listening on port {port} (exit code {process.returncode}).")


@pytest.fixture(scope="session")
def chromium():
    sync_api = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed.")
    with sync_api.sync_playwright() as playwright:
        bundled_path = playwright.chromium.executable_path
        candidates = ("chromium", "chromium-browser", "google-chrome", bundled_path)
        executable_path = next(filter(None, map(shutil.which, candidates)), None)
        if executable_path is None:
            pytest.skip("No Chromium on PATH. Install it, or run `playwright install chromium`.")
        sync_api.expect.set_options(timeout=TIMEOUT_SECONDS * 1000)
        browser = playwright.chromium.launch(
            executable_path=executable_path,
            args=["--enable-unsafe-swiftshader", "--disable-gpu-compositing"],
        )
        yield browser
        browser.close()


@pytest.fixture(scope="session")
def start_server(chromium, tiny_study, tmp_path_factory):
    """Provide a function that starts a dashboard process and returns its base URL."""
    processes = []

    def start_server(command=DASHBOARD_COMMAND, cwd=None, **environment):
        port = find_unused_port()
        command = [*command, "--server.port", str(port), "--server.headless", "true"]
        environment |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path_factory.mktemp("hub"))}
        # Each server would compile UMAP for a minute. tests/topology runs the compiled code.
        environment |= {"NUMBA_DISABLE_JIT": "1"}
        processes.append(subprocess.Popen(command, cwd=cwd, env=os.environ | environment))
        wait_for_port(processes[-1], port)
        return f"http://localhost:{port}"

    yield start_server
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def server_url(start_server):
    return start_server()


@pytest.fixture
def page(chromium):
    """Provide a blank page, and fail the test on any uncaught JavaScript error."""
    context = chromium.new_context(viewport={"width": 1280, "height": 720})
    context.set_default_timeout(TIMEOUT_SECONDS * 1000)
    page, errors = context.new_page(), []
    page.on("pageerror", lambda error: errors.append(error.stack or error.message))
    yield page
    context.close()
    assert not errors


@pytest.fixture
def open_page(page, server_url):
    """Provide a function that opens `path` (Explore by default) on the study `tiny`."""

    def open_page(path="", **query_parameters):
        page.goto(f"{server_url}/{path}?{urlencode({'study': 'tiny'} | query_parameters)}")
        return page

    return open_page


@pytest.fixture
def wait_for_panel(page):
    """Provide a function that returns the first panel with `title`, once it is rendered."""

    def wait_for_panel(title):
        panel = page.locator(".tv-panel", has=page.locator(".tv-title", has_text=title)).first
        panel.locator(".main-svg").first.wait_for()
        return panel

    return wait_for_panel


@pytest.fixture
def download_file(page, tmp_path):
    """Provide a function that clicks a button in `container` and returns the downloaded file."""

    def download_file(container, button_name):
        with page.expect_download() as download:
            container.get_by_role("button", name=button_name).click()
        path = tmp_path / download.value.suggested_filename
        download.value.save_as(path)
        return path

    return download_file
