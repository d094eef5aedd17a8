"""Remove local paths and unencodable characters from exported text."""

import re
from pathlib import PureWindowsPath
from typing import cast

ABSOLUTE_PATH_PREFIX = r"(?:[/\\]|~[/\\]|[A-Za-z]:[/\\])"  # of any platform: studies are shared
REPLACEMENT_CHARACTER = "\ufffd"
SURROGATES = re.compile(r"[\ud800-\udfff]")
XML_FORBIDDEN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def strip_model_path(model: str) -> str:
    """Reduce a local model's path to its directory name. Return a Hub id unchanged."""
    # PureWindowsPath splits on both separators.
    return PureWindowsPath(model).name if re.match(ABSOLUTE_PATH_PREFIX, model) else model


def strip_judge_path(caption: str) -> str:
    """Shorten the absolute path of a local judge model at the end of a stored caption."""
    pattern = rf"(?<=Judged by ){ABSOLUTE_PATH_PREFIX}.*(?=\.$)"
    return re.sub(pattern, lambda match: strip_model_path(match[0]), caption)


def replace_xml_forbidden(text: str) -> str:
    return XML_FORBIDDEN.sub(REPLACEMENT_CHARACTER, text)


def replace_surrogates[T](value: T) -> T:
    """Replace lone surrogates in every nested string, so that `value` is encodable as UTF-8."""
    result: object = value
    match value:
        case str():
            result = SURROGATES.sub(REPLACEMENT_CHARACTER, value)
        case dict():
            result = {replace_surrogates(k): replace_surrogates(v) for k, v in value.items()}
        case list():
            result = [replace_surrogates(item) for item in value]
        case tuple():
            result = tuple(replace_surrogates(item) for item in value)
    return cast(T, result)
