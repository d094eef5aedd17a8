"""Estimate the time, memory and disk space of a fit, without loading the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from timeit import repeat

import numpy as np

from topoviz.data import PUBLIC_DATASETS, Conversation, Question
from topoviz.detection import normalize_question
from topoviz.llm.hub import find_checkpoint
from topoviz.llm.model_files import list_weight_files, read_json_object
from topoviz.steering.learned import EPOCHS, MAX_TRAINING_EXAMPLES
from topoviz.steering.responses import FIT_NEW_TOKENS
from topoviz.study.fitting.projection import MAX_PCA_TOKENS
from topoviz.study.fitting.steering import MAX_EXAMPLES, MAX_NEURON_CONTRAST_EXAMPLES

CHARACTERS_PER_TOKEN = 4.3
TRAINING_PASSES = 2  # forward, and backward through the steered layers
OVERHEAD_SECONDS, OVERHEAD_BYTES = 20, 7e8


@dataclass(frozen=True)
class FitCost:
    seconds: float  # on this machine's CPU, with nothing cached
    memory: float  # bytes
    disk: float  # bytes of feature cache

    def __str__(self) -> str:
        return (
            f"About {max(self.seconds / 60, 1):.0f} min on this CPU (less on a GPU or when "
            f"resuming), {self.memory / 1e9:.1f} GB of memory, {self.disk / 1e9:.1f} GB of cache."
        )


def estimate_fit_cost(questions: Sequence[Question], model: str, steering: bool) -> FitCost | None:
    """Return None if the model is not on disk, since its size is then unknown."""
    checkpoint = find_checkpoint(model)
    if checkpoint is None:
        return None
    directory = checkpoint.base  # an adapter adds little to its base model's cost
    if not (config := read_json_object(directory / "config.json")):
        return None  # loading the model reports the cause
    config |= config.get("text_config") or {}
    layer_count = config.get("num_hidden_layers") or config.get("n_layer", 0)
    hidden_size = config.get("hidden_size") or config.get("n_embd", 0)
    itemsize = 2 if "16" in str(config.get("dtype") or config.get("torch_dtype")) else 4
    parameter_count = sum(file.stat().st_size for file in list_weight_files(directory)) / itemsize
    texts = {(q.conversation, t) for q in questions for t in (q.text, normalize_question(q.text))}
    token_count = sum(len(text) for _, text in texts) / CHARACTERS_PER_TOKEN
    conversations = {q.conversation for q in questions}  # each is computed once
    processed_token_count = token_count + sum(map(estimate_token_count, conversations))
    if steering:
        train = [q for q in questions if q.split == "train"]
        reference_count = sum(
            bool(q.clarification) and q.source not in PUBLIC_DATASETS for q in train
        )
        pass_count = min(len(train), MAX_EXAMPLES + MAX_NEURON_CONTRAST_EXAMPLES)
        pass_count += TRAINING_PASSES * min(EPOCHS * reference_count, MAX_TRAINING_EXAMPLES)
        processed_token_count += pass_count * (token_count / len(texts) + FIT_NEW_TOKENS)
    table_bytes = 4 * hidden_size * (MAX_PCA_TOKENS * layer_count + 25 * len(questions))
    return FitCost(
        seconds=OVERHEAD_SECONDS + 2 * parameter_count * processed_token_count / measure_flops(),
        memory=OVERHEAD_BYTES + 4 * parameter_count + table_bytes,
        disk=2 * token_count * layer_count * hidden_size,
    )


def estimate_token_count(conversation: Conversation) -> float:
    turns = [message.content for message in conversation.messages]
    return sum(map(len, [conversation.system, conversation.context, *turns])) / CHARACTERS_PER_TOKEN


def measure_flops(size: int = 768) -> float:
    """Time a float32 matrix product, and return floating-point operations per second."""
    matrix = np.ones((size, size), np.float32)
    return 2 * size**3 / min(repeat(lambda: matrix @ matrix, number=1, repeat=3))
