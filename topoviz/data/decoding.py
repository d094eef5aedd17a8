"""Decoding of the user's text files."""

import re

from charset_normalizer import from_bytes

from topoviz.errors import TopovizError

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_WORD_SEPARATOR = re.compile(r"[\t\n\r ,?]")


def decode_text(content: bytes, file_name: str) -> str:
    """Decode UTF-8, UTF-16 or Windows-1252 `content`, and remove its byte-order mark.

    Line endings are unchanged. Anything else raises a `TopovizError` that names `file_name`.
    """
    match = from_bytes(content, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    if match is None or not _is_plausible(text := str(match), match.encoding):
        raise TopovizError(
            f"{file_name}: not recognised as UTF-8, UTF-16 or Windows-1252 text. "
            "Save it as UTF-8, or add text if it has only a few characters."
        )
    return text.removeprefix("\ufeff")


def _is_plausible(text: str, encoding: str) -> bool:
    """Reject binary data, which often decodes as UTF-16 but then has no ASCII separators."""
    if encoding in ("utf_16_le", "utf_16_be") and not _WORD_SEPARATOR.search(text):
        return False
    return "\0" not in text
