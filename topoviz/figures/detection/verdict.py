"""Descriptions and plots of a question's verdict, attribution and reliability."""

from collections.abc import Mapping, Sequence

import numpy as np

from topoviz.data import PUBLIC_DATASETS
from topoviz.detection import AttributionScore, Detector, Results, Score, Verdict
from topoviz.detection.detectors import get_verdict_label
from topoviz.detection.experiments import UNSEEN_SOURCE
from topoviz.figures.chart import Chart
from topoviz.figures.detection.scores import index_scores
from topoviz.figures.elements import (
    build_labelled_axis,
)
from topoviz.figures.highlighting import highlight_words
from topoviz.figures.theme import (
    BLUE,
    GREY,
    VERDICT_COLOURS,
    VERMILION,
    apply_opacity,
    assign_subtype_colours,
    build_figure,
    escape_markup,
)
from topoviz.stats import compute_mcnemar_p
from topoviz.study import Analysis
from topoviz.study.contents import Contents

SIGNIFICANCE_LEVEL = 0.05
UNFAMILIAR_WARNING = "Unreliable: borderline or out of distribution."


def describe_accuracy(score: Score) -> str:
    low, high = score.interval
    length = score.length_accuracy
    baseline = "" if length is None else f"; token count alone {length:.0%}"
    return f"{score.accuracy:.0%} (95% interval {low:.0%}–{high:.0%}, n = {score.valid}{baseline})"


def format_probability(probability: float) -> str:
    """Format as a percentage, without rounding to 0% or 100%."""
    return "<1%" if probability < 0.005 else ">99%" if probability > 0.995 else f"{probability:.0%}"


def describe_verdict(verdict: Verdict) -> str:
    subtype = verdict.subtype
    subtype_note = (
        f"; likely subtype: {subtype} ({format_probability(verdict.subtypes[subtype])})"
        if subtype
        else ""
    )
    return f"{format_probability(verdict.p_ill_posed)} probability of being ill-posed{subtype_note}"


def describe_reliability(contents: Contents) -> str:
    """State the verdict's accuracy, on unseen sources if the study has several."""
    scores = index_scores(contents.results["binary"])
    if UNSEEN_SOURCE in scores:
        return f"Accuracy on unseen sources {describe_accuracy(scores[UNSEEN_SOURCE])}."
    return f"Test accuracy {describe_accuracy(scores[Detector.COMBINED])}."


def describe_unfamiliar(score: Score) -> str:
    flagged, unflagged = score.flagged_errors, score.unflagged_errors
    if not (flagged and flagged.n and unflagged and unflagged.n):
        return UNFAMILIAR_WARNING
    return (
        f"{UNFAMILIAR_WARNING} In testing, {flagged.value:.0%} of {flagged.n:,} such verdicts "
        f"were wrong, and {unflagged.value:.0%} of the rest."
    )


def list_warnings(contents: Contents, verdict: Verdict) -> list[str]:
    score = index_scores(contents.results["binary"])[Detector.COMBINED]
    conditions = {
        describe_unfamiliar(score): verdict.unfamiliar,
        "This study's detector does no better than counting tokens.": not score.beats_length,
        "This study knows only benchmark questions: its accuracy may not hold for typed ones.": (
            all(question.source in PUBLIC_DATASETS for question in contents.questions)
        ),
    }
    return [text for text, applies in conditions.items() if applies]


def highlight_attribution(analysis: Analysis) -> str:
    """Render the question as HTML coloured by attribution. Log-odds below 1 stay pale."""
    intensities = analysis.attribution / max(float(np.abs(analysis.attribution).max()), 1.0)
    colours = [
        apply_opacity(VERMILION if intensity > 0 else BLUE, 0.6 * abs(intensity))
        for intensity in intensities.tolist()
    ]
    return highlight_words(analysis.question.split(), colours)


def describe_attribution(score: AttributionScore | None) -> str:
    if score is None:
        return (
            "How well these colours find the words at fault has not been measured in this study. "
            "Fit it with 'starter' among its sources to measure that."
        )
    beats_baselines = score.hits.interval[0] > max(score.random, score.last_word)
    return "Read them with care: they do not beat a simple guess. " * (not beats_baselines) + (
        f"The strongest word is among the marked ones in {score.hits} of ill-posed test questions; "
        f"a random word would be in {score.random:.0%}, and the last word in {score.last_word:.0%}."
    )


def plot_attribution(analysis: Analysis) -> Chart:
    words, log_odds = analysis.question.split(), analysis.attribution.tolist()
    labels = [escape_markup(word[:30]) for word in words]
    bars = {
        "type": "bar",
        "x": [str(index) for index in range(len(words))],
        "y": log_odds,
        "marker": {"color": [VERMILION if value > 0 else BLUE for value in log_odds]},
        "hovertext": labels,
        "hovertemplate": "%{hovertext}: %{y:+.2f}<extra></extra>",
    }
    return Chart(
        "Attribution by word",
        "Positive values favour ill-posed, negative ones clear. The detector also uses the last "
        "token and the topology, so the bars do not sum to the verdict.",
        build_figure("Word", "Log-odds", [bars], xaxis=build_labelled_axis(labels), height=300),
        [{"word": word, "log_odds": value} for word, value in zip(words, log_odds, strict=True)],
    )


def plot_probabilities(
    title: str,
    caption: str,
    category_name: str,
    values: Mapping[str, float],
    colours: Sequence[str],
) -> Chart:
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": list(values.values()),
        "y": [str(index) for index in range(len(values))],
        "marker": {"color": list(colours)},
        "text": [escape_markup(format_probability(value)) for value in values.values()],
        "textposition": "outside",
        "cliponaxis": False,
        "hoverinfo": "skip",
    }
    y_axis = build_labelled_axis([escape_markup(name) for name in values]) | {
        "range": [len(values) - 0.4, -0.6]
    }
    x_axis = {"range": [0, 1.15], "tickformat": ".0%", "tickvals": [0, 0.25, 0.5, 0.75, 1]}
    return Chart(
        title,
        caption,
        build_figure(
            "Probability",
            category_name.capitalize(),
            [bars],
            xaxis=x_axis,
            yaxis=y_axis,
            height=320,
        ),
        [{category_name: name, "probability": value} for name, value in values.items()],
    )


def plot_detector_probabilities(contents: Contents, verdict: Verdict) -> Chart:
    scores = index_scores(contents.results["binary"])

    def format_label(score: Score) -> str:
        low, high = score.interval
        return f"{score.detector} (accuracy {100 * low:.0f}–{high:.0%})"

    return plot_probabilities(
        "Ill-posed, according to each detector",
        f"The verdict is the combined detector's, which expects {contents.settings.prior:.0%} of "
        "questions to be ill-posed. Beside each name is the 95% interval of its "
        f"test accuracy (n = {scores[Detector.COMBINED].n}); length only counts tokens.",
        "detector",
        {format_label(scores[name]): p for name, p in verdict.detectors.items()},
        [VERDICT_COLOURS[get_verdict_label(p)] for p in verdict.detectors.values()],
    )


def plot_subtype_probabilities(contents: Contents, verdict: Verdict) -> Chart:
    colours = assign_subtype_colours(question.subtype for question in contents.questions)
    score = index_scores(contents.results["subtype"])[Detector.COMBINED]
    return plot_probabilities(
        "Subtype, if it is ill-posed",
        f"Test accuracy over all subtypes, clear included: {describe_accuracy(score)}.",
        "subtype",
        verdict.subtypes,
        [colours.get(name, GREY) for name in verdict.subtypes],
    )


def summarize_h1_ablation(results: Results) -> str:
    """State whether H1 features improve detection, by McNemar's test on the test split."""
    labels = results.task.labels[results.task.split.test]
    h0_hits, joint_hits = (
        results.predictions[name] == labels for name in (Detector.TOPOLOGY, "H0 and H1")
    )
    p = compute_mcnemar_p([str(hit) for hit in h0_hits], [str(hit) for hit in joint_hits], ["True"])
    effect = "helps" if joint_hits.sum() > h0_hits.sum() else "harms"
    conclusion = effect if p < SIGNIFICANCE_LEVEL else "makes no measurable difference to"
    return (
        f"In the paper's space, adding H1 features to H0 {conclusion} {results.task.name} "
        f"detection in this study (McNemar's p = {p:.2g}, n = {len(labels)})."
    )


def describe_h1_scores(results: Results) -> str:
    scores, task = index_scores(results), results.task.name.capitalize()
    names = {Detector.TOPOLOGY: "H0 alone", "H0 and H1": "H0 and H1", "H1": "H1 alone"}
    return "\n".join(
        f"{task} test accuracy in the paper's space, {label}: {describe_accuracy(scores[name])}"
        for name, label in names.items()
    )
