"""The baseline: the same computations in stock transformers (float32), scikit-learn and gudhi."""

from collections.abc import Sequence
from itertools import batched
from typing import Any

import gudhi
import numpy as np
import torch
from scipy.stats import entropy
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from transformers import AutoModelForCausalLM, AutoTokenizer, BatchEncoding

from topoviz.arrays import Array

TEMPLATE_SUFFIX_TOKENS = 6  # the chat template's tokens after the question
BATCH_SIZE = 16


def compute_lifetimes(point_cloud: Array) -> Array:
    """Return the sorted finite H0 lifetimes of a [token, dim] point cloud."""
    simplex_tree = gudhi.RipsComplex(points=point_cloud.astype(float)).create_simplex_tree(1)
    simplex_tree.compute_persistence(min_persistence=-1, persistence_dim_max=True)
    return np.sort(simplex_tree.persistence_intervals_in_dimension(0)[:, 1])[:-1]


def compute_descriptors(lifetimes: Array) -> list[float]:
    """Return the mean lifetime, the normalised entropy and the top-five share."""
    normalized_entropy = entropy(lifetimes, base=max(len(lifetimes), 2))
    return [lifetimes.mean(), normalized_entropy, lifetimes[-5:].sum() / lifetimes.sum()]


class Baseline:
    def __init__(self, model_name: str) -> None:
        self.tokenizer: Any = AutoTokenizer.from_pretrained(model_name)
        self.model: Any = AutoModelForCausalLM.from_pretrained(model_name, dtype=torch.float32)

    def tokenize_prompts(self, questions: Sequence[str]) -> BatchEncoding:
        chats = [[{"role": "user", "content": question}] for question in questions]
        return self.tokenizer.apply_chat_template(
            chats, add_generation_prompt=True, padding=True, return_tensors="pt"
        )

    @torch.inference_mode()
    def extract_hidden_states(self, questions: Sequence[str]) -> list[Array]:
        """Return the [layer, token, dim] hidden states of each question's tokens."""
        inputs = self.tokenize_prompts(questions)
        output = self.model.get_decoder()(**inputs, output_hidden_states=True, use_cache=False)
        batch_states = torch.stack(output.hidden_states[1:], 1)
        ends = inputs["attention_mask"].sum(1) - TEMPLATE_SUFFIX_TOKENS
        token_counts = map(len, self.tokenizer(list(questions))["input_ids"])
        return [
            states[:, end - token_count : end].numpy()
            for states, end, token_count in zip(batch_states, ends, token_counts, strict=True)
        ]

    def analyze_question(self, question: str) -> list[Array]:
        """Return the H0 lifetimes of every layer."""
        return [compute_lifetimes(states) for states in self.extract_hidden_states([question])[0]]

    @torch.inference_mode()
    def generate_response(self, question: str, token_count: int) -> None:
        lengths = {"min_new_tokens": token_count, "max_new_tokens": token_count}
        self.model.generate(**self.tokenize_prompts([question]), do_sample=False, **lengths)

    def generate_steered_responses(self, question: str, token_count: int) -> None:
        """Generate three responses sequentially, each with a different residual stream offset."""
        block = self.model.get_decoder().layers[13]
        for offset in 0, 1, 2:
            with block.register_forward_hook(
                lambda _block, _inputs, states, offset=offset: states + offset
            ):
                self.generate_response(question, token_count)

    def fit_detector(self, examples: Sequence[tuple[str, bool]]) -> None:
        """Fit the topology detector on (question, is ill-posed) pairs."""
        texts, labels = zip(*sorted(examples, key=lambda example: len(example[0])), strict=True)
        hidden_states = [
            states
            for batch in batched(texts, BATCH_SIZE, strict=False)
            for states in self.extract_hidden_states(batch)
        ]
        boundaries = np.cumsum([states.shape[1] for states in hidden_states])[:-1]
        features = []
        for layer in range(len(hidden_states[0])):
            tokens = np.vstack([states[layer] for states in hidden_states])
            sample = tokens[np.random.default_rng(0).permutation(len(tokens))[:8000]]
            projected = PCA(16, svd_solver="randomized").fit(sample).transform(tokens)
            barcodes = map(compute_lifetimes, np.split(projected, boundaries))
            features.append([compute_descriptors(lifetimes) for lifetimes in barcodes])
        LogisticRegression(max_iter=1000).fit(scale(np.hstack(features)), labels)
