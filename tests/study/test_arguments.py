"""Questions in any iterable, and invalid arguments."""

from math import inf, nan

import numpy as np
import pandas as pd
import pytest

import topoviz
from topoviz import TopovizError
from topoviz.data import to_csv
from topoviz.steering.judge import load_judge

QUESTIONS = ["How tall is it?", "What is two plus two?", "Who won?"]
CONTAINERS = {
    "sorted series": lambda items: pd.Series(items, index=[2, 0, 1]),
    "generator": lambda items: (item for item in items),
    "array": np.array,
    "dict keys": lambda items: dict.fromkeys(items).keys(),
}


@pytest.mark.parametrize("build_container", CONTAINERS.values(), ids=CONTAINERS)
def test_an_iterable_is_read_in_iteration_order(tiny_study, build_container):
    assert tiny_study.score(build_container(QUESTIONS)) == tiny_study.score(QUESTIONS)
    methods = ["none", "global", "local"]
    expected = tiny_study.steer(QUESTIONS, methods, 2)
    assert tiny_study.steer(build_container(QUESTIONS), build_container(methods), 2) == expected
    responses, judge = ["Six feet.", "Four.", "Which match do you mean?"], load_judge()
    assert judge.label(build_container(QUESTIONS), build_container(responses)) == judge.label(
        QUESTIONS, responses
    )


def test_a_string_is_one_item(tiny_study):
    assert tiny_study.score("Who won?") == tiny_study.score(["Who won?"])
    assert [request.method for request in tiny_study.plan("Who won?", "global")] == ["global"]
    assert load_judge().label("Who won?", "Spain won.") == ["unacceptable"]


def test_no_questions_give_no_results(tiny_study):
    assert tiny_study.score([]) == tiny_study.steer([]) == []


@pytest.mark.parametrize("value", [None, nan, pd.NA, 3, b"Who?"])
def test_a_non_string_question_is_rejected(tiny_study, value):
    for call in (tiny_study.score, tiny_study.steer):
        with pytest.raises(TopovizError, match="index 1 must be a string"):
            call(["Who won?", value])
    for call in (tiny_study.score, tiny_study.steer, tiny_study.analyze, tiny_study.plan):
        with pytest.raises(TopovizError, match="string"):
            call(value)


def test_a_data_frame_is_not_scored_by_its_column_names(tiny_study):
    with pytest.raises(TopovizError, match="DataFrame"):
        tiny_study.score(pd.DataFrame({"question": QUESTIONS}))


def test_unequal_counts_of_questions_and_responses_are_rejected():
    with pytest.raises(TopovizError, match="3 and 1"):
        load_judge().label(QUESTIONS, "Four.")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("alpha", value) for value in (nan, inf, "1")],
        *[("k", value) for value in (nan, 0, 1.5)],
        *[("max_new_tokens", value) for value in (nan, 0, 2.5)],
        *[("min_new_tokens", value) for value in (-1, 49)],
    ],
)
def test_steer_names_an_invalid_argument(tiny_study, name, value):
    with pytest.raises(TopovizError, match=f"^{name} must"):
        tiny_study.steer("Who won?", **{name: value})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("seed", value) for value in (-1, 2**32, nan)],
        *[("prior", value) for value in (nan, inf, 1, None)],
        *[("layer", value) for value in (0, 5, 1.5)],
        *[("rank", value) for value in (0, 33, nan)],
    ],
)
def test_fit_names_an_invalid_argument(tiny_model, question_file, name, value):
    with pytest.raises(TopovizError, match=f"{name} must"):
        topoviz.fit_study(question_file, tiny_model(), **{name: value})


@pytest.mark.parametrize(("sources", "message"), [([], "empty"), (["starter", None], "index 1")])
def test_invalid_sources_are_rejected(sources, message):
    with pytest.raises(TopovizError, match=message):
        topoviz.fit_study(sources)


def test_sources_may_be_a_generator(tiny_model, question_file):
    study = topoviz.fit_study(iter([question_file]), tiny_model(), steering=False, rank=np.int64(2))
    assert study.settings.sources == ["mine.csv"]


def test_a_rank_above_the_token_count_is_rejected(tiny_model, tmp_path):
    rows = [{"question": f"{index}?", "ill_posed": index % 2} for index in range(40)]
    (path := tmp_path / "short.csv").write_bytes(to_csv(rows))
    with pytest.raises(TopovizError, match=r"rank 128 exceeds the \d+ training tokens"):
        topoviz.fit_study(path, tiny_model(hidden_size=128), rank=128)
