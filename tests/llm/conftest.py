"""A tiny model of each architecture, and an unoptimised reference implementation."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

from topoviz.data import Conversation
from topoviz.llm import Intervention, LowRankMap, load_model
from topoviz.llm.generation import generate

ARCHITECTURES = {
    **{family: (family, {}) for family in ("llama", "mistral", "gemma", "qwen2", "gpt2")},
    "sliding window": ("mistral", {"sliding_window": 24}),
    "alibi, tuple outputs": ("bloom", {}),
}


def get_hidden_states(block_output):
    """Select the first item of a tuple, or the active stream of [stream, row, token, dim]."""
    is_nested = isinstance(block_output, tuple) or block_output.ndim == 4
    return block_output[0] if is_nested else block_output


class ReferenceModel:
    """Stock transformers on one sequence at a time, without a KV cache."""

    def __init__(self, model):
        if isinstance(model, str):
            model = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32).eval()
        self.causal_lm = model
        self.blocks = next(
            module
            for name, module in model.named_modules()
            if name.endswith((".h", ".layers")) and "vision" not in name
        )

    @torch.no_grad()
    def extract_states(self, prompt):
        outputs = []

        def record_output(_block, _inputs, output):
            outputs.append(get_hidden_states(output))

        handles = [block.register_forward_hook(record_output) for block in self.blocks]
        self.causal_lm(torch.tensor([prompt.ids]), use_cache=False)
        for handle in handles:
            handle.remove()
        return torch.cat(outputs)[:, prompt.start : prompt.stop].numpy()

    @torch.no_grad()
    def compute_logits(self, ids, start, intervention):
        def steer_states(_block, _inputs, output):
            states = get_hidden_states(output)[:, start:]
            shift = torch.tensor(intervention.vectors[0])
            if low_rank := intervention.low_rank:
                normalized = states / (states.norm(dim=-1, keepdim=True) + 1e-12)
                shift = shift + normalized @ torch.tensor(low_rank.down[0] @ low_rank.up[0])
            states += intervention.alpha * shift

        handle = nullcontext()
        if intervention:
            handle = self.blocks[intervention.layers[0] - 1].register_forward_hook(steer_states)
        with handle:
            return self.causal_lm(torch.tensor([ids]), use_cache=False).logits[0]

    def generate_responses(self, model, prompts, interventions, max_new_tokens=8):
        """Decode greedily, with the tokenizer and stop tokens of `model`."""
        responses = []
        for prompt, intervention in zip(prompts, interventions, strict=True):
            ids = list(prompt.ids)
            for _ in range(max_new_tokens):
                token_id = self.compute_logits(ids, prompt.start, intervention)[-1].argmax().item()
                if token_id in model.stop_ids:
                    break
                ids.append(token_id)
            responses.append(model.template.decode(ids[len(prompt.ids) :]).strip())
        return responses


@pytest.fixture(scope="session", params=ARCHITECTURES)
def model_directory(request, tiny_model):
    family, overrides = ARCHITECTURES[request.param]
    return tiny_model(family, **overrides)


@pytest.fixture
def model(model_directory):
    return load_model(model_directory, device="cpu")


@pytest.fixture(scope="session")
def reference(model_directory):
    return ReferenceModel(model_directory)


@pytest.fixture(scope="session")
def build_reference():
    """build_reference(directory or loaded model) returns a `ReferenceModel`."""
    return ReferenceModel


@pytest.fixture
def assert_states_match():
    def assert_states_match_reference(model, reference, prompts):
        states = dict(model.extract_hidden_states(prompts))
        for row, prompt in enumerate(prompts):
            expected = reference.extract_states(prompt)
            np.testing.assert_allclose(states[row], expected, rtol=1e-3, atol=2e-3)

    return assert_states_match_reference


@pytest.fixture
def passage():
    """A conversation that is long enough for its keys and values to be cached."""
    return Conversation(context="Spain won the final in June, and France won it in July. " * 2)


@pytest.fixture
def llama(tiny_model):
    return load_model(tiny_model(), device="cpu")


@pytest.fixture
def questions():
    return [
        "Who won the final?",
        "Who won the final of the cup in Spain last year?",
        "Who won",
        "why",
        "How long does a crane live, and is it longer than a heron?",
    ]


@pytest.fixture
def generate_responses():
    def generate_final_responses(model, prompts, interventions, max_new_tokens=8, min_new_tokens=0):
        responses = {}
        for step in generate(model, prompts, interventions, max_new_tokens, min_new_tokens):
            responses |= {row: text for row, (text, _) in step.items()}
        return [responses[row] for row in range(len(prompts))]

    return generate_final_responses


@pytest.fixture
def build_intervention():
    def build_random_intervention(seed, layer=2, alpha=2.0, has_low_rank=False):
        rng = np.random.default_rng(seed)
        vectors, down, up = (
            rng.normal(size=shape).astype("f") for shape in [(1, 32), (1, 32, 2), (1, 2, 32)]
        )
        return Intervention(
            (layer,), vectors, alpha, LowRankMap(down, up) if has_low_rank else None
        )

    return build_random_intervention


@pytest.fixture
def build_adapter():
    """build_adapter(directory, seed=0) returns a `PeftModel` with random LoRA weights."""

    def build_lora_model(directory, seed=0):
        from peft import LoraConfig, get_peft_model

        torch.manual_seed(seed)
        base = AutoModelForCausalLM.from_pretrained(directory, dtype=torch.float32)
        config = LoraConfig(r=2, target_modules=["q_proj", "down_proj"], init_lora_weights=False)
        return get_peft_model(base, config).eval()

    return build_lora_model
