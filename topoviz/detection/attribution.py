"""Attribute the verdict's log-odds to the question's words."""

import numpy as np

from topoviz.arrays import Array
from topoviz.detection.encoder import TokenEncoder
from topoviz.detection.features import compute_summary_tokens
from topoviz.detection.probe import Probe, softmax
from topoviz.detection.words import NO_WORD, find_token_words
from topoviz.llm import Prompt


def compute_token_evidence(states: Array, probe: Probe, encoder: TokenEncoder | None) -> Array:
    """Map the normalised question's [layer, token, dim] states to [token] terms of the log-odds."""
    tokens = compute_summary_tokens(states)
    size = tokens.shape[1]
    standardized = (tokens - probe.scaler.mean[:size]) / probe.scaler.deviation[:size]
    evidence = standardized @ probe.direction[:size] / len(tokens)
    return evidence + compute_encoder_evidence(tokens, probe, encoder) if encoder else evidence


def compute_encoder_evidence(tokens: Array, probe: Probe, encoder: TokenEncoder) -> Array:
    """Return each token's share of the pooled units, times the log-odds' gradient in them."""
    units, columns = encoder(tokens), slice(-2 * len(encoder.bias), None)
    weights = probe.weights[columns] / probe.scaler.deviation[columns, None]
    subtypes = softmax((encoder.encode_question(tokens) @ weights + probe.bias)[1:])
    mean_gradient, max_gradient = np.split(weights[:, 1:] @ subtypes - weights[:, 0], 2)
    maxima = np.bincount(units.argmax(0), units.max(0) * max_gradient, minlength=len(tokens))
    return np.asarray(units @ mean_gradient / len(tokens) + maxima)


def sum_by_word(prompt: Prompt, evidence: Array, word_count: int) -> Array:
    """Sum [token] evidence into [word] evidence, without the tokens outside the question."""
    words = find_token_words(prompt)
    is_inside = words != NO_WORD
    totals = np.bincount(words[is_inside], evidence[is_inside], minlength=word_count)
    return totals[:word_count].astype(np.float32)
