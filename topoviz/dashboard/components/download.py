"""Download a file that the current script run built.

`st.download_button` fetches its data outside any script run, so the data can lack an edit that the
same click committed. A plain button's rerun carries the value of every widget.
"""

from base64 import b64encode
from uuid import uuid4

import streamlit as st

from topoviz.dashboard.assets import read_asset


def download_file(content: bytes, file_name: str, mime_type: str) -> None:
    script = read_asset("download.js")
    component = st.components.v2.component("topoviz_download", js=script)
    base64 = b64encode(content).decode()
    component(data={"id": uuid4().hex, "base64": base64, "fileName": file_name, "type": mime_type})
