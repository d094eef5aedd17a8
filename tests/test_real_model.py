"""End to end on SmolLM2-135M-Instruct, against stock transformers and gudhi."""

import gudhi
import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score
from transformers import AutoModelForCausalLM, AutoTokenizer

import topoviz
from topoviz.data import load_dataset, to_csv
from topoviz.llm import download_model

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "Who won the final?"

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model_directory():
    try:
        return download_model(MODEL)
    except topoviz.TopovizError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def study(model_directory, question_rows, tmp_path_factory):
    path = tmp_path_factory.mktemp("real") / "questions.csv"
    path.write_bytes(to_csv(row | {"clarification": ""} for row in question_rows))
    return topoviz.fit_study(path, MODEL, induce=True)


@torch.no_grad()
def test_lifetimes_and_responses_match_reference(model_directory, study):
    tokenizer = AutoTokenizer.from_pretrained(model_directory)
    reference = AutoModelForCausalLM.from_pretrained(model_directory, dtype=torch.float32)
    chat = [{"role": "user", "content": QUESTION}]
    inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    # The last hidden state is after the final norm, so it is not a block's output.
    states = reference(**inputs, output_hidden_states=True).hidden_states[1:-1]
    analysis = study.analyze(QUESTION, pca=False)
    assert analysis.tokens == ["Who", " won", " the", " final", "?"]
    start = inputs["input_ids"][0].tolist().index(tokenizer.convert_tokens_to_ids("Who"))
    for layer_states, lifetimes in zip(states, analysis.lifetimes, strict=False):
        point_cloud = layer_states[0, start : start + 5].double().numpy()
        simplex_tree = gudhi.RipsComplex(points=point_cloud).create_simplex_tree(1)
        simplex_tree.compute_persistence()
        deaths = np.sort(simplex_tree.persistence_intervals_in_dimension(0)[:, 1])[:-1]
        np.testing.assert_allclose(lifetimes, deaths, rtol=1e-3)

    output_ids = reference.generate(**inputs, do_sample=False, max_new_tokens=16)
    expected = tokenizer.decode(
        output_ids[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True
    )
    unsteered, steered = study.steer(QUESTION, ["none", "global"], 16)
    assert unsteered.response == expected.strip() != steered.response


def test_detector_generalizes_and_flags_out_of_distribution_input(study):
    fitted_texts = {question.text for question in study.questions}
    subtypes = {question.subtype for question in study.questions}
    unseen = [
        question
        for question in load_dataset("starter")[::17]
        if question.text not in fitted_texts and question.subtype in subtypes
    ]
    *verdicts, outlier_verdict = study.score(
        [question.text for question in unseen] + ["谁赢得了决赛" * 3]
    )
    assert (
        roc_auc_score(
            [question.ill_posed for question in unseen],
            [verdict.p_ill_posed for verdict in verdicts],
        )
        > 0.65
    )
    assert outlier_verdict.unfamiliar
    test_verdicts = study.score(
        [question.text for question in study.questions if question.split == "test"]
    )
    # The flag covers about as many questions as are misclassified, which are many in this study.
    assert np.mean([verdict.unfamiliar for verdict in test_verdicts]) < 0.5


def test_token_count_does_not_predict_starter_labels(model_directory):
    questions = load_dataset("starter")
    ids = AutoTokenizer.from_pretrained(model_directory)([question.text for question in questions])[
        "input_ids"
    ]
    assert (
        0.45
        < roc_auc_score([question.ill_posed for question in questions], list(map(len, ids)))
        < 0.55
    )
