"""A long passage or conversation is computed once, and gives the results of a full pass."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import torch

from topoviz.data import Conversation, Message
from topoviz.llm import load_model, prefix_cache
from topoviz.llm.training import InterventionTrainer, TrainingExample


@contextmanager
def record_token_counts(model):
    """Yield a list of the token count of each forward pass."""
    counts = []
    embedding = model.causal_lm.get_input_embeddings()
    with embedding.register_forward_pre_hook(lambda _, inputs: counts.append(inputs[0].numel())):
        yield counts


def build_passages(passage, count):
    return [replace(passage, context="No. " * index + passage.context) for index in range(count)]


@pytest.mark.parametrize("span", ["question", "prompt"])
def test_batch_with_different_passages_matches_reference(
    model, reference, passage, assert_states_match, generate_responses, build_intervention, span
):
    conversations = [Conversation(), *build_passages(passage, 2)]
    prompts = [
        model.encode(q, span, conversation=c) for q in ("Who?", "Why") for c in conversations
    ]
    assert_states_match(model, reference, prompts)
    interventions = [None, None, None, *map(build_intervention, range(3))]
    expected = reference.generate_responses(model, prompts, interventions, 3)
    assert generate_responses(model, prompts, interventions, 3) == expected


def test_entropy_steered_states_and_loss_use_the_passage(
    llama, tiny_model, build_reference, passage
):
    reference, prompt = build_reference(tiny_model()), llama.encode("Who?", conversation=passage)
    logits = reference.compute_logits(prompt.ids, 0, None)
    entropy = torch.distributions.Categorical(logits=logits[prompt.start : prompt.stop]).entropy()
    assert llama.compute_entropy(prompt) == pytest.approx(entropy.mean().item(), rel=1e-3)
    states = llama.extract_steered_states(prompt, None)
    np.testing.assert_allclose(states, reference.extract_states(prompt), atol=2e-3)
    trainer = InterventionTrainer(llama, (2,), np.ones(1), 1, rank=2, seed=0)
    loss = trainer.compute_loss([TrainingExample(prompt, "", np.ones(1))])
    assert loss == pytest.approx(-logits[-1].log_softmax(0)[llama.stop_ids[0]].item(), rel=1e-3)


@pytest.mark.parametrize(
    ("family", "overrides"),
    [
        ("llama", {}),
        ("mistral", {"sliding_window": 24}),
        ("lfm2", {"layer_types": ("conv", "full_attention") * 2}),
    ],
)
def test_second_question_does_not_run_the_passage_again(
    family, overrides, tiny_model, passage, generate_responses, build_intervention
):
    model = load_model(tiny_model(family, **overrides), device="cpu")
    first, second = (model.encode(text, conversation=passage) for text in ("Who won?", "When?"))
    list(model.extract_hidden_states([first]))
    with record_token_counts(model) as counts:
        list(model.extract_hidden_states([second]))
        model.extract_steered_states(second, build_intervention(0))
        generate_responses(model, [second] * 2, [None, build_intervention(0)], 1)
    span_length = second.stop - second.start
    assert counts == [span_length, span_length, 2 * (len(second.ids) - second.start)]


def test_study_runs_a_passage_once(tiny_study, passage):
    model, context = tiny_study.load_model(), passage.context * 10
    tiny_study.analyze("Who won?", context=context)
    with record_token_counts(model) as counts:
        tiny_study.analyze("When was it?", context=context)
        tiny_study.score({"question": "Where was it?", "context": context})
        tiny_study.steer("Why?", ["none", "global"], max_new_tokens=2, context=context)
    assert 0 < sum(counts) < len(model.template.tokenize(context))


def test_each_passage_runs_once_even_if_the_cache_holds_only_one(llama, passage, monkeypatch):
    monkeypatch.setattr(prefix_cache, "MAX_CACHE_BYTES", 0)
    llama.prefixes.clear()
    passages = build_passages(passage, 5)
    prompts = [llama.encode(f"{n}?", conversation=c) for n in range(10) for c in passages]
    with record_token_counts(llama) as counts:
        assert len(dict(llama.extract_hidden_states(prompts))) == 50
    passage_tokens = sum(prompt.start for prompt in prompts[:5])
    assert sum(counts) <= passage_tokens + sum(prompt.stop - prompt.start for prompt in prompts)


def test_next_turn_continues_from_the_previous_one(
    llama, tiny_model, build_reference, passage, assert_states_match
):
    turns = (Message("user", passage.context), Message("assistant", "Noted."))
    later_turns = (*turns, Message("user", "Who won?"), Message("assistant", "Spain."))
    first = llama.encode("Who won?", conversation=Conversation(messages=turns))
    second = llama.encode("When?", conversation=Conversation(messages=later_turns))
    list(llama.extract_hidden_states([first]))
    with record_token_counts(llama) as counts:
        assert_states_match(llama, build_reference(tiny_model()), [second])
    assert sum(counts) == second.stop - first.start


def test_least_recently_used_prefix_is_evicted(llama, monkeypatch):
    llama.prefixes.clear()
    first, second, third = ((token_id,) * 40 for token_id in (10, 11, 12))
    monkeypatch.setattr(prefix_cache, "MAX_CACHE_BYTES", 2 * llama.get_prefix(first).byte_count)
    for ids in (second, first, third):
        llama.get_prefix(ids)
    with record_token_counts(llama) as counts:
        for ids in (first, third, second):
            llama.get_prefix(ids)
    assert counts == [40]
