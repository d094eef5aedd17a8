"""The interface through which fits and experiments obtain hidden states."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol

from topoviz.arrays import Array
from topoviz.data import Question
from topoviz.detection import normalize_question
from topoviz.progress import ProgressCallback

if TYPE_CHECKING:
    from topoviz.llm.model import LanguageModel

# A question's index, and the [layer, token, dim] states of its original and normalised forms.
type StatePair = tuple[int, Array, Array]


class HiddenStateSource(Protocol):
    """The hidden states of one model over one span, by question."""

    def prefetch(self, questions: Iterable[Question], progress: ProgressCallback) -> None:
        """Compute in batches the states that `get_states` will be asked for."""

    def get_states(self, question: Question) -> Array:
        """Return the float32 [layer, token, dim] states of `question`."""


type SourceFactory = Callable[[LanguageModel, str], HiddenStateSource]  # from a model and a span


def get_prompt_key(question: Question) -> tuple[str, str]:
    """Return a key that identifies the prompt, and sorts prompts with a shared prefix together."""
    return repr(question.conversation) if question.conversation else "", question.text


def build_normalized_question(question: Question) -> Question:
    return replace(question, text=normalize_question(question.text))


def prefetch_state_pairs(
    source: HiddenStateSource, questions: Sequence[Question], progress: ProgressCallback
) -> None:
    source.prefetch([*questions, *map(build_normalized_question, questions)], progress)


def iterate_state_pairs(
    source: HiddenStateSource, questions: Sequence[Question], progress: ProgressCallback
) -> Iterator[StatePair]:
    """Yield the states of each question and of its normalised form, in input order."""
    prefetch_state_pairs(source, questions, progress)
    for row, question in enumerate(questions):
        states, normalized = source.get_states(question), build_normalized_question(question)
        yield row, states, states if normalized == question else source.get_states(normalized)
        progress("Measuring topology", row + 1, len(questions))
