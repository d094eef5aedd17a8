"""List the named datasets, and download the public ones."""

import streamlit as st

from topoviz.dashboard.components.text import display_errors, show_caption, show_text
from topoviz.data import DATASET_SPECS, PUBLIC_DATASETS, download, is_available
from topoviz.storage.paths import get_data_directory


def show_dataset_list() -> None:
    show_caption(
        "Studies hold no text of the public datasets. With a dataset here, its questions show in "
        f"every view and you can fit on it. They are stored in {get_data_directory()}."
    )
    for name, spec in DATASET_SPECS.items():
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            with st.container(gap=None):
                show_text(f"{name}: {spec.description}")
                show_caption(spec.credit)
            if is_available(name):
                st.badge("Downloaded" if name in PUBLIC_DATASETS else "Bundled", color="green")
            else:
                show_download_button(name)


def show_download_button(dataset: str) -> None:
    if st.button(f"Download {dataset}", icon=":material/download:"):
        with display_errors():
            with st.spinner("Downloading and checking"):
                download(dataset)
            st.rerun()
