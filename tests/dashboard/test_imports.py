import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event, Lock

import pytest

from topoviz.dashboard import imports


class ObservedEvent(Event):
    def __init__(self):
        super().__init__()
        self.has_waiter = Event()

    def wait(self, timeout=60):
        self.has_waiter.set()
        assert super().wait(timeout)


@pytest.fixture
def events(monkeypatch):
    """Reset the guard, and return the log of imports and script runs."""
    log = []
    monkeypatch.setattr(imports, "_first_run_claim", Lock())
    monkeypatch.setattr(imports, "_exclusive_phase_ended", ObservedEvent())
    monkeypatch.setattr(imports, "PAGE_LIBRARIES", ["pandas"])
    monkeypatch.setattr(imports, "import_module", log.append)
    return log


def run_script(events):
    with imports.guard_imports():
        events.append("second run")


def test_rerun_waits_for_first_run_and_library_imports(events):
    with ThreadPoolExecutor(1) as pool, imports.guard_imports():
        pool.submit(run_script, events)
        assert imports._exclusive_phase_ended.has_waiter.wait(60)
        events.append("first run")
    assert events == ["first run", "pandas", "second run"]


def test_first_run_waiting_for_model_blocks_no_other_run(events):
    with ThreadPoolExecutor(1) as pool, imports.guard_imports():
        imports.import_page_libraries()
        pool.submit(run_script, events).result()
        assert events[-1] == "second run"


def test_ui_packages_import_no_slow_library():
    root = Path(imports.__file__).parents[2]
    modules = [
        ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
        for package in ("dashboard", "figures", "reporting")
        for path in (root / "topoviz" / package).rglob("*.py")
    ]
    assert {"topoviz.dashboard.components.answers", "topoviz.reporting.report"} <= set(modules)
    code = (
        f"import sys, {', '.join(modules)};"
        "print(*sorted({'torch', 'transformers', 'sklearn', 'umap'} & set(sys.modules)))"
    )
    output = subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True)
    assert output.split() == []


def test_frame_imports_neither_pandas_nor_hub_client():
    code = (
        "import sys, topoviz.dashboard.frame;"
        "print(*{'pandas', 'huggingface_hub'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
