"""One question's figures render unusual input and never parse it as markup."""

import json
from dataclasses import replace

import pytest

from topoviz.figures.browser import build_chart_payload
from topoviz.figures.chart import build_provenance
from topoviz.figures.detection import verdict
from topoviz.figures.persistence import barcodes, clouds, comparison
from topoviz.figures.persistence.linked import build_linked_payload
from topoviz.topology import compute_h1_diagrams, compute_pca_layout

MARKUP_TEXT = "=<s>x</script><script>alert(1)</script> ![a](b.png)"


def build_persistence_charts(analysis):
    layout, h1_diagrams = compute_pca_layout(analysis.clouds), compute_h1_diagrams(analysis.clouds)
    side = comparison.ComparisonSide("<b>", analysis.tokens, analysis.clouds, 0)
    pair = comparison.Comparison((side, replace(side)), analysis.space)
    return [
        clouds.plot_point_cloud(analysis, layout, 1),
        clouds.plot_layer_grid(analysis, layout),
        barcodes.plot_barcode(analysis, 1),
        barcodes.merge_tree_chart(analysis, 1),
        barcodes.plot_persistence_diagram(analysis, 1, h1_diagrams[0]),
        barcodes.plot_betti_curve(analysis, 1),
        barcodes.plot_h1_barcode(h1_diagrams[0], analysis.lifetimes[0], 1, analysis.space),
        barcodes.plot_h1_descriptor(h1_diagrams, "loops", analysis.space),
        comparison.plot_cloud_pair(pair, 1),
        comparison.plot_barcode_pair(pair, 1),
        comparison.plot_wasserstein_distances(pair, 1, True),
    ]


@pytest.mark.parametrize("question", ["a", "a a", "🙂 你好", MARKUP_TEXT])
def test_charts_have_axis_titles_and_escape_tokens(tiny_study, question):
    analysis, provenance = tiny_study.analyze(question), build_provenance(tiny_study, 1, question)
    analysis = replace(analysis, tokens=["<s>", *analysis.tokens[1:]]).to_space("metric")
    charts = build_persistence_charts(analysis)
    for chart in charts:
        assert chart.caption.endswith("In the metric trained on labels.")
        assert json.loads(build_chart_payload(chart, provenance))["provenance"]["space"] == "metric"
    for chart in *charts, verdict.plot_attribution(analysis):
        assert chart.figure.layout.xaxis.title.text and chart.figure.layout.yaxis.title.text
        payload = build_chart_payload(chart, provenance)
        assert "<" not in payload
        assert "<s>" not in json.dumps(json.loads(payload)["chart"]["figure"])
    assert "<" not in build_linked_payload(analysis, provenance)
    assert "<script" not in verdict.highlight_attribution(analysis)
    assert "<script" not in "".join(comparison.highlight_differences(question, "other"))
