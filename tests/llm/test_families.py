"""Every current model family against stock transformers."""

import numpy as np
import pytest
import torch

from topoviz.llm import load_model
from topoviz.llm.training import InterventionTrainer, TrainingExample

EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
QWEN_EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
LINEAR_ATTENTION = {
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
MAMBA_MIXER = {"mamba_n_heads": 8, "mamba_d_head": 8, "mamba_d_state": 4, "mamba_chunk_size": 16}
WINDOW = {"sliding_window": 40}  # longer than a question, and shorter than the passage
SHARED_KV = WINDOW | {
    "layer_types": ("sliding_attention", "full_attention") * 2,
    "num_kv_shared_layers": 2,
    "vocab_size_per_layer_input": 1500,
    "hidden_size_per_layer_input": 8,
}
FAMILIES = {
    "falcon": {},
    "falcon_h1": MAMBA_MIXER | {"mamba_d_ssm": 64},
    "gemma2": WINDOW,
    "gemma3": WINDOW,
    "gemma3_text": {"tie_word_embeddings": False},
    "gemma3n_text": SHARED_KV | {"laurel_rank": 4, "activation_sparsity_pattern": (0.0,) * 4},
    "gemma4_text": SHARED_KV | {"global_head_dim": 16},
    "gpt_neox": {},
    "gpt_oss": EXPERTS | WINDOW,
    "granitemoehybrid": EXPERTS
    | MAMBA_MIXER
    | {"layer_types": ("mamba", "attention") * 2, "shared_intermediate_size": 16},
    "lfm2": {"layer_types": ("conv", "full_attention") * 2},
    "mamba": {"state_size": 4},
    "mamba2": {"state_size": 4, "num_heads": 8, "n_groups": 1, "chunk_size": 16},
    "mixtral": EXPERTS,
    "olmo": {},
    "olmo2": {},
    "phi3": {"pad_token_id": 0},
    "qwen3_5_text": LINEAR_ATTENTION,
    "qwen3_moe": QWEN_EXPERTS,
    "qwen3_next": LINEAR_ATTENTION | QWEN_EXPERTS | {"shared_expert_intermediate_size": 16},
    "smollm3": {"pad_token_id": 0},
}


@pytest.mark.parametrize("family", FAMILIES)
def test_family_matches_stock_transformers(
    family,
    tiny_model,
    build_reference,
    assert_states_match,
    generate_responses,
    build_intervention,
    passage,
):
    directory = tiny_model(family, **FAMILIES[family])
    model, reference = load_model(directory, device="cpu"), build_reference(directory)
    short, longer = model.encode("Who won?"), model.encode("Who won the final?")
    in_context = model.encode("Who won?", conversation=passage)
    # Mamba ignores its cached state when several tokens follow it.
    assert bool(model.find_context_ids(in_context)) == (family != "mamba")
    assert_states_match(model, reference, [short, longer, in_context])

    prompts = [short, short, longer, in_context, in_context]
    steering = build_intervention(1, alpha=20, has_low_rank=True)
    interventions = [None, steering, steering, None, steering]
    expected = reference.generate_responses(model, prompts, interventions, 3)
    assert generate_responses(model, prompts, interventions, 3) == expected
    assert expected[0] != expected[1]

    examples = [TrainingExample(prompt, "", np.ones(1)) for prompt in (short, longer)]
    trainer = InterventionTrainer(model, (2,), np.full(1, 10.0), 1, rank=2, seed=0)
    logits = torch.stack([reference.compute_logits(p.ids, 0, None)[-1] for p in (short, longer)])
    expected_loss = -logits.log_softmax(1)[:, model.stop_ids[0]].mean().item()
    assert trainer.compute_loss(examples) == pytest.approx(expected_loss, rel=1e-3, abs=1e-4)
    list(trainer.train(examples, 1, trains_low_rank=True))
    assert trainer.compute_loss(examples) < expected_loss
