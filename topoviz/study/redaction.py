"""Remove questions' text and local filesystem paths from a study that is saved for sharing."""

from dataclasses import replace
from pathlib import Path, PureWindowsPath

from topoviz.arrays import Array
from topoviz.data import NO_CONVERSATION
from topoviz.errors import Remedy, TopovizError
from topoviz.study.contents import Contents

# A Hub id cannot contain a colon, so a redacted name never resolves to a Hub model.
LOCAL_PREFIX = "local:"


def redact_text(contents: Contents, rows: set[int]) -> Contents:
    """Remove the text of the questions in `rows`, and of every response to them."""

    def redact_responses(responses: list[str], response_rows: Array) -> list[str]:
        pairs = zip(responses, response_rows, strict=False)  # a method may answer only a prefix
        return ["" if row in rows else response for response, row in pairs]

    questions = [
        replace(q, text="", clarification="", marked="", pair="", conversation=NO_CONVERSATION)
        if row in rows
        else q
        for row, q in enumerate(contents.questions)
    ]
    steering, sweep = contents.steering, contents.sweep
    if steering:
        responses = redact_responses(steering.examples.responses, steering.examples.rows)
        steering = replace(steering, examples=replace(steering.examples, responses=responses))
    if sweep:
        outcomes = {
            method: replace(outcome, responses=redact_responses(outcome.responses, sweep.rows))
            for method, outcome in sweep.outcomes.items()
        }
        sweep = replace(sweep, outcomes=outcomes)
    return replace(contents, questions=questions, steering=steering, sweep=sweep)


def redact_model_path(model: str) -> str:
    """Reduce a model directory's path to `local:NAME`. A Hub id is returned unchanged."""
    path = PureWindowsPath(model)  # parses both separators: the study may come from either OS
    if path.anchor or model.startswith((".", "~")) or Path(model).is_dir():
        return LOCAL_PREFIX + path.name
    return model


def redact_paths(contents: Contents) -> Contents:
    """Redact the two stored strings that can be paths: the model's and the sweep's judge's."""
    settings = replace(contents.settings, model=redact_model_path(contents.settings.model))
    sweep = contents.sweep and replace(
        contents.sweep, judge=redact_model_path(contents.sweep.judge)
    )
    return replace(contents, settings=settings, sweep=sweep)


def require_model_path(study_name: str, model: str) -> None:
    """Raise if `model` was redacted, since only the user knows where that directory is."""
    if model.startswith(LOCAL_PREFIX):
        raise TopovizError(
            f"The study {study_name} was saved without the path of its local model "
            f"{model.removeprefix(LOCAL_PREFIX)}. "
            f"{Remedy.LOCATE_MODEL.format()}."
        )
