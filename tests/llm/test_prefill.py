"""Hidden states against stock transformers, on every architecture."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, get_ident

import numpy as np
import pytest
import torch


@pytest.fixture
def two_torch_threads():
    thread_count = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(thread_count)


@pytest.mark.parametrize("span", ["question", "prompt"])
def test_batched_and_single_states_match_reference(model, reference, questions, span):
    prompts = [model.encode(question, span) for question in questions]
    batched = dict(model.extract_hidden_states(prompts))
    for row, prompt in enumerate(prompts):
        [(_, single)] = model.extract_hidden_states([prompt])
        expected = reference.extract_states(prompt)
        np.testing.assert_allclose(batched[row], expected, rtol=1e-3, atol=1e-3)
        np.testing.assert_allclose(single, expected, rtol=1e-3, atol=1e-3)


def test_concurrent_passes_match_reference(
    model, reference, questions, monkeypatch, two_torch_threads
):
    monkeypatch.setattr("topoviz.llm.prefill.MIN_PROMPTS_PER_WORKER", 2)
    monkeypatch.setattr(model, "token_budget", 12)
    prompts = [model.encode(f"{n} {question}") for n in range(3) for question in questions]
    main_thread_id, worker_ids, barrier = get_ident(), set(), Barrier(2, timeout=60)

    def wait_for_other_worker(_block, _inputs):
        if get_ident() not in {main_thread_id, *worker_ids}:
            worker_ids.add(get_ident())
            barrier.wait()  # both workers are inside a forward pass, with their hooks registered

    with model.blocks[1].register_forward_pre_hook(wait_for_other_worker):
        states = dict(model.extract_hidden_states(prompts))
    assert len(worker_ids) == 2
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(torch.get_num_threads).result() == 2
    torch.set_num_threads(1)  # faster for a tiny model
    for row, prompt in enumerate(prompts):
        expected = reference.extract_states(prompt)
        np.testing.assert_allclose(states[row], expected, rtol=1e-3, atol=1e-3)
