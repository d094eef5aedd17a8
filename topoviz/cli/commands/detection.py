"""Commands that apply a study's detectors to new questions: analyze and score."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import topoviz
from topoviz.cli.console import format_table, print_result, progress
from topoviz.cli.options import (
    ColumnsOption,
    ContextFileOption,
    ContextOption,
    DeviceOption,
    DtypeOption,
    JsonOption,
    MessagesOption,
    ModelOption,
    OverwriteOption,
    StudyOption,
    SystemOption,
    check_output_path,
)
from topoviz.errors import TopovizError
from topoviz.storage.paths import write_atomically

VERDICT_COLUMNS = ["p_ill_posed", "verdict", "subtype", "unfamiliar", "isolated_word"]


def analyze_question(
    question: Annotated[str | None, Argument()] = None,
    study_name: StudyOption = "default",
    no_study: Annotated[
        bool, Option("--no-study", help="Analyze --model in all dimensions, with no verdict.")
    ] = False,
    system: SystemOption = "",
    context: ContextOption = "",
    context_path: ContextFileOption = None,
    messages_path: MessagesOption = None,
    pca: Annotated[
        bool, Option(help="Project the hidden states with the study's PCA, or keep all dimensions.")
    ] = True,
    model: Annotated[
        str | None,
        Option(help="A Hub ID or directory: any model with --no-study, or else the study's."),
    ] = None,
    device: DeviceOption = None,
    dtype: DtypeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print one question's H0 descriptors and verdict."""
    from topoviz.cli.inputs import build_questions, read_conversation
    from topoviz.llm import DEFAULT_MODEL
    from topoviz.topology import DESCRIPTORS

    conversation = read_conversation(system, context, context_path, messages_path)
    if not (questions := build_questions([] if question is None else [question], conversation)):
        raise TopovizError("Give a question, or --messages with a user message.")
    if no_study:
        if study_name != "default":
            raise TopovizError("Give either --study or --no-study.")
        analysis = topoviz.analyze_question(
            questions[0], model or DEFAULT_MODEL, device=device, dtype=dtype, progress=progress
        )
    else:
        study = topoviz.load_study(study_name, model=model, device=device, dtype=dtype)
        analysis = study.analyze(questions[0], pca, progress)
    layer_rows = [
        {"layer": layer, **dict(zip(DESCRIPTORS, values, strict=True))}
        for layer, values in enumerate(analysis.descriptors.tolist(), 1)
    ]
    result = analysis.to_dict()
    text = format_table(layer_rows, ["layer", *DESCRIPTORS])
    if not no_study:
        text += f"\n\n{format_table([result], VERDICT_COLUMNS)}"
    print_result(result, as_json, text)


def score_file(
    file: Path,
    column_options: ColumnsOption = None,
    study_name: StudyOption = "default",
    detector: Annotated[
        str, Option(help="A detector, such as topology or probe (the linear probe).")
    ] = "combined",
    output_path: Annotated[
        Path | None, Option("--out", help="Also write the rows to this CSV file.")
    ] = None,
    overwrite: OverwriteOption = False,
    model: ModelOption = None,
    device: DeviceOption = None,
    dtype: DtypeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print a verdict for each question of a file."""
    from topoviz.cli.inputs import print_column_notice, read_unlabelled_rows
    from topoviz.data import merge_columns, to_csv
    from topoviz.study.analysis import build_verdict_row

    check_output_path(output_path, overwrite)
    inputs = read_unlabelled_rows(file, column_options)
    study = topoviz.load_study(study_name, model=model, device=device, dtype=dtype)
    verdicts = study.score([question for _, question in inputs], detector, progress)
    rows = [
        merge_columns(row, build_verdict_row(question.text, verdict))
        for (row, question), verdict in zip(inputs, verdicts, strict=True)
    ]
    if output_path:
        with write_atomically(output_path) as temporary_path:
            temporary_path.write_bytes(to_csv(rows))
    print_column_notice(inputs[0][0])
    print_result(rows, as_json, format_table(rows, [*VERDICT_COLUMNS, "question"]))
