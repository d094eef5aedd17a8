"""Arrange a question and its conversation as chat messages, or as plain text."""

from collections.abc import Sequence

from topoviz.data.conversation import Conversation, Message
from topoviz.data.question import Question


def join_paragraphs(*paragraphs: str) -> str:
    return "\n\n".join(filter(None, paragraphs))


def build_messages(question: str, conversation: Conversation) -> list[Message]:
    """Return all messages. The last is the user's: the passage, a blank line, the question."""
    system = [Message("system", conversation.system)] if conversation.system else []
    last = Message("user", join_paragraphs(conversation.context, question))
    return [*system, *conversation.messages, last]


def merge_system_message(messages: Sequence[Message]) -> list[Message]:
    """Move a leading system message to the start of the first user message."""
    first, *turns = messages
    if first.role != "system":
        return list(messages)
    index = [turn.role for turn in turns].index("user")
    turns[index] = Message("user", join_paragraphs(first.content, turns[index].content))
    return turns


def format_turns(messages: Sequence[Message]) -> list[str]:
    return [f"{message.role.capitalize()}: {message.content}" for message in messages]


def format_transcript(messages: Sequence[Message]) -> str:
    """Render `messages` for a model without a chat template. One user message has no label."""
    merged = merge_system_message(messages)
    if len(merged) == 1:
        return f"{merged[0].content}\n"
    return "\n".join([*format_turns(messages), "Assistant:"])


def quote_question(question: Question) -> str:
    """Return the question with its conversation, for a prompt that asks a model about it."""
    if not (conversation := question.conversation):
        return question.text
    lines = format_turns(build_messages("", conversation)[:-1])
    if conversation.context:
        lines.append(f"Passage: {conversation.context}")
    return "\n".join(["[Given before the question]", *lines, "[The question]", question.text])
