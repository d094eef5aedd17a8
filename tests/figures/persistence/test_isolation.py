"""The mark of the isolated word."""

from dataclasses import replace

import numpy as np
import pytest

from topoviz.detection.isolation import IsolatedWord
from topoviz.figures.persistence import barcodes, clouds, isolation
from topoviz.topology import compute_pca_layout


@pytest.fixture
def analysis(example):
    """Token 1 first merges at 2, whereas its other edge, of length 7, is the longest bar."""
    points = np.array([[[0], [2], [9], [10]]], np.float32)
    return replace(
        example,
        tokens=["a", " b", " c", " d"],
        clouds=points,
        metric_clouds=points,
        isolated=IsolatedWord("b", 1, 1),
    )


@pytest.mark.parametrize("space", ["metric", "paper"])
def test_only_the_trained_metric_marks_the_point_and_its_first_merge(analysis, space):
    analysis, is_marked = analysis.to_space(space), space == "metric"
    [bars] = barcodes.plot_barcode(analysis, 1).figure.data
    assert [bars.x[i] for i, text in enumerate(bars.text or ()) if text] == [2] * is_marked
    merges = barcodes.merge_tree_chart(analysis, 1).figure.data[1]
    assert merges.marker.symbol == (("circle", "diamond", "circle") if is_marked else None)
    layout = compute_pca_layout(analysis.clouds)
    for chart in (
        clouds.plot_point_cloud(analysis, layout, 1),
        clouds.plot_point_cloud(analysis, compute_pca_layout(analysis.clouds, 3), 1),
        clouds.plot_layer_grid(analysis, layout),
    ):
        symbols = np.asarray(chart.figure.data[1].marker.symbol)
        assert np.flatnonzero(symbols == "diamond").tolist() == [1] * is_marked
        assert ("isolated word" in chart.caption) == is_marked


@pytest.mark.parametrize(("label", "expected"), [("clear", True), ("ill-posed", False)])
def test_word_of_a_clear_question_implies_no_fault(analysis, label, expected):
    verdict = replace(analysis.verdict, label=label)
    description = isolation.describe_isolated_word(replace(analysis, verdict=verdict))
    assert ("no fault" in description) == expected


@pytest.mark.parametrize(("index", "expected"), [(0, [0]), (1, [1, 2, 3]), (3, [1, 2, 3])])
def test_word_tokens_end_at_whitespace_and_punctuation(index, expected):
    assert isolation.list_word_tokens(["Is", " Z", "or", "b", "?"], index) == expected
