"""The fields of a question file, and the column headings that are recognised for each."""

import re

CONVERSATION_FIELDS = ("context", "system", "messages")
FIELDS = (
    *("question", "ill_posed", "subtype", "pair", "clarification", "marked", "split"),
    *CONVERSATION_FIELDS,
)
TEXT_FIELDS = ("question", "response")

# Published files with one of these use `question` for a clarifying question or a rewrite.
CONFLICTING_QUESTION_HEADINGS = ("initial_request", "insufficient_question", "ambiguous_question")
HISTORY_HEADINGS = ("history", "chat_history", "history_turns")  # these exclude the question
INVERTED_LABEL_HEADINGS = ("answerable", "is_answerable", "well_posed")  # true means clear

# `label` is not an alias of `ill_posed`, because its polarity differs between files.
ALIASES: dict[str, tuple[str, ...]] = {
    "question": (
        *("prompt", "query", "request", "instruction", "task", "problem", "utterance", "text"),
        *("input", "question_text", "user_input", "user_message", "user_prompt", "user_query"),
        "user_question",
        *CONFLICTING_QUESTION_HEADINGS,
    ),
    "ill_posed": (
        *("is_ill_posed", "ambiguous", "is_ambiguous", "ambiguity", "vague", "unanswerable"),
        *("is_impossible", "require_clarification", "needs_clarification"),
        *INVERTED_LABEL_HEADINGS,
    ),
    "pair": ("pair_id",),
    "clarification": ("clarifying_question", "clarification_question"),
    "context": ("passage", "paragraph", "story"),
    "system": ("system_prompt", "system_message"),
    "messages": ("conversation", "conversations", "chat", "dialogue", *HISTORY_HEADINGS),
    "response": ("answer", "completion", "output", "reply", "model_response"),
}
_QUESTION_HEADINGS = {"question", *ALIASES["question"], "messages", *ALIASES["messages"]}


def normalize_field_name(heading: str) -> str:
    """Convert a heading to a field name: "Ill-posed" and "ill posed" become `ill_posed`."""
    return re.sub(r"[\s-]+", "_", heading.strip().lower())


def is_question_heading(heading: str) -> bool:
    """Test whether `heading` names a column of questions or of chat messages."""
    return normalize_field_name(heading) in _QUESTION_HEADINGS
