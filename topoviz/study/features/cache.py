"""A `HiddenStateSource` on disk, so that a fit resumes and holds few states in memory."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from safetensors.numpy import load, save

from topoviz.arrays import Array
from topoviz.data import Question
from topoviz.errors import TopovizError
from topoviz.llm import Prompt
from topoviz.llm.distributed import get_process_shard, wait_for_processes
from topoviz.progress import ProgressCallback
from topoviz.storage.disk_cache import read_entry, write_entry
from topoviz.storage.hashing import compute_digest
from topoviz.storage.paths import get_cache_directory
from topoviz.study.features.source import get_prompt_key

if TYPE_CHECKING:
    from topoviz.llm.model import LanguageModel

MAX_QUANTIZED_VALUE = np.iinfo(np.int16).max
PROMPTS_PER_CHUNK = 4000


class HiddenStateCache:
    """Stores each vector as int16 with a scale of its own, which unlike float16 cannot overflow."""

    def __init__(self, model: LanguageModel, span: str) -> None:
        self.model, self.span = model, span
        self.directory = get_cache_directory() / "features" / f"{model.key}-{span}"

    def prefetch(self, questions: Iterable[Question], progress: ProgressCallback) -> None:
        """Compute and store the missing entries. The processes of a distributed run share them."""
        with report_unwritable_cache():
            self.directory.mkdir(parents=True, exist_ok=True)
        # Sorted, so that every process computes the same shards and prompts share prefixes.
        ordered = sorted(questions, key=get_prompt_key)
        distinct = list({self._get_path(question): question for question in ordered}.items())
        missing = [
            question
            for path, question in get_process_shard(distinct)
            if not (path.exists() and path.stat().st_size)  # other damage is found on reading
        ]
        self._check_free_space(missing)
        for start in range(0, len(missing), PROMPTS_PER_CHUNK):
            chunk = missing[start : start + PROMPTS_PER_CHUNK]
            extracted = self.model.extract_hidden_states(list(map(self._encode_prompt, chunk)))
            for completed_count, (index, states) in enumerate(extracted, start + 1):
                self._write_states(chunk[index], states)
                progress("Extracting hidden states", completed_count, len(missing))
        wait_for_processes()

    def get_states(self, question: Question) -> Array:
        """Return [layer, token, dim] states, recomputing an absent or damaged entry."""
        if (payload := read_entry(self._get_path(question))) is None:
            [(_, states)] = self.model.extract_hidden_states([self._encode_prompt(question)])
            payload = self._write_states(question, states)
        tensors = load(payload)
        states = tensors["steps"].astype(np.float32)
        states *= tensors["step"]
        return states

    def _get_path(self, question: Question) -> Path:
        """Hash every field that `_encode_prompt` reads."""
        conversation = [question.conversation] if question.conversation else []
        return self.directory / compute_digest(question.text, *conversation)

    def _encode_prompt(self, question: Question) -> Prompt:
        return self.model.template.encode(question.text, self.span, question.conversation)

    def _check_free_space(self, questions: Iterable[Question]) -> None:
        prompts = map(self._encode_prompt, questions)
        token_count = sum(prompt.stop - prompt.start for prompt in prompts)
        required_bytes = 2 * token_count * self.model.layer_count * self.model.hidden_size
        if required_bytes > shutil.disk_usage(self.directory).free:
            raise TopovizError(
                f"The feature cache needs {required_bytes / 1e9:.1f} GB, more than is free in "
                f"{get_cache_directory()}. Free some space, or set TOPOVIZ_CACHE to a larger disk."
            )

    def _write_states(self, question: Question, states: Array) -> bytes:
        """Quantise and store [layer, token, dim] `states`, and return the entry's payload."""
        max_magnitude = np.maximum(states.max(-1, initial=1e-30), -states.min(-1))
        scale = max_magnitude[..., None] / np.float32(MAX_QUANTIZED_VALUE)
        quantized = np.empty(states.shape, np.int16)
        np.rint(states / scale, out=quantized, casting="unsafe")
        payload = save({"steps": quantized, "step": np.ascontiguousarray(scale)})
        with report_unwritable_cache():
            write_entry(self._get_path(question), payload)
        return payload


@contextmanager
def report_unwritable_cache() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TopovizError(
            f"Cannot write the feature cache in {get_cache_directory()}: {error.strerror}. "
            "Set TOPOVIZ_CACHE to a writable directory."
        ) from error
