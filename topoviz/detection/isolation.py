"""The isolated word: the one that merges last under the trained metric."""

import re
from dataclasses import dataclass

import numpy as np

from topoviz.arrays import Array
from topoviz.detection.words import find_token_words, find_word_tokens
from topoviz.llm import Prompt
from topoviz.topology import barcode
from topoviz.topology.spaces import compute_isolation


@dataclass(frozen=True)
class IsolatedWord:
    text: str  # without surrounding punctuation
    word_index: int  # into `question.split()`
    token_index: int  # into the span's tokens


def find_isolated_word(prompt: Prompt, clouds: Array) -> IsolatedWord | None:
    """Find the word whose token merges last, on average over [layer, token, axis] `clouds`.

    Return None if the question has only punctuation.
    """
    if not (candidates := np.flatnonzero(find_word_tokens(prompt))).size:
        return None
    token_index = int(candidates[compute_isolation(barcode(clouds)).mean(0)[candidates].argmax()])
    word_index = int(find_token_words(prompt)[token_index])
    word = prompt.question.split()[word_index]
    return IsolatedWord(re.sub(r"^\W+|\W+$", "", word), word_index, token_index)
