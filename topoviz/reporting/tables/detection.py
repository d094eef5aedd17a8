"""Tables and text summaries of detection scores."""

from collections.abc import Mapping, Sequence

from topoviz.detection import AttributionScore, Score
from topoviz.detection.experiments import MAJORITY_CLASS
from topoviz.detection.specs import Detector
from topoviz.figures.detection.scores import PAPER_STYLES
from topoviz.figures.formats import format_list
from topoviz.reporting.tables.cells import (
    Cell,
    Composite,
    Number,
    Proportion,
    Row,
    build_number,
    build_proportion,
    drop_empty_columns,
    omit_empty_rate,
)
from topoviz.reporting.tables.text import format_cell
from topoviz.stats import Rate
from topoviz.study.evaluation.papers import list_paper_scores
from topoviz.study.fitting.controls import MAX_SUFFIX_QUESTIONS


def build_accuracy_cell(score: Score) -> Proportion | None:
    """Return the accuracy and its interval, or None if no prediction is valid."""
    return Proportion(score.accuracy, score.interval) if score.valid else None


def format_accuracy(score: Score) -> str:
    return format_cell(build_accuracy_cell(score))


def summarize_length_control(scores: Sequence[Score]) -> tuple[str, bool]:
    """Compare each detector with the token-count and majority-class baselines.

    Returns the summary, and whether every detector outperforms both.
    """
    detectors = [score for score in scores if score.kind == "detector"]
    above_length = [score.detector for score in detectors if score.beats_length]
    within_length = [score.detector for score in detectors if not score.beats_length]
    length = next(score for score in scores if score.detector == Detector.LENGTH)
    summary = f"Token count alone scores {format_accuracy(length)} on {length.n:,} test questions."
    if above_length:
        summary += f" Clearly better: {format_list(above_length)}."
    if within_length:
        summary += f" No better than length, within the interval: {format_list(within_length)}."
    # The linear probes weight classes equally, so on imbalanced classes the length control can
    # score below the majority class.
    majority_rate = next(
        (score.accuracy for score in scores if score.detector == MAJORITY_CLASS),
        max(map(sum, length.confusion)) / length.n,  # format 1 had no such control
    )
    if length.task == "binary" and majority_rate <= length.interval[1]:
        return summary, not within_length
    summary += f" Always predicting the majority class scores {majority_rate:.1%}."
    within_majority = [score.detector for score in detectors if score.interval[0] <= majority_rate]
    if within_majority:
        summary += f" No better than that: {format_list(within_majority)}."
    return summary, not (within_length or within_majority)


def build_score_table(scores: Sequence[Score], sources: Sequence[str]) -> list[Row]:
    """Tabulate `scores` beside the accuracies that the papers report on `sources`."""

    def build_row(score: Score, paper_scores: Mapping[str, float]) -> Row:
        sample_size: Cell = Number(score.n, format_spec=",")
        if score.kind == "prompt":
            sample_size = Composite(
                "{valid} valid of {value}", {"value": score.n, "valid": score.valid}
            )
        return {
            "detector": score.detector,
            "accuracy (95%)": build_accuracy_cell(score),
            "token count alone": build_proportion(score.length_accuracy),
            "macro-F1": build_proportion(score.macro_f1 if score.valid else None),
            "AUROC": build_number(score.auroc),
            "n": sample_size,
            **{
                f"{paper} paper (7–8B)": build_proportion(paper_scores.get(paper))
                for paper in PAPER_STYLES
            },
        }

    rows = map(build_row, scores, list_paper_scores(sources, scores), strict=True)
    return drop_empty_columns(list(rows))


def compute_suffix_flip_rate(score: Score) -> Rate | None:
    """Recover the counts behind `score.suffix_flips`, which is stored as a fraction."""
    if score.suffix_flips is None:
        return None
    question_count = min(score.n, MAX_SUFFIX_QUESTIONS)
    return omit_empty_rate(Rate(round(score.suffix_flips * question_count), question_count))


def build_control_table(scores: Sequence[Score]) -> list[Row]:
    """Tabulate the length, suffix and calibration controls, which prompt baselines do not have."""
    rows: list[Row] = [
        {
            "detector": score.detector,
            "accuracy (95%)": build_accuracy_cell(score),
            "AUROC": build_number(score.auroc),
            "AUROC at equal length": build_number(score.auroc_equal_length),
            "flipped by a harmless suffix": compute_suffix_flip_rate(score),
            "calibration error": build_proportion(score.calibration_error),
            "n": score.n,
        }
        for score in scores
        if score.kind != "prompt"
    ]
    return drop_empty_columns(rows)


def compute_positive_rate(score: Score, true_class: int) -> Rate | None:
    """Return the rate at which questions of `true_class` are predicted to be ill-posed."""
    counts = score.confusion[true_class]
    return omit_empty_rate(Rate(counts[1], sum(counts)))


def build_transfer_table(scores: Mapping[str, Score]) -> list[Row]:
    """Tabulate one detector's binary `scores`, keyed by the name of the test dataset."""
    has_flags = any(score.flagged_errors for score in scores.values())
    return [
        {
            "tested on": dataset,
            "accuracy (95%)": build_accuracy_cell(score),
            "token count alone": build_proportion(score.length_accuracy),
            "AUROC": build_number(score.auroc),
            "clear flagged (false alarms)": compute_positive_rate(score, true_class=0),
            "ill-posed flagged": compute_positive_rate(score, true_class=1),
            **(build_flag_cells(score) if has_flags else {}),
        }
        for dataset, score in scores.items()
    ]


def build_flag_cells(score: Score) -> Row:
    rates = {"wrong if unfamiliar": score.flagged_errors, "wrong otherwise": score.unflagged_errors}
    return {name: rate and omit_empty_rate(rate) for name, rate in rates.items()}


def summarize_attribution(score: AttributionScore | None) -> str:
    if score is None:
        return "Word attribution was not scored: fit on a file with a 'marked' column to score it."
    return (
        f"Word attribution: the top word is one of the marked words in {score.hits} of test "
        f"questions. A random word scores {score.random:.0%}, the last {score.last_word:.0%}."
    )
