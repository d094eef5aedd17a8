import json
import re
from dataclasses import replace
from html import escape
from pathlib import Path

import numpy as np
import pytest

import topoviz
from topoviz.data import PUBLIC_DATASETS
from topoviz.errors import TopovizError
from topoviz.reporting.report import write_report
from topoviz.study.fitting.examples import EXAMPLE_QUESTIONS

PAYLOAD_PATTERN = '<div class="drawing"><script type="application/json">(.*?)</script>'


def render_report(study, questions, output_directory, **options):
    """Return the report's HTML and the decoded payload of each figure."""
    write_report(study, questions, output_directory / "report.html", **options)
    html = (output_directory / "report.html").read_text("utf-8")
    payloads = re.findall(PAYLOAD_PATTERN, html)
    return html, [json.loads(payload) for payload in payloads]


def test_report_contains_the_barcode_and_answers_of_each_question(tiny_study, tmp_path):
    questions = ["=1 </script><script>alert(1)</script>", "a"]
    html, payloads = render_report(tiny_study, questions, tmp_path)
    scenes = [payload["scene"] for payload in payloads if "scene" in payload]
    assert [scene["question"] for scene in scenes] == questions
    for scene, question in zip(scenes, questions, strict=True):
        expected = tiny_study.analyze(question).to_space("metric").lifetimes
        np.testing.assert_allclose(scene["lifetimes"], expected, 1e-4)
    assert "Isolated word “a”" in html
    assert html.count("Steered answers") == 2
    assert "<script>alert" not in html
    assert escape(questions[0]) in html


@pytest.mark.parametrize("questions", [[], EXAMPLE_QUESTIONS[:1]])
def test_study_and_example_reports_do_not_load_the_model(tiny_study, questions, tmp_path):
    settings = replace(tiny_study.settings, model=str(tmp_path))  # an empty directory
    study = tiny_study.with_contents(replace(tiny_study.contents, settings=settings))
    _, payloads = render_report(study, questions, tmp_path, space="paper")
    assert len(payloads) >= 5
    assert {payload["provenance"].get("space") for payload in payloads} == {"paper", None}
    assert {payload["provenance"]["study"] for payload in payloads} == {"tiny"}


def test_study_report_contains_scores_and_names_missing_results(tiny_study, tmp_path):
    html, _ = render_report(tiny_study, [], tmp_path)
    combined = next(score for score in tiny_study.evaluate() if score.detector == "combined")
    assert f">{combined.accuracy:.1%} (" in html
    assert "topoviz sweep" in html
    unsteered_study = tiny_study.with_contents(replace(tiny_study.contents, steering=None))
    assert "fitted without steering" in render_report(unsteered_study, [], tmp_path)[0]


def test_study_report_contains_the_sweep_without_private_data(tiny_study, tmp_path):
    swept_study = topoviz.sweep_study(
        tiny_study, ["global", "local"], layers=[2], ks=[3], alphas=[1.0], validation=2, test=3
    )
    sweep = replace(swept_study.contents.sweep, judge="/home/private/judge-7b")
    html, _ = render_report(
        swept_study.with_contents(replace(swept_study.contents, sweep=sweep)), [], tmp_path
    )
    assert "local against global" in html
    assert "Judged by judge-7b." in html
    assert "/home/private" not in html
    assert not find_questions(swept_study, html)


def test_invalid_question_writes_no_file(tiny_study, tmp_path):
    with pytest.raises(TopovizError, match="question"):
        render_report(tiny_study, [EXAMPLE_QUESTIONS[0], " "], tmp_path)
    assert not list(tmp_path.iterdir())


def find_questions(study, html):
    """Return the study's questions that appear in `html`, as text or inside JSON."""
    return {
        question.text
        for question in study.questions
        if escape(question.text) in html or json.dumps(question.text, ensure_ascii=False) in html
    }


@pytest.mark.parametrize("questions", [[], EXAMPLE_QUESTIONS[:1]])
def test_report_omits_study_questions_and_the_model_path(tiny_study, questions, tmp_path):
    html, _ = render_report(tiny_study, questions, tmp_path)
    assert find_questions(tiny_study, html) <= set(questions)
    assert str(Path(tiny_study.settings.model).parent) not in html
    assert f"model {Path(tiny_study.settings.model).name} ·" in html


@pytest.mark.parametrize("questions", [[], EXAMPLE_QUESTIONS[:1]])
def test_include_questions_redacts_public_datasets(tiny_study, questions, tmp_path):
    private, public = tiny_study.questions[:20], tiny_study.questions[20:]
    mixed = [*private, *(replace(question, source=PUBLIC_DATASETS[0]) for question in public)]
    study = tiny_study.with_contents(replace(tiny_study.contents, questions=mixed))
    write_report(study, questions, path := tmp_path / "report.html", include_questions=True)
    found = find_questions(study, path.read_text("utf-8"))
    assert found - set(questions) == {question.text for question in private} - set(questions)


@pytest.mark.parametrize(
    ("questions", "expected"),
    [
        (EXAMPLE_QUESTIONS[0], [EXAMPLE_QUESTIONS[0]]),
        (reversed(EXAMPLE_QUESTIONS[:2]), [EXAMPLE_QUESTIONS[1], EXAMPLE_QUESTIONS[0]]),
    ],
)
def test_write_report_accepts_a_string_or_any_iterable(tiny_study, questions, expected, tmp_path):
    _, payloads = render_report(tiny_study, questions, tmp_path)
    assert [payload["scene"]["question"] for payload in payloads if "scene" in payload] == expected


def test_same_text_with_a_conversation_is_a_separate_question(tiny_study, tmp_path):
    question = {"question": EXAMPLE_QUESTIONS[0], "context": "Henry <b>VIII</b> ruled."}
    html, payloads = render_report(tiny_study, [EXAMPLE_QUESTIONS[0], question], tmp_path)
    plain, with_context = (payload["scene"] for payload in payloads if "scene" in payload)
    assert plain["lifetimes"] != with_context["lifetimes"]
    assert f">{escape(question['context'])}</td>" in html


def test_reasoning_is_shown_once_and_apart_from_the_answer(tiny_study, tmp_path):
    answer = replace(tiny_study.contents.example_answers[0], response="Final.", reasoning="Step 1.")
    study = tiny_study.with_contents(replace(tiny_study.contents, example_answers=[answer]))
    html, _ = render_report(study, answer.question, tmp_path)
    assert html.count("Step 1.") == 1
    assert ">Step 1.</td>" in html
    assert ">Final.</td>" in html
