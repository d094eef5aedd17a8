"""Commands that generate and judge responses: steer, judge and sweep."""

from collections.abc import Iterable, Mapping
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
    JudgeModelOption,
    JudgePromptOption,
    JudgeUrlOption,
    MessagesOption,
    MethodsOption,
    ModelOption,
    StudyOption,
    SystemOption,
)
from topoviz.cli.saving import update_study
from topoviz.errors import TopovizError

SWEEP_COLUMNS = ["method", "layer", "k", "alpha", "n", "grounded", "grounded_interval", "generic"]
SWEEP_COLUMNS += ["total", "total_interval", "degenerate", "needless"]


def describe_labels(rows: Iterable[Mapping[str, object]]) -> list[dict[str, object]]:
    """Replace each row's stored label by what the response does, for a printed table."""
    from topoviz.steering.labels import describe_label

    return [{**row, "label": describe_label(str(row["label"]))} for row in rows]


def steer_questions(
    question: Annotated[str | None, Argument()] = None,
    file: Annotated[Path | None, Option(help="Steer every question of this file.")] = None,
    column_options: ColumnsOption = None,
    system: SystemOption = "",
    context: ContextOption = "",
    context_path: ContextFileOption = None,
    messages_path: MessagesOption = None,
    methods: MethodsOption = None,
    study_name: StudyOption = "default",
    alpha: Annotated[
        float | None, Option(help="The steering coefficient. By default, each method's tuned one.")
    ] = None,
    k: Annotated[
        int | None, Option("--k", help="The nearest-neighbour count in each of D+ and D-.")
    ] = None,
    equal_norms: Annotated[
        bool, Option("--equal-norms", help="Scale every steering vector to the first one's norm.")
    ] = False,
    directions_from: Annotated[
        str | None, Option(help="Use the steering vectors of this other study.")
    ] = None,
    max_new_tokens: Annotated[int, Option(help="The maximum response length in tokens.")] = 48,
    min_new_tokens: Annotated[int, Option(help="The minimum response length in tokens.")] = 0,
    judge_model: JudgeModelOption = None,
    judge_url: JudgeUrlOption = None,
    judge_prompt: JudgePromptOption = None,
    model: ModelOption = None,
    device: DeviceOption = None,
    dtype: DtypeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Generate and judge a response per steering method."""
    from topoviz.cli import inputs
    from topoviz.data import CONVERSATION_FIELDS, merge_columns
    from topoviz.steering.judge import load_judge
    from topoviz.study.study import DEFAULT_METHODS

    if (question is not None and file) or (question is None and not file and not messages_path):
        raise TopovizError("Give either a question or --file.")
    if column_options and not file:
        raise TopovizError("--column needs --file.")
    conversation = inputs.read_conversation(system, context, context_path, messages_path)
    question_rows = inputs.read_unlabelled_rows(file, column_options) if file else []
    questions = (
        [inputs.add_conversation(q, conversation) for _, q in question_rows]
        if file
        else inputs.build_questions([] if question is None else [question], conversation)
    )
    methods = methods or list(DEFAULT_METHODS)
    study = topoviz.load_study(study_name, model=model, device=device, dtype=dtype)
    answers = study.steer(
        questions,
        methods,
        max_new_tokens,
        min_new_tokens,
        alpha=alpha,
        k=k,
        equal_norms=equal_norms,
        directions_from=topoviz.load_study(directions_from) if directions_from else None,
        judge=load_judge(judge_model, judge_url, judge_prompt, device=device, dtype=dtype),
        progress=progress,
    )
    rows = [answer.to_dict() for answer in answers]
    columns = ["question", "method"] if file else ["method"]
    text = format_table(describe_labels(rows), [*columns, "label", "response"])
    if any(answer.reasoning for answer in answers):
        rows = [row | {"reasoning": row.get("reasoning", "")} for row in rows]
        text += f"\n\n{format_table(rows, [*columns, 'reasoning'])}"
    if file:
        # The input columns already hold each row's own conversation.
        results = [
            {key: value for key, value in row.items() if key not in CONVERSATION_FIELDS}
            | conversation.to_dict()
            for row in rows
        ]
        input_rows = [row for row, _ in question_rows for _ in methods]
        rows = list(map(merge_columns, input_rows, results, strict=True))
        inputs.print_column_notice(input_rows[0])
    print_result(rows, as_json, text)


def judge_responses(
    file: Path,
    column_options: ColumnsOption = None,
    judge_model: Annotated[
        str | None,
        Option(
            "--judge-model",
            "--model",
            help="The LLM judge: a model at --judge-url, or else a local one.",
        ),
    ] = None,
    judge_url: JudgeUrlOption = None,
    judge_prompt: JudgePromptOption = None,
    device: DeviceOption = None,
    dtype: DtypeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Label each row's `response` to its `question`."""
    from topoviz.cli.inputs import parse_column_options, print_column_notice
    from topoviz.data import merge_columns, read_response_rows
    from topoviz.steering.judge import load_judge

    input_rows, questions, responses = zip(
        *read_response_rows(file, parse_column_options(column_options)), strict=True
    )
    judge = load_judge(judge_model, judge_url, judge_prompt, device=device, dtype=dtype)
    labels = judge.label(questions, responses)
    rows = [
        merge_columns(row, {"question": q.text, "response": response, "label": label})
        for row, q, response, label in zip(input_rows, questions, responses, labels, strict=True)
    ]
    print_column_notice(input_rows[0])
    print_result(
        rows, as_json, format_table(describe_labels(rows), ["label", "question", "response"])
    )


def sweep_hyperparameters(
    study_name: StudyOption = "default",
    methods: MethodsOption = None,
    layers: Annotated[
        list[int] | None, Option("--layer", help="A layer to try. Repeatable.")
    ] = None,
    neighbour_counts: Annotated[
        list[int] | None, Option("--k", help="A nearest-neighbour count to try. Repeatable.")
    ] = None,
    alphas: Annotated[
        list[float] | None, Option("--alpha", help="A steering coefficient to try. Repeatable.")
    ] = None,
    full: Annotated[bool, Option("--full", help="Search the paper's grid, unpruned.")] = False,
    validation_count: Annotated[
        int, Option("--validation", help="The validation question count.")
    ] = 48,
    test_count: Annotated[int, Option("--test", help="The test question count.")] = 150,
    secondary_test_count: Annotated[
        int | None, Option("--others", help="A smaller test question count for secondary methods.")
    ] = None,
    directions_from: Annotated[
        list[str] | None, Option(help="Also test this other study's steering vector. Repeatable.")
    ] = None,
    judge_model: JudgeModelOption = None,
    judge_url: JudgeUrlOption = None,
    judge_prompt: JudgePromptOption = None,
    model: ModelOption = None,
    device: DeviceOption = None,
    dtype: DtypeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Tune, test and save the steering hyperparameters.

    They are chosen on validation questions, and the reported rates are from test questions.
    Under the paper protocol they are chosen on those test questions.
    """
    from topoviz.steering.judge import load_judge
    from topoviz.study import repository

    version = repository.read_version(repository.resolve_save_path(study_name))
    judge = load_judge(judge_model, judge_url, judge_prompt, device=device, dtype=dtype)
    study = topoviz.sweep_study(
        topoviz.load_study(study_name, model=model, device=device, dtype=dtype),
        methods or (),
        layers=layers or (),
        ks=neighbour_counts or (),
        alphas=alphas or (),
        full=full,
        validation=validation_count,
        test=test_count,
        others=secondary_test_count,
        directions_from=[topoviz.load_study(name) for name in directions_from or ()],
        judge=judge,
        progress=progress,
    )
    update_study(study, version)
    if sweep := study.contents.sweep:
        rows = [outcome.to_dict() for outcome in sweep.outcomes.values()]
        table = format_table(rows, SWEEP_COLUMNS)
        text = f"{table}\n\n{judge.description}\n{study.settings.protocol_note}".rstrip()
        print_result(sweep.to_dict(), as_json, text)
