"""Analyse a question's topology with any model, and no study."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from topoviz.data import Conversation, QuestionLike, to_question
from topoviz.data.conversation import MessageLike
from topoviz.errors import TopovizError
from topoviz.llm import DEFAULT_MODEL, SPANS, load_model
from topoviz.llm.prompt import validate_question
from topoviz.progress import ProgressCallback, ignore_progress
from topoviz.study.analysis import TopologyAnalysis
from topoviz.study.arguments import add_conversation
from topoviz.study.redaction import redact_model_path

if TYPE_CHECKING:
    from topoviz.llm.model import LanguageModel


def analyze_question(
    question: QuestionLike,
    model: object = DEFAULT_MODEL,
    tokenizer: object = None,
    *,
    system: str = "",
    context: str = "",
    messages: Sequence[MessageLike] = (),
    span: str = "question",
    device: str | None = None,
    dtype: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> TopologyAnalysis:
    """Compute every layer's point cloud and barcode, in the model's full hidden space.

    `model` is a Hub id, a directory, or a loaded transformers model with its `tokenizer`.
    """
    parsed = add_conversation(to_question(question), system, context, messages)
    text = validate_question(parsed.text)
    validate_span(span)
    language_model = load_model(model, None, device, dtype, progress, tokenizer=tokenizer)
    return analyze_topology(language_model, text, parsed.conversation, span)


def analyze_topology(
    model: LanguageModel, question: str, conversation: Conversation, span: str = "question"
) -> TopologyAnalysis:
    prompt = model.encode(question, span, conversation=conversation)
    [(_, states)] = model.extract_hidden_states([prompt])
    return TopologyAnalysis(
        prompt.question,
        prompt.tokens,
        states,
        conversation=conversation,
        model_name=redact_model_path(model.name),
        span=span,
    )


def validate_span(span: str) -> None:
    if span not in SPANS:
        raise TopovizError(f"Unknown span {span!r}. Choose from: {', '.join(SPANS)}.")
