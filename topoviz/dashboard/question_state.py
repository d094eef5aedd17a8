"""The question, Compare's second question and their conversations, mirrored in the URL."""

from dataclasses import dataclass
from urllib.parse import urlencode

import msgspec
import streamlit as st

from topoviz.dashboard import state
from topoviz.dashboard.compat import is_history_navigation
from topoviz.data import CONVERSATION_FIELDS, NO_CONVERSATION, Conversation, Question
from topoviz.errors import TopovizError
from topoviz.study.fitting.examples import EXAMPLE_QUESTIONS

MAX_LINK_BYTES = 12_000  # of one URL-encoded question; servers reject much longer URLs


@dataclass
class QuestionDraft:
    """A question as it was typed: neither stripped nor validated."""

    text_parameter: str
    prefix: str  # of its other query parameters and of its widgets' keys
    text: str = ""
    conversation: Conversation = NO_CONVERSATION
    revision: int = 0  # part of the conversation's widget keys, so that an increment resets them
    link_error: str = ""  # why the link's question was not opened

    def to_question(self) -> Question:
        """Return the stripped question, without the turns that are still blank."""
        draft = self.conversation
        turns = [turn for turn in draft.messages if turn.content.strip()]
        conversation = Conversation.parse(draft.system, draft.context, msgspec.to_builtins(turns))
        return Question(self.text.strip(), conversation=conversation)

    @property
    def fits_in_link(self) -> bool:
        return len(urlencode(self._get_parameters(), errors="replace")) <= MAX_LINK_BYTES

    def set_text(self, text: str) -> None:
        self.text, self.link_error = text, ""
        state.clear_selection()
        self.write_link()

    def set_conversation(self, conversation: Conversation) -> None:
        if conversation != self.conversation:
            self.conversation = conversation
            state.clear_selection()
            self.write_link()

    def reset_conversation(self, conversation: Conversation = NO_CONVERSATION) -> None:
        """Set the conversation, and discard the values of its widgets."""
        self.revision += 1
        self.set_conversation(conversation)

    def set_question(self, question: Question) -> None:
        self.reset_conversation(question.conversation)
        self.set_text(question.text)

    def read_link(self) -> None:
        """Read the URL. If any part of the question is missing or invalid, read none of it."""
        text = st.query_params.get(self.text_parameter, self.text)
        system, context, messages, is_omitted = (
            st.query_params.get(self.prefix + name, "")
            for name in ("system", "context", "messages", "omitted")
        )
        try:
            turns = msgspec.json.decode(messages or "[]", type=list[dict[str, object]])
            conversation = Conversation.parse(system, context, turns)
        except msgspec.DecodeError, TopovizError:
            self.text, self.link_error = "", "This link's earlier turns are not valid messages."
            return
        if is_omitted:
            self.text, self.link_error = "", "This link omits its question, which was too long."
        else:
            self.text, self.conversation = text, conversation

    def write_link(self) -> None:
        """Write the whole question to the URL, or else only the parameter `omitted`."""
        is_omitted = bool(self.link_error) or not self.fits_in_link
        for name, value in self._get_parameters().items():
            state.write_query_parameter(name, "" if is_omitted else value)
        state.write_query_parameter(f"{self.prefix}omitted", "1" * is_omitted)

    def _get_parameters(self) -> dict[str, str]:
        fields = format_conversation(self.to_question().conversation)
        parameters = {self.prefix + name: fields.get(name, "") for name in CONVERSATION_FIELDS}
        return {self.text_parameter: self.text} | parameters


def format_conversation(conversation: Conversation) -> dict[str, str]:
    """Return the non-empty fields as strings, with `messages` as JSON."""
    return {
        name: value if isinstance(value, str) else msgspec.json.encode(value).decode()
        for name, value in conversation.to_dict().items()
    }


def _get_drafts() -> tuple[QuestionDraft, QuestionDraft]:
    if "drafts" not in st.session_state:
        drafts = QuestionDraft("q", "", EXAMPLE_QUESTIONS[0]), QuestionDraft("versus", "versus_")
        for draft in drafts:
            draft.read_link()
        st.session_state.drafts = drafts
    return st.session_state.drafts


def get_draft() -> QuestionDraft:
    return _get_drafts()[0]


def get_second_draft() -> QuestionDraft:
    return _get_drafts()[1]


def sync_second_draft() -> None:
    """Write Compare's second question to the URL, after reading it if Back or Forward was used."""
    draft = get_second_draft()
    is_still_omitted = f"{draft.prefix}omitted" in st.query_params and not draft.fits_in_link
    if is_history_navigation() and not is_still_omitted:
        draft.text, draft.link_error = "", ""
        draft.revision += 1
        draft.read_link()
    draft.write_link()
