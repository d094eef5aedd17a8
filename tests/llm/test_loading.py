"""The LRU model cache, on a simulated device."""

import json
import shutil
import weakref
from base64 import b64encode
from collections import OrderedDict
from pathlib import Path

import pytest
import torch

from topoviz import TopovizError
from topoviz.llm import devices, load_model, loading
from topoviz.llm.loading import build_model
from topoviz.llm.model_files import Checkpoint
from topoviz.steering.judge.llm import classify_responses

MODEL_BYTES = 10**10


class SimulatedDevice:
    """As with CUDA's caching allocator, a freed model's memory is free only after `empty_cache`."""

    def __init__(self):
        self.capacity = 3.5  # in models; the last one also needs half its size as headroom
        self.allocations = []
        self.loaded_names = []

    def allocate_model(self, name, *arguments):
        model = build_model(name, *arguments)
        model.reference_cycle = model  # only a garbage collection frees it
        self.allocations.append(weakref.ref(model))
        self.loaded_names.append(name)
        return model

    def empty_cache(self):
        self.allocations = [model_ref for model_ref in self.allocations if model_ref()]

    def get_free_bytes(self, _device):
        return (self.capacity - len(self.allocations)) * MODEL_BYTES


@pytest.fixture
def device(monkeypatch):
    device = SimulatedDevice()
    monkeypatch.setattr(loading, "_models", OrderedDict())
    monkeypatch.setattr(loading, "build_model", device.allocate_model)
    monkeypatch.setattr("topoviz.llm.checkpoint.estimate_weight_bytes", lambda *_: MODEL_BYTES)
    monkeypatch.setattr("topoviz.llm.devices.get_free_bytes", device.get_free_bytes)
    monkeypatch.setattr(torch.cuda, "empty_cache", device.empty_cache)
    return device


def test_study_and_judge_models_alternate_without_reloading(tiny_model, device):
    study_name, judge_name = tiny_model(), tiny_model(seed=1)
    for _ in range(2):
        load_model(study_name)
        classify_responses(judge_name, None, "{question} {response}", ["Who?"], ["Nobody."])
    assert device.loaded_names == [study_name, judge_name]


def test_low_memory_evicts_only_least_recently_used_model(tiny_model, device):
    device.capacity = 3.2  # a third model would fit, but without headroom
    first, second, third = tiny_model(), tiny_model(seed=1), tiny_model("mistral")
    for name in (first, second, first, third, first, third):
        load_model(name)
    assert device.loaded_names == [first, second, third]
    assert [model_ref().name for model_ref in device.allocations] == [first, third]


def test_model_on_another_device_is_not_evicted(tiny_model, device):
    gpu_key = loading.ModelKey(Checkpoint(Path("other")), (), "cuda:0", torch.bfloat16)
    loading._models[gpu_key] = object()
    device.capacity = 1
    load_model(tiny_model(), device="cpu")
    assert gpu_key in loading._models


def test_changed_files_replace_cached_model(tiny_model, device, tmp_path):
    directory = shutil.copytree(tiny_model(), tmp_path / "model")
    load_model(str(directory))
    shutil.copy(Path(tiny_model(seed=1), "model.safetensors"), directory)
    model = load_model(str(directory))
    assert len(device.loaded_names) == 2
    assert list(loading._models.values()) == [model]


def test_model_larger_than_free_memory_is_rejected(tiny_model, monkeypatch):
    monkeypatch.setattr(loading, "_models", OrderedDict())
    monkeypatch.setattr("topoviz.llm.devices.get_free_bytes", lambda _device: 1000)
    with pytest.raises(TopovizError, match="GB free"):
        load_model(tiny_model())


def test_free_memory_respects_container_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "CGROUP_LIMIT_FILES", [limit_file := tmp_path / "memory.max"])
    limit_file.write_text("1000\n")
    assert devices.get_free_bytes("cpu") == 0
    limit_file.write_text("max\n")
    assert devices.get_free_bytes("cpu") > 10**6


def test_emulated_bfloat16_is_used_only_on_request(monkeypatch):
    def is_bf16_supported(including_emulation=True):
        return including_emulation

    monkeypatch.setattr(torch.cuda, "is_bf16_supported", is_bf16_supported)
    assert devices.choose_dtype(None, "cuda:0") == torch.float32
    assert devices.choose_dtype("bfloat16", "cuda:0") == torch.bfloat16


def test_explicit_default_dtype_is_cache_hit(tiny_model):
    model = load_model(tiny_model())
    assert load_model(tiny_model(), dtype=model.dtype_name) is model


@pytest.mark.parametrize(
    ("options", "message"),
    [({"device": "tpu"}, "'tpu'.*Choose from: auto, cpu"), ({"dtype": "int4"}, "'int4'.*float32")],
)
def test_invalid_device_or_dtype_error_lists_choices(tiny_model, options, message):
    with pytest.raises(TopovizError, match=message):
        load_model(tiny_model(), **options)


def test_tekken_tokenizer_has_bos_and_eos(tiny_model, tmp_path):
    ignore = shutil.ignore_patterns("tokenizer*", "*.jinja")
    directory = shutil.copytree(tiny_model("mistral"), tmp_path / "model", ignore=ignore)
    tekken = {
        "config": {"pattern": r"\S+|\s", "version": "v3", "default_num_special_tokens": 20},
        "special_tokens": [
            {"rank": rank, "token_str": token, "is_control": True}
            for rank, token in enumerate(["<unk>", "<s>", "</s>", "<pad>"])
        ],
        "vocab": [{"token_bytes": b64encode(bytes([byte])).decode()} for byte in range(256)],
    }
    (directory / "tekken.json").write_text(json.dumps(tekken))
    model = load_model(directory)
    assert model.encode("Who?").text.startswith("<s>")
    assert model.stop_ids[0] == model.template.tokenize("</s>")[0]


def test_slow_tokenizer_is_rejected(tiny_model, device, monkeypatch):
    monkeypatch.setattr("transformers.AutoTokenizer.from_pretrained", lambda *_, **__: object())
    with pytest.raises(TopovizError, match="no fast tokenizer"):
        load_model(tiny_model())
