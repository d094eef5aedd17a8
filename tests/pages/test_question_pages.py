"""Explore, Layers, Compare and the Guide, and the frame around every page."""

from concurrent.futures import Future
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

from topoviz.dashboard import model
from topoviz.dashboard.model import ModelSource
from topoviz.errors import TopovizError
from topoviz.llm import hub
from topoviz.study import Study, load_study, repository
from topoviz.study.fitting.examples import EXAMPLE_QUESTIONS
from topoviz.topology import compute_pca_layout, umap_worker

CHART_TITLES_BY_TAB = {
    "Merge tree": "Merge tree, layer 3",
    "Diagram": "Betti curve, layer 3",
    "All layers": "Point clouds of all layers",
    "Loops": "H1 barcode, layer 3",
    "Why this verdict": "Attribution by word",
}


def test_question_is_plotted_and_persists_across_pages(open_page, tiny_study):
    app, question = open_page(), "Where did she leave it?"
    app.text_input(key="question").set_value(question).run()
    expected = tiny_study.analyze(question)
    assert np.allclose(app.payloads[0]["scene"]["lifetimes"], expected.to_space("metric").lifetimes)
    assert app.payloads[0]["scene"]["isolated"]["token"] == expected.isolated.token_index
    assert "token count alone" in app.text
    app.segmented_control("space_switch").set_value("paper").run()
    assert np.allclose(app.payloads[0]["scene"]["lifetimes"], expected.lifetimes)
    assert app.payloads[0]["scene"]["isolated"] is None
    app.switch_page("pages/layers.py").run()
    rows = app.charts["H0 descriptors across layers"]["rows"]
    assert {"this question", "none (clear)", "polysemy"} <= {row["group"] for row in rows}
    assert app.payloads[0]["provenance"]["question"] == question
    assert app.payloads[0]["provenance"]["space"] == "paper"
    assert app.query_params["space"] in ("paper", ["paper"])
    assert "All three, in the paper's space" in app.text


@pytest.mark.parametrize("tab", CHART_TITLES_BY_TAB)
def test_only_open_tab_is_rendered(open_page, tab):
    assert set(open_page(explore=tab, layer="3").charts) & set(CHART_TITLES_BY_TAB.values()) == {
        CHART_TITLES_BY_TAB[tab]
    }


@pytest.mark.parametrize("page", ["explore", "layers", "compare", "guide"])
@pytest.mark.parametrize("question", ["a", "<|im_end|> <b>é🙂</b> ![x](y.png)"])
def test_edge_case_questions_render_as_text(open_page, page, question):
    app = open_page(page, q=question, versus="a")
    assert {payload["provenance"]["space"] for payload in app.payloads} == {"metric"}
    assert not any("y.png" in element.value for element in app.markdown)


@pytest.mark.parametrize(("question", "reason"), [(" ", "empty"), ("¿ " * 1500, "limit")])
def test_invalid_question_shows_error(open_page, question, reason):
    app = open_page(q=question)
    assert reason in app.text
    assert not app.payloads


def test_query_parameters_reject_paths_and_invalid_layers(open_page, tiny_study, tmp_path):
    path = tiny_study.save(tmp_path / "outside.topoviz")
    app = open_page(study=str(path), layer="99")
    assert "There is no study" in app.text
    assert app.payloads[0]["provenance"]["study"] != "outside"
    assert open_page(layer="99").payloads[0]["provenance"]["layer"] == tiny_study.settings.layer


def test_model_download_requires_consent(open_page, save_study_copy, monkeypatch):
    requested_models = []

    def raise_network_error(name, *_, **__):
        requested_models.append(name)
        raise TopovizError("Check the network.")

    monkeypatch.setattr("topoviz.study.study.load_model", raise_network_error)
    monkeypatch.setattr(model, "_loaders", {})
    monkeypatch.setattr(hub, "get_download_size", lambda *_: 16_100_000_000)
    save_study_copy("remote", model="lab/huge-model")
    assert open_page(study="remote").payloads  # a stored example
    assert open_page("layers", study="remote", q="Not stored?").charts  # the study's own curves
    app = open_page(study="remote", q="Not stored?")
    assert not requested_models
    app.click_button("Download the model (16.1 GB)")
    assert requested_models == ["lab/huge-model"]
    assert "Check the network." in app.text


def test_second_model_keeps_first_loader_ready(save_study_copy, tiny_study, monkeypatch):
    monkeypatch.setattr(model, "_loaders", {})
    save_study_copy("remote", model="lab/huge-model")
    monkeypatch.setattr(Study, "load_model", Mock())
    sources = [ModelSource.from_study(study) for study in (tiny_study, load_study("remote"))]
    for source in sources:
        model.start_loader(source)
        model.get_loader(source).join()
    assert len(model._loaders) == 2
    assert model.is_model_ready(sources[0])


def test_failed_loader_is_replaced_on_retry(tiny_study, monkeypatch):
    monkeypatch.setattr(model, "_loaders", {})
    monkeypatch.setattr(Study, "load_model", Mock(side_effect=[TopovizError("Offline."), Mock()]))
    source = ModelSource.from_study(tiny_study)
    for expected_error in "Offline.", "":
        model.start_loader(source)
        model.get_loader(source).join()
        assert model.get_loader(source).error == expected_error
    assert model.is_model_ready(source)


def test_guide_defines_technical_terms(open_page):
    glossary = open_page("guide").markdown[-1].value
    for term in "Hidden state", "Residual stream", "H1 feature", "False abstention rate":
        assert f"**{term}.** " in glossary


def test_modified_study_is_reloaded_and_damaged_study_rejected(open_page, save_study_copy):
    for seed in (1, 2):
        path = save_study_copy("changing", seed=seed)
        assert open_page(study="changing").payloads[0]["provenance"]["seed"] == seed
    path.write_bytes(b"not a study")
    app = open_page(study="changing")
    assert "changing" in app.text
    assert not app.payloads


def test_pca_is_shown_until_umap_completes(open_page, tiny_study, monkeypatch):
    future = Future()
    monkeypatch.setattr(umap_worker, "submit_umap", lambda *_: future)
    app = open_page(projection="UMAP", q=EXAMPLE_QUESTIONS[2])
    assert app.payloads[0]["scene"]["method"] == "PCA"
    assert "until UMAP is ready" in app.text
    future.set_result(compute_pca_layout(tiny_study.analyze(EXAMPLE_QUESTIONS[2]).clouds))
    app.run()
    assert app.payloads[0]["scene"]["method"] == "UMAP"


@pytest.mark.parametrize("space", ["metric", "paper"])
def test_steering_preserves_barcodes_up_to_its_layer(open_page, tiny_study, space):
    app = open_page("compare", compare="Before and after steering", space=space)
    distances = [row["distance"] for row in app.charts["Relative Wasserstein distance"]["rows"]]
    layer = tiny_study.steering.choices["global"].layer
    assert max(distances[: layer - 1], default=0) < 1e-3 < distances[-1]
    assert (distances[layer - 1] < 1e-3) == ("translates" in app.text) == (space == "paper")


def test_study_comparison_uses_relative_layer(open_page, save_study_copy):
    save_study_copy("second", seed=7)
    app = open_page("compare", compare="Two studies", other="second")
    assert app.payloads[0]["provenance"]["study"] == "tiny and second"
    assert max(app.charts["Two studies by relative layer"]["figure"]["data"][-1]["x"]) == 1


def test_study_without_a_metric_is_shown_in_the_paper_space(open_page, tiny_study):
    examples = [replace(e, metric_clouds=None, isolated=None) for e in tiny_study.contents.examples]
    detectors = tiny_study.contents.detectors
    probes = {name: probe for name, probe in detectors.probes.items() if name != "metric-topology"}
    detectors = replace(detectors, probes=probes)
    contents = replace(
        tiny_study.contents, metric_space=None, examples=examples, detectors=detectors
    )
    tiny_study.with_contents(contents).save("untrained")
    try:
        app = open_page(study="untrained", space="metric")
        comparison = open_page("compare", compare="Two studies", other="untrained")
    finally:
        repository.delete_study("untrained")
    assert "again to add the trained metric" in app.text
    assert "untrained has no trained metric" in comparison.text
    for page in app, comparison:
        assert page.payloads[0]["provenance"]["space"] == "paper"
