import shutil
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from topoviz.llm import linear, load_model
from topoviz.llm.linear import PackedLinear, is_packing_supported

pytestmark = pytest.mark.skipif(
    "fbgemm" not in torch.backends.quantized.supported_engines, reason="this CPU has no FBGEMM"
)
OPERATORS = ["linear_prepack_fp16", "linear_dynamic_fp16", "linear_unpack_fp16"]


@pytest.fixture
def quantized_ops(monkeypatch):
    """A copy of torch's operator namespace that a test may modify."""
    operators = {name: getattr(torch.ops.quantized, name) for name in OPERATORS}
    monkeypatch.setattr(linear, "quantized_ops", namespace := Mock(OPERATORS, **operators))
    is_packing_supported.cache_clear()
    yield namespace
    is_packing_supported.cache_clear()


def has_packed_layers(model):
    return any(isinstance(module, PackedLinear) for module in model.causal_lm.modules())


def test_packed_outputs_and_gradients_match_float32():
    torch.manual_seed(0)
    layer = torch.nn.Linear(48, 80).bfloat16().float().requires_grad_(False)
    inputs = torch.randn(2, 5, 48, requires_grad=True)
    outputs = [layer(inputs), PackedLinear(layer)(inputs)]
    torch.testing.assert_close(*outputs)
    gradients = [torch.autograd.grad(output.pow(2).sum(), inputs) for output in outputs]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("operator", OPERATORS)
def test_failing_operator_is_probed_once(quantized_ops, operator):
    setattr(quantized_ops, operator, failing := Mock(side_effect=NotImplementedError))
    assert not is_packing_supported()
    assert not is_packing_supported()
    assert failing.call_count == 1


def test_model_without_quantized_ops_gives_same_results(
    llama, tiny_model, tmp_path, questions, generate_responses, quantized_ops
):
    assert has_packed_layers(llama)
    prompts = [llama.encode(question) for question in questions]
    expected_states = dict(llama.extract_hidden_states(prompts))
    expected_responses = generate_responses(llama, prompts, [None] * len(prompts))
    for operator in OPERATORS:
        delattr(quantized_ops, operator)
    is_packing_supported.cache_clear()
    model = load_model(str(shutil.copytree(tiny_model(), tmp_path / "model")), device="cpu")
    assert not has_packed_layers(model)
    for row, states in model.extract_hidden_states(prompts):
        np.testing.assert_allclose(states, expected_states[row], rtol=1e-3, atol=1e-3)
    assert generate_responses(model, prompts, [None] * len(prompts)) == expected_responses
