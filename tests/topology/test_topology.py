import gudhi
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA

from topoviz import TopovizError
from topoviz.topology import (
    barcode,
    compute_descriptors,
    compute_h1_diagrams,
    compute_pca_layout,
    compute_umap_layout,
    compute_wasserstein_distances,
    fit_projection,
)


@st.composite
def draw_clouds(draw):
    """Draw [2, token, dim], often with repeated points and tied distances."""
    generator = np.random.default_rng(draw(st.integers(0, 10**6)))
    points = generator.normal(size=(2, draw(st.integers(2, 25)), draw(st.integers(2, 6))))
    return points.round() if draw(st.booleans()) else points


def sample_rotation(size, seed=0):
    return stats.ortho_group.rvs(size, random_state=seed)


@given(draw_clouds())
def test_lifetimes_match_gudhi(cloud):
    for points, actual in zip(cloud, barcode(cloud).lifetimes, strict=True):
        tree = gudhi.RipsComplex(points=points).create_simplex_tree(1)
        tree.compute_persistence(min_persistence=-1, persistence_dim_max=True)
        deaths = np.sort(tree.persistence_intervals_in_dimension(0)[:, 1])[:-1]
        np.testing.assert_allclose(actual, deaths, atol=1e-7)


@given(draw_clouds())
def test_each_bar_is_an_edge_of_a_spanning_tree(cloud):
    bars = barcode(cloud)
    for points, lifetimes, (a, b) in zip(cloud, bars.lifetimes, bars.edges.mT, strict=True):
        np.testing.assert_allclose(np.linalg.norm(points[a] - points[b], axis=1), lifetimes)
        graph = np.zeros((len(points), len(points)))
        graph[a, b] = 1
        assert connected_components(graph, directed=False)[0] == 1


@given(draw_clouds(), st.floats(0.01, 1000))
def test_lifetimes_are_isometry_invariant_and_scale_linearly(cloud, scale):
    transformed = scale * (cloud[:, ::-1] @ sample_rotation(cloud.shape[-1]) + 100)
    np.testing.assert_allclose(
        barcode(transformed).lifetimes / scale, barcode(cloud).lifetimes, atol=1e-6
    )


def test_descriptors_follow_equations_4_to_6():
    bars = np.array([3.0, 1, 4, 1, 5, 9, 2, 0])
    np.testing.assert_allclose(
        compute_descriptors(bars), [25 / 8, stats.entropy(bars) / np.log(8), 23 / 25], rtol=1e-6
    )


def test_one_token_and_repeated_tokens_give_finite_descriptors():
    for cloud in np.ones((3, 1, 4)), np.ones((3, 5, 4)):
        lifetimes = barcode(cloud).lifetimes
        assert lifetimes.shape == (3, cloud.shape[1] - 1)
        assert not compute_descriptors(lifetimes).any()
        assert np.isfinite(compute_pca_layout(cloud, 3).points).all()


def test_projection_matches_scikit_learn_pca():
    tokens = np.random.default_rng(0).normal(size=(2, 300, 20)) * 0.6 ** np.arange(20) + 5
    for layer, actual in zip(tokens, fit_projection(tokens, 4)(tokens), strict=True):
        np.testing.assert_allclose(pdist(actual), pdist(PCA(4).fit_transform(layer)), atol=5e-3)


def test_h1_has_one_feature_for_a_circle_and_none_for_a_line():
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    circle, line = compute_h1_diagrams(
        np.array([[np.cos(angles), np.sin(angles)], [angles, angles]]).mT
    )
    np.testing.assert_allclose(circle, [[2 * np.sin(np.pi / 12), np.sqrt(3)]], rtol=1e-5)
    assert len(line) == 0


def test_wasserstein_matches_bars_to_each_other_or_the_diagonal():
    distance = compute_wasserstein_distances(np.array([[1.0, 10.0]]), np.array([[9.0]]))
    assert distance == pytest.approx([0.5 + 1], rel=2e-3)


def test_layout_is_invariant_to_rotation_and_scale_between_layers():
    cloud = np.random.default_rng(0).normal(size=(9, 6))
    layout = compute_pca_layout(
        np.array([(i + 1) * cloud @ sample_rotation(6, i) for i in range(5)])
    )
    np.testing.assert_allclose(layout.points, layout.points[[0] * 5], atol=1e-6)


def test_stress_is_zero_only_for_an_isometric_embedding():
    cloud = np.random.default_rng(0).normal(size=(1, 9, 3))
    assert compute_pca_layout(cloud, 3).stress[0] < 1e-6
    assert compute_pca_layout(cloud, 2).stress[0] > 0.05


def test_umap_is_deterministic_preserves_clusters_and_rejects_too_few_tokens():
    cloud = np.random.default_rng(0).normal(size=(1, 16, 5)) + np.repeat([0, 50], 8)[:, None]
    points = compute_umap_layout(cloud).points
    np.testing.assert_array_equal(points, compute_umap_layout(cloud).points)
    assert (barcode(points).edges[0, -1] // 8).tolist() == [0, 1]
    with pytest.raises(TopovizError, match="at least 5"):
        compute_umap_layout(cloud[:, :2])
