"""Extract the hidden states of a user's questions in chunks, without caching them."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from topoviz.data import Question
from topoviz.errors import TopovizError
from topoviz.progress import ProgressCallback
from topoviz.study.features.source import StatePair, build_normalized_question, get_prompt_key

if TYPE_CHECKING:
    from topoviz.llm.model import LanguageModel

TOKENS_PER_CHUNK = 1200


def count_span_tokens(model: LanguageModel, questions: Sequence[Question], span: str) -> list[int]:
    """Count the tokens in each question's span, or raise an error that names the invalid one."""
    token_counts = []
    for number, question in enumerate(questions, 1):
        try:
            prompt = model.encode(question.text, span, conversation=question.conversation)
        except TopovizError as error:
            if len(questions) == 1:
                raise
            raise TopovizError(f"Question {number} ({question.text[:30]!r}…): {error}") from None
        token_counts.append(prompt.stop - prompt.start)
    return token_counts


def validate_prompts(model: LanguageModel, questions: Sequence[Question], span: str) -> None:
    """Raise before any forward pass if a question is empty or exceeds the token limit."""
    count_span_tokens(model, questions, span)


def extract_state_pairs(
    model: LanguageModel, questions: Sequence[Question], span: str, progress: ProgressCallback
) -> Iterator[StatePair]:
    """Yield the states of each question and its normalised form. Nothing is written to disk."""
    token_counts = count_span_tokens(model, questions, span)
    ordered_rows = sorted(range(len(questions)), key=lambda row: get_prompt_key(questions[row]))
    rows: list[int] = []
    chunk_token_count = 0
    for completed_count, row in enumerate(ordered_rows, 1):
        rows.append(row)
        chunk_token_count += token_counts[row]
        if chunk_token_count >= TOKENS_PER_CHUNK or completed_count == len(questions):
            pairs = [(questions[row], build_normalized_question(questions[row])) for row in rows]
            distinct = list(dict.fromkeys(question for pair in pairs for question in pair))
            prompts = [model.template.encode(q.text, span, q.conversation) for q in distinct]
            states = {distinct[i]: value for i, value in model.extract_hidden_states(prompts)}
            for chunk_row, (original, normalized) in zip(rows, pairs, strict=True):
                yield chunk_row, states[original], states[normalized]
            progress("Extracting hidden states", completed_count, len(questions))
            rows, chunk_token_count = [], 0
