"""`topoviz export`: a study's figures, tables and animations, as files for a paper."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from topoviz.data.question import QuestionLike
from topoviz.errors import TopovizError
from topoviz.figures.sanitize import replace_surrogates
from topoviz.progress import ProgressCallback, ignore_progress
from topoviz.reporting.paper import catalog
from topoviz.reporting.paper.animation import ANIMATION_KINDS, encode_animation, list_frames
from topoviz.reporting.paper.items import Entry, PaperItem, SkippedItem
from topoviz.reporting.paper.latex import render_document, render_float
from topoviz.reporting.paper.overview import list_question_entries
from topoviz.reporting.paper.renderer import Renderer, open_renderer, validate_format
from topoviz.reporting.paper.style import PaperStyle, derive_page_style
from topoviz.reporting.questions import (
    build_analysis_provenance,
    list_distinct_questions,
    resolve_space,
)
from topoviz.reporting.tables.csv import render_csv
from topoviz.storage.paths import write_atomically
from topoviz.study import Analysis, Study


@dataclass(frozen=True)
class ExportResult:
    directory: Path
    files: list[str]  # names in `directory`
    skipped: list[SkippedItem]

    def to_dict(self) -> dict[str, object]:
        return asdict(self) | {"directory": str(self.directory)}


def export_study(
    study: Study,
    questions: QuestionLike | Iterable[QuestionLike],
    out: str | Path,
    progress: ProgressCallback = ignore_progress,
    *,
    width: str = "column",
    full_width: str | None = None,
    font_size: float = 8,
    format: str = "pdf",
    neurons: Iterable[int] = (),
    animations: bool = True,
    overwrite: bool = False,
    space: str | None = None,
) -> ExportResult:
    """Write each figure and table that `study` has data for, and main.tex, to the directory `out`.

    Each of `questions` gets an overview. With none, the first stored example does, and no model is
    loaded. Figures are `width` wide, or `full_width` if they span two columns. `format="svg"` adds
    an SVG to each PDF. Nothing is written until everything is rendered. `space` is that of the
    topology figures: "metric" or "paper", by default the trained metric if the study has one.
    """
    space = resolve_space(study, space)
    validate_format(format)
    column_style = PaperStyle(width, font_size)
    page_style = (
        PaperStyle(full_width, font_size) if full_width else derive_page_style(column_style)
    )
    directory = Path(out)
    validate_output(directory, ["main.tex"], overwrite)  # before the model loads
    study_sections = list_study_sections(study, list(neurons), space)
    analyses = [
        study.analyze(question, progress=progress)
        for question in list_distinct_questions(questions)
    ] or study.contents.examples[:1]
    prefixes = {
        f"question-{number}": analysis.to_space(space)
        for number, analysis in enumerate(analyses, 1)
    }
    question_entries = [
        entry
        for prefix, analysis in prefixes.items()
        for entry in list_question_entries(study, analysis, prefix)
    ]
    sections = {"Questions": question_entries} | study_sections
    entries = [entry for section in sections.values() for entry in section]
    items = [entry for entry in entries if isinstance(entry, PaperItem)]
    skipped = [entry for entry in entries if isinstance(entry, SkippedItem)]

    names = [f"{item.name}.{suffix}" for item in items for suffix in list_suffixes(item, format)]
    names += [
        f"{prefix}-{kind}.gif" for prefix in prefixes for kind in ANIMATION_KINDS if animations
    ]
    validate_output(directory, [*names, "skipped.txt"], overwrite)  # before the slow rendering

    document = render_document(f"topoviz export: {study.name}", sections, column_style, page_style)
    files = {"skipped.txt": encode_text("".join(f"{item}\n" for item in skipped))}
    with open_renderer() as renderer:
        for index, item in enumerate(items):
            progress("Rendering figures and tables", index, len(items))
            files |= render_item(
                renderer, item, page_style if item.is_wide else column_style, format
            )
        for index, (prefix, analysis) in enumerate(prefixes.items() if animations else ()):
            progress("Rendering animations", index, len(prefixes))
            files |= render_animations(renderer, study, analysis, prefix)
    files["main.tex"] = encode_text(document)
    validate_output(directory, files, overwrite)
    for name, content in files.items():
        with write_atomically(directory / name) as temporary_path:
            temporary_path.write_bytes(content)
    return ExportResult(directory, sorted(files), skipped)


def list_study_sections(
    study: Study, neuron_indices: list[int], space: str
) -> dict[str, list[Entry]]:
    return {
        "Topology": list(catalog.list_topology_entries(study, space)),
        "Binary detection": list(catalog.list_task_entries(study, "binary")),
        "Subtype detection": list(catalog.list_task_entries(study, "subtype")),
        "Neurons": list(catalog.list_neuron_entries(study, neuron_indices)),
        "Steering": list(catalog.list_steering_entries(study)),
    }


def validate_output(directory: Path, names: Iterable[str], overwrite: bool) -> None:
    if directory.exists() and not directory.is_dir():
        raise TopovizError(f"{directory} is a file. The export needs a directory.")
    for path in (directory / name for name in names):
        if path.exists(follow_symlinks=False) and not overwrite:
            raise TopovizError(
                f"{path} exists already. Choose another directory, or add --overwrite."
            )


def encode_text(text: str) -> bytes:
    return replace_surrogates(text).encode()


def list_suffixes(item: PaperItem, file_format: str) -> set[str]:
    return {"tex", "txt", "csv"} | ({"pdf", file_format} if item.composition else set())


def render_item(
    renderer: Renderer, item: PaperItem, style: PaperStyle, file_format: str
) -> dict[str, bytes]:
    provenance = replace_surrogates(item.provenance.to_dict())
    contents = {
        "tex": encode_text(render_float(item)),
        "txt": encode_text(item.full_caption + "\n"),
        "csv": render_csv(item.rows, provenance),
    }
    if item.composition:
        contents["svg"] = renderer.render_svg(item.composition, item.provenance, style)
        contents["pdf"] = renderer.print_pdf()
    return {
        f"{item.name}.{suffix}": contents[suffix] for suffix in list_suffixes(item, file_format)
    }


def render_animations(
    renderer: Renderer, study: Study, analysis: Analysis, prefix: str
) -> dict[str, bytes]:
    files = {}
    for kind in ANIMATION_KINDS:
        frames = list_frames(analysis, kind, study.settings.layer)
        provenance = build_analysis_provenance(study, "all" if kind == "layers" else None, analysis)
        files[f"{prefix}-{kind}.gif"] = encode_animation(
            renderer, analysis, kind, frames, provenance
        )
    return files
