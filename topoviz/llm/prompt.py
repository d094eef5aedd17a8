"""Render a question and its conversation in the chat template, and locate its token span."""

import re
from collections.abc import Sequence
from copy import copy, deepcopy
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Self

from topoviz.data.conversation import NO_CONVERSATION, Conversation, Message
from topoviz.data.question import describe_value
from topoviz.errors import TopovizError
from topoviz.llm.template_date import get_date_arguments, uses_current_date
from topoviz.llm.template_file import read_processor_template
from topoviz.llm.template_messages import build_messages, format_transcript, merge_system_message
from topoviz.llm.template_reasoning import ReasoningFormat
from topoviz.llm.token_labels import build_token_labels
from topoviz.storage.hashing import compute_digest

if TYPE_CHECKING:
    from transformers import TokenizersBackend

MAX_QUESTION_TOKENS = 2048
MAX_CONVERSATION_TOKENS = 8192
MAX_CHARACTERS_PER_TOKEN = 32  # rejects a huge input before tokenisation
MAX_QUESTION_CHARACTERS = MAX_CHARACTERS_PER_TOKEN * MAX_QUESTION_TOKENS
MAX_MESSAGES = 1000
MAX_NEW_TOKENS = 1024
SPANS = ("question", "prompt")
PLACEHOLDER_DELIMITER = "\ue000"  # a private-use character
QUESTION_PLACEHOLDER = "\ue000question\ue000"
PLACEHOLDER_PATTERN = re.compile("(\ue000\\w+\ue000)")
TEMPLATE_DATE = datetime(2024, 7, 26)  # for chat templates that print the current date

type Segment = tuple[str, bool]  # text, and whether special tokens in it are ordinary characters


@dataclass(frozen=True)
class Prompt:
    text: str
    question: str
    question_offset: int  # the question's character offset in `text`
    question_token_count: int
    ids: tuple[int, ...]
    offsets: tuple[tuple[int, int], ...]  # each token's character range in `text`
    start: int  # the span is ids[start:stop]
    stop: int
    pieces: tuple[str, ...]  # the vocabulary's strings for the span's tokens
    reasoning_marker: str  # not empty if the template opens the model's reasoning with it

    @property
    def tokens(self) -> list[str]:
        """The span's tokens as text. A character split into bytes is numbered: "é 1/2"."""
        return build_token_labels(self.text, self.offsets[self.start : self.stop], self.pieces)


class ChatTemplate:
    """A tokenizer's chat template. `head` and `tail` surround a question without a conversation."""

    def __init__(self, tokenizer: TokenizersBackend) -> None:
        self._chat_tokenizer = copy(tokenizer)  # the caller's tokenizer is not modified
        if not tokenizer.chat_template:
            self._chat_tokenizer.chat_template = read_processor_template(tokenizer.name_or_path)
        self._tokenizer = deepcopy(tokenizer.backend_tokenizer)
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._literal_tokenizer = deepcopy(self._tokenizer)
        self._literal_tokenizer.encode_special_tokens = True
        added_tokens = self._tokenizer.get_added_tokens_decoder().items()
        self._special_tokens = {token.content: i for i, token in added_tokens if token.special}
        self._reasoning = ReasoningFormat(self._special_tokens, tokenizer.response_template)
        self._skipped_ids = {
            token_id
            for token, token_id in self._special_tokens.items()
            if token not in self._reasoning.marker_tokens
        }
        self._render_template(TEMPLATE_DATE)

    def _render_template(self, date: datetime) -> None:
        self._date = date
        rendered = self._render_messages([Message("user", QUESTION_PLACEHOLDER)])
        self.head, self.tail = split_at_question(rendered)
        self.head_ids = self.tokenize(self.head)
        self.key = compute_digest(self.head, self.tail, self.head_ids)

    def _render_messages(self, messages: Sequence[Message]) -> str:
        from jinja2 import TemplateError

        tokenizer = self._chat_tokenizer
        if not tokenizer.chat_template:
            # Position 0 has massive activations, so another token precedes the question.
            fallback = "<s>" if "<s>" in self._special_tokens else "\n"
            first_token = tokenizer.bos_token or tokenizer.eos_token or fallback
            return f"{first_token}{format_transcript(messages)}"
        try:
            rendered = tokenizer.apply_chat_template(
                [asdict(message) for message in messages],
                tokenize=False,
                add_generation_prompt=True,
                date_string="26 Jul 2024",
                enable_thinking=False,
                **get_date_arguments(tokenizer, self._date),
            )
        except TemplateError as error:
            cause = " ".join(str(error).split())
            raise TopovizError(
                f"The model's chat template rejects these messages: {cause}"
            ) from error
        return str(rendered)

    def _require_all_rendered(self, messages: Sequence[Message]) -> None:
        """Raise if the template rejects this sequence of roles, or omits one of the messages."""
        probes = [replace(m, content=build_placeholder(i)) for i, m in enumerate(messages)]
        rendered = set(PLACEHOLDER_PATTERN.findall(self._render_messages(probes)))
        if omitted := next((probe for probe in probes if probe.content not in rendered), None):
            raise TopovizError(
                f"The model's chat template omits an earlier {omitted.role} message."
            )

    def _render_conversation(self, conversation: Conversation) -> tuple[list[Segment], str]:
        """Return the segments before the question, and the text after it."""
        literals: dict[str, str] = {}

        # Other text reaches the template as it is, because a template may trim or rewrite it.
        def escape_text(text: str) -> str:
            if PLACEHOLDER_DELIMITER not in text and not self._has_special_token(text):
                return text
            literals[placeholder := build_placeholder(len(literals))] = text
            return placeholder

        escaped = Conversation(
            escape_text(conversation.system),
            escape_text(conversation.context),
            tuple(replace(m, content=escape_text(m.content)) for m in conversation.messages),
        )
        messages = build_messages(QUESTION_PLACEHOLDER, escaped)
        try:
            self._require_all_rendered(messages)
        except TopovizError:
            self._require_all_rendered(messages := merge_system_message(messages))
        head, tail = split_at_question(self._render_messages(messages))
        parts = PLACEHOLDER_PATTERN.split(head)
        return [(literals.get(part, part), part in literals) for part in parts], tail

    def _has_special_token(self, text: str) -> bool:
        return any(token in text for token in self._special_tokens)

    def find_dated_template(self, key: str) -> Self | None:
        """Return this template rendered on the date that gives `key`, or None if none does.

        A format-1 study stores the key of the day on which it was fitted.
        """
        if not uses_current_date(self._chat_tokenizer):
            return None
        template = copy(self)
        day_count = (datetime.now() - TEMPLATE_DATE).days + 2  # another time zone may be ahead
        for days in range(day_count, 0, -1):
            template._render_template(TEMPLATE_DATE + timedelta(days))
            if template.key == key:
                return template
        return None

    def hash_tokenizer(self) -> str:
        """Hash the tokenizer as transformers built it, which may differ between its releases."""
        return compute_digest(self._tokenizer.to_str())

    def tokenize(self, text: str) -> tuple[int, ...]:
        return tuple(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def tokenize_literally(self, text: str) -> tuple[int, ...]:
        """Tokenise `text`, treating any special token in it as ordinary characters."""
        return tuple(self._literal_tokenizer.encode(text, add_special_tokens=False).ids)

    def decode(self, ids: list[int]) -> str:
        """Decode without special tokens, except those that delimit reasoning."""
        kept_ids = [token_id for token_id in ids if token_id not in self._skipped_ids]
        text = self._tokenizer.decode(kept_ids, skip_special_tokens=False)
        return self._reasoning.normalize_markers(text)

    def encode(
        self, question: str, span: str = "question", conversation: Conversation = NO_CONVERSATION
    ) -> Prompt:
        """Tokenise `question` in the template, after `conversation`. `span` is one of `SPANS`."""
        question = validate_question(question)
        head, tail = [(self.head, False)], self.tail
        if conversation:
            validate_conversation(conversation)
            head, tail = self._render_conversation(conversation)
        segments = [*head, (question, self._has_special_token(question)), (tail, False)]
        ids, offsets, pieces, text = [], [], [], ""
        for is_literal, group in groupby(segments, itemgetter(1)):
            segment = "".join(part for part, _ in group)
            tokenizer = self._literal_tokenizer if is_literal else self._tokenizer
            encoding = tokenizer.encode(segment, add_special_tokens=False)
            ids += encoding.ids
            pieces += encoding.tokens
            offsets += [(len(text) + first, len(text) + last) for first, last in encoding.offsets]
            text += segment
        question_stop = len(text) - len(tail)
        question_start = question_stop - len(question)
        token_indices = [
            i
            for i, (first, last) in enumerate(offsets)
            if last > question_start and first < question_stop
        ]
        if not token_indices:
            raise TopovizError("The model's tokenizer produces no tokens for the question.")
        if conversation:
            validate_token_counts(token_indices[0], len(ids), span)
        start, stop = (
            (token_indices[0], token_indices[-1] + 1) if span == "question" else (0, len(ids))
        )
        return Prompt(
            text,
            question,
            question_start,
            len(token_indices),
            tuple(ids),
            tuple(offsets),
            start,
            stop,
            tuple(pieces[start:stop]),
            self._reasoning.find_open_marker(tail),
        )


def build_placeholder(index: int) -> str:
    return f"{PLACEHOLDER_DELIMITER}{index}{PLACEHOLDER_DELIMITER}"


def split_at_question(rendered: str) -> tuple[str, str]:
    if (count := rendered.count(QUESTION_PLACEHOLDER)) != 1:
        raise TopovizError(
            f"The model's chat template writes the question {count} times, not once."
        )
    head, tail = rendered.split(QUESTION_PLACEHOLDER)
    return head, tail


def validate_question(question: str) -> str:
    """Return `question` stripped of whitespace. Raise if it is not valid text or is too long."""
    if not isinstance(question, str):
        raise TopovizError(f"The question must be a string, not {describe_value(question)}.")
    if len(question) > MAX_QUESTION_CHARACTERS:
        raise TopovizError(
            f"The question has {len(question):,} characters; "
            f"the limit is {MAX_QUESTION_TOKENS:,} tokens."
        )
    if not question.strip():
        raise TopovizError("The question is empty.")
    try:
        question.encode()
    except UnicodeEncodeError:
        raise TopovizError("The question contains bytes that are not valid Unicode.") from None
    return question.strip()


def validate_conversation(conversation: Conversation) -> None:
    """Raise if `conversation` is not valid text, or is too long to be worth tokenising."""
    if (message_count := len(conversation.messages)) > MAX_MESSAGES:
        raise TopovizError(f"There are {message_count:,} messages; the limit is {MAX_MESSAGES:,}.")
    texts = [conversation.system, conversation.context, *(m.content for m in conversation.messages)]
    if (length := sum(map(len, texts))) > MAX_CHARACTERS_PER_TOKEN * MAX_CONVERSATION_TOKENS:
        raise TopovizError(
            f"The system prompt, context and messages have {length:,} characters; "
            f"the limit is {MAX_CONVERSATION_TOKENS:,} tokens."
        )
    try:
        "".join(texts).encode()
    except UnicodeEncodeError:
        raise TopovizError(
            "The system prompt, context or messages contain bytes that are not valid Unicode."
        ) from None


def validate_token_counts(preceding_count: int, prompt_count: int, span: str) -> None:
    """Limit the tokens that precede the question, and the points in a `prompt` span's cloud."""
    if preceding_count > MAX_CONVERSATION_TOKENS:
        raise TopovizError(
            f"The system prompt, context and messages have {preceding_count:,} tokens; "
            f"the limit is {MAX_CONVERSATION_TOKENS:,}."
        )
    if span == "prompt" and prompt_count > MAX_QUESTION_TOKENS:
        raise TopovizError(
            f"The prompt has {prompt_count:,} tokens; "
            f"the limit for the span 'prompt' is {MAX_QUESTION_TOKENS:,}."
        )
