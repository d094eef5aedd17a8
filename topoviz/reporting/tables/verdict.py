"""What topology adds to the verdict, and how the verdict fares on unseen sources."""

from topoviz.detection import Detector, Results
from topoviz.detection.experiments import METRIC_MAX, METRIC_MEAN, UNSEEN_SOURCE, WITHOUT_TOPOLOGY
from topoviz.detection.paired import compute_paired_tests
from topoviz.figures.detection.scores import index_scores
from topoviz.figures.detection.verdict import SIGNIFICANCE_LEVEL
from topoviz.reporting.tables.cells import Row, build_number, build_proportion
from topoviz.reporting.tables.detection import build_accuracy_cell

UNSEEN_TITLE = "The verdict with each source left out"
UNSEEN_CAPTION = (
    "On each source's test questions. Left out: the verdict is fitted again without that source, "
    "and without the trained metric, which has seen it."
)
TOPOLOGY_COMPARISONS: dict[tuple[str, str], str] = {
    (Detector.METRIC_TOPOLOGY, METRIC_MEAN): "H0 against mean pooling of the same map",
    (Detector.METRIC_TOPOLOGY, METRIC_MAX): "H0 against max pooling of the same map",
    (Detector.COMBINED, WITHOUT_TOPOLOGY): "The verdict with H0 against the verdict without",
}


def summarize_topology_gain(results: Results) -> str:
    """Return a sentence for each comparison, or "" if the study has no trained metric."""
    sentences = []
    for test in compute_paired_tests(results):
        if name := TOPOLOGY_COMPARISONS.get((test.detector, test.baseline)):
            direction = "better" if test.difference > 0 else "worse"
            is_significant = test.p_adjusted < SIGNIFICANCE_LEVEL
            sentences.append(
                f"{name}: {direction if is_significant else 'no measurable difference'} "
                f"({100 * test.difference:+.1f} points, adjusted p = {test.p_adjusted:.2g})."
            )
    return " ".join(sentences)


def build_unseen_table(results: Results) -> list[Row]:
    """Tabulate each source, or return no rows if the study could not leave one out."""
    scores = index_scores(results)
    if UNSEEN_SOURCE not in scores:
        return []
    fitted, unseen = scores[Detector.COMBINED], scores[UNSEEN_SOURCE]
    pairs = {name: (fitted.by_source[name], score) for name, score in unseen.by_source.items()}
    return [
        {
            "source": name,
            "accuracy (95%)": build_accuracy_cell(included),
            "AUROC": build_number(included.auroc),
            "accuracy, left out (95%)": build_accuracy_cell(excluded),
            "AUROC, left out": build_number(excluded.auroc),
            "token count alone": build_proportion(included.length_accuracy),
            "n": included.n,
        }
        for name, (included, excluded) in (pairs | {"all": (fitted, unseen)}).items()
    ]
