"""A model without a study, its device and dtype, and a study whose model has moved."""

import shutil
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

import topoviz
from topoviz.dashboard import model
from topoviz.jobs.job import Job, JobStatus, list_jobs
from topoviz.llm import DEFAULT_MODEL, hub
from topoviz.study import repository
from topoviz.study.fitting.examples import EXAMPLE_QUESTIONS

QUESTION = "Where did she leave it?"


@pytest.fixture
def other_model(tiny_model):
    """The directory of a model that has no study."""
    return tiny_model(seed=1)


@pytest.fixture
def stub_jobs(monkeypatch):
    """Record jobs as running, without a worker process."""

    def start_job(job, request):
        job._write_json("fit.json", request)
        job._write_json("pid.json", 0)
        job.write_status(JobStatus())

    monkeypatch.setattr(Job, "start", start_job)
    monkeypatch.setattr(Job, "_find_process", lambda job: Mock())
    yield
    for job in list_jobs():
        job.remove()


def get_lifetimes(app):
    return np.array(app.payloads[0]["scene"]["lifetimes"])


def test_model_without_study_shows_full_space_barcode(open_page, other_model):
    app = open_page(q=QUESTION)
    app.selectbox("model_box").options.append(other_model)
    app.selectbox("model_box").set_value(other_model).run()
    assert np.allclose(
        get_lifetimes(app),
        topoviz.analyze_question(QUESTION, other_model).to_space("unit").lifetimes,
    )
    assert "study" not in app.payloads[0]["provenance"]
    assert "study" not in app.query_params
    assert 'class="tv-verdict"' not in app.text
    assert "min on this CPU" in app.text
    assert not list_jobs()


@pytest.mark.parametrize(
    ("page", "tab"),
    [
        *(("explore", tab) for tab in ("Merge tree", "Diagram", "All layers", "Loops")),
        *((page, "") for page in ("layers", "compare", "guide")),
    ],
)
def test_topology_views_need_no_study(open_page, other_model, page, tab):
    app = open_page(page, model=other_model, **{page: tab})
    assert app.payloads
    assert not any("study" in payload["provenance"] for payload in app.payloads)


@pytest.mark.parametrize(
    ("page", "parameters"),
    [
        *((page, {}) for page in ("neurons", "steering", "detection", "atlas")),
        ("compare", {"compare": "Before and after steering"}),
        ("compare", {"compare": "Two studies"}),
        ("studies", {"studies_tab": "Score a file"}),
    ],
)
def test_study_views_offer_quick_fit(open_page, other_model, page, parameters):
    app = open_page(page, model=other_model, **parameters)
    assert "needs a study" in app.text
    assert "Fit a quick study" in [button.label for button in app.button]
    assert not app.payloads


def test_existing_study_is_offered_for_moved_model(open_page, tiny_model, tiny_study, tmp_path):
    directory = shutil.copytree(tiny_model(), tmp_path / "moved")
    app = open_page(model=str(directory), q=QUESTION)
    assert "Fit a quick study" not in [button.label for button in app.button]
    app.button("use_study").click().run()
    assert np.allclose(
        get_lifetimes(app), tiny_study.analyze(QUESTION).to_space("metric").lifetimes
    )
    assert "model" not in app.query_params


def test_quick_fit_switches_to_its_study(open_page, other_model, tiny_study, stub_jobs):
    open_page(model=other_model, device="cpu", dtype="bfloat16").click_button("Fit a quick study")
    [job] = list_jobs()
    request = job.request
    assert (request.model, request.device, request.dtype) == (other_model, "cpu", "bfloat16")
    app = open_page("detection", model=other_model)  # a new session
    assert f"Fitting {request.name}" in app.text
    tiny_study.save(request.name)
    job.write_status(JobStatus("done", ""))
    app.run()
    repository.delete_study(request.name)
    assert app.payloads[0]["provenance"]["study"] == request.name


@pytest.mark.parametrize("page", ["explore", "layers", "steering"])
def test_link_starts_no_download(open_page, monkeypatch, page):
    monkeypatch.setattr(model, "_loaders", {})
    monkeypatch.setattr(hub, "get_download_size", lambda *_: 270_000_000)
    app = open_page(page, model="lab/small-model")
    assert "Download the model (270 MB)" in [button.label for button in app.button]
    assert not model.has_any_loader()


def test_bundled_study_starts_no_download(open_page, tiny_study, monkeypatch, tmp_path):
    monkeypatch.setattr(model, "_loaders", {})
    monkeypatch.setattr(model, "is_downloaded", lambda *_: False)
    monkeypatch.setattr(hub, "get_download_size", lambda *_: 720_000_000)
    contents = replace(
        tiny_study.contents, settings=replace(tiny_study.settings, model=DEFAULT_MODEL)
    )
    tiny_study.with_contents(contents).save(repository.BUNDLED_DIRECTORY / "default.topoviz")
    app = open_page(study="default", q=QUESTION)
    assert "Download the model (720 MB)" in [button.label for button in app.button]
    assert not model.has_any_loader()


@pytest.mark.parametrize("name", ["/no/such/directory", "~no-such-user/model"])
def test_missing_directory_is_named(open_page, name):
    assert f"{name} is not a directory" in open_page(model=name).text


@pytest.mark.parametrize("stored_model", ["local:checkpoint", "/no/such/checkpoint"])
def test_study_accepts_only_its_own_model_directory(
    open_page, save_study_copy, tiny_study, tiny_model, other_model, stored_model
):
    save_study_copy("moved", model=stored_model)
    app = open_page(study="moved", q=QUESTION)
    assert "Enter its directory" in app.text
    app.text_input("page_model_directory").set_value(other_model).run()
    assert "was fitted with other weights" in app.text
    assert not app.payloads
    app.text_input("page_model_directory").set_value(tiny_model()).run()
    assert np.allclose(
        get_lifetimes(app), tiny_study.analyze(QUESTION).to_space("metric").lifetimes
    )


def test_dtype_applies_to_stored_example(open_page, tiny_study):
    app, question = open_page(), EXAMPLE_QUESTIONS[0]
    app.selectbox("dtype_box").select("bfloat16").run()
    study = topoviz.load_study("tiny", dtype="bfloat16")
    expected = study.analyzer.analyze_question(study.load_model(), topoviz.data.Question(question))
    assert np.allclose(get_lifetimes(app), expected.to_space("metric").lifetimes)
    assert not np.allclose(expected.lifetimes, tiny_study.analyze(question).lifetimes)


def test_environment_sets_defaults_unless_link_names_study(open_page, other_model, monkeypatch):
    monkeypatch.setenv("TOPOVIZ_MODEL", other_model)
    monkeypatch.setenv("TOPOVIZ_DEVICE", "cpu")
    app = open_page(study=None)
    assert (app.selectbox("model_box").value, app.selectbox("device_box").value) == (
        other_model,
        "cpu",
    )
    assert open_page(study="tiny").payloads[0]["provenance"]["study"] == "tiny"
