"""Keep any thread from using a library that another thread is still importing.

A module enters `sys.modules` before its body has run. Plotly and scikit-learn look pandas, pyarrow
and Pillow up there, without the import lock, and fail on the partial module. The importer may be
the model loader or another script run, since Streamlit starts a rerun before the last run ends.

So the first script run executes alone, importing only what its page needs. Every later run, and the
model loader, starts after `PAGE_LIBRARIES` have been imported completely.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from threading import Event, Lock

# The libraries that pages import on first use, directly or through Streamlit and Plotly.
PAGE_LIBRARIES = (
    "pandas",
    "pyarrow",
    "pyarrow.pandas_compat",
    "pyarrow.vendored.version",
    "PIL.Image",
    "gudhi.sklearn",
    "gudhi.hera",
    "sklearn.utils.extmath",
    "huggingface_hub.file_download",
)

_first_run_claim = Lock()  # acquired once and never released
_exclusive_phase_ended = Event()
_import_lock = Lock()


@contextmanager
def guard_imports() -> Iterator[None]:
    """Run the first script run exclusively, and every later one after the imports."""
    if not _first_run_claim.acquire(blocking=False):
        _exclusive_phase_ended.wait()
        import_page_libraries()
    try:
        yield
    finally:
        _exclusive_phase_ended.set()


def import_page_libraries() -> None:
    """Import `PAGE_LIBRARIES`. A script run calls this before starting an importing thread."""
    with _import_lock:
        for name in PAGE_LIBRARIES:
            import_module(name)
    _exclusive_phase_ended.set()  # the first run may now wait minutes for a model download
