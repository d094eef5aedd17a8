"""The app under Streamlit's AppTest, on the study `tiny`."""

import json
from dataclasses import replace
from html import unescape
from pathlib import Path

import pytest
from streamlit.runtime.pages_manager import PagesManager
from streamlit.testing.v1 import AppTest

from topoviz.study import repository
from topoviz.topology import umap_worker

APP = Path(__file__).parents[2] / "app.py"


class DashboardTest:
    """An AppTest with accessors for figure payloads and HTML text."""

    def __init__(self, test):
        self.test = test

    def __getattr__(self, name):
        return getattr(self.test, name)

    def click_button(self, label):
        next(button for button in self.test.button if button.label == label).click().run()
        assert not self.test.exception

    @property
    def payloads(self):
        components = [json.loads(element.proto.json) for element in self.test.get("bidi_component")]
        return [json.loads(element["payload"]) for element in components if "payload" in element]

    @property
    def charts(self):
        """Each chart's caption, figure and rows, by title."""
        return {
            element["chart"]["title"]: element["chart"]
            for element in self.payloads
            if "chart" in element
        }

    @property
    def text(self):
        """The unescaped content of every `st.html` element."""
        return "\n".join(unescape(element.proto.body) for element in self.test.get("html"))


@pytest.fixture
def save_study_copy(tiny_study):
    """Yield a function that saves a copy of the tiny study with changed settings."""
    names = set()

    def save_copy(name, **changes):
        contents = replace(tiny_study.contents, settings=replace(tiny_study.settings, **changes))
        names.add(name)
        return tiny_study.with_contents(contents).save(name, overwrite=True)

    yield save_copy
    for name in names:
        repository.delete_study(name)


@pytest.fixture
def open_page(tiny_study, monkeypatch, tmp_path):
    """Return a function that runs a page with query parameters: open_page("layers", q="Who?")."""
    # Hide the bundled studies, whose model would be loaded.
    monkeypatch.setattr(repository, "BUNDLED_DIRECTORY", tmp_path / "none")
    monkeypatch.setattr(umap_worker, "warm_up_umap", lambda: None)
    # AppTest re-enables the pages/ directory mode before every run.
    monkeypatch.setattr(PagesManager, "is_pages_directory_enabled", False)

    def run_page(name="explore", **parameters):
        test = AppTest.from_file(str(APP), default_timeout=120)
        test.query_params.update({"study": "tiny"} | parameters)
        if parameters.get("study", "tiny") is None:
            del test.query_params["study"]
        test.switch_page(f"pages/{name}.py").run()
        assert not test.exception
        return DashboardTest(test)

    return run_page
