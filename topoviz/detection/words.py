"""Relate a question's tokens to its words, and score how well a method finds the marked ones."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from topoviz.arrays import Array
from topoviz.llm import Prompt
from topoviz.stats import Rate

NO_WORD = -1


@dataclass(frozen=True)
class AttributionScore:
    hits: Rate  # questions whose top word is one of the marked words
    random: float  # the expected rate of a random word
    last_word: float  # the rate of the last word


def find_word_spans(text: str) -> list[tuple[int, int]]:
    return [match.span() for match in re.finditer(r"\S+", text)]


def find_token_words(prompt: Prompt) -> Array:
    """Return each [token]'s index in `question.split()`, or `NO_WORD` outside the question."""
    starts, ends = np.array(prompt.offsets[prompt.start : prompt.stop]).T - prompt.question_offset
    word_starts = [start for start, _ in find_word_spans(prompt.question)]
    is_inside = (ends > 0) & (starts < len(prompt.question))
    return np.where(is_inside, np.searchsorted(word_starts, ends) - 1, NO_WORD)


def find_word_tokens(prompt: Prompt) -> Array:
    """Return a [token] mask of the question's tokens that have a letter or a digit."""
    offsets = prompt.offsets[prompt.start : prompt.stop]
    is_alphanumeric = [any(map(str.isalnum, prompt.text[start:end])) for start, end in offsets]
    return np.asarray((find_token_words(prompt) != NO_WORD) & is_alphanumeric)


def find_marked_words(text: str, marked: str) -> Array:
    """Return a [word] mask of where `marked` first occurs in `text`, preferably as whole words."""
    pattern = re.escape(marked)
    match = re.search(rf"(?<!\w){pattern}(?!\w)", text) or re.search(pattern, text)
    first, last = match.span() if match and marked else (0, 0)
    return np.array([start < last and end > first for start, end in find_word_spans(text)])


def find_marked_tokens(prompt: Prompt, marked: str) -> Array:
    """Return a [token] mask of the marked words, without their punctuation."""
    is_marked = find_marked_words(prompt.question, marked)[find_token_words(prompt)]
    return np.asarray(is_marked & find_word_tokens(prompt))


def score_top_words(cases: Sequence[tuple[str, str, int]]) -> AttributionScore | None:
    """Measure how often the top word is marked, over (question, marked, top word's index)."""
    masks = [(find_marked_words(text, marked), top) for text, marked, top in cases]
    if not (masks := [(mask, top) for mask, top in masks if mask.any()]):
        return None
    return AttributionScore(
        Rate(sum(bool(mask[top]) for mask, top in masks), len(masks)),
        random=float(np.mean([mask.mean() for mask, _ in masks])),
        last_word=float(np.mean([mask[-1] for mask, _ in masks])),
    )
