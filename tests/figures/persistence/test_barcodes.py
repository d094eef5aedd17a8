"""Persistence figures, against SciPy and point clouds with known homology."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage

from topoviz.figures.persistence import barcodes, clouds
from topoviz.topology import compute_h1_diagrams


def replace_point_cloud(example, points):
    points = np.array(points, np.float32)
    return replace(example, tokens=[f"t{i}" for i in range(len(points))], clouds=points[None])


def test_barcode_labels_each_bar_with_its_edge_tokens(example):
    chart = barcodes.plot_barcode(replace_point_cloud(example, [[0, 0], [7, 0], [1, 0]]), 1)
    [bars], names = chart.figure.data, chart.figure.layout.yaxis.labelalias
    assert {names[y]: x for x, y in zip(bars.x, bars.y, strict=True)} == pytest.approx(
        {"t0 – t2": 1, "t1 – t2": 6}
    )


def test_merge_tree_matches_scipy_single_linkage(example):
    expected = linkage(example.clouds[2], "single")
    order, merges = barcodes.compute_merge_order(example.edges[2], len(example.tokens))
    assert [sorted(pair) for pair in merges] == np.sort(expected[:, :2]).tolist()
    figure = barcodes.merge_tree_chart(example, 3).figure
    assert figure.data[1].x == pytest.approx(expected[:, 2], rel=1e-4)
    names = clouds.format_token_names(example.tokens)
    assert list(figure.layout.yaxis.ticktext) == [names[token] for token in order]


def test_large_merge_tree_aliases_leaf_labels_in_order(example):
    line = replace_point_cloud(example, [[x**2, 0] for x in range(100)])
    order, _ = barcodes.compute_merge_order(line.edges[0], 100)
    axis = barcodes.merge_tree_chart(line, 1).figure.layout.yaxis
    assert axis.tickvals is None
    labels = [axis.labelalias[format(index, axis.tickformat)] for index in range(100)]
    assert labels == [f"t{token}" for token in order]


def test_betti_curve_matches_scipy_cluster_counts(example):
    tree = linkage(example.clouds[1], "single")
    for row in barcodes.plot_betti_curve(example, 2).rows:
        assert row["groups"] == fcluster(tree, row["epsilon"] * 1.00001, "distance").max()


def test_h1_bar_of_square_spans_side_to_diagonal(example):
    square = replace_point_cloud(example, [[0, 0], [1, 0], [1, 1], [0, 1]])
    [bar] = barcodes.plot_h1_barcode(
        compute_h1_diagrams(square.clouds)[0], square.lifetimes[0], 1, "paper"
    ).figure.data
    assert [bar.base[0], bar.base[0] + bar.x[0]] == pytest.approx([1, 2**0.5])


def test_describe_norm_outliers_names_the_outlier(example):
    line = [[x, 0] for x in range(7)]
    assert not barcodes.describe_norm_outliers(replace_point_cloud(example, line))
    analysis = replace_point_cloud(example, [*line, [90, 0]])
    assert "“t7”" in barcodes.describe_norm_outliers(analysis)
    assert not barcodes.describe_norm_outliers(replace(analysis, space="metric"))
