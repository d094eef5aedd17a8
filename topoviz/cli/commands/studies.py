"""Commands that fit and evaluate a study: download, fit, evaluate, seeds and compare."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import topoviz
from topoviz.cli.console import format_table, print_notice, print_result, progress
from topoviz.cli.options import (
    ColumnsOption,
    DeviceOption,
    DtypeOption,
    JsonOption,
    ModelOption,
    OverwriteOption,
    StudyOption,
)
from topoviz.cli.saving import exit_unless_main_process, update_study
from topoviz.errors import TopovizError

if TYPE_CHECKING:
    from topoviz.detection import Score
    from topoviz.study import Study

SCORE_COLUMNS = ["task", "detector", "accuracy", "interval", "macro_f1", "auroc"]
SCORE_COLUMNS += ["auroc_equal_length", "length_accuracy", "suffix_flips", "valid", "n"]
_PREDICTION_METRICS = ["accuracy", "interval", "macro_f1", "precision", "recall"]
PAIRED_COLUMNS = ["task", "detector", "baseline", "difference", "p", "p_adjusted", "n"]
SEED_COLUMNS = ["task", "detector", "accuracy", "accuracy_std", "macro_f1", "macro_f1_std"]
SEED_COLUMNS += ["auroc", "auroc_std", "seed_count"]

SourcesArgument = Annotated[list[str], Argument(help="Datasets, NAME:N samples of them, or files.")]
NewModelOption = Annotated[
    str | None, Option(help="A Hub ID, a directory, llama, mistral or gemma.")
]
ProtocolOption = Annotated[
    str, Option(help="standard, or paper for the papers' span, split sizes and selection rules.")
]
SpanOption = Annotated[
    str | None,
    Option(help="The tokens whose hidden states are used: question (the default) or prompt."),
]
LayerOption = Annotated[
    int | None, Option(help="The layer of the linear probe and steering vectors, from 1.")
]
RankOption = Annotated[
    int | None, Option(help="The PCA rank. By default it is chosen on validation data.")
]
PriorOption = Annotated[float, Option(help="The expected fraction of ill-posed questions.")]


def download_datasets(
    datasets: Annotated[list[str], Argument(help="Dataset names, such as ambigqa or clamber.")],
) -> None:
    """Download public datasets and verify their hashes."""
    from topoviz.data import download

    for name in datasets:
        download(name)
        print_notice(f"{name} is ready.")


def fit_study(
    sources: SourcesArgument,
    column_options: ColumnsOption = None,
    model: NewModelOption = None,
    output_name: Annotated[
        str | None, Option("--out", help="A name in the cache, or a path.")
    ] = None,
    overwrite: OverwriteOption = False,
    steering: Annotated[bool, Option(help="Also fit steering vectors, which takes longer.")] = True,
    induce: Annotated[
        bool,
        Option("--induce", help="Induce the abstained (D+) and answered (D-) sets by instruction."),
    ] = False,
    protocol: ProtocolOption = "standard",
    span: SpanOption = None,
    layer: LayerOption = None,
    rank: RankOption = None,
    prior: PriorOption = 0.5,
    seed: Annotated[int, Option(min=0, help="The random seed, which also sets the splits.")] = 0,
    device: DeviceOption = None,
    dtype: DtypeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Fit a study and save it."""
    from topoviz.cli.inputs import parse_column_options
    from topoviz.data import load_questions
    from topoviz.detection.specs import Detector
    from topoviz.llm import DEFAULT_MODEL
    from topoviz.llm.validation import validate_integer
    from topoviz.study import repository
    from topoviz.study.fitting.estimate import estimate_fit_cost
    from topoviz.study.fitting.pipeline import MAX_SEED, resolve_span

    # topoviz.fit_study repeats these checks, but only after the estimate is printed.
    if not 0 < prior < 1:
        raise TopovizError(f"prior must be greater than 0 and less than 1, not {prior}.")
    validate_integer("seed", seed, 0, MAX_SEED)
    span = resolve_span(span, protocol)
    for name, value in ("layer", layer), ("rank", rank):
        if value is not None:
            validate_integer(name, value, 1)
    output_name = output_name or repository.find_unused_name(Path(sources[0]).stem)
    path = repository.resolve_output_path(output_name)
    if not overwrite:
        repository.check_not_existing(path)
    model, columns = model or DEFAULT_MODEL, parse_column_options(column_options)
    if cost_estimate := estimate_fit_cost(load_questions(sources, columns), model, steering):
        print_notice(cost_estimate)
    study = topoviz.fit_study(
        sources,
        model,
        steering=steering,
        induce=induce,
        protocol=protocol,
        span=span,
        layer=layer,
        rank=rank,
        prior=prior,
        seed=seed,
        columns=columns,
        device=device,
        dtype=dtype,
        progress=progress,
    )
    exit_unless_main_process()
    study.save(path, overwrite)
    if steering and study.steering.examples.shortage_message:
        print_notice(study.steering.examples.shortage_message)
    rows = [
        _build_score_row(score)
        for score in study.evaluate()
        if score.kind == "detector" or score.detector == Detector.LENGTH
    ]
    summary = {"path": str(path), "questions": len(study.questions), **asdict(study.settings)}
    table = _append_protocol_note(format_table(rows, SCORE_COLUMNS), study)
    print_result(summary | {"scores": rows}, as_json, f"{table}\n\nSaved {path}")


def evaluate_study(
    study_name: StudyOption = "default",
    source: Annotated[
        str | None, Option("--on", help="Test on another dataset or file instead.")
    ] = None,
    column_options: ColumnsOption = None,
    model: ModelOption = None,
    device: DeviceOption = None,
    dtype: DtypeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print the test scores of every detector and control, and paired tests between them."""
    from topoviz.cli.inputs import parse_column_options
    from topoviz.study.evaluation.comparisons import evaluate_transfer
    from topoviz.study.evaluation.papers import get_paper_scores

    columns = parse_column_options(column_options)
    study = topoviz.load_study(study_name, model=model, device=device, dtype=dtype)
    scores = (
        evaluate_transfer(study, source, progress, columns=columns) if source else study.evaluate()
    )
    tests = [] if source else [asdict(test) for test in topoviz.compare_detectors(study)]
    rows = [_build_score_row(score) | {"protocol": study.settings.protocol} for score in scores]
    if not source:
        for row, score in zip(rows, scores, strict=True):
            accuracies = get_paper_scores(study.settings.sources, score.task, score.detector)
            row |= {f"{paper} paper": accuracy for paper, accuracy in accuracies.items()}
            row["paired_tests"] = [
                test
                for test in tests
                if (test["task"], test["detector"]) == (score.task, score.detector)
            ]
    paper_columns = sorted({key for row in rows for key in row if key.endswith(" paper")})
    text = format_table(rows, SCORE_COLUMNS + paper_columns)
    if "topology paper" in paper_columns:
        text += "\nThe topology paper's single descriptors are from its Table 4, the rest Table 1."
    if tests:
        text += "\n\nMcNemar's tests. p_adjusted is by Holm's method, within each task.\n"
        text += format_table(tests, PAIRED_COLUMNS)
    print_result(rows, as_json, _append_protocol_note(text, study))


def evaluate_seeds(
    sources: SourcesArgument,
    seed_count: Annotated[
        int, Option("--count", min=2, help="The number of seeds, from seed 0.")
    ] = 5,
    column_options: ColumnsOption = None,
    model: NewModelOption = None,
    protocol: ProtocolOption = "standard",
    span: SpanOption = None,
    layer: LayerOption = None,
    rank: RankOption = None,
    prior: PriorOption = 0.5,
    device: DeviceOption = None,
    dtype: DtypeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Fit with several seeds, and print each score's mean and standard deviation."""
    from topoviz.cli.inputs import parse_column_options
    from topoviz.detection.protocol import get_protocol_note
    from topoviz.llm import DEFAULT_MODEL

    summaries = topoviz.evaluate_seeds(
        sources,
        model or DEFAULT_MODEL,
        seed_count=seed_count,
        protocol=protocol,
        span=span,
        layer=layer,
        rank=rank,
        prior=prior,
        columns=parse_column_options(column_options),
        device=device,
        dtype=dtype,
        progress=progress,
    )
    exit_unless_main_process()
    rows = summaries.build_rows()
    text = f"{format_table(rows, SEED_COLUMNS)}\n\n{get_protocol_note(protocol)}".rstrip()
    print_result(rows, as_json, text)


def add_comparisons(
    study_name: StudyOption = "default",
    sources: Annotated[
        list[str] | None, Option("--on", help="A dataset or file to test on. Repeatable.")
    ] = None,
    column_options: ColumnsOption = None,
    sample_size: Annotated[
        int, Option("--sample", min=0, help="The test question count for the prompt baselines.")
    ] = 100,
    prompts_path: Annotated[
        Path | None, Option("--prompts", help="A TOML file of custom baseline prompts.")
    ] = None,
    model: ModelOption = None,
    device: DeviceOption = None,
    dtype: DtypeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add prompt baselines, both spans and transfer scores."""
    from topoviz.cli.inputs import parse_column_options
    from topoviz.study import repository
    from topoviz.study.evaluation.comparisons import add_baselines, add_transfer

    columns = parse_column_options(column_options)
    version = repository.read_version(repository.resolve_save_path(study_name))
    study = topoviz.load_study(study_name, model=model, device=device, dtype=dtype)
    for source in sources or []:
        study = add_transfer(study, source, progress, columns=columns)
    study = add_baselines(study, sample_size, prompts_path, progress)
    update_study(study, version)
    rows = [_build_score_row(score) for score in study.evaluate() if score.kind == "prompt"]
    rows += [
        {"on": source, **_build_score_row(score)}
        for source, scores in study.contents.transfers.items()
        for score in scores
    ]
    rows = [row | {"protocol": study.settings.protocol} for row in rows]
    table = format_table(rows, ["on", *SCORE_COLUMNS])
    print_result(rows, as_json, _append_protocol_note(table, study))


def _append_protocol_note(text: str, study: Study) -> str:
    return f"{text}\n\n{study.settings.protocol_note}".rstrip()


def _build_score_row(score: Score) -> dict[str, object]:
    """Convert `score` to an output row. With no valid prediction its metrics are None, not 0."""
    return asdict(score) | ({} if score.valid else dict.fromkeys(_PREDICTION_METRICS))
