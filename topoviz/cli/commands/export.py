"""The command that exports a study's figures and tables for a paper."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import topoviz
from topoviz.cli.console import print_result, progress
from topoviz.cli.options import (
    DeviceOption,
    DtypeOption,
    JsonOption,
    ModelOption,
    SpaceOption,
    StudyOption,
)


def export(
    output_directory: Annotated[Path, Option("--out", help="The directory to write to.")],
    questions: Annotated[
        list[str] | None,
        Argument(help="Questions to compose an overview of. By default, a stored example."),
    ] = None,
    study_name: StudyOption = "default",
    space: SpaceOption = None,
    width: Annotated[
        str,
        Option(
            "--width",
            help="The column width: a length such as 85mm, 3.3in or 240pt, or one of column, "
            "page, acl, ieee and neurips.",
        ),
    ] = "column",
    full_width: Annotated[
        str | None,
        Option(
            "--full-width",
            help="The width of wide figures. By default two columns, or one above 4in.",
        ),
    ] = None,
    font_size: Annotated[float, Option("--font-size", help="In figures, in points.")] = 8,
    file_format: Annotated[
        str, Option("--format", help="pdf, or svg to add an SVG to each PDF.")
    ] = "pdf",
    neurons: Annotated[
        list[int] | None,
        Option("--neuron", help="A neuron whose activations to plot. Repeatable."),
    ] = None,
    animations: Annotated[
        bool, Option("--animations/--no-animations", help="Write each question's GIFs.")
    ] = True,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace existing files.")] = False,
    model: ModelOption = None,
    device: DeviceOption = None,
    dtype: DtypeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a study's figures as PDF, its tables as LaTeX, and their CSVs and captions."""
    from topoviz.reporting.paper.export import export_study

    study = topoviz.load_study(study_name, model=model, device=device, dtype=dtype)
    result = export_study(
        study,
        questions or [],
        output_directory,
        progress,
        width=width,
        full_width=full_width,
        font_size=font_size,
        format=file_format,
        neurons=neurons or [],
        animations=animations,
        overwrite=overwrite,
        space=space,
    )
    lines = [f"Skipped {item}" for item in result.skipped]
    lines.append(f"Saved {len(result.files)} files in {output_directory}. Compile main.tex there.")
    print_result(result.to_dict(), as_json, "\n".join(lines))
