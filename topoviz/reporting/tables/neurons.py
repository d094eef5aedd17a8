"""Tables and text summaries of the ambiguity-encoding neurons."""

from collections.abc import Mapping, Sequence
from math import sqrt

from topoviz.detection import Neurons
from topoviz.detection.specs import Detector
from topoviz.figures.detection.neurons import get_test_labels
from topoviz.figures.detection.scores import SPARSE_PROBES, index_scores
from topoviz.figures.formats import format_list
from topoviz.reporting.tables.cells import Composite, Number, Row, build_number, build_proportion
from topoviz.reporting.tables.detection import build_accuracy_cell, format_accuracy
from topoviz.stats import Z95
from topoviz.study import Study
from topoviz.study.contents import Contents

LENGTH_CORRELATION_THRESHOLD = 0.7  # |r| at which token count explains half of the variance
CHANCE_AUROC = 0.5


def summarize_neurons(contents: Contents) -> tuple[str, bool]:
    """Compare the selected neurons with the full linear probe and the length control.

    Returns the summary, and whether the signal is sparse and not explained by token count.
    """
    neurons, scores = contents.neurons, index_scores(contents.results["binary"])
    neuron_score = scores[Detector.NEURONS]
    finding = "The signal is sparse" if neurons.sparse else "There are no sparse neurons here"
    subject = "the top neuron scores" if neurons.k == 1 else f"the top {neurons.k} neurons score"
    summary = (
        f"{finding}: {subject} {format_accuracy(neuron_score)}, "
        f"all {contents.settings.width:,} score {format_accuracy(scores[Detector.PROBE])}, "
        f"and token count alone {scores[Detector.LENGTH].accuracy:.1%}, "
        f"on {neuron_score.n:,} test questions."
    )
    if not neuron_score.beats_length:
        summary += " The top-ranked neurons do no better than length."
    is_correlated = neurons.length_correlation[: neurons.k] >= LENGTH_CORRELATION_THRESHOLD
    length_neurons = neurons.selected[is_correlated].tolist()
    if length_neurons:
        summary += f" Mostly a measure of length: neuron {format_list(length_neurons)}."
    return summary, neurons.sparse and neuron_score.beats_length and not length_neurons


def compute_auroc_interval(
    auroc: float, positive_count: int, negative_count: int
) -> tuple[float, float]:
    """Return Hanley and McNeil's 95% confidence interval for `auroc`."""
    variance = (
        auroc * (1 - auroc)
        + (positive_count - 1) * (auroc / (2 - auroc) - auroc**2)
        + (negative_count - 1) * (2 * auroc**2 / (1 + auroc) - auroc**2)
    ) / (positive_count * negative_count)
    margin = Z95 * sqrt(max(variance, 0))
    return max(auroc - margin, 0), min(auroc + margin, 1)


def build_neuron_table(contents: Contents) -> list[Row]:
    """Tabulate the test AUROC of each selected neuron, and of its neighbour as a control."""
    neurons, labels = contents.neurons, get_test_labels(contents)
    length_auroc = index_scores(contents.results["binary"])[Detector.LENGTH].auroc
    if length_auroc is None:  # the test split has only one class
        return []

    def build_row(index: int) -> Row:
        auroc = float(neurons.aurocs[index])
        low, high = compute_auroc_interval(auroc, int(labels.sum()), int((labels == 0).sum()))
        return {
            "neuron": int(neurons.ranking[index]),
            "rank": index + 1 if index < neurons.k else "neighbour",
            "AUROC (95%)": Number(auroc, (low, high)),
            "token count's AUROC": build_number(length_auroc),
            "beats length": bool(low > max(length_auroc, CHANCE_AUROC)),
            "AUROC at equal length": build_number(neurons.aurocs_equal_length[index]),
            "|r| with length": build_number(neurons.length_correlation[index]),
            "n": len(labels),
        }

    return [build_row(index) for index in range(neurons.k + 1)]


def build_span_table(spans: Mapping[str, Neurons]) -> list[Row]:
    """Tabulate the neurons selected for each token span over which hidden states are pooled."""
    return [
        {
            "mean over": span,
            "sparse": bool(neurons.sparse),
            "chosen neurons": ", ".join(map(str, neurons.selected)),
            "largest |r| with length": build_number(neurons.length_correlation[: neurons.k].max()),
            "n": len(neurons.activations),
        }
        for span, neurons in spans.items()
    ]


def has_same_neurons(first: Study, second: Study) -> bool:
    """Return whether two studies share a model, span and layer, so neuron indices correspond."""
    pair = first.settings, second.settings
    identities = {settings.identity for settings in pair} - {None}  # None in format 1
    locations = {(settings.weights, settings.span, settings.layer) for settings in pair}
    return len(identities) <= 1 and len(locations) == 1


def build_overlap_table(study: Study, others: Sequence[Study], top_count: int = 50) -> list[Row]:
    """Tabulate the neurons that `study` shares with each comparable study in `others`.

    This is Table 2 of the neuron paper, with the overlap of the `top_count` highest ranks.
    """
    reference = study.contents.neurons
    reference_top = set(reference.ranking[:top_count])
    chance_overlap = Number(len(reference_top) ** 2 / study.settings.width, format_spec=".1f")

    def build_row(other: Study) -> Row:
        neurons = other.contents.neurons
        shared = [str(neuron) for neuron in neurons.selected if neuron in reference.selected]
        overlap = Composite(
            "{value} of {total} ({chance} by chance)",
            {
                "value": len(reference_top & set(neurons.ranking[:top_count])),
                "total": len(reference_top),
                "chance": chance_overlap,
            },
        )
        return {
            "study": other.name,
            "sparse": bool(neurons.sparse),
            "chosen neurons": ", ".join(map(str, neurons.selected)),
            "chosen here too": None if other is study else ", ".join(shared) or "none",
            "top ranks in common": None if other is study else overlap,
        }

    return [build_row(other) for other in (study, *others) if has_same_neurons(study, other)]


def build_probe_table(contents: Contents) -> list[Row]:
    """Build Table 1 of the neuron paper, with the sparse probes and the token-count baseline."""
    scores = index_scores(contents.results["binary"])
    return [
        {
            "detector": score.detector,
            "accuracy (95%)": build_accuracy_cell(score),
            "precision": build_proportion(score.precision),
            "recall": build_proportion(score.recall),
            "F1": build_proportion(score.macro_f1),
            "n": score.n,
        }
        for score in (scores[name] for name in (*SPARSE_PROBES, Detector.LENGTH))
    ]


def build_ranking_table(neurons: Neurons, top_count: int = 5) -> list[Row]:
    """Build this study's row of Table 2 of the neuron paper: its top neurons by probe weight."""
    return [
        {
            "rank": index + 1,
            "neuron": int(neurons.ranking[index]),
            "|weight|": build_number(abs(weight)),
            "chosen": index < neurons.k,
        }
        for index, weight in enumerate(neurons.weights[:top_count].tolist())
    ]
