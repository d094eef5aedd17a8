"""The PowerPoint dialog. The user's browser renders the images, so the server needs no browser."""

from base64 import b64decode

import streamlit as st

from topoviz.dashboard.assets import read_asset
from topoviz.dashboard.components.charts import ComponentValues
from topoviz.dashboard.components.text import show_caption, show_notice
from topoviz.figures.browser import read_script
from topoviz.reporting.board import Pin

PPTX_MIME_TYPE = "application/vnd.openxmlformats-officedocument.presentationml.presentation"


@st.dialog("PowerPoint deck")
def show_deck_dialog(pins: list[Pin]) -> None:
    # Deferred, because python-pptx is slow to import.
    from topoviz.reporting.deck import IMAGE_SIZE, build_presentation

    result: ComponentValues | None = {"pictures": {}}
    if payloads := {pin.id: pin.build_payload(large=True) for pin in pins if pin.chart}:
        script = read_script() + read_asset("slides.js")
        component = st.components.v2.component("topoviz_slides", js=script)
        data = {"payloads": payloads, "size": IMAGE_SIZE}
        result = component(data=data, on_result_change=lambda: None).get("result")
    if not result:
        show_caption("Drawing the figures…")
    elif "error" in result:
        show_notice(f"This browser could not draw a figure: {result['error']}", "error")
    else:
        images = {pin_id: b64decode(png) for pin_id, png in result["pictures"].items()}
        show_caption("One slide for each pin, with its note and provenance.")
        st.download_button(
            "Save the deck",
            build_presentation(pins, images),
            "topoviz-board.pptx",
            PPTX_MIME_TYPE,
            on_click="ignore",
            type="primary",
        )
