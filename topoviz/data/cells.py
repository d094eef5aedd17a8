"""Parsing of the cells that are not plain text: labels, JSON values and chat messages."""

import ast
import json
import re
import warnings
from contextlib import suppress

from topoviz.data.conversation import Message, parse_messages
from topoviz.data.headings import normalize_field_name
from topoviz.data.rows import Row, normalize_cell
from topoviz.errors import Remedy, TopovizError

_BOOLEANS = {
    **dict.fromkeys(["1", "true", "t", "yes", "y"], True),
    **dict.fromkeys(["0", "false", "f", "no", "n"], False),
}
_CLASS_NAMES = {
    **dict.fromkeys(["ambiguous", "ill_posed", "unanswerable"], True),
    **dict.fromkeys(["clear", "well_posed", "unambiguous", "non_ambiguous", "answerable"], False),
    "": None,
}
_NUMBER_FORMAT = re.compile(r"(?<=^[01])([.,]0*)?(e\+?0+)?$")  # as in 1.00, 0,0 or 1.0E+00
_ROLE_ALIASES = {"human": "user", "gpt": "assistant", "model": "assistant", "developer": "system"}
_TEXT_PART_TYPES = ("text", "input_text", "output_text")


def get_cell(row: Row, column: str) -> str:
    """Return the cell of `column`. `parent.key` is a key of the JSON object in `parent`."""
    if column in row:
        return row[column]
    parent, _, key = column.rpartition(".")
    return get_nested_cells(row.get(parent, "")).get(key, "")


def get_nested_cells(cell: str) -> dict[str, str]:
    """Return the string values of a JSON object by lower-case key, and nothing for other cells."""
    value = decode_container(cell)
    items = value.items() if isinstance(value, dict) else ()
    return {str(key).lower(): normalize_cell(text) for key, text in items if isinstance(text, str)}


def decode_container(cell: str) -> object:
    """Decode a list or object in JSON or, as pandas writes it to CSV, Python syntax; else None."""
    if not cell.startswith(("[", "{")):
        return None
    with suppress(ValueError, RecursionError):
        return json.loads(cell, strict=False)
    with (
        suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),  # about invalid escape sequences
    ):
        return ast.literal_eval(cell)
    return None


def is_label(cell: str) -> bool:
    return _normalize_label(cell) in _BOOLEANS | _CLASS_NAMES


def parse_label(cell: str, is_inverted: bool) -> bool | None:
    """Return whether `cell` means ill-posed. With `is_inverted`, a true value means clear."""
    if not is_label(cell):
        raise TopovizError(
            f"unknown label {cell[:40]!r}. "
            "Use 1 or 0, true or false, yes or no, or ambiguous or clear."
        )
    label = _normalize_label(cell)
    return _BOOLEANS[label] != is_inverted if label in _BOOLEANS else _CLASS_NAMES[label]


def _normalize_label(cell: str) -> str:
    return _NUMBER_FORMAT.sub("", normalize_field_name(cell))


def parse_context(cell: str) -> str:
    """Join a list of passages with blank lines. Any other cell is one passage."""
    value = decode_container(cell)
    if isinstance(value, list) and all(isinstance(passage, str) for passage in value):
        return "\n\n".join(map(normalize_cell, value))
    return cell


def is_message_list(value: object) -> bool:
    return (
        isinstance(value, list)
        and bool(value)
        and all(isinstance(item, dict) and ("role" in item or "from" in item) for item in value)
    )


def parse_chat(cell: str) -> tuple[Message, ...]:
    """Parse OpenAI or ShareGPT messages, or exchanges of a question and an answer."""
    items = decode_container(cell) if cell else []
    if not isinstance(items, list):
        raise TopovizError(
            f"messages must be a JSON list, not {cell[:40]!r}. "
            f"Correct it, or {Remedy.IGNORE_MESSAGES.format()}."
        )
    return parse_messages([message for item in items for message in _convert_chat_item(item)])


def split_chat(messages: tuple[Message, ...]) -> tuple[tuple[Message, ...], str, str]:
    """Return the messages before the last user message, its text, and the reply to it."""
    user_indices = [index for index, message in enumerate(messages) if message.role == "user"]
    if not user_indices:
        return messages, "", ""
    index = user_indices[-1]
    replies = (message.content for message in messages[index:] if message.role == "assistant")
    return messages[:index], messages[index].content, "\n\n".join(replies)


def _convert_chat_item(item: object) -> list[object]:
    match item:
        case {"role": str(role), "content": content} | {"from": str(role), "value": content}:
            turns = [(role.strip().lower(), content)]
        case {"question": question, "answer": answer} | [question, answer]:
            turns = [("user", question), ("assistant", answer)]
        case _:
            return [item]  # `parse_messages` reports it
    return [
        {"role": _ROLE_ALIASES.get(role, role), "content": _join_content_parts(content)}
        for role, content in turns
    ]


def _join_content_parts(content: object) -> str:
    match content:
        case str():
            if re.search("[\ud800-\udfff]", content):
                raise TopovizError("a \\u escape in messages is an unpaired surrogate. Remove it.")
            return normalize_cell(content)
        case list():
            return "\n".join(map(_join_content_parts, content))
        case {"type": part_type, "text": str(text)} if part_type in _TEXT_PART_TYPES:
            return _join_content_parts(text)
    raise TopovizError(f"a message's content must be text, not {json.dumps(str(content)[:40])}.")
