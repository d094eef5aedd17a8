"""The expander that edits what precedes a question."""

from dataclasses import replace

import streamlit as st

from topoviz.dashboard.question_state import QuestionDraft
from topoviz.data import Conversation, Message
from topoviz.figures.formats import format_list

ROLES = ("user", "assistant")


def input_conversation(draft: QuestionDraft) -> None:
    # Also outside the callbacks: a click just after an edit interrupts the edit's callback.
    store_edits(draft)
    conversation = draft.to_question().conversation

    def input_text(label: str, name: str, value: str) -> None:
        st.text_area(
            label,
            value,
            "content",
            key=_get_key(draft, name),
            on_change=store_edits,
            args=[draft],
        )

    with st.expander(
        _format_label(conversation), key=f"{draft.prefix}conversation", type="compact"
    ):
        input_text("System prompt", "system", draft.conversation.system)
        input_text("Passage", "context", draft.conversation.context)
        for index, turn in enumerate(draft.conversation.messages):
            with st.container(horizontal=True, vertical_alignment="bottom"):
                st.selectbox(
                    "Role",
                    ROLES,
                    ROLES.index(turn.role),
                    key=_get_key(draft, f"role-{index}"),
                    on_change=store_edits,
                    args=[draft],
                    width=130,
                )
                input_text(f"Turn {index + 1}", f"turn-{index}", turn.content)
                key = _get_key(draft, f"remove-{index}")
                st.button(
                    "Remove", key, type="tertiary", on_click=_remove_turn, args=[draft, index]
                )
        with st.container(horizontal=True, vertical_alignment="center"):
            key = f"{draft.prefix}add-turn"
            st.button("Add an earlier turn", key, on_click=_add_turn, args=[draft])
            key = f"{draft.prefix}clear-conversation"
            st.button("Clear", key, type="tertiary", on_click=draft.reset_conversation)
            st.caption(
                "The model reads the system prompt, the turns, the passage and the question."
            )


def _format_label(conversation: Conversation) -> str:
    if not conversation:
        return "Add a system prompt, a passage or earlier turns"
    turn_count = len(conversation.messages)
    parts = {
        "a system prompt": conversation.system,
        "a passage": conversation.context,
        f"{turn_count} earlier turn{'s' * (turn_count > 1)}": turn_count,
    }
    return f":primary[**With {format_list([name for name, value in parts.items() if value])}**]"


def _get_key(draft: QuestionDraft, name: str) -> str:
    return f"{draft.prefix}{name}-{draft.revision}"


def store_edits(draft: QuestionDraft) -> None:
    """Copy the values of the current widgets into `draft`."""

    def get_value[T](name: str, default: T) -> T:
        return st.session_state.get(_get_key(draft, name), default)

    current = draft.conversation
    turns = tuple(
        Message(get_value(f"role-{index}", turn.role), get_value(f"turn-{index}", turn.content))
        for index, turn in enumerate(current.messages)
    )
    system, context = get_value("system", current.system), get_value("context", current.context)
    draft.set_conversation(Conversation(system, context, turns))


def _add_turn(draft: QuestionDraft) -> None:
    store_edits(draft)
    turns = draft.conversation.messages
    turn = Message("assistant" if turns and turns[-1].role == "user" else "user", "")
    draft.set_conversation(replace(draft.conversation, messages=(*turns, turn)))


def _remove_turn(draft: QuestionDraft, index: int) -> None:
    store_edits(draft)
    turns = draft.conversation.messages
    draft.reset_conversation(
        replace(draft.conversation, messages=turns[:index] + turns[index + 1 :])
    )
