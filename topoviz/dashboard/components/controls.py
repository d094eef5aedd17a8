"""Small controls whose value is mirrored in the URL. Their options are never user text."""

from collections.abc import Sequence

import streamlit as st

from topoviz.dashboard.state import get_layer, set_layer


def select_option(label: str, options: Sequence[str], key: str) -> str:
    """Show a segmented control, and return the selected option: by default the first."""
    selected = st.segmented_control(
        label,
        options,
        default=options[0],
        required=True,
        key=key,
        bind="query-params",
        label_visibility="collapsed",
    )
    return selected or options[0]


def toggle_standardization() -> bool:
    return select_option("Scale", ["Standardised", "Raw"], "scale") == "Standardised"


def select_layer(layer_count: int) -> int:
    if layer_count == 1:
        return 1
    st.session_state.layer_slider = get_layer(layer_count)
    return st.slider(
        "Layer",
        1,
        layer_count,
        key="layer_slider",
        on_change=lambda: set_layer(st.session_state.layer_slider),
    )
