"""Animation frames and trajectories of a question that has no study."""

import re

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from topoviz.figures.persistence import curves, frames
from topoviz.study.analysis import TopologyAnalysis

ANALYSIS = TopologyAnalysis("?", list("abcdef"), np.random.default_rng(0).normal(size=(3, 6, 4)))


def test_filtration_frames_match_single_linkage():
    tree, counts = linkage(ANALYSIS.clouds[1], "single"), []
    for frame in frames.list_filtration_frames(ANALYSIS, 2):
        epsilon = frame.barcode.figure.layout.shapes[0].x0
        counts.append(int(re.search(r"(\d+) connected", frame.caption)[1]))
        assert counts[-1] == fcluster(tree, epsilon, "distance").max()
        assert len(frame.cloud.figure.data[0].x) == 3 * (6 - counts[-1])
    assert (counts[0], counts[-1]) == (6, 1)


def test_trajectory_of_a_question_alone_has_its_raw_descriptors():
    chart = curves.plot_descriptor_trajectories(
        [curves.build_raw_question_line(ANALYSIS)], False, "paper"
    )
    np.testing.assert_allclose([trace.y for trace in chart.figure.data], ANALYSIS.descriptors.T)
    assert "band" not in chart.caption
