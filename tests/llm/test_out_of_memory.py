"""Forward passes are retried with smaller batches after an out-of-memory error."""

import numpy as np
import pytest
import torch

from topoviz.llm.training import InterventionTrainer, TrainingExample

MAX_PASS_TOKENS = 90
INITIAL_TOKEN_BUDGET = 320


def raise_gpu_oom():
    raise torch.OutOfMemoryError


def raise_cpu_oom():
    torch.empty(2**60, dtype=torch.int8)


def raise_shape_error():
    torch.ones(2) @ torch.ones(3)


def inject_error(model, raise_error):
    """Return a context in which a pass of more than `MAX_PASS_TOKENS` tokens fails."""

    def check_token_count(_embedding, inputs):
        if inputs[0].numel() > MAX_PASS_TOKENS:
            raise_error()

    return model.causal_lm.get_input_embeddings().register_forward_pre_hook(check_token_count)


@pytest.fixture
def model(llama, monkeypatch):
    monkeypatch.setattr(llama, "token_budget", INITIAL_TOKEN_BUDGET)
    return llama


@pytest.mark.parametrize("raise_error", [raise_gpu_oom, raise_cpu_oom])
def test_oom_halves_batches_and_preserves_results(
    model, questions, generate_responses, raise_error
):
    prompts = [model.encode(f"{n} {question}") for n in range(6) for question in questions]
    expected_states = dict(model.extract_hidden_states(prompts))
    expected_responses = generate_responses(model, prompts, [None] * len(prompts))
    with inject_error(model, raise_error):
        for row, states in model.extract_hidden_states(prompts):
            np.testing.assert_allclose(states, expected_states.pop(row), atol=1e-3)
        assert not expected_states
        assert model.token_budget < MAX_PASS_TOKENS
        model.token_budget = INITIAL_TOKEN_BUDGET
        assert generate_responses(model, prompts, [None] * len(prompts)) == expected_responses
        assert model.token_budget < MAX_PASS_TOKENS


def test_oom_in_training_preserves_steering_vectors(model, questions):
    examples = [TrainingExample(model.encode(text), "Which one", np.ones(1)) for text in questions]

    def train_vectors():
        trainer = InterventionTrainer(model, (2,), np.full(1, 60.0), 1, rank=4, seed=0)
        list(trainer.train(examples, 3, trains_low_rank=False))
        return trainer.export_weights()[0]

    expected = train_vectors()
    with inject_error(model, raise_gpu_oom):
        np.testing.assert_allclose(train_vectors(), expected, atol=1e-3)
    assert model.token_budget < INITIAL_TOKEN_BUDGET


def test_other_runtime_error_propagates(model):
    with inject_error(model, raise_shape_error), pytest.raises(RuntimeError, match="size"):
        list(model.extract_hidden_states([model.encode("Why? " * 100)]))
    assert model.token_budget == INITIAL_TOKEN_BUDGET
