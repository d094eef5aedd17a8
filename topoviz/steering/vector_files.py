"""Read and write steering vectors, as safetensors or as llama.cpp's GGUF control vectors."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from topoviz.arrays import Array
from topoviz.errors import TopovizError
from topoviz.llm import Intervention
from topoviz.storage.paths import write_atomically


class VectorFormat(NamedTuple):
    prefix: str  # a tensor is named PREFIX.N
    layer_offset: int  # our layer minus N
    read_tensors: Callable[[Path], dict[str, Array]]
    write_tensors: Callable[[dict[str, Array], Path], None]


def read_gguf(path: Path) -> dict[str, Array]:
    from gguf import GGUFReader

    return {tensor.name: tensor.data for tensor in GGUFReader(path).tensors}


def write_gguf(tensors: dict[str, Array], path: Path) -> None:
    from gguf import GGUFWriter

    writer = GGUFWriter(path, "controlvector")
    writer.add_int32("controlvector.layer_count", len(tensors))
    for name, tensor in tensors.items():
        writer.add_tensor(name, tensor)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()


def write_safetensors(tensors: dict[str, Array], path: Path) -> None:
    path.write_bytes(safetensors.numpy.save(tensors))


VECTOR_FORMATS = {
    ".safetensors": VectorFormat("layer", 0, safetensors.numpy.load_file, write_safetensors),
    # llama.cpp adds direction.N to the output of block N, counted from 0, and rejects N = 0.
    ".gguf": VectorFormat("direction", 1, read_gguf, write_gguf),
}


def get_format(path: Path) -> VectorFormat:
    if (suffix := path.suffix.lower()) not in VECTOR_FORMATS:
        raise TopovizError(f"{path.name} must end in {' or '.join(VECTOR_FORMATS)}.")
    return VECTOR_FORMATS[suffix]


def get_export_error(intervention: Intervention, suffix: str) -> str:
    """Return why a file with `suffix` cannot hold `intervention`, or "" if it can."""
    if not intervention.is_plain:
        return "Only an added vector can be exported. This intervention varies by hidden state."
    if min(intervention.layers) <= VECTOR_FORMATS[suffix.lower()].layer_offset:
        return "llama.cpp cannot steer layer 1. Choose a later layer, or safetensors."
    return ""


def write_vector_file(intervention: Intervention, path: Path) -> None:
    """Write α · vectors, so that a reader's scale of 1 has the strength of `intervention`."""
    prefix, layer_offset, _, write_tensors = get_format(path)
    if error := get_export_error(intervention, path.suffix):
        raise TopovizError(error)
    tensors = {
        f"{prefix}.{layer - layer_offset}": (intervention.alpha * vector).astype(np.float32)
        for layer, vector in zip(intervention.layers, intervention.vectors, strict=True)
    }
    with write_atomically(path) as temporary_path:
        write_tensors(tensors, temporary_path)


def read_vector_file(path: Path) -> Intervention:
    prefix, layer_offset, read_tensors, _ = get_format(path)
    if not path.is_file():
        raise TopovizError(f"There is no file {path}.")
    try:
        tensors = read_tensors(path)
    except (SafetensorError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise TopovizError(f"{path.name} is not a readable vector file: {error}") from error
    vectors = {
        int(match[1]) + layer_offset: tensor
        for name, tensor in tensors.items()
        if (match := re.fullmatch(rf"{prefix}\.([1-9][0-9]{{0,5}})", name))
        and tensor.ndim == 1
        and tensor.dtype.kind == "f"
    }
    if len(vectors) < len(tensors) or len({len(vector) for vector in vectors.values()}) != 1:
        raise TopovizError(
            f"{path.name} must hold only floating-point vectors of one length, "
            f"named {prefix}.N with N from 1."
        )
    layers = tuple(sorted(vectors))
    return Intervention(layers, np.array([vectors[layer] for layer in layers], np.float32))
