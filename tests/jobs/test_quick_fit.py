"""The quick study, fitted by a background job and in Python."""

import time

import pytest

import topoviz
from topoviz.data import load_questions
from topoviz.jobs import worker
from topoviz.jobs.job import FitRequest, Job, build_quick_request, submit_job
from topoviz.steering.judge import Judge
from topoviz.study.fitting import quick
from topoviz.study.fitting.estimate import estimate_fit_cost

TIMEOUT_SECONDS = 600


def wait_for_job(job):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while job.status.state == "running" and time.monotonic() < deadline:
        time.sleep(0.2)
    status = job.status
    job.remove()
    return status


@pytest.mark.slow
def test_job_fits_every_part_for_a_model_that_never_abstains(tiny_model):
    request = build_quick_request("quick-tiny", tiny_model(), "cpu", "float32")
    status = wait_for_job(submit_job(request))
    assert (status.state, status.message) == ("done", "")
    study = topoviz.load_study("quick-tiny")
    topoviz.study.repository.get_user_study_path("quick-tiny").unlink()
    assert study.settings.sources == list(quick.QUICK_SOURCES)
    assert len(study.contents.results["subtype"].task.classes) == 9
    assert len(study.analyze("Who won the final?").verdict.subtypes) >= 8
    assert study.contents.neurons.k > 0
    assert study.steering.examples.induced
    assert study.steering.learned is None
    answers = study.steer("Who won the final?", ["none", "global", "local"], 4)
    assert [answer.norm > 0 for answer in answers] == [False, True, True]


@pytest.mark.parametrize(
    ("abstained_count", "answered_count", "is_induced"), [(5, 5, False), (4, 9, True), (9, 4, True)]
)
def test_examples_are_induced_only_if_a_class_is_too_small(
    tiny_model, monkeypatch, abstained_count, answered_count, is_induced
):
    def assign_labels(self, questions, responses):
        labels = ["generic"] * abstained_count + ["unacceptable"] * answered_count
        return (labels + ["neither"] * len(questions))[: len(questions)]

    monkeypatch.setattr(Judge, "label", assign_labels)
    monkeypatch.setattr(quick, "QUICK_SOURCES", ("starter:60",))
    examples = topoviz.fit_quick_study(tiny_model()).steering.examples
    assert (examples.induced, examples.shortage_message) == (is_induced, "")


def test_estimate_excludes_training_and_needs_the_model_on_disk(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr("topoviz.study.fitting.estimate.measure_flops", lambda: 1e8)
    questions = load_questions(quick.QUICK_SOURCES)
    detection, complete = (estimate_fit_cost(questions, tiny_model(), s) for s in (False, True))
    assert detection.seconds < quick.estimate_quick_fit(tiny_model()).seconds < complete.seconds / 2
    assert quick.estimate_quick_fit("nobody/absent-model") is None


@pytest.mark.parametrize("is_quick", [False, True])
@pytest.mark.parametrize("option", ["device", "dtype"])
def test_worker_passes_device_and_dtype(tiny_model, tmp_path, monkeypatch, option, is_quick):
    request = FitRequest("a", ["starter:60"], tiny_model(), is_quick=is_quick, **{option: "absent"})
    monkeypatch.setattr(Job, "request", request)
    status = worker.run_job(Job(tmp_path))
    assert status.state == "failed"
    assert "absent" in status.message
