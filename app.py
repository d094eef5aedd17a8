"""The dashboard: `streamlit run app.py`."""

import streamlit as st

from topoviz.dashboard import plotly_js
from topoviz.dashboard.imports import guard_imports

SECTIONS = {
    "": ["Explore", "Layers", "Neurons", "Steering", "Compare"],
    "Study": ["Detection", "Atlas", "Studies"],
    "More": ["Board", "Guide"],
}

plotly_js.preload_script()
st.set_page_config(page_title="topoviz", page_icon="🕸️", layout="wide", initial_sidebar_state=270)
pages = {
    section: [st.Page(f"pages/{name.lower()}.py", title=name) for name in names]
    for section, names in SECTIONS.items()
}
page = st.navigation(pages, position="top")

with guard_imports():
    from topoviz.dashboard.frame import render_frame  # slow to import, so after the preload

    with render_frame():
        page.run()
