"""Plotly figures in one theme, each returned as a `Chart`. Independent of Streamlit."""
