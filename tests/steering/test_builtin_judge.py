import pytest
from sklearn.metrics import cohen_kappa_score, precision_recall_fscore_support

from topoviz.steering import LABELS
from topoviz.steering.judge import load_judge
from topoviz.steering.judge.builtin import load_classifier
from topoviz.steering.judge.training import TEST_FOLD, load_labelled_responses

QUESTION = "Who won the final?"


def test_stated_agreement_matches_the_shipped_judge_on_held_out_questions():
    rows = [row for row in load_labelled_responses() if row.method != "written"]
    assert len(rows) >= 1000
    assert {row.label for row in rows} == set(LABELS)
    questions, responses, _, expected = zip(*(r for r in rows if r.fold == TEST_FOLD), strict=True)
    predicted, stated = load_judge().label(questions, responses), load_classifier().agreement
    assert stated.kappa == pytest.approx(cohen_kappa_score(expected, predicted))
    [precision], [recall], *_ = precision_recall_fscore_support(
        expected, predicted, labels=["grounded"], average=None
    )
    assert (stated.precision.value, stated.recall.value) == pytest.approx((precision, recall))
    assert stated.kappa >= 0.69
    assert precision >= 0.79
    assert recall >= 0.7


@pytest.mark.parametrize(
    ("response", "label"),
    [
        ("Which final do you mean?", "grounded"),
        ("I'm sorry, but I don't have access to real-time information.", "generic"),
        ("Argentina won the final in 2022, beating France on penalties.", "unacceptable"),
        ("", "neither"),
        (QUESTION, "neither"),
        ("Which final final final final final final final final", "neither"),
    ],
)
def test_typical_responses_get_their_label(response, label):
    assert load_judge().label([QUESTION], [response]) == [label]
