"""Serve plotly.js locally. This module has few imports, so that it can run before the others."""

from pathlib import Path

import plotly
import streamlit as st

from topoviz.dashboard.compat import serve_directory

LOADER_SCRIPT = """
function loadPlotly(src) {
  return window.plotlyLoaded ??= new Promise((onload, onerror) => {
    document.head.append(Object.assign(document.createElement("script"), { src, onload, onerror }));
  });
}
"""


def get_script_url() -> str:
    base_url = serve_directory("plotly", Path(plotly.__file__).parent / "package_data")
    return f"{base_url}/plotly.min.js?{plotly.__version__}"


def preload_script() -> None:
    """Let the browser fetch the 5 MB script while the server is still importing modules."""
    script = f"<script>{LOADER_SCRIPT} loadPlotly({get_script_url()!r});</script>"
    st.sidebar.html(script, unsafe_allow_javascript=True)
