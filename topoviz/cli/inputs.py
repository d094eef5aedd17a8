"""Conversion of the column and conversation options to the library's arguments."""

from collections.abc import Sequence
from pathlib import Path

from topoviz.cli.console import format_cell, print_notice
from topoviz.data import (
    CONVERSATION_FIELDS,
    QUESTION_ONLY,
    Conversation,
    Question,
    Row,
    decode_text,
    read_messages,
    read_question_rows,
)
from topoviz.data.cells import split_chat
from topoviz.data.rows import normalize_cell
from topoviz.errors import TopovizError


def parse_column_options(options: Sequence[str] | None) -> dict[str, str]:
    """Parse `FIELD=NAME` options. An empty name ignores the field."""
    columns: dict[str, str] = {}
    for option in options or ():
        field, separator, name = option.partition("=")
        if not separator:
            raise TopovizError(
                f"--column takes FIELD=NAME, as in --column question=prompt, not {option!r}."
            )
        field = field.strip().lower()
        if columns.setdefault(field, name) != name:
            raise TopovizError(f"--column gives the field {field!r} twice.")
    return columns


def read_unlabelled_rows(
    path: Path, column_options: Sequence[str] | None
) -> list[tuple[Row, Question]]:
    return read_question_rows(path, QUESTION_ONLY | parse_column_options(column_options))


def print_column_notice(row: Row) -> None:
    """Name the columns that were read, unless they are the plain `question` and `response`."""
    columns = row.field_columns
    if any(field != name or field in CONVERSATION_FIELDS for field, name in columns.items()):
        mapping = ", ".join(f"{field}={name}" for field, name in columns.items())
        print_notice(f"Columns read: {format_cell(mapping)}")


def read_conversation(
    system: str, context: str, context_path: Path | None, messages_path: Path | None
) -> Conversation:
    if context and context_path:
        raise TopovizError("Give either --context or --context-file.")
    if context_path:
        context = normalize_cell(decode_text(context_path.read_bytes(), context_path.name))
    messages = read_messages(messages_path) if messages_path else ()
    return Conversation.parse(system, context, messages)


def build_questions(texts: Sequence[str], conversation: Conversation) -> list[Question]:
    """Append each text to `conversation`. With no text, its last user message is the question."""
    history, last_user_text, reply = split_chat(conversation.messages)
    truncated = Conversation(conversation.system, conversation.context, history)
    if not texts and last_user_text:
        return [Question(last_user_text, conversation=truncated)]
    if not texts and conversation:
        raise TopovizError("Give a question, or --messages with a user message.")
    if last_user_text and not reply:
        if list(texts) != [last_user_text]:
            raise TopovizError(
                "--messages ends with a user message, which is the question. "
                "Omit the question argument, or add the assistant's reply."
            )
        conversation = truncated
    return [Question(text, conversation=conversation) for text in texts]


def add_conversation(question: Question, shared: Conversation) -> Question:
    """Add the conversation options to a file's question, which must not set the same fields."""
    own = question.conversation
    if conflicts := sorted(own.to_dict().keys() & shared.to_dict().keys()):
        raise TopovizError(f"The file has its own {conflicts[0]}. Omit --{conflicts[0]}.")
    merged = Conversation(
        own.system or shared.system, own.context or shared.context, own.messages or shared.messages
    )
    return build_questions([question.text], merged)[0] if shared else question
