"""The command that runs the user's own intervention: experiment."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import topoviz
from topoviz.cli import options
from topoviz.cli.commands.steering import describe_labels
from topoviz.cli.console import format_table, print_notice, print_result, progress
from topoviz.errors import TopovizError

if TYPE_CHECKING:
    from topoviz.study import Answer
    from topoviz.study.experiment import Exchange


def run_experiment(
    question: Annotated[str | None, Argument()] = None,
    method: Annotated[str | None, Option(help="Use this steering method of the study.")] = None,
    vector: Annotated[Path | None, Option(help="Use this .safetensors or .gguf vector.")] = None,
    positive: Annotated[Path | None, Option(help="A file of prompts to steer towards.")] = None,
    negative: Annotated[Path | None, Option(help="A file of prompts to steer away from.")] = None,
    neurons: Annotated[str, Option(help="Neurons to ablate or clamp, such as 3,17.")] = "",
    value: Annotated[float | None, Option(help="Clamp the neurons to this, not to 0.")] = None,
    project: Annotated[
        bool, Option("--project", help="Remove the vector's direction instead of adding it.")
    ] = False,
    alpha: Annotated[float | None, Option(help="The vector's multiplier.")] = None,
    layer: Annotated[int | None, Option(help="The layer to change, from 1.")] = None,
    positions: Annotated[
        str, Option(help="onwards, span, last, response, all, or span indices such as 0,-1.")
    ] = "onwards",
    samples: Annotated[int, Option(help="The number of answers to sample.")] = 1,
    temperature: Annotated[float, Option(help="The sampling temperature; 0 is greedy.")] = 0.0,
    seed: Annotated[int, Option(help="The sampling seed.")] = 0,
    reply: Annotated[str | None, Option(help="Your reply to the first answer.")] = None,
    export_path: Annotated[
        Path | None, Option("--export", help="Write the vector to a .safetensors or .gguf file.")
    ] = None,
    overwrite: options.OverwriteOption = False,
    max_new_tokens: Annotated[int, Option(help="The maximum response length in tokens.")] = 48,
    system: options.SystemOption = "",
    context: options.ContextOption = "",
    context_path: options.ContextFileOption = None,
    messages_path: options.MessagesOption = None,
    study_name: options.StudyOption = "default",
    no_study: Annotated[bool, Option("--no-study", help="Use --model without a study.")] = False,
    judge_model: options.JudgeModelOption = None,
    judge_url: options.JudgeUrlOption = None,
    judge_prompt: options.JudgePromptOption = None,
    model: Annotated[
        str | None,
        Option(help="A Hub ID or directory: any model with --no-study, or else the study's."),
    ] = None,
    device: options.DeviceOption = None,
    dtype: options.DtypeOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Run your own intervention, sample it, or export its vector."""
    from topoviz.cli import inputs
    from topoviz.llm import DEFAULT_MODEL
    from topoviz.steering.intervention_spec import parse_indices
    from topoviz.steering.judge import load_judge
    from topoviz.study.samples import build_rate_rows

    conversation = inputs.read_conversation(system, context, context_path, messages_path)
    questions = inputs.build_questions([] if question is None else [question], conversation)
    if not questions and (reply is not None or not export_path):
        raise TopovizError("Give a question, or only --export.")
    if no_study and study_name != "default":
        raise TopovizError("Give either --study or --no-study.")
    options.check_output_path(export_path, overwrite)
    positive_prompts, negative_prompts = (
        [prompt for _, prompt in inputs.read_unlabelled_rows(path, None)] if path else []
        for path in (positive, negative)
    )
    spec = topoviz.InterventionSpec(
        method=method,
        vector=vector,
        positive=positive_prompts,
        negative=negative_prompts,
        neurons=parse_indices("neurons", neurons),
        value=value,
        project=project,
        alpha=alpha,
        layer=layer,
        positions=positions,
    )
    experiment = (
        topoviz.Experiment(model or DEFAULT_MODEL, device=device, dtype=dtype)
        if no_study
        else topoviz.Experiment(
            topoviz.load_study(study_name, model=model, device=device, dtype=dtype)
        )
    )
    result: dict[str, object] = {}
    sections = []
    if export_path:
        experiment.save_vector(spec, export_path, next(iter(questions), None), overwrite)
        result["exported"] = str(export_path)
        sections.append(f"Wrote {export_path}")
    if questions:
        judge = load_judge(judge_model, judge_url, judge_prompt, device=device, dtype=dtype)
        answers = experiment.generate(
            questions,
            spec,
            samples=samples,
            temperature=temperature,
            seed=seed,
            max_new_tokens=max_new_tokens,
            judge=judge,
            progress=progress,
        )
        result |= {"answers": [a.to_dict() for a in answers], "rates": build_rate_rows(answers)}
        sections += [format_answers(answers), format_rates(answers)]
        if reply is not None:
            exchange = experiment.reply(
                answers[0], reply, max_new_tokens=max_new_tokens, judge=judge
            )
            result["reply"] = exchange.to_dict()
            sections += [format_answers([exchange.answer]), format_exchange(exchange)]
        print_notice(judge.description)
    print_result(result, as_json, "\n\n".join(filter(None, sections)))


def format_answers(answers: Sequence[Answer]) -> str:
    rows = describe_labels(answer.to_dict() for answer in answers)
    return format_table(rows, ["method", "layer", "alpha", "label", "response"])


def format_rates(answers: Sequence[Answer]) -> str:
    from topoviz.study.samples import count_labels

    rows = describe_labels(
        {"label": label, "rate (95% interval)": rate}
        for _, rates in count_labels(answers)
        for label, rate in rates.items()
    )
    return format_table(rows, list(rows[0])) if rows else ""


def format_exchange(exchange: Exchange) -> str:
    """Tabulate the verdict, and each layer's mean bar length, before and after the reply."""
    sides = {"before": exchange.before, "after": exchange.after}
    means = {name: side.descriptors[:, 0].tolist() for name, side in sides.items()}
    rows = [
        {"layer": layer, "mean lifetime before": before, "after": after}
        for layer, (before, after) in enumerate(zip(*means.values(), strict=True), 1)
    ]
    text = format_table(rows, list(rows[0]))
    if exchange.before.p_ill_posed is None:
        return text
    verdicts = [{"reply": name} | side.to_dict() for name, side in sides.items()]
    return f"{text}\n\n{format_table(verdicts, ['reply', 'verdict', 'p_ill_posed', 'unfamiliar'])}"
