"""The verdict banner, which always states the detector's test accuracy."""

from html import escape

import streamlit as st

from topoviz.dashboard.components.text import show_notice
from topoviz.detection import Detector, Verdict
from topoviz.detection.detectors import get_verdict_label
from topoviz.figures.chart import shorten_text
from topoviz.figures.detection.scores import index_scores
from topoviz.figures.detection.verdict import (
    describe_accuracy,
    describe_reliability,
    describe_verdict,
    format_probability,
    list_warnings,
)
from topoviz.figures.theme import VERDICT_COLOURS
from topoviz.study import Study


def show_verdict_banner(study: Study, verdict: Verdict, detector: str = "") -> None:
    """Show the combined detector's verdict, preceded by that of `detector` if it is another."""
    description = describe_verdict(verdict)
    with st.container(gap="xsmall"):
        if detector not in ("", Detector.COMBINED):
            _show_detector_verdict(study, verdict, detector)
            description = f"The combined detector: {description}"
        _show_verdict(verdict.label, description, describe_reliability(study.contents))
        if warnings := list_warnings(study.contents, verdict):
            # One small line, since a notice would push the figures off a laptop's screen.
            st.html(f'<div class="tv-caveat">{escape(" ".join(warnings))}</div>')


def _show_detector_verdict(study: Study, verdict: Verdict, detector: str) -> None:
    if (probability := verdict.detectors.get(detector)) is None:
        name = shorten_text(detector, 80)
        show_notice(f"This study has no fitted detector {name} to apply to a single question.")
        return
    score = index_scores(study.contents.results["binary"])[detector]
    percentage = format_probability(probability)
    _show_verdict(
        get_verdict_label(probability),
        f"The {detector} detector: {percentage} probability of being ill-posed",
        f"Test accuracy {describe_accuracy(score)}.",
    )


def _show_verdict(label: str, description: str, reliability: str) -> None:
    st.html(
        '<div class="tv-verdict">'
        f'<b style="background:{VERDICT_COLOURS.get(label, "")}">{escape(label.capitalize())}</b>'
        f"<span>{escape(description)}</span>"
        f'<span class="tv-note">{escape(reliability)}</span></div>'
    )
