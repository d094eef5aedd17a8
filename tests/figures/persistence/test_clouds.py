"""Token names in point clouds."""

from itertools import product

import numpy as np
import pytest

from topoviz.figures.persistence import clouds


def test_repeated_and_whitespace_tokens_get_unique_names():
    assert clouds.format_token_names(["the", " the", " ", "\n", " cat"]) == [
        *("the₁", "the₂", "␣", "↵", "cat")
    ]


@pytest.mark.parametrize("extent", [(1, 1, 1), (4, 1, 1), (1, 1, 4)])
def test_3d_bounding_box_leaves_room_for_ticks_in_the_field_of_view(extent):
    scene = clouds.build_cloud_figure([], np.array([(0, 0, 0), extent]), "PCA").layout.scene
    eye, centre, size = (
        np.array([vector[axis] or 0 for axis in "xyz"])
        for vector in (scene.camera.eye, scene.camera.center, scene.aspectratio)
    )
    forward = (centre - eye) / np.linalg.norm(centre - eye)
    up = np.cross(np.cross(forward, (0, 0, 1)), forward)
    rays = np.array(list(product((-0.5, 0.5), repeat=3))) * size - eye
    slopes = rays @ up / np.linalg.norm(up) / (rays @ forward)
    assert np.abs(slopes).max() < 0.9 * np.tan(np.pi / 8)  # Plotly's field of view is 45°
