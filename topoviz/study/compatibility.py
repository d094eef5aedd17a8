"""Check that a loaded model is the one that a study was fitted on."""

from typing import TYPE_CHECKING

import numpy as np

from topoviz.llm.hub import find_model_directory
from topoviz.llm.identity import hash_weights
from topoviz.storage.hashing import compute_digest
from topoviz.study.contents import Contents

if TYPE_CHECKING:
    from topoviz.llm.model import LanguageModel

# Limits on `compute_example_error`: if the fit and the model both use float32, and otherwise.
FLOAT32_TOLERANCE = 0.02
HALF_PRECISION_TOLERANCE = 0.4


def find_mismatch(contents: Contents, model: LanguageModel) -> str | None:
    """Describe how the study's model differs from `model`, or return None if they match."""
    from topoviz.llm.source import StoredModel

    settings = contents.settings
    fingerprint = model.source.get_comparable_fingerprint(
        StoredModel(
            settings.model, settings.revision, settings.dtype, settings.identity, settings.weights
        )
    )
    if fingerprint.sampled != settings.weights:
        return "other weights"
    if model.template_key != settings.template:
        return "another chat template"
    if settings.identity:
        is_same_model = settings.identity == fingerprint.identity
    else:
        is_same_model = verify_format1_model(contents, model, fingerprint.weights_hash)
    return None if is_same_model else "other weights, configuration or tokenizer"


def verify_format1_model(contents: Contents, model: LanguageModel, weights_hash: str) -> bool:
    """Compare weights and a stored example, since a format-1 fingerprint misses most changes."""
    settings, examples = contents.settings, contents.examples[:1]
    key = compute_digest(model.key, settings, *(example.clouds for example in examples))
    if key not in model.verification_results:
        # A Hub revision is immutable, so a cached snapshot has exactly the fitted weights.
        snapshot = settings.revision and find_model_directory(settings.model, settings.revision)
        has_same_weights = not snapshot or hash_weights(snapshot) == weights_hash
        is_float32 = settings.dtype == model.dtype_name == "float32"
        tolerance = FLOAT32_TOLERANCE if is_float32 else HALF_PRECISION_TOLERANCE
        model.verification_results[key] = has_same_weights and (
            not examples or compute_example_error(contents, model) <= tolerance
        )
    return model.verification_results[key]


def compute_example_error(contents: Contents, model: LanguageModel) -> float:
    """Recompute the first example's point clouds, and return their largest relative error.

    Each layer uses medians over tokens, because a few tokens have very large norms.
    """
    example, settings = contents.examples[0], contents.settings
    [(_, states)] = model.extract_hidden_states([model.encode(example.question, settings.span)])
    if states.shape != (*example.clouds.shape[:2], settings.width):
        return np.inf
    error, scale = (
        np.median(np.linalg.norm(clouds, axis=-1), axis=-1)
        for clouds in (contents.projection(states) - example.clouds, example.clouds)
    )
    return float(np.max(error / np.maximum(scale, np.finfo(np.float32).tiny)))
