"""Train a study's learned intervention, or reuse a cached or bundled one."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from topoviz.arrays import Array
from topoviz.data import PUBLIC_DATASETS
from topoviz.detection import Features, fit_probe
from topoviz.detection.probe import WIDE_C_GRID
from topoviz.detection.tasks import build_subtype_task
from topoviz.errors import TopovizError
from topoviz.llm.distributed import is_main_process, wait_for_processes
from topoviz.steering.learned import TRAINING_CONFIG, LearnedIntervention, train_intervention
from topoviz.storage.archive import encode_archive, read_archive
from topoviz.storage.hashing import compute_digest
from topoviz.storage.paths import get_cache_directory, write_atomically
from topoviz.study.compatibility import find_mismatch
from topoviz.study.fitting.context import FitContext
from topoviz.study.repository import BUNDLED_DIRECTORY, STUDY_SUFFIX, read_contents

if TYPE_CHECKING:
    from topoviz.llm.model import LanguageModel

MIN_REFERENCES = 20  # training questions with a reference clarification


def fit_learned_intervention(
    context: FitContext, features: Features, norms: Array, norm_rows: list[int]
) -> LearnedIntervention | None:
    """Train on the reference clarifications, or if they are too few, use the bundled intervention.

    `norms` is [layer], and was measured on the questions in `norm_rows`.
    """
    model, span, layer, seed = context.model, context.span, context.layer, context.seed
    has_reference = np.array(
        [bool(q.clarification) and q.source not in PUBLIC_DATASETS for q in context.questions]
    )
    rows = [i for i, q in enumerate(context.questions) if has_reference[i] and q.split != "test"]
    questions = [context.questions[row] for row in rows]
    splits = [question.split for question in questions]
    if splits.count("train") < MIN_REFERENCES or "validation" not in splits:
        return load_bundled_intervention(model, span)
    inputs = questions, [context.questions[row].id for row in norm_rows]
    key = compute_digest(model.generation_key, span, layer, seed, TRAINING_CONFIG, inputs)
    path = get_cache_directory() / "edits" / key

    def load_or_train() -> LearnedIntervention:
        if cached := read_cached_intervention(path):
            return cached
        gate = None
        if task := build_subtype_task(context.questions, has_reference):
            gate = fit_probe(features.summary, task.labels, task.split, WIDE_C_GRID)
        summaries = features.summary[rows]
        learned = train_intervention(
            model, questions, summaries, gate, norms, layer, span, seed, context.progress
        )
        with suppress(OSError), write_atomically(path) as temporary_path:
            temporary_path.write_bytes(encode_archive(learned))
        return learned

    # The main process trains, and the others then read its result from the cache.
    learned = load_or_train() if is_main_process() else None
    wait_for_processes()
    return learned or load_or_train()


def read_cached_intervention(path: Path) -> LearnedIntervention | None:
    """Return None if the entry is absent or damaged."""
    try:
        return read_archive(path, LearnedIntervention)
    except OSError, TopovizError:
        return None


def load_bundled_intervention(model: LanguageModel, span: str) -> LearnedIntervention | None:
    """Return the default study's intervention, if it was trained on this `model` and `span`."""
    default = read_contents(BUNDLED_DIRECTORY / f"default{STUDY_SUFFIX}")
    if span != default.settings.span or find_mismatch(default, model):
        return None
    return default.steering.learned if default.steering else None
