"""Measure the dashboard's latency in Chromium, against a newly started server."""

import shutil
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http.client import HTTPConnection
from subprocess import DEVNULL
from tempfile import TemporaryDirectory
from time import sleep, time
from urllib.parse import urljoin

import psutil
from playwright.sync_api import Page, sync_playwright

type Timings = Iterator[tuple[str, float]]  # (label, seconds)

CHROMIUM_FLAGS = [
    "--headless",
    "--no-sandbox",
    "--window-size=1280,860",
    "--enable-unsafe-swiftshader",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
]
FIRST_FIGURE_TIME_JS = (
    "performance.timeOrigin + performance.getEntriesByName('figure drawn')[0].startTime"
)
# Times from the next input event to the frame after the last DOM mutation of the script run.
RENDER_TIMER_JS = """() => { window.renderTime = new Promise((resolve) => {
  let inputTime, frameTime;
  for (const type of ["pointerdown", "keydown", "input"]) {
    const recordInput = (event) => (inputTime ??= event.timeStamp);
    addEventListener(type, recordInput, { capture: true, once: true });
  }
  const recordFrame = () => requestAnimationFrame(() => (frameTime = performance.now()));
  const observer = new MutationObserver(() => inputTime && recordFrame());
  const main = document.querySelector("[data-testid=stMain]").parentElement;
  observer.observe(main, { subtree: true, childList: true, characterData: true });
  const timer = setInterval(() => {
    const isIdle = document.querySelector("[data-test-script-state=notRunning]");
    if (!isIdle || !(performance.now() - frameTime > 400)) return;
    [clearInterval(timer), observer.disconnect(), resolve((frameTime - inputTime) / 1000)];
  }, 100);
}) }"""
# The labels of the controls that need no model, by page path.
CONTROL_LABELS = {
    "": ["Merge tree", "Diagram", "All layers", "Loops", "Why this verdict"],
    "layers": ["Raw", "Clear or ill-posed", "entropy"],
    "neurons": ["Ranking", "Only length?", "By layer", "Across studies"],
    "steering": ["Neighbours", "Results", "Sweep"],
    "compare": ["Two studies", "Raw"],
    "detection": ["Errors", "Controls", "Ablations", "Other datasets"],
    "atlas": ["length", "error", "subtype"],
    "studies": ["Fit a study", "Score a file", "Datasets"],
}


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def run_process(*command: object) -> Iterator[psutil.Process]:
    process = psutil.Popen(list(map(str, command)), stdout=DEVNULL, stderr=DEVNULL)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


@contextmanager
def open_dashboard(path: str = "") -> Iterator[tuple[Page, psutil.Process, float]]:
    """Yield a page that has rendered a figure, the server process and the server's start time.

    Playwright attaches late, because its debugger makes Chromium parse Plotly three more times.
    """
    port, debugging_port = find_free_port(), find_free_port()
    browser_command = [
        shutil.which("chromium"),
        *CHROMIUM_FLAGS,
        f"--remote-debugging-port={debugging_port}",
    ]
    server_command = [sys.executable, "-m", "streamlit", "run", "app.py", "--server.headless=true"]
    with (
        TemporaryDirectory(ignore_cleanup_errors=True) as profile_directory,
        run_process(*browser_command, f"--user-data-dir={profile_directory}"),
    ):
        sleep(4)  # the browser's start-up is not measured
        start_time = time()
        with run_process(*server_command, f"--server.port={port}") as server:
            while server.status() != psutil.STATUS_ZOMBIE:
                with suppress(OSError), socket.create_connection(("localhost", port)):
                    break
                sleep(0.02)
            devtools = HTTPConnection("127.0.0.1", debugging_port)
            devtools.request("PUT", f"/json/new?http://localhost:{port}/{path}")
            sleep(5)
            with sync_playwright() as playwright:
                browser = playwright.chromium.connect_over_cdp(f"http://127.0.0.1:{debugging_port}")
                [context] = browser.contexts
                [page] = [page for page in context.pages if f":{port}/" in page.url]
                page.locator(".main-svg").first.wait_for()
                yield page, server, start_time


def measure_render_time(page: Page, action: Callable[[], object]) -> float:
    page.evaluate(RENDER_TIMER_JS)
    action()
    return float(page.evaluate("window.renderTime"))


def measure_click(page: Page, label: str) -> float:
    control = page.get_by_test_id("stMain").get_by_text(label, exact=True).first
    return measure_render_time(page, control.click)


def measure_question(page: Page, question: str) -> float:
    page.get_by_label("Question", exact=True).fill(question)
    return measure_render_time(page, partial(page.keyboard.press, "Enter"))


def measure_first_figure() -> float:
    with open_dashboard() as (page, _, start_time):
        return float(page.evaluate(FIRST_FIGURE_TIME_JS)) / 1000 - start_time


def measure_session(short_question: str, long_question: str) -> Timings:
    """Time the Explore page's views of both questions, then the Steering page."""
    with open_dashboard() as (page, server, start_time):
        sleep(30 - (time() - start_time))
        yield "first UMAP view, 30 s after the start", measure_click(page, "UMAP")
        if not page.locator(".xtitle", has_text="UMAP").count():
            raise SystemExit("UMAP was not ready after 30 s.")
        measure_click(page, "PCA")
        for name, question in ("short", short_question), ("long", long_question):
            yield f"a {name} question drawn", measure_question(page, question)
            set_layer = partial(page.get_by_label("Layer", exact=True).fill, str(len(name)))
            yield f"{name}: a layer change", measure_render_time(page, set_layer)
            for control in "Merge tree", "All layers", "Why this verdict", "Cloud and barcode":
                yield f"{name}: {control}", measure_click(page, control)
        measure_question(page, short_question)
        steering_link = page.get_by_role("link", name="Steering")
        yield "three steered answers", measure_render_time(page, steering_link.click)
        processes = [server, *server.children()]
        gigabytes = sum(process.memory_info().rss for process in processes) / 1e9
        yield f"the whole session (server and UMAP hold {gigabytes:.1f} GB)", time() - start_time


def measure_controls(study: str, *paths: str) -> Timings:
    """Time the first click on each control of `paths`, after the server has loaded its model."""
    with open_dashboard(f"layers?study={study}") as (page, _, _):
        sleep(25)
        for path in paths or CONTROL_LABELS:
            page.goto(urljoin(page.url, f"/{path}?study={study}"))
            page.get_by_text(CONTROL_LABELS[path][0], exact=True).first.wait_for()
            sleep(2)
            for control in CONTROL_LABELS[path]:
                yield f"{study}, {path or 'explore'}: {control}", measure_click(page, control)
