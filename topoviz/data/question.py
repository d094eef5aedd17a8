"""The question record that datasets and user files are parsed into."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from hashlib import sha256
from numbers import Real

import msgspec

from topoviz.data.conversation import NO_CONVERSATION, Conversation, parse_messages
from topoviz.errors import TopovizError

CLEAR_SUBTYPE = "none"  # the subtype of a well-posed question, as the topology paper names it


@dataclass(frozen=True)
class Question:
    text: str
    ill_posed: bool | None = None
    subtype: str = ""
    pair: str = ""  # questions with the same pair ID are assigned to the same split
    clarification: str = ""  # a reference clarifying question
    marked: str = ""  # the words that make it ill-posed
    source: str = ""  # the dataset's or file's name
    split: str = ""  # train, validation or test
    conversation: Conversation = NO_CONVERSATION

    @property
    def id(self) -> str:
        """A hash of the text and conversation, which identifies it in a redacted study."""
        preceding = msgspec.json.encode(self.conversation) if self.conversation else b""
        return sha256(preceding + self.text.encode()).hexdigest()[:16]


type QuestionLike = str | Question | Mapping[str, object]


def to_question(value: QuestionLike, name: str = "The question") -> Question:
    """Convert a string, or a mapping with the keys question, system, context and messages.

    Without a `question`, the last of `messages` is the question. `name` starts error messages.
    """
    if isinstance(value, Question):
        return value
    if isinstance(value, str):
        return Question(str(value))
    if not isinstance(value, Mapping):
        raise TopovizError(f"{name} must be a string, not {describe_value(value)}.")
    text, messages = value.get("question"), parse_messages(value.get("messages") or ())
    if messages and messages[-1].role == "user" and text in (None, messages[-1].content):
        text, messages = messages[-1].content, messages[:-1]
    if not isinstance(text, str):
        raise TopovizError(
            f"{name} needs a 'question' string, or 'messages' that end with a user's."
        )
    system, context = value.get("system") or "", value.get("context") or ""
    return Question(text, conversation=Conversation.parse(system, context, messages))


def to_questions(values: QuestionLike | Iterable[QuestionLike]) -> list[Question]:
    """Convert one question to a one-item list, or an iterable of them in iteration order."""
    if isinstance(values, str | Question | Mapping):
        return [to_question(values)]
    # A DataFrame would iterate over its column names.
    is_flat = isinstance(values, Iterable) and getattr(values, "ndim", 1) == 1
    if not is_flat or isinstance(values, bytes):
        raise TopovizError(
            "Expected a question string or a one-dimensional iterable of them, "
            f"not {describe_value(values)}."
        )
    return [to_question(v, f"The question at index {index}") for index, v in enumerate(values)]


def describe_value(value: object) -> str:
    """Return a scalar's value or another object's type name, for a one-line error message."""
    return str(value) if value is None or isinstance(value, Real) else type(value).__name__
