"""The model identity, its memo, and checkpoints that must be rejected."""

import hashlib
import json
import os
import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest
from safetensors.torch import load_file, save_file

from topoviz import TopovizError
from topoviz.llm import identity, load_model
from topoviz.llm.identity import compute_identity
from topoviz.storage.disk_cache import read_text_entry, try_write_text_entry

TENSOR_NAME = "model.layers.0.self_attn.o_proj.weight"


@pytest.fixture
def directory(tiny_model, tmp_path):
    return Path(shutil.copytree(tiny_model(), tmp_path / "model"))


@pytest.fixture
def memo_directory(tmp_path, monkeypatch):
    """The memo's directory, with memoisation enabled for newly written files too."""
    monkeypatch.setenv("TOPOVIZ_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(identity, "TIMESTAMP_RESOLUTION_NS", 0)
    return tmp_path / "cache" / "hashes"


def update_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def flip_last_weight_bit(directory):
    """Flip one bit, preserving the file's size, inode and mtime."""
    path = directory / "model.safetensors"
    stat, data = path.stat(), bytearray(path.read_bytes())
    data[-2] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))


def change_config(directory):
    update_json(directory / "config.json", rms_norm_eps=0.5)


def remove_last_merge(directory):
    model = json.loads((directory / "tokenizer.json").read_text())["model"]
    update_json(directory / "tokenizer.json", model=model | {"merges": model["merges"][:-1]})


@pytest.mark.parametrize("modify_files", [flip_last_weight_bit, change_config, remove_last_merge])
def test_file_change_alters_identity_and_cache_keys(directory, memo_directory, modify_files):
    original = load_model(str(directory))
    modify_files(directory)
    modified = load_model(str(directory))
    assert modified.identity != original.identity
    assert modified.key != original.key
    assert modified.generation_key != original.generation_key


def test_stop_ids_change_only_the_generation_key(directory):
    original = load_model(str(directory))
    update_json(directory / "generation_config.json", eos_token_id=[2, 77])
    modified = load_model(str(directory))
    assert modified.key == original.key
    assert modified.generation_key != original.generation_key


def test_location_formatting_and_metadata_do_not_change_the_identity(directory, tiny_model):
    config = json.loads((directory / "config.json").read_text())
    config |= {"transformers_version": "99", "_name_or_path": "/elsewhere", "use_cache": False}
    (directory / "config.json").write_text(json.dumps(dict(reversed(config.items())), indent=7))
    update_json(directory / "tokenizer.json", truncation={"max_length": 5})
    assert compute_identity(directory) == compute_identity(Path(tiny_model()))


def test_stored_identity_is_stable():
    assert (
        compute_identity(Path(__file__).parents[1] / "format1" / "model") == "f76c324d3cb8cb823f42"
    )


def test_unchanged_files_are_hashed_once_unless_memo_is_corrupt(
    directory, memo_directory, monkeypatch
):
    monkeypatch.setattr(hashlib, "file_digest", file_digest := Mock(wraps=hashlib.file_digest))
    expected = compute_identity(directory)
    identity.load_or_compute_hash.cache_clear()
    assert (compute_identity(directory), file_digest.call_count) == (expected, 1)
    for path in memo_directory.iterdir():
        path.write_bytes(path.read_bytes()[:-1])
    identity.load_or_compute_hash.cache_clear()
    assert (compute_identity(directory), file_digest.call_count) == (expected, 2)


def test_identity_tolerates_unwritable_cache(directory, memo_directory, tiny_model):
    memo_directory.parent.touch()  # a file, so that even root cannot create the directory
    assert compute_identity(directory) == compute_identity(Path(tiny_model()))


def test_empty_string_is_cache_hit_and_empty_file_is_miss(tmp_path):
    try_write_text_entry(path := tmp_path / "entry", "")
    assert read_text_entry(path) == ""
    path.write_bytes(b"")
    assert read_text_entry(path) is None


@pytest.mark.parametrize(
    ("family", "name"), [("llama", TENSOR_NAME), ("gemma", "model.embed_tokens.weight")]
)
def test_missing_tensor_is_rejected(tiny_model, tmp_path, family, name):
    directory = shutil.copytree(tiny_model(family), tmp_path / "model")
    tensors = load_file(Path(tiny_model(family), "model.safetensors"))
    del tensors[name]
    save_file(tensors, directory / "model.safetensors")
    with pytest.raises(TopovizError, match=rf"missing, such as ({name}|lm_head.weight)"):
        load_model(str(directory))


@pytest.mark.parametrize(
    ("options", "package"),
    [
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, "bitsandbytes"),
        ({"quant_method": "awq"}, "gptqmodel"),
        ({"quant_method": "gptq", "bits": 4}, "optimum|gptqmodel"),
        ({"quant_method": "compressed-tensors"}, "compressed.tensors"),
    ],
)
def test_missing_package_is_named_in_one_line(directory, options, package):
    update_json(directory / "config.json", quantization_config=options)
    with pytest.raises(TopovizError, match=rf"\A.*needs a package.*({package}).*\Z"):
        load_model(str(directory))


def test_mismatched_tensor_shape_is_rejected(directory):
    update_json(directory / "config.json", intermediate_size=48)
    with pytest.raises(TopovizError, match=r"another shape.*mlp"):
        load_model(str(directory))


@pytest.mark.parametrize("name", ["model.safetensors", "pytorch_model.bin"])
@pytest.mark.parametrize("size", [0, 20_000])
def test_truncated_weights_raise_one_line_error(directory, name, size):
    os.truncate((directory / "model.safetensors").rename(directory / name), size)
    with pytest.raises(TopovizError, match=r"\A.*cannot be loaded.*\Z"):
        load_model(str(directory))
