"""A scikit-learn transformer from questions to topology features."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from topoviz.arrays import Array
from topoviz.data import Question, QuestionLike, to_questions
from topoviz.errors import TopovizError
from topoviz.llm import DEFAULT_MODEL, load_model
from topoviz.llm.validation import validate_integer
from topoviz.progress import ignore_progress
from topoviz.study.features.cache import HiddenStateCache
from topoviz.study.features.extraction import validate_prompts
from topoviz.study.fitting.context import FitContext
from topoviz.study.fitting.pipeline import MAX_SEED
from topoviz.study.fitting.projection import sample_training_tokens
from topoviz.study.inspection import validate_span
from topoviz.topology import DESCRIPTORS, Projection, barcode, compute_descriptors, fit_projection

if TYPE_CHECKING:
    from topoviz.llm.model import LanguageModel


class TopologyFeatures(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Map questions to z(q), the three H0 descriptors of every layer.

    `model` is a Hub id, a directory, or a loaded transformers model with its `tokenizer`.
    `fit` fits a PCA of `rank` axes on the training questions' tokens; `rank=None` keeps the full
    hidden space. Hidden states are cached on disk, so all folds share one pass over a question.
    """

    def __init__(
        self,
        model: object = DEFAULT_MODEL,
        tokenizer: object = None,
        *,
        rank: int | None = 32,
        span: str = "question",
        seed: int = 0,
        device: str | None = None,
        dtype: str | None = None,
    ) -> None:
        self.model, self.tokenizer = model, tokenizer
        self.rank, self.span, self.seed = rank, span, seed
        self.device, self.dtype = device, dtype

    def fit(self, X: Iterable[QuestionLike], y: object = None) -> Self:
        if not (questions := parse_samples(X)):
            raise TopovizError("X is empty. Give at least one question.")
        model = self._load_model()
        validate_prompts(model, questions, self.span)
        self.projection_ = None if self.rank is None else self._fit_pca(model, questions, self.rank)
        self.layer_count_, self.state_key_ = model.layer_count, self._get_state_key(model)
        return self

    def transform(self, X: Iterable[QuestionLike]) -> Array:
        """Return [question, 3 × layer] features, in the order of `get_feature_names_out`."""
        check_is_fitted(self)
        questions, model = parse_samples(X), self._load_model()
        if self._get_state_key(model) != self.state_key_:
            raise TopovizError("The model, its chat template or span changed since fit. Fit again.")
        validate_prompts(model, questions, self.span)
        cache = self._prefetch_states(model, questions)
        features = np.empty((len(questions), self.layer_count_ * len(DESCRIPTORS)), np.float32)
        for row, question in enumerate(questions):
            states = cache.get_states(question)
            clouds = self.projection_(states) if self.projection_ else states
            features[row] = compute_descriptors(barcode(clouds).lifetimes).ravel()
        return features

    def get_feature_names_out(self, input_features: object = None) -> Array:
        """Return names such as `layer_14_mean_lifetime`. Layers count from 1."""
        check_is_fitted(self)
        names = [name.replace(" ", "_").replace("-", "_") for name in DESCRIPTORS]
        layers = range(1, self.layer_count_ + 1)
        return np.array([f"layer_{layer}_{name}" for layer in layers for name in names], object)

    def __sklearn_clone__(self) -> Self:
        """Clone as usual, but share `model` and `tokenizer` instead of deep-copying them."""
        shared = {"model": self.model, "tokenizer": self.tokenizer}
        template = copy(self).set_params(**dict.fromkeys(shared))
        return cast(Self, BaseEstimator.__sklearn_clone__(template).set_params(**shared))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        return tags

    def _load_model(self) -> LanguageModel:
        validate_span(self.span)
        return load_model(self.model, None, self.device, self.dtype, tokenizer=self.tokenizer)

    def _get_state_key(self, model: LanguageModel) -> tuple[str, str, str]:
        return model.identity, model.template_key, self.span

    def _prefetch_states(
        self, model: LanguageModel, questions: Sequence[Question]
    ) -> HiddenStateCache:
        cache = HiddenStateCache(model, self.span)
        cache.prefetch(questions, ignore_progress)
        return cache

    def _fit_pca(self, model: LanguageModel, questions: list[Question], rank: int) -> Projection:
        rank = validate_integer("rank", rank, 1, model.hidden_size)
        seed = validate_integer("seed", self.seed, 0, MAX_SEED)
        training = [replace(question, split="train") for question in questions]
        cache = self._prefetch_states(model, training)
        context = FitContext(training, model, cache, self.span, 1, seed, ignore_progress)
        tokens = sample_training_tokens(context)
        if rank > tokens.shape[1]:
            raise TopovizError(
                f"rank {rank} exceeds the {tokens.shape[1]} training tokens that PCA is fitted on. "
                "Choose a lower rank, or add questions."
            )
        return fit_projection(tokens, rank, seed)


def parse_samples(samples: Iterable[QuestionLike]) -> list[Question]:
    """Convert a one-dimensional iterable, or a DataFrame or array of one column."""
    if getattr(samples, "ndim", 1) == 2:
        table = np.asarray(samples, object)
        if table.shape[1] != 1:
            raise TopovizError(
                f"X must have one column of questions, not {table.shape[1]}. Select it, or give "
                "a list of mappings with the keys question, system, context and messages."
            )
        samples = table[:, 0]
    return to_questions(samples)
