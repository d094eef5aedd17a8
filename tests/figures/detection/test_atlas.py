"""The projection of a study's questions onto topology space."""

import json
from dataclasses import replace

import numpy as np
import pytest

from topoviz.figures.detection import atlas, scores

MARKUP_TEXT = "<script>alert(1)</script>"


def test_outliers_are_counted_and_excluded_from_axis_range(tiny_study):
    questions = atlas.QuestionAtlas(tiny_study)
    points = questions.projection.points
    points[0, 1] = 1000
    clipped, unclipped = (
        atlas.plot_atlas(questions, include_outliers=include_outliers)
        for include_outliers in (False, True)
    )
    assert clipped.figure.layout.yaxis.range[1] < 100 and "frame: 1." in clipped.caption
    assert unclipped.figure.layout.yaxis.range[1] > 1000 and "frame" not in unclipped.caption


@pytest.mark.parametrize("space", ["metric", "paper"])
def test_study_question_projects_onto_its_stored_point(tiny_study, find_trace, space):
    questions, analysis = (
        atlas.QuestionAtlas(tiny_study, space=space),
        tiny_study.analyze(tiny_study.questions[5].text),
    )
    assert atlas.find_neighbours(questions, analysis, questions.filter_questions())[0] == 5
    chart = atlas.plot_atlas(questions, analysis=analysis)
    question_marker, points = find_trace(chart, "this question"), find_trace(chart, "questions")
    index = list(points.customdata).index(5)
    assert (question_marker.x[0], question_marker.y[0]) == pytest.approx(
        (points.x[index], points.y[index]), abs=0.1
    )


def test_filters_match_search_and_test_split_errors(tiny_study, find_trace):
    questions = atlas.QuestionAtlas(tiny_study)
    combined = scores.index_scores(tiny_study.contents.results["binary"])["combined"]
    assert questions.filter_questions(outcome=["false alarm"]).sum() == combined.confusion[0][1]
    assert questions.filter_questions(outcome=["missed"]).sum() == combined.confusion[1][0]
    visible = questions.filter_questions("THE", subtype=["when"])
    expected = [q.subtype == "when" and "the" in q.text.lower() for q in tiny_study.questions]
    assert visible.tolist() == expected
    points = find_trace(atlas.plot_atlas(questions, "error", visible), "questions")
    assert sorted(points.customdata[np.isfinite(points.x)]) == np.flatnonzero(expected).tolist()


def test_atlas_escapes_question_text_and_subtypes(tiny_study):
    questions = [
        replace(question, text=MARKUP_TEXT, subtype=MARKUP_TEXT)
        for question in tiny_study.questions
    ]
    study = tiny_study.with_contents(replace(tiny_study.contents, questions=questions))
    content = str(json.loads(atlas.plot_atlas(atlas.QuestionAtlas(study)).figure.to_json()))
    assert "&lt;script" in content and "<script" not in content
