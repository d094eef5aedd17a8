"""Options that several commands share, and the validation of output paths."""

from pathlib import Path
from typing import Annotated

from typer import Option

from topoviz.errors import TopovizError

StudyOption = Annotated[str, Option("--study", help="A study's name or path.")]
JsonOption = Annotated[bool, Option("--json", help="Print one JSON value and nothing else.")]
DeviceOption = Annotated[
    str | None, Option("--device", help="cpu, cuda, cuda:N, mps, or auto to use all GPUs.")
]
DtypeOption = Annotated[str | None, Option("--dtype", help="float32, bfloat16 or float16.")]
ModelOption = Annotated[
    str | None, Option("--model", help="The Hub ID or directory of the study's model, if it moved.")
]
MethodsOption = Annotated[
    list[str] | None, Option("--method", help="A steering method. Repeatable.")
]
JudgeUrlOption = Annotated[
    str | None,
    Option("--judge-url", help="An OpenAI-compatible endpoint. Its key is OPENAI_API_KEY."),
]
JudgeModelOption = Annotated[
    str | None,
    Option("--judge-model", help="The LLM judge: a model at --judge-url, or else a local one."),
]
JudgePromptOption = Annotated[
    Path | None, Option("--judge-prompt", help="A file with the LLM judge's prompt.")
]
ColumnsOption = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="FIELD=NAME",
        help="Read a field from this column, as in question=prompt. Repeatable.",
    ),
]
SystemOption = Annotated[str, Option("--system", help="A system prompt.")]
ContextOption = Annotated[str, Option("--context", help="A passage before the question.")]
ContextFileOption = Annotated[
    Path | None, Option("--context-file", help="A text file with that passage.")
]
MessagesOption = Annotated[
    Path | None,
    Option(
        "--messages",
        help="A JSON file of chat messages. Without a question, its last user message is one.",
    ),
]
SpaceOption = Annotated[
    str | None,
    Option("--space", help="metric or paper. By default the trained metric, if the study has one."),
]
OverwriteOption = Annotated[bool, Option("--overwrite", help="Replace an existing output file.")]


def check_output_path(path: Path | None, overwrite: bool) -> None:
    if path and path.exists() and not overwrite:
        raise TopovizError(f"{path} exists already. Choose another name, or add --overwrite.")
