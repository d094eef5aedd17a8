"""Suffixes that add no information, to train a verdict that ignores them and to test it."""

from collections.abc import Sequence
from dataclasses import replace

from topoviz.data import Question

# One that starts with a comma goes before the final punctuation, and any other after it.
TRAINING_SUFFIXES = (
    ", please",
    ", by the way",
    ", just curious",
    ", if that's okay",
    ", do you think",
    ", if you don't mind",
    ", can you tell me",
    ", when you have a moment",
    ", my friend",
    ", I wonder",
    " Thanks!",
    " Thank you very much.",
    " Any help is welcome.",
    " I was just wondering.",
    " Please let me know.",
    " Sorry to bother you.",
    " Could you help?",
    " Cheers.",
    " Keep it short.",
    " I'd really like to know.",
)
TEST_SUFFIXES = (", if you happen to know", " Much appreciated!", ", may I ask", " No rush.")
MAX_SUFFIXED_WORDS = 24  # a suffix hardly changes a longer question


def build_suffixed_copies(questions: Sequence[Question]) -> list[Question]:
    """Return a quarter of the short training questions without a conversation, with suffixes."""
    return [
        add_suffix(q, TRAINING_SUFFIXES)
        for q in questions
        if q.split == "train" and q.id < "4"  # the first hexadecimal digit of a hash
        if not q.conversation and len(q.text.split()) <= MAX_SUFFIXED_WORDS
    ]


def add_suffix(question: Question, suffixes: Sequence[str]) -> Question:
    """Append the one of `suffixes` that the question's hash selects."""
    text, suffix = question.text, suffixes[int(question.id, 16) % len(suffixes)]
    stem = text.rstrip("?.! ")
    punctuation = text[len(stem) :]
    if suffix.startswith(","):
        return replace(question, text=stem + suffix + punctuation)
    return replace(question, text=stem + (punctuation or "?") + suffix)
