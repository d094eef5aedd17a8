from collections import Counter

import pytest
from sklearn.metrics import roc_auc_score

from topoviz.data import CLEAR_SUBTYPE, DATASETS, PUBLIC_DATASETS, get_duplicate_key, load_dataset
from topoviz.study.fitting.examples import EXAMPLE_QUESTIONS

BUNDLED_DATASETS = [name for name in DATASETS if name not in PUBLIC_DATASETS]


def test_starter_dataset_is_complete():
    questions = load_dataset("starter")
    subtypes = Counter(q.subtype for q in questions if q.subtype != CLEAR_SUBTYPE)
    assert len(subtypes) == 8
    assert min(subtypes.values()) >= 100
    assert all(q.clarification for q in questions if q.ill_posed)


@pytest.mark.parametrize("name", BUNDLED_DATASETS)
def test_bundled_questions_are_marked_and_matched_in_length(name):
    questions = load_dataset(name)
    assert all(q.marked and q.marked in q.text for q in questions if q.ill_posed)
    word_counts = [len(f"{q.conversation} {q.text}".split()) for q in questions]
    assert roc_auc_score([q.ill_posed for q in questions], word_counts) == pytest.approx(
        0.5, abs=0.05
    )


def test_no_question_repeats_another_or_an_example():
    names = [name for name in BUNDLED_DATASETS if name != "starter-chatty"]
    questions = [question for name in names for question in load_dataset(name)]
    keys = {get_duplicate_key(q.text, q.conversation) for q in questions}
    assert len(keys) == len(questions)
    assert keys.isdisjoint(map(get_duplicate_key, EXAMPLE_QUESTIONS))
    assert {q.split for q in questions if q.source == "typed"} == {"test"}
