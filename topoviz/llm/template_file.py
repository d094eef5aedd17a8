"""Read a chat template that transformers gives only to a multimodal model's processor."""

from pathlib import Path

import msgspec

from topoviz.errors import TopovizError

PROCESSOR_TEMPLATE_NAME = "chat_template.json"


class ProcessorTemplate(msgspec.Struct):
    chat_template: str


def read_processor_template(directory: str) -> str | None:
    """Return the template in the directory's chat_template.json, or None if it has no such file."""
    path = Path(directory, PROCESSOR_TEMPLATE_NAME)
    if not directory or not path.is_file():
        return None
    try:
        return msgspec.json.decode(path.read_bytes(), type=ProcessorTemplate).chat_template
    except msgspec.DecodeError as error:
        raise TopovizError(f"{path} is not a chat template: {error}.") from error
