"""Run Streamlit with a model loader that never finishes its imports.

The loader stops with torch in `sys.modules` but not yet executed. Like transformers, it imports
pandas too, and stops inside that import unless pandas is already loaded. It then creates the file
$IMPORT_LOG, which lists every module that another thread imports afterwards.
"""

import os
import threading
from importlib import import_module
from importlib.machinery import SourceFileLoader
from pathlib import Path

from streamlit.web.cli import main

IMPORT_LOG = Path(os.environ["IMPORT_LOG"])
original_exec_module = SourceFileLoader.exec_module


def exec_module(self, module):
    if type(threading.current_thread()).__name__ != "ModelLoader":
        if IMPORT_LOG.exists():
            with IMPORT_LOG.open("a") as log:
                print(module.__name__, file=log)
    elif module.__name__ in ("torch", "pandas"):
        import_module("pandas")
        IMPORT_LOG.touch()
        threading.Event().wait()
    original_exec_module(self, module)


SourceFileLoader.exec_module = exec_module
main()
