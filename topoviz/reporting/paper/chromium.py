"""One offline page of an installed Chromium, Chrome or Edge, driven by Playwright."""

import os
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from topoviz.errors import TopovizError

if TYPE_CHECKING:
    from playwright.sync_api import Page

BROWSER_EXECUTABLES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "microsoft-edge",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Microsoft Edge.app/Contents/MacOS/Microsoft Edge",
    r"%ProgramFiles%\Google\Chrome\Application\chrome.exe",
    r"%LocalAppData%\Google\Chrome\Application\chrome.exe",
    r"%ProgramFiles(x86)%\Microsoft\Edge\Application\msedge.exe",
)


def find_browser(playwright_path: str) -> str:
    """Return TOPOVIZ_BROWSER if it is set, or else the first installed browser."""
    if override := os.environ.get("TOPOVIZ_BROWSER"):
        if path := shutil.which(override):
            return path
        raise TopovizError(f"TOPOVIZ_BROWSER is {override}, which is not an executable.")
    for candidate in (*BROWSER_EXECUTABLES, playwright_path):
        if path := shutil.which(os.path.expandvars(candidate)):
            return path
    raise TopovizError(
        "Rendering figures needs Chrome, Chromium or Edge: install one, set TOPOVIZ_BROWSER to "
        "its path, or run `python -m playwright install chromium`."
    )


@contextmanager
def open_page() -> Iterator[Page]:
    from playwright.sync_api import Error, sync_playwright

    with sync_playwright() as playwright:
        path = find_browser(playwright.chromium.executable_path)
        try:
            # Hinting would round glyph widths, which the scaled output does not.
            browser = playwright.chromium.launch(
                executable_path=path, args=["--font-render-hinting=none", "--disable-lcd-text"]
            )
        except Error as error:
            reason = error.message.partition("\n")[0]
            raise TopovizError(f"The browser {path} did not start: {reason}") from error
        with closing(browser):
            yield browser.new_page(offline=True)


class BrowserThread:
    """A context manager that runs functions on one page, in a thread of its own.

    Playwright's synchronous API fails in a thread with a running event loop, as a notebook's has.
    """

    def __enter__(self) -> BrowserThread:
        self._executor, self._page_context = ThreadPoolExecutor(1), open_page()
        self._page = self._executor.submit(self._page_context.__enter__).result()
        return self

    def __exit__(self, *_: object) -> None:
        with self._executor:
            self._executor.submit(self._page_context.__exit__, None, None, None).result()

    def run[T](self, function: Callable[[Page], T]) -> T:
        return self._executor.submit(function, self._page).result()
