"""The built-in judge: a linear classifier on n-grams and overlap features. It needs only NumPy."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from zlib import crc32

import msgspec
import numpy as np
from safetensors import safe_open

from topoviz.arrays import Array
from topoviz.stats import Rate
from topoviz.steering.judge.features import compute_dense_features, extract_ngrams
from topoviz.steering.labels import LABELS, NEITHER

WEIGHTS_PATH = Path(__file__).with_name("builtin.safetensors")


@dataclass(frozen=True)
class Agreement:
    """Agreement with blind model-made labels, on real responses to held-out questions."""

    kappa: float
    n: int
    precision: Rate  # of `grounded`
    recall: Rate

    def __str__(self) -> str:
        return (
            f"Built-in judge: Cohen's κ {self.kappa:.2f} with blind model-made labels on {self.n} "
            f"held-out responses; on grounded, precision {self.precision}, recall {self.recall}. "
            "It reads wording and knows no facts, so a grounded rate can be over 20 points off."
        )


@dataclass(frozen=True, eq=False)
class Classifier:
    vocabulary: Array  # [n-gram]: sorted hashes
    weights: Array  # [n-gram + dense feature, label]
    bias: Array  # [label]
    agreement: Agreement | None = None

    def __call__(self, questions: Sequence[str], responses: Sequence[str]) -> list[str]:
        return list(map(self.predict_label, questions, responses, strict=True))

    def predict_label(self, question: str, response: str) -> str:
        if not any(map(str.isalnum, response)):
            return NEITHER
        columns, values = encode_features(self.vocabulary, question, response)
        return LABELS[int(np.argmax(values @ self.weights[columns] + self.bias))]


def hash_ngrams(question: str, response: str) -> Array:
    """Return the sorted, distinct CRC-32 hashes of the pair's n-gram features."""
    ngrams = extract_ngrams(question, response)
    hashes = [crc32(ngram.encode(errors="replace")) for ngram in ngrams]
    return np.unique(np.array(hashes, np.uint32))


def encode_features(vocabulary: Array, question: str, response: str) -> tuple[Array, Array]:
    """Return a sparse row's columns and values: n-grams at unit norm, then the dense features."""
    hashes = hash_ngrams(question, response)
    indices = vocabulary.searchsorted(hashes).clip(max=len(vocabulary) - 1)
    indices = indices[vocabulary[indices] == hashes]
    dense = np.array(compute_dense_features(question, response)) / 2
    columns = np.concatenate([indices, len(vocabulary) + np.arange(len(dense))])
    return columns, np.concatenate([np.ones(len(indices)) / np.sqrt(len(indices) or 1), dense])


@cache
def load_classifier() -> Classifier:
    with safe_open(WEIGHTS_PATH, "numpy") as file:
        agreement = msgspec.json.decode(file.metadata()["agreement"], type=Agreement)
        vocabulary, weights, bias = map(file.get_tensor, ("known", "weights", "bias"))
    return Classifier(vocabulary, weights, bias, agreement)
