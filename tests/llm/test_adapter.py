"""LoRA adapters against stock peft."""

import json
import shutil
from pathlib import Path

import pytest
from safetensors.torch import load_file, save_file

from topoviz import TopovizError
from topoviz.data import load_dataset
from topoviz.llm import load_model
from topoviz.study.fitting.estimate import estimate_fit_cost


@pytest.fixture
def adapter(tiny_model, build_adapter, tmp_path):
    """An adapter's directory, beside a copy of its base model."""
    base = shutil.copytree(tiny_model(), tmp_path / "base")
    build_adapter(str(base)).save_pretrained(tmp_path / "adapter")
    return tmp_path / "adapter"


def test_adapter_matches_peft(
    adapter,
    tiny_model,
    build_adapter,
    build_reference,
    assert_states_match,
    generate_responses,
    build_intervention,
    questions,
):
    model, reference = load_model(adapter), build_reference(build_adapter(tiny_model()))
    prompts = [model.encode(question) for question in questions[:2]]
    assert_states_match(model, reference, prompts)
    interventions = [None, build_intervention(0)]
    expected = reference.generate_responses(model, prompts, interventions)
    assert generate_responses(model, prompts, interventions) == expected
    assert generate_responses(load_model(tiny_model()), prompts, interventions) != expected


def test_identity_covers_base_and_adapter(adapter, tiny_model, build_adapter):
    base = adapter.parent / "base"
    identities = [load_model(base).identity, load_model(adapter).identity]
    build_adapter(str(base), seed=1).save_pretrained(adapter)
    identities.append(load_model(adapter).identity)
    shutil.copy(Path(tiny_model(seed=1), "model.safetensors"), base)
    identities.append(load_model(adapter).identity)
    assert len(set(identities)) == 4


def test_fit_estimate_uses_the_base_model(adapter, tiny_model):
    questions = load_dataset("starter")[:10]
    expected = estimate_fit_cost(questions, tiny_model(), steering=False)
    assert estimate_fit_cost(questions, str(adapter), steering=False).memory == expected.memory


def test_missing_adapter_tensor_is_rejected(adapter):
    tensors = load_file(path := adapter / "adapter_model.safetensors")
    save_file({name: tensor.clone() for name, tensor in list(tensors.items())[1:]}, path)
    with pytest.raises(TopovizError, match=r"missing adapter keys.*lora_A"):
        load_model(adapter)


def test_absent_base_model_is_named(adapter):
    path = adapter / "adapter_config.json"
    config = json.loads(path.read_text()) | {"base_model_name_or_path": str(adapter / "absent")}
    path.write_text(json.dumps(config))
    with pytest.raises(TopovizError, match=r"needs its base model.*absent"):
        load_model(adapter)
