"""Inspect the files in a model's or an adapter's directory."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from topoviz.storage.hashing import compute_digest

WEIGHT_PATTERNS = ["*.safetensors", "pytorch_model*.bin", "adapter_model.bin"]
TOKENIZER_PATTERNS = ["tokenizer.json", "tekken.json", "vocab.*", "*.model"]
ADAPTER_CONFIG = "adapter_config.json"


class Checkpoint(NamedTuple):
    """The directories that a model is loaded from."""

    base: Path
    adapter: Path | None = None

    @property
    def directories(self) -> list[Path]:
        return [self.base, self.adapter] if self.adapter else [self.base]

    @property
    def tokenizer_directory(self) -> Path:
        return self.adapter if self.adapter and has_tokenizer(self.adapter) else self.base

    @property
    def revision(self) -> str | None:
        directory = self.adapter or self.base
        return directory.name if directory.parent.name == "snapshots" else None


def list_weight_files(directory: Path) -> list[Path]:
    matches = (
        sorted(file for file in directory.glob(pattern) if not file.match("consolidated*"))
        for pattern in WEIGHT_PATTERNS
    )
    return next((files for files in matches if files), [])


def has_tokenizer(directory: Path) -> bool:
    return any(any(directory.glob(pattern)) for pattern in TOKENIZER_PATTERNS)


def is_adapter(directory: Path) -> bool:
    has_base_weights = any(not file.match("adapter_*") for file in list_weight_files(directory))
    return (directory / ADAPTER_CONFIG).exists() and not has_base_weights


def read_json_object(path: Path) -> dict[str, Any]:
    """Return an empty object for an absent or damaged file, whose loader reports the cause."""
    try:
        value = json.loads(path.read_bytes())
    except OSError, ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def read_base_model(adapter_directory: Path) -> tuple[str, str | None]:
    """Return the name and revision of an adapter's base model. The name is empty if unknown."""
    config = read_json_object(adapter_directory / ADAPTER_CONFIG)
    return str(config.get("base_model_name_or_path") or ""), config.get("revision")


def list_missing_weights(directory: Path) -> list[str]:
    """Return the absent weight files. Only the index lists the shards, whose numbering varies."""
    if not (files := list_weight_files(directory)):
        return ["*.safetensors"]
    if not (shard := next((file for file in files if "-of-" in file.stem), None)):
        return []
    index_path = directory / f"{shard.name.partition('-')[0]}{shard.suffix}.index.json"
    names = set(read_json_object(index_path).get("weight_map", {}).values())
    missing = sorted(name for name in names if not (directory / name).exists())
    return missing if names else [index_path.name]


def compute_sampled_fingerprint(*directories: Path, sample_count: int = 256) -> str:
    """Hash evenly spaced samples of the weight files. `compute_identity` reads every byte."""
    samples = []
    for path in (path for directory in directories for path in list_weight_files(directory)):
        size = path.stat().st_size
        with path.open("rb") as file:
            for index in range(sample_count):
                file.seek(index * size // sample_count)
                samples.append(file.read(1024))
    return compute_digest(*samples)
