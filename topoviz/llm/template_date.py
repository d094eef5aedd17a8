"""Render chat templates that print the current date with a given date instead."""

from datetime import datetime
from typing import TYPE_CHECKING, TypedDict

if TYPE_CHECKING:
    from transformers import TokenizersBackend

CLOCK_FUNCTION = "strftime_now"
STRFTIME_DIRECTIVES = "aAbBcdDeFHIjmMpSTUwWxXyYzZ"
# transformers passes only plain data to a template, so a macro shadows its clock function.
# Jinja's trim_blocks removes the final newline.
CLOCK_MACRO = (
    "{% macro strftime_now(format) %}{% set result = namespace(text=format) %}"
    "{% for directive, value in date_fields %}"
    "{% set result.text = result.text.replace(directive, value) %}"
    "{% endfor %}{{ result.text }}{% endmacro %}\n"
)


class DateArguments(TypedDict, total=False):
    chat_template: str
    date_fields: list[tuple[str, str]]  # strftime directive, value


def uses_current_date(tokenizer: TokenizersBackend) -> bool:
    return bool(tokenizer.chat_template) and CLOCK_FUNCTION in tokenizer.get_chat_template()


def get_date_arguments(tokenizer: TokenizersBackend, date: datetime) -> DateArguments:
    """Return the arguments that make `apply_chat_template` use `date` as the current date."""
    if not uses_current_date(tokenizer):
        return {}
    fields = [(f"%{letter}", date.strftime(f"%{letter}")) for letter in STRFTIME_DIRECTIVES]
    fields += [("%-d", str(date.day)), ("%-m", str(date.month))]  # strftime lacks these on Windows
    return {"chat_template": CLOCK_MACRO + tokenizer.get_chat_template(), "date_fields": fields}
