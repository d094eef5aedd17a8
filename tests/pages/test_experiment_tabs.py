"""The Steering page's Experiment and Reply tabs show what the library computes."""

from dataclasses import replace

import pytest

from topoviz import Experiment, InterventionSpec
from topoviz.study import repository

QUESTION = "Which one is it?"


def test_samples_of_ablation_need_no_fitted_steering(open_page, tiny_study):
    tiny_study.with_contents(replace(tiny_study.contents, steering=None)).save("unsteerable")
    parameters = {
        "neurons": "1, 4",
        "clamp": "9",
        "temperature": "0.9",
        "samples": "2",
        "seed": "5",
    }
    try:
        app = open_page(
            "steering",
            study="unsteerable",
            q=QUESTION,
            steering="Experiment",
            tokens="3",
            **parameters,
        )
    finally:
        repository.delete_study("unsteerable")
    spec = InterventionSpec(neurons=[1, 4], value=9)
    options = {"samples": 2, "temperature": 0.9, "seed": 5, "max_new_tokens": 3}
    answers = Experiment(tiny_study).generate(QUESTION, spec, **options)
    assert all(answer.response in app.text for answer in answers)
    assert app.text.count("n=2)") == 8
    assert not any("unacceptable" in element.value for element in app.markdown)


@pytest.mark.slow
def test_reply_shows_answer_and_both_barcodes(open_page, tiny_study):
    app = open_page("steering", q=QUESTION, steering="Reply", reply="The red one.")
    [asked] = tiny_study.steer(QUESTION, "learned")
    assert Experiment(tiny_study).reply(asked, "The red one.").answer.response in app.text
    [chart] = app.charts.values()
    assert {"before", "after"} <= {trace.get("name") for trace in chart["figure"]["data"]}
