"""Train the built-in judge: python -m topoviz.steering.judge.training

labelled.csv holds real responses of the default model, model-labelled blind to their method, and
model-written ones (method `written`). Only real ones select hyperparameters or measure agreement.
"""

import csv
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import msgspec
import numpy as np
from safetensors.numpy import save_file
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import cohen_kappa_score

from topoviz.data import load_dataset
from topoviz.stats import Rate
from topoviz.steering.judge.builtin import (
    WEIGHTS_PATH,
    Agreement,
    Classifier,
    encode_features,
    hash_ngrams,
)
from topoviz.steering.labels import GROUNDED, LABELS, NEITHER

FOLD_COUNT, TEST_FOLD = 5, 0
INVERSE_REGULARIZATION = 20.0
SAMPLE_WEIGHTS = {"written": 0.5, "synthetic": 0.1}  # by method; a real response has weight 1
GROUNDED_PENALTIES = (0.0, 0.25, 0.5, 0.75, 1.0)  # subtracted from the logit of `grounded`
MIN_PRECISION = 0.8


class LabelledResponse(NamedTuple):
    question: str
    response: str
    method: str
    label: str

    @property
    def fold(self) -> int:
        return crc32(self.question.encode()) % FOLD_COUNT


def load_labelled_responses() -> list[LabelledResponse]:
    with Path(__file__).with_name("labelled.csv").open(encoding="utf-8", newline="") as file:
        return [LabelledResponse(**row) for row in csv.DictReader(file)]


def synthesize_responses() -> list[LabelledResponse]:
    """Use the starter set's references as positives; swaps, echoes and repeats as negatives."""
    questions = [q for q in load_dataset("starter") if q.clarification and q.split == "train"]
    permuted = [questions[i] for i in np.random.default_rng(0).permutation(len(questions))]
    rows = [LabelledResponse(q.text, q.clarification, "synthetic", GROUNDED) for q in questions]
    for index, (question, other) in enumerate(zip(questions, permuted, strict=True)):
        if other.subtype != question.subtype:
            repetition = " ".join(question.clarification.split()[:4] * 5)
            echoes = [question.text, f"Do you mean {question.text.lower()}"]
            negatives = [*[other.clarification] * 4, *echoes, repetition]
            response = negatives[index % len(negatives)]
            rows.append(LabelledResponse(question.text, response, "synthetic", NEITHER))
    return rows


def fit_classifier(rows: Sequence[LabelledResponse]) -> Classifier:
    hashes = np.hstack([hash_ngrams(row.question, row.response) for row in rows])
    distinct_hashes, counts = np.unique(hashes, return_counts=True)
    vocabulary = distinct_hashes[counts > 1]
    encoded = (encode_features(vocabulary, row.question, row.response) for row in rows)
    columns, values = zip(*encoded, strict=True)
    row_offsets = np.cumsum([0, *map(len, columns)])
    model = LogisticRegression(alpha=1 / INVERSE_REGULARIZATION, max_iter=200).fit(
        csr_array((np.hstack(values), np.hstack(columns), row_offsets)),
        [LABELS.index(row.label) for row in rows],
        sample_weight=[SAMPLE_WEIGHTS.get(row.method, 1.0) for row in rows],
    )
    return Classifier(vocabulary, model.coef_.T.astype(np.float16, order="C"), model.intercept_)


def penalize_grounded(classifier: Classifier, penalty: float) -> Classifier:
    return replace(classifier, bias=classifier.bias - penalty * (np.array(LABELS) == GROUNDED))


def measure_agreement(cases: Sequence[tuple[Classifier, LabelledResponse]]) -> Agreement:
    """Compare each real response's label with the prediction of the classifier paired with it."""
    real_cases = [(judge, row) for judge, row in cases if row.method not in SAMPLE_WEIGHTS]
    expected = np.array([row.label for _, row in real_cases])
    predicted = np.array([judge.predict_label(r.question, r.response) for judge, r in real_cases])
    true_positives = int(((expected == GROUNDED) & (predicted == GROUNDED)).sum())
    return Agreement(
        float(cohen_kappa_score(expected, predicted)),
        len(real_cases),
        precision=Rate(true_positives, int((predicted == GROUNDED).sum())),
        recall=Rate(true_positives, int((expected == GROUNDED).sum())),
    )


def train_judge() -> Classifier:
    """Cross-validate the least penalty that reaches `MIN_PRECISION`, and report on `TEST_FOLD`."""
    rows = load_labelled_responses() + synthesize_responses()
    training = [row for row in rows if row.fold != TEST_FOLD]
    classifiers = {
        fold: fit_classifier([row for row in training if row.fold != fold])
        for fold in {row.fold for row in training}
    }
    for penalty in GROUNDED_PENALTIES:
        cases = [(penalize_grounded(classifiers[row.fold], penalty), row) for row in training]
        if measure_agreement(cases).precision.value >= MIN_PRECISION:
            break
    judge = penalize_grounded(fit_classifier(training), penalty)
    test_cases = [(judge, row) for row in rows if row.fold == TEST_FOLD]
    return replace(judge, agreement=measure_agreement(test_cases))


if __name__ == "__main__":
    judge = train_judge()
    arrays = {"known": judge.vocabulary, "weights": judge.weights, "bias": judge.bias}
    save_file(arrays, WEIGHTS_PATH, {"agreement": msgspec.json.encode(judge.agreement).decode()})
    print(judge.agreement)
