"""Combine a question argument with the keywords `system`, `context` and `messages`."""

from collections.abc import Sequence
from dataclasses import replace

from topoviz.data import Conversation, Question, to_question
from topoviz.data.conversation import MessageLike
from topoviz.errors import TopovizError


def add_conversation(
    question: Question, system: str, context: str, messages: Sequence[MessageLike]
) -> Question:
    """Return `question` with these parts of a conversation. Raise if it has different ones."""
    if not (added := Conversation.parse(system, context, messages).to_dict()):
        return question
    existing = question.conversation.to_dict()
    for name, value in added.items():
        if existing.get(name, value) != value:
            raise TopovizError(f"{name} is given twice: in the question and as a keyword.")
    combined = to_question({"question": question.text, **existing, **added})
    return replace(question, conversation=combined.conversation)
