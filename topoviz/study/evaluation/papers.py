"""The results that the papers report, for comparison. Each tuple holds their three 7–8B models."""

from collections.abc import Sequence
from statistics import mean

from topoviz.detection import Score
from topoviz.detection.protocol import NEURON_SPLIT_SUFFIX
from topoviz.topology import DESCRIPTORS

# Accuracy in percent, by dataset and task: topology paper, Tables 1 and 4; neuron paper, Table 8.
DETECTION_ACCURACIES = {
    "topology": {
        ("ambigqa", "binary"): {
            "topology": (79.5, 79.3, 77.9),
            "five neurons": (61.6, 63.4, 77.3),
            "zero-shot": (50.4, 50.0, 49.4),
            "few-shot": (50.4, 52.5, 58.4),
            "chain-of-thought": (42.7, 49.1, 49.2),
            "InfoGain": (52.5, 52.9, 59.8),
            "mean lifetime": (76.5, 76.8, 78.5),
            "entropy": (68.5, 64.5, 68.3),
            "top-five share": (77.9, 78.8, 78.5),
        },
        ("situatedqa", "binary"): {
            "topology": (86.6, 90.4, 88.4),
            "five neurons": (73.9, 80.2, 85.5),
            "zero-shot": (51.5, 57.1, 54.3),
            "few-shot": (47.4, 54.9, 54.4),
            "chain-of-thought": (48.6, 52.9, 56.4),
            "InfoGain": (57.7, 55.2, 61.6),
            "mean lifetime": (79.3, 81.1, 80.7),
            "entropy": (76.2, 70.3, 75.7),
            "top-five share": (74.1, 75.4, 75.6),
        },
        ("clamber", "subtype"): {
            "topology": (69.1, 69.1, 70.6),
            "five neurons": (54.7, 57.8, 60.2),
            "zero-shot": (26.3, 16.4, 27.3),
            "few-shot": (12.2, 19.1, 57.7),
            "chain-of-thought": (27.6, 34.0, 37.4),
            "mean lifetime": (63.0, 68.6, 63.4),
            "entropy": (63.4, 62.2, 62.3),
            "top-five share": (54.4, 61.1, 62.3),
        },
    },
    "neuron": {
        ("ambigqa", "binary"): {"probe": (93.3, 90.65, 95.25), "neurons": (90.3, 88.6, 92.0)},
        ("situatedqa", "binary"): {"probe": (94.14, 95.4, 97.1), "neurons": (92.35, 94.0, 96.9)},
    },
}
# The topology paper's Table 4 has other accuracies for all three descriptors than its Table 1.
ABLATION_TOPOLOGY_ACCURACIES = {
    ("ambigqa", "binary"): (79.7, 81.1, 80.7),
    ("situatedqa", "binary"): (84.5, 87.9, 85.6),
    ("clamber", "subtype"): (69.2, 69.1, 70.6),
}
# Rates in percent, under the papers' judges: topology paper, Table 2; neuron paper, 3, 5, 6.
STEERING_RATES = {
    "ambigqa": {
        "global": {"grounded": (0.0, 5.0, 11.1), "total": (64.6, 86.4, 91.9)},
        "local": {"grounded": (1.3, 11.1, 11.8), "total": (65.8, 83.7, 79.9)},
        "neurons": {
            "total": (18.0, 52.0, 13.2),
            "consistency": (98.8, 94.6, 97.0),
            "reversal": (56.2, 20.2, 18.4),
        },
        "top-50": {"total": (27.4, 54.6, 20.0)},
        "top-100": {"total": (38.4, 58.2, 28.8)},
        "full": {"total": (68.8, 62.8, 53.6)},
    },
    "situatedqa": {
        "global": {"grounded": (2.6, 45.1, 18.4), "total": (15.8, 86.5, 96.4)},
        "local": {"grounded": (1.6, 39.8, 42.1), "total": (88.9, 87.5, 93.2)},
        "neurons": {
            "total": (23.8, 50.4, 11.6),
            "consistency": (95.2, 92.6, 95.8),
            "reversal": (52.6, 22.6, 16.6),
        },
        "top-50": {"total": (32.8, 62.6, 16.0)},
        "top-100": {"total": (35.4, 74.0, 17.6)},
        "full": {"total": (73.6, 93.2, 56.8)},
    },
    "clamber": {
        "global": {"grounded": (11.0, 10.3, 3.2), "total": (31.0, 48.4, 31.5)},
        "local": {"grounded": (3.2, 18.8, 17.7), "total": (45.2, 51.6, 39.9)},
    },
}


def get_paper_scores(sources: Sequence[str], task: str, detector: str) -> dict[str, float]:
    """Return each paper's mean accuracy on exactly these `sources`, as a fraction."""
    key, detector = ("+".join(sources), task), detector.removesuffix(NEURON_SPLIT_SUFFIX)
    rows = {paper: table.get(key, {}) for paper, table in DETECTION_ACCURACIES.items()}
    return {paper: mean(row[detector]) / 100 for paper, row in rows.items() if detector in row}


def list_paper_scores(sources: Sequence[str], scores: Sequence[Score]) -> list[dict[str, float]]:
    """Return `get_paper_scores` for `scores` that are shown together, from one table of a paper.

    Beside single descriptors, `topology` has the topology paper's accuracy in Table 4, not Table 1.
    """
    paper_scores = [get_paper_scores(sources, score.task, score.detector) for score in scores]
    if any(score.detector in DESCRIPTORS for score in scores):
        for score, row in zip(scores, paper_scores, strict=True):
            if score.detector == "topology" and row:
                accuracies = ABLATION_TOPOLOGY_ACCURACIES["+".join(sources), score.task]
                row["topology"] = mean(accuracies) / 100
    return paper_scores


def get_paper_rates(sources: Sequence[str], method: str) -> dict[str, float]:
    """Return the papers' mean rates ("grounded", "total", …) for `method`, as fractions."""
    rates = STEERING_RATES.get("+".join(sources), {}).get(method, {})
    return {name: mean(values) / 100 for name, values in rates.items()}
