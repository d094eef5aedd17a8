"""Identify a model by every byte of its weights, its configuration and its tokenizer.

Only the model's files are read, so the identity is the same in every directory and under every
release of transformers. Studies store it: a change to its value invalidates them.
"""

import hashlib
import json
import time
from collections.abc import Callable
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from topoviz.llm.model_files import Checkpoint, list_weight_files
from topoviz.parallel import map_in_threads
from topoviz.storage.disk_cache import read_text_entry, try_write_text_entry
from topoviz.storage.hashing import compute_digest
from topoviz.storage.paths import get_cache_directory

# These do not change inference. The dtype is chosen at load time, whatever the file says.
IGNORED_CONFIG_KEYS = frozenset(
    {
        "_commit_hash",
        "_name_or_path",
        "_attn_implementation_autoset",
        "architectures",
        "attention_dropout",
        "base_model_name_or_path",
        "dtype",
        "gradient_checkpointing",
        "initializer_range",
        "name_or_path",
        "pad_token_id",
        "torch_dtype",
        "transformers.js_config",
        "transformers_version",
        "use_cache",
    }
)
TOKENIZER_KEYS = ("added_tokens", "normalizer", "pre_tokenizer", "model", "decoder")
TOKENIZER_CONFIG_KEYS = ("add_prefix_space", "do_lower_case", "legacy")
VOCABULARY_PATTERNS = ("vocab.*", "merges.txt", "added_tokens.json", "tekken.json", "*.model")
# A second write within the file system's timestamp resolution would leave the stat unchanged.
TIMESTAMP_RESOLUTION_NS = 2 * 10**9


class FileSignature(NamedTuple):
    """Changes whenever the file is written or replaced, even if its mtime is restored."""

    path: str
    size: int
    mtime_ns: int
    ctime_ns: int
    inode: int


def get_file_signature(path: Path) -> FileSignature:
    stat = path.stat()
    return FileSignature(
        str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino
    )


def get_directory_signature(directory: Path) -> tuple[FileSignature, ...]:
    return tuple(get_file_signature(path) for path in sorted(directory.iterdir()) if path.is_file())


def get_checkpoint_signature(checkpoint: Checkpoint) -> tuple[FileSignature, ...]:
    return tuple(chain.from_iterable(map(get_directory_signature, checkpoint.directories)))


def compute_identity(directory: Path) -> str:
    return compute_digest(
        hash_weights(directory), hash_config(directory), hash_tokenizer(directory)
    )


def compute_checkpoint_identity(checkpoint: Checkpoint) -> str:
    identity = compute_identity(checkpoint.base)
    if checkpoint.adapter:
        return compute_digest(identity, compute_identity(checkpoint.adapter))
    return identity


def hash_weights(directory: Path) -> str:
    paths = list_weight_files(directory)
    if not any(directory.glob("model*.safetensors")):  # then transformers loads the .bin files
        paths = sorted({*paths, *directory.glob("pytorch_model*.bin")})
    return compute_digest(*map_in_threads(partial(get_memoized_hash, hash_bytes), paths))


def hash_config(directory: Path) -> str:
    paths = directory / "config.json", directory / "adapter_config.json"
    return hash_json([drop_ignored_keys(read_json(path)) for path in paths if path.exists()])


def hash_tokenizer(directory: Path) -> str:
    if (path := directory / "tokenizer.json").exists():
        hashes = [get_memoized_hash(hash_tokenizer_json, path)]
    else:
        paths = sorted(path for pattern in VOCABULARY_PATTERNS for path in directory.glob(pattern))
        hashes = [get_memoized_hash(hash_bytes, path) for path in paths]
    config_path = directory / "tokenizer_config.json"
    config = read_json(config_path) if config_path.exists() else {}
    return hash_json([hashes, [config.get(key) for key in TOKENIZER_CONFIG_KEYS]])


def get_memoized_hash(hash_file: Callable[[Path], str], path: Path) -> str:
    """Return `hash_file(path)`, from the cache while the file's signature is unchanged."""
    signature = get_file_signature(path)
    if time.time_ns() - signature.ctime_ns < TIMESTAMP_RESOLUTION_NS:
        return hash_file(path)
    return load_or_compute_hash(hash_file, signature)


@cache  # with a read-only cache directory, a process still reads each file only once
def load_or_compute_hash(hash_file: Callable[[Path], str], signature: FileSignature) -> str:
    memo_path = get_cache_directory() / "hashes" / compute_digest(hash_file.__name__, *signature)
    if (file_hash := read_text_entry(memo_path)) is None:
        file_hash = hash_file(Path(signature.path))
        try_write_text_entry(memo_path, file_hash)
    return file_hash


def hash_bytes(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_tokenizer_json(path: Path) -> str:
    tokenizer = read_json(path)
    return hash_json([tokenizer.get(key) for key in TOKENIZER_KEYS])


def hash_json(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def read_json(path: Path) -> dict[str, object]:
    """Parse integers as floats, so that 10000 and 10000.0 have one hash."""
    return json.loads(path.read_bytes(), parse_int=float)


def drop_ignored_keys(value: object) -> object:
    if not isinstance(value, dict):
        return value
    return {
        key: drop_ignored_keys(item)
        for key, item in value.items()
        if key not in IGNORED_CONFIG_KEYS
    }
