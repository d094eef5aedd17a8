"""The questions, conversations and steered answers that reports and paper exports show."""

from collections.abc import Iterable
from dataclasses import replace

from topoviz.data.conversation import Conversation
from topoviz.data.question import Question, QuestionLike, to_questions
from topoviz.errors import TopovizError
from topoviz.figures.chart import Provenance, build_provenance
from topoviz.llm.prompt import validate_question
from topoviz.steering import get_unavailable_reason
from topoviz.steering.judge import load_judge
from topoviz.steering.specs import Method, list_primary_methods
from topoviz.study import Analysis, Answer, Study
from topoviz.topology import Space


def list_distinct_questions(values: QuestionLike | Iterable[QuestionLike]) -> list[Question]:
    """Validate `values`, and drop those that repeat both a text and its conversation."""
    questions = (
        Question(validate_question(question.text), conversation=question.conversation)
        for question in to_questions(values)
    )
    return list(dict.fromkeys(questions))


def resolve_space(study: Study, space: str | None) -> str:
    """Return `space`, or the study's default if it is None. Raise if the study lacks it."""
    spaces = study.contents.spaces
    if space is None:
        return spaces[0].value
    if space not in spaces:
        hint = " Fit it again to add the trained metric." * (space == Space.METRIC)
        raise TopovizError(
            f"The study {study.name} has no space {str(space)!r}. "
            f"Choose from: {', '.join(spaces)}.{hint}"
        )
    return str(space)


def list_turns(conversation: Conversation) -> list[tuple[str, str]]:
    """Return the (role, text) of each part of `conversation`, in prompt order."""
    turns: list[tuple[str, str]] = [("system", conversation.system)]
    turns += [(message.role, message.content) for message in conversation.messages]
    return [(role, text) for role, text in (*turns, ("context", conversation.context)) if text]


def build_analysis_provenance(
    study: Study, layer: int | str | None, analysis: Analysis | None
) -> Provenance:
    if analysis is None:
        return build_provenance(study, layer)
    return build_provenance(study, layer, analysis.question, analysis.conversation)


def collect_answers(study: Study, analysis: Analysis) -> list[Answer]:
    """Return each primary method's answer, or none if the study cannot steer.

    Stored answers need no model, and are labelled again with the current judge and corrections.
    """
    artifacts = study.contents.steering
    methods = [
        method for method in list_primary_methods() if not get_unavailable_reason(method, artifacts)
    ]
    if methods == [Method.NONE]:
        return []
    judge, question = load_judge(), Question(analysis.question, conversation=analysis.conversation)
    stored = [
        answer
        for answer in study.contents.example_answers
        if (answer.question, answer.conversation) == (question.text, question.conversation)
    ]
    if not stored:
        return study.steer([question], methods, judge=judge)
    labels = judge.label([question.text] * len(stored), [answer.response for answer in stored])
    return [replace(answer, label=label) for answer, label in zip(stored, labels, strict=True)]
