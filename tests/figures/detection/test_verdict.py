"""Descriptions of a verdict's reliability."""

from dataclasses import replace

import numpy as np

from topoviz.figures.detection import verdict


def test_h1_ablation_reports_only_significant_effects(tiny_study):
    results = tiny_study.contents.results["binary"]
    labels = results.task.labels[results.task.split.test]

    def summarize(h0_predictions, joint_predictions):
        predictions = {"topology": h0_predictions, "H0 and H1": joint_predictions}
        return verdict.summarize_h1_ablation(replace(results, predictions=predictions))

    assert "helps" in summarize(1 - labels, labels)
    assert "harms" in summarize(labels, 1 - labels)
    assert "no measurable" in summarize(np.append(1 - labels[0], labels[1:]), labels)
