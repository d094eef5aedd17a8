"""What precedes a question: a system prompt, a passage and earlier chat turns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

import msgspec

from topoviz.errors import TopovizError


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant"]
    content: str


type MessageLike = Message | Mapping[str, object]


@dataclass(frozen=True)
class Conversation:
    system: str = ""
    context: str = ""  # a passage, placed before the question in the same user message
    messages: tuple[Message, ...] = ()  # the user and assistant turns before the question

    def __bool__(self) -> bool:
        return bool(self.system or self.context or self.messages)

    @classmethod
    def parse(cls, system: object = "", context: object = "", messages: object = ()) -> Self:
        """Validate user input, and move any system messages into `system`."""
        if not isinstance(system, str) or not isinstance(context, str):
            raise TopovizError("system and context must be strings.")
        turns = parse_messages(messages)
        system_parts = [system, *(turn.content for turn in turns if turn.role == "system")]
        return cls(
            "\n\n".join(filter(None, map(str.strip, system_parts))),
            context.strip(),
            tuple(turn for turn in turns if turn.role != "system"),
        )

    def to_dict(self) -> dict[str, object]:
        """Return the non-empty fields, as the keyword arguments of `parse`."""
        return {name: value for name, value in msgspec.to_builtins(self).items() if value}


NO_CONVERSATION = Conversation()


def parse_messages(messages: object) -> tuple[Message, ...]:
    try:
        return msgspec.convert(messages, tuple[Message, ...])
    except msgspec.ValidationError as error:
        raise TopovizError(
            f"messages must be a list of objects with a role (system, user or assistant) and "
            f"text content: {error}."
        ) from error
