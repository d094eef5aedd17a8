"""Separate a reasoning model's reasoning from its answer."""

import re

from topoviz.llm.template_reasoning import REASONING_MARKERS

# gpt-oss writes messages of the form <|channel|>NAME<|message|>TEXT, and answers in "final".
CHANNEL_START = re.compile(r"\s*(?:<\|start\|>assistant)?<\|channel\|>")
CHANNEL_MESSAGE = re.compile(
    r"<\|channel\|>(\w+).*?<\|message\|>(.*?)(?=<\|(?:end|return|call|start|channel)\|>|\Z)",
    re.DOTALL,
)
# The same messages, decoded without their special tokens.
UNMARKED_CHANNELS = re.compile(r"\s*analysis(?=[A-Z])(.*?)(?:assistantfinal(.*))?", re.DOTALL)
MIN_PARTIAL_MARKER_LENGTH = 3  # a shorter prefix of a marker may be a whole answer


def split_reasoning(text: str) -> tuple[str, str]:
    """Return the reasoning and the answer of a complete or partial response.

    The answer is empty while the reasoning is unfinished. Text without reasoning is unchanged.
    """
    if CHANNEL_START.match(text):
        messages = [(name == "final", body.strip()) for name, body in CHANNEL_MESSAGE.findall(text)]
        return (
            "\n\n".join(body for is_final, body in messages if body and not is_final),
            "\n\n".join(body for is_final, body in messages if body and is_final),
        )
    if match := UNMARKED_CHANNELS.fullmatch(text):
        return match[1].strip(), (match[2] or "").strip()
    blocks = []
    while parts := split_leading_block(text):
        block, text = parts
        blocks.append(block)
    return "\n\n".join(filter(None, blocks)), text


def split_leading_block(text: str) -> tuple[str, str] | None:
    """Return the reasoning block that starts `text` and the remainder, or None if it has none."""
    text = text.strip()
    for opening, closing in REASONING_MARKERS.items():
        if len(text) >= MIN_PARTIAL_MARKER_LENGTH and opening.startswith(text):
            return "", ""
        block, found_closing, remainder = text.partition(closing)
        # The opening marker is absent if the chat template wrote it.
        if text.startswith(opening) or (found_closing and opening not in block):
            return block.removeprefix(opening).strip(), remainder.strip()
    return None
