"""The user's own interventions, sampled answers and replies, with a study or with any model."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from topoviz.data import Conversation, Message, Question, QuestionLike, to_question, to_questions
from topoviz.errors import TopovizError
from topoviz.llm import load_model
from topoviz.llm.intervention import SPAN_FREE_POSITIONS
from topoviz.llm.prompt import validate_question
from topoviz.llm.sampling import Sampling
from topoviz.llm.validation import validate_finite, validate_integer
from topoviz.progress import ProgressCallback, ignore_progress
from topoviz.steering import METHOD_SPECS, GenerationRequest, Hyperparameters, InterventionSpec
from topoviz.steering.judge import Judge
from topoviz.steering.responses import collect_responses
from topoviz.steering.vector_files import write_vector_file
from topoviz.study.analysis import Answer, TopologyAnalysis
from topoviz.study.dataframes import AnswerList
from topoviz.study.fitting.pipeline import get_default_layer
from topoviz.study.inspection import analyze_topology
from topoviz.study.interventions import apply_options, build_custom_intervention, plan_method
from topoviz.study.labelling import label_responses
from topoviz.study.study import DEFAULT_NEW_TOKENS, Study

if TYPE_CHECKING:
    from topoviz.llm.model import LanguageModel

MAX_SAMPLES = 1000


@dataclass(frozen=True)
class Exchange:
    """A question before and after the user's reply to a clarifying question."""

    before: TopologyAnalysis  # with a study, both are an `Analysis`, which has a verdict
    after: TopologyAnalysis
    answer: Answer  # to the reply

    def to_dict(self) -> dict[str, object]:
        return {name: part.to_dict() for name, part in vars(self).items()}


class Experiment:
    """Runs interventions on a study's model, or on a Hub id, a directory or a loaded model."""

    def __init__(
        self,
        source: object,
        tokenizer: object = None,
        *,
        device: str | None = None,
        dtype: str | None = None,
    ) -> None:
        self.study = source if isinstance(source, Study) else None
        if self.study and (tokenizer is not None or device or dtype):
            raise TopovizError("Pass a study's tokenizer, device and dtype to load_study.")
        self.span = self.study.settings.span if self.study else "question"
        self._source, self._tokenizer, self._device, self._dtype = source, tokenizer, device, dtype

    def load_model(self, progress: ProgressCallback = ignore_progress) -> LanguageModel:
        if self.study:
            return self.study.load_model(progress)
        return load_model(
            self._source, None, self._device, self._dtype, progress, tokenizer=self._tokenizer
        )

    def plan(
        self,
        questions: QuestionLike | Iterable[QuestionLike] | None,
        spec: InterventionSpec | None = None,
    ) -> list[GenerationRequest]:
        """Build each question's request. Without questions, build one that applies to any."""
        if not isinstance(spec := spec or InterventionSpec(), InterventionSpec):
            raise TopovizError(f"spec must be an InterventionSpec, not {type(spec).__name__}.")
        parsed = [] if questions is None else to_questions(questions)
        parsed = [replace(q, text=validate_question(q.text)) for q in parsed]
        if spec.method:
            if self.study is None:
                raise TopovizError(f"The method {spec.method} needs a study.")
            targets = [None] if questions is None else parsed
            requests = [
                replace(plan_method(self.study, spec, q), method=spec.name) for q in targets
            ]
        else:
            requests = self._plan_custom([Question("")] if questions is None else parsed, spec)
        return [replace(r, intervention=apply_options(r.intervention, spec)) for r in requests]

    def _plan_custom(
        self, questions: Sequence[Question], spec: InterventionSpec
    ) -> list[GenerationRequest]:
        model = self.load_model()
        layer = self.study.settings.layer if self.study else get_default_layer(model.layer_count)
        intervention = build_custom_intervention(model, spec, self.span, layer)
        values = (
            Hyperparameters(intervention.layers[0], intervention.alpha) if intervention else None
        )
        layer_count = len(intervention.layers) if intervention else 0  # an answer states only one
        name = spec.name + f" ({layer_count} layers)" * (layer_count > 1)
        return [
            GenerationRequest(q.text, name, intervention, values, conversation=q.conversation)
            for q in questions
        ]

    def generate(
        self,
        questions: QuestionLike | Iterable[QuestionLike],
        spec: InterventionSpec | None = None,
        *,
        samples: int = 1,
        temperature: float = 0.0,
        seed: int = 0,
        max_new_tokens: int = DEFAULT_NEW_TOKENS,
        judge: Judge | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> AnswerList:
        """Generate and judge `samples` answers to each question. Temperature 0 is greedy."""
        samplings = list_samplings(samples, temperature, seed)
        model = self.load_model(progress)
        requests = [
            replace(request, sampling=sampling)
            for request in self.plan(to_questions(questions), spec)
            for sampling in samplings
        ]
        responses = collect_responses(model, requests, self.span, progress, max_new_tokens)
        return AnswerList(label_responses(requests, responses, judge))

    def reply(
        self,
        answer: Answer,
        text: str,
        spec: InterventionSpec | None = None,
        *,
        max_new_tokens: int = DEFAULT_NEW_TOKENS,
        judge: Judge | None = None,
    ) -> Exchange:
        """Reply to `answer` with `text`. The next answer is greedy, and by default unsteered."""
        before = Question(answer.question, conversation=answer.conversation)
        after = build_follow_up(answer, text)
        [next_answer] = self.generate(after, spec, max_new_tokens=max_new_tokens, judge=judge)
        return Exchange(self._analyze(before), self._analyze(after), next_answer)

    def _analyze(self, question: Question) -> TopologyAnalysis:
        if self.study:
            return self.study.analyze(question)
        return analyze_topology(self.load_model(), question.text, question.conversation)

    def save_vector(
        self,
        spec: InterventionSpec,
        path: str | Path,
        question: QuestionLike | None = None,
        overwrite: bool = False,
    ) -> Path:
        """Write the vector times α, as safetensors or GGUF according to the suffix of `path`."""
        if (path := Path(path)).exists() and not overwrite:
            raise TopovizError(f"{path} exists already. Choose another name, or overwrite it.")
        [request] = self.plan(None if question is None else [to_question(question)], spec)
        if request.intervention is None:
            raise TopovizError(f"{request.method} applies no vector here, so none is exported.")
        write_vector_file(request.intervention, path)
        return path

    def apply(
        self,
        model: object,
        spec: InterventionSpec,
        questions: QuestionLike | Iterable[QuestionLike] | None = None,
    ) -> AbstractContextManager[None]:
        """Return a context in which `model.generate` applies `spec` to prompts with `questions`."""
        from topoviz.llm.external_generation import steer_generate

        requests = self.plan(questions, spec)
        if spec.method and METHOD_SPECS[spec.method].prompt_suffix:
            raise TopovizError(f"{spec.method} changes the prompt, and no hidden state.")
        if questions is None:
            if spec.positions not in SPAN_FREE_POSITIONS:
                choices = ", ".join(SPAN_FREE_POSITIONS)
                raise TopovizError(f"Give the questions, or positions from: {choices}.")
            return steer_generate(model, [((), requests[0].intervention)])
        encode, targets = self.load_model().encode, []
        for request in requests:
            prompt = encode(request.text, self.span, conversation=request.conversation)
            targets.append((prompt.ids[prompt.start : prompt.stop], request.intervention))
        keys = {(ids, intervention and intervention.key) for ids, intervention in targets}
        if len(keys) > len(dict(targets)):
            raise TopovizError("Two questions have the same text and different interventions.")
        return steer_generate(model, targets)


def list_samplings(samples: int, temperature: float, seed: int) -> Sequence[Sampling | None]:
    """Return the decoding settings of each sample: None for the one greedy answer."""
    samples = validate_integer("samples", samples, 1, MAX_SAMPLES)
    seed = validate_integer("seed", seed, 0)
    if (temperature := validate_finite("temperature", temperature)) < 0:
        raise TopovizError(f"temperature must be at least 0, not {temperature:g}.")
    if temperature == 0 and samples > 1:
        raise TopovizError("Several samples need a temperature above 0, or all would be equal.")
    return [Sampling(temperature, seed, i) for i in range(samples)] if temperature else [None]


def build_follow_up(answer: Answer, reply: str) -> Question:
    """Return the next user turn: `reply`, and then the original question again.

    Attention is causal, so only a repeated question's hidden states can depend on the reply.
    """
    if not isinstance(reply, str) or not reply.strip():
        raise TopovizError("The reply must be text that is not empty.")
    earlier = answer.conversation
    first_turn = "\n\n".join(filter(None, [earlier.context, answer.question]))
    turns = *earlier.messages, Message("user", first_turn), Message("assistant", answer.response)
    return Question(
        answer.question, conversation=Conversation(earlier.system, reply.strip(), turns)
    )
