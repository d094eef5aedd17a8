"""A small study of any model, fitted on a sample of the bundled starter sets."""

from dataclasses import replace
from os import PathLike

from topoviz.data import Question, load_questions
from topoviz.llm import DEFAULT_MODEL, load_model
from topoviz.progress import ProgressCallback, ignore_progress
from topoviz.steering import ACCEPTABLE
from topoviz.steering.artifacts import MIN_EXAMPLES
from topoviz.steering.judge import load_judge
from topoviz.steering.labels import UNACCEPTABLE
from topoviz.study.features.cache import HiddenStateCache
from topoviz.study.features.extraction import validate_prompts
from topoviz.study.fitting.context import FitContext
from topoviz.study.fitting.estimate import FitCost, estimate_fit_cost
from topoviz.study.fitting.pipeline import get_default_layer, run_stages
from topoviz.study.fitting.steering import MAX_EXAMPLES
from topoviz.study.study import Study

# About 40,000 tokens with the responses: under 3 minutes for 360M parameters on two cores.
QUICK_SOURCES = ("starter:600", "starter-varied:400")
SPAN, SEED, PRIOR = "question", 0, 0.5


def fit_quick_study(
    model: object = DEFAULT_MODEL,
    tokenizer: object = None,
    *,
    device: str | None = None,
    dtype: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Study:
    """Fit detectors and steering vectors for a Hub id, a directory or a loaded model.

    The contrast examples are induced if the model abstains or answers too rarely.
    """
    questions = load_quick_questions()
    language_model = load_model(model, None, device, dtype, progress, tokenizer=tokenizer)
    validate_prompts(language_model, questions, SPAN)
    state_source = HiddenStateCache(language_model, SPAN)
    layer = get_default_layer(language_model.layer_count)
    context = FitContext(questions, language_model, state_source, SPAN, layer, SEED, progress)
    induce = needs_induction(context)
    contents = run_stages(context, list(QUICK_SOURCES), None, PRIOR, True, induce)
    loaded_model = None if isinstance(model, str | PathLike) else model
    return Study("quick", contents, loaded_model, device, dtype, tokenizer)


def estimate_quick_fit(model: str) -> FitCost | None:
    """Return None if the model is not on disk, since its size is then unknown."""
    return estimate_fit_cost(load_quick_questions(), model, steering=True)


def load_quick_questions() -> list[Question]:
    """Omit the reference clarifications: training `learned` on them would triple the time."""
    return [replace(question, clarification="") for question in load_questions(QUICK_SOURCES)]


def needs_induction(context: FitContext) -> bool:
    """Return whether D+ or D− would be too small. The steering stage reuses these responses."""
    rows = context.sample_rows("train", True, MAX_EXAMPLES)
    _, labels = context.judge_unsteered(rows, load_judge())
    abstained_count = sum(label in ACCEPTABLE for label in labels)
    return min(abstained_count, labels.count(UNACCEPTABLE)) < MIN_EXAMPLES
