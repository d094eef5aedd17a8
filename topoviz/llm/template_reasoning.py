"""The markers with which reasoning models delimit their reasoning."""

from collections.abc import Collection, Mapping
from typing import Any

OPENING_MARKER, CLOSING_MARKER = "<think>", "</think>"
REASONING_MARKERS = {  # opening -> closing
    OPENING_MARKER: CLOSING_MARKER,
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel>thought": "<channel|>",
}
CHANNEL_TOKENS = frozenset({"<|start|>", "<|channel|>", "<|message|>", "<|end|>"})  # of gpt-oss
REASONING_FIELDS = ("reasoning_content", "thinking")  # of a tokenizer's `response_template`


class ReasoningFormat:
    """One tokenizer's markers: the known ones, and those that its `response_template` declares.

    `tokenizer.parse_response` needs that template, which most tokenizers lack.
    """

    def __init__(
        self, special_tokens: Collection[str], response_template: Mapping[str, Any] | None
    ) -> None:
        fields = (response_template or {}).get("fields", {})
        field: Mapping[str, object] = next(filter(None, map(fields.get, REASONING_FIELDS)), {})
        opening, closing = field.get("open"), field.get("close")
        has_channels = CHANNEL_TOKENS.issubset(special_tokens)
        self._replacements = {}
        if isinstance(opening, str) and isinstance(closing, str) and not has_channels:
            self._replacements = {opening.strip(): OPENING_MARKER, closing.strip(): CLOSING_MARKER}
        markers = [*REASONING_MARKERS, *REASONING_MARKERS.values(), *self._replacements]
        self.marker_tokens = {  # the special tokens that decoding must keep
            token
            for token in special_tokens
            if any(token in marker for marker in markers)
            or (has_channels and token in CHANNEL_TOKENS)
        }

    def normalize_markers(self, text: str) -> str:
        """Replace the declared markers with ones that are recognised without the tokenizer."""
        for declared, known in self._replacements.items():
            text = text.replace(declared, known)
        return text

    def find_open_marker(self, template_tail: str) -> str:
        """Return the marker with which the template opens the reasoning, or "" if it does not."""
        tail = self.normalize_markers(template_tail).rstrip()
        return next((marker for marker in REASONING_MARKERS if tail.endswith(marker)), "")
