"""Commands that display a study: app and report."""

import os
import runpy
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import topoviz
from topoviz.cli.console import print_result, progress
from topoviz.cli.options import (
    ContextFileOption,
    ContextOption,
    DeviceOption,
    DtypeOption,
    JsonOption,
    MessagesOption,
    ModelOption,
    OverwriteOption,
    SpaceOption,
    StudyOption,
    SystemOption,
    check_output_path,
)
from topoviz.storage.paths import IS_SOURCE_CHECKOUT, PACKAGE_DIRECTORY


def start_dashboard(
    context: Context,
    model: Annotated[
        str | None, Option(help="The Hub ID or directory of the model that is selected at first.")
    ] = None,
    device: DeviceOption = None,
    dtype: DtypeOption = None,
) -> None:
    """Start the dashboard. Further options go to Streamlit."""
    defaults = {"TOPOVIZ_MODEL": model, "TOPOVIZ_DEVICE": device, "TOPOVIZ_DTYPE": dtype}
    os.environ.update({name: value for name, value in defaults.items() if value})
    app_directory = PACKAGE_DIRECTORY.parent if IS_SOURCE_CHECKOUT else PACKAGE_DIRECTORY / "site"
    # In this process, so that signals reach the server: on Windows, os.execv spawns and exits.
    sys.argv = ["streamlit", "run", str(app_directory / "app.py"), *context.args]
    runpy.run_module("streamlit", run_name="__main__")


def export_report(
    output_path: Annotated[Path, Option("--out", help="The HTML file to write.")],
    questions: Annotated[
        list[str] | None, Argument(help="Questions to report on. By default, the whole study.")
    ] = None,
    study_name: StudyOption = "default",
    space: SpaceOption = None,
    system: SystemOption = "",
    context: ContextOption = "",
    context_path: ContextFileOption = None,
    messages_path: MessagesOption = None,
    include_questions: Annotated[
        bool,
        Option(
            "--include-questions",
            help="Add the text of the study's own questions, never a public dataset's.",
        ),
    ] = False,
    overwrite: OverwriteOption = False,
    model: ModelOption = None,
    device: DeviceOption = None,
    dtype: DtypeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a self-contained HTML report."""
    from topoviz.cli.inputs import build_questions, read_conversation
    from topoviz.reporting.report import write_report

    check_output_path(output_path, overwrite)
    conversation = read_conversation(system, context, context_path, messages_path)
    inputs = build_questions(questions or [], conversation)
    study = topoviz.load_study(study_name, model=model, device=device, dtype=dtype)
    write_report(
        study, inputs, output_path, progress, include_questions=include_questions, space=space
    )
    print_result({"path": str(output_path)}, as_json, f"Saved {output_path}")
