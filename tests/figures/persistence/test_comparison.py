"""Comparisons of two point clouds."""

import re
from dataclasses import replace

import pytest

from topoviz.figures.persistence import comparison


def test_translation_changes_point_cloud_but_not_barcode(example):
    before = comparison.ComparisonSide("before", example.tokens, example.clouds)
    pair = comparison.Comparison(
        (before, replace(before, name="after", clouds=before.clouds + 50)), "paper"
    )
    assert (
        max(row["distance"] for row in comparison.plot_wasserstein_distances(pair, 1, True).rows)
        < 1e-3
    )
    assert "same in both" not in [t.name for t in comparison.plot_cloud_pair(pair, 1).figure.data]


def test_find_differences_masks_only_unmatched_items():
    first, second = comparison.find_differences(
        ["who", "won", "it"], ["who", "won", "Euro", "2016"]
    )
    assert (first.tolist(), second.tolist()) == ([0, 0, 1], [0, 0, 1, 1])


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("Who won the cup in France?", "In France, who won the cup?", []),
        ("Who won the cup?", "Who won the cup in the north?", ["in", "the", "north?"]),
        ("Who sells apple pies?", "Who sells Apple pies?", ["apple", "Apple"]),
    ],
)
def test_only_words_that_the_other_question_lacks_are_marked(first, second, expected):
    html = "".join(comparison.highlight_differences(first, second))
    assert re.findall(r',0\.45\)">(.*?)<', html) == expected
