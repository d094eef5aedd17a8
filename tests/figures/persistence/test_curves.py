"""Descriptor trajectories."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

from topoviz.figures.persistence import curves
from topoviz.topology import DESCRIPTORS


@pytest.mark.parametrize("space", ["metric", "paper"])
def test_trajectories_plot_class_means_and_length_shares(tiny_study, example, space):
    contents, example = tiny_study.contents, example.to_space(space)
    descriptors = contents.get_descriptors(space).values
    lines = [
        *curves.build_class_lines(contents, False, space),
        curves.build_question_line(contents, example, False),
    ]
    figure = curves.plot_descriptor_trajectories(lines, False, space, contents).figure
    ill_posed = [
        bool(question.ill_posed) and (space == "paper" or question.split != "train")
        for question in contents.questions
    ]
    expected = {"ill-posed": descriptors[ill_posed].mean(0), "this": example.descriptors}
    for prefix, values in expected.items():
        traces = [trace for trace in figure.data if (trace.name or "").startswith(prefix)]
        assert np.transpose([trace.y for trace in traces]) == pytest.approx(values)
    titles = [axis.title.text for axis in figure.select_yaxes()]
    powers = np.log(contents.lengths, dtype=float)[:, None] ** [1, 2, 3]
    for title, name, values in zip(titles, DESCRIPTORS, descriptors.T, strict=True):
        share = r2_score(values.T, LinearRegression().fit(powers, values.T).predict(powers))
        assert title == f"{name.capitalize()}<br>length explains {share:.0%}"
