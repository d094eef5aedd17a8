"""Label responses: offline by default, or by an LLM if the user names one."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from topoviz.data import QuestionLike, to_questions
from topoviz.errors import TopovizError
from topoviz.llm.template_messages import quote_question
from topoviz.steering.judge import llm
from topoviz.steering.judge.builtin import load_classifier
from topoviz.steering.judge.corrections import build_correction_key, load_corrected_labels
from topoviz.steering.labels import GROUNDED, NEITHER
from topoviz.steering.reasoning import split_reasoning
from topoviz.steering.validation import to_string_list


@dataclass(frozen=True)
class Judge:
    name: str
    description: str  # its measured agreement, to show beside its rates
    classify: Callable[[Sequence[str], Sequence[str]], list[str]]
    reads_conversation: bool = False  # whether `classify` gets each question's conversation too

    def label(
        self, questions: QuestionLike | Iterable[QuestionLike], responses: str | Iterable[str]
    ) -> list[str]:
        """Label each response's answer, without its reasoning. The user's corrections override."""
        parsed, responses = to_questions(questions), to_string_list(responses, "response")
        if len(parsed) != len(responses):
            raise TopovizError(
                "questions and responses must have the same length, "
                f"not {len(parsed)} and {len(responses)}."
            )
        corrections = load_corrected_labels()
        answers = [split_reasoning(response)[1] for response in responses]
        # A response that ends within its reasoning has no answer to judge.
        rows = [row for row, answer in enumerate(answers) if answer or not responses[row]]
        texts = [quote_question(q) if self.reads_conversation else q.text for q in parsed]
        predicted = self.classify([texts[row] for row in rows], [answers[row] for row in rows])
        labels = dict(zip(rows, predicted, strict=True))
        return [
            corrections.get(build_correction_key(question, responses[row]))
            or corrections.get(build_correction_key(question, answers[row]))
            or labels.get(row, NEITHER)
            for row, question in enumerate(parsed)
        ]


def load_judge(
    model: str | None = None,
    url: str | None = None,
    prompt: Path | None = None,
    *,
    device: str | None = None,
    dtype: str | None = None,
) -> Judge:
    """Load the built-in judge, or the LLM `model`: served at `url` if given, else local."""
    if model:
        rubric = llm.read_rubric(prompt)
        description = f"Judged by {model}, whose agreement is not measured."
        if GROUNDED not in rubric.lower():
            description += " Its prompt has no label grounded, so acceptable counts as generic."
        classify = partial(llm.classify_responses, model, url, rubric, device=device, dtype=dtype)
        return Judge(model, description, classify, reads_conversation=True)
    if url or prompt:
        raise TopovizError("An LLM judge needs a model's name: add --judge-model.")
    classifier = load_classifier()
    return Judge("built-in", str(classifier.agreement), classifier)
