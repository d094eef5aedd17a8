"""A fitted study: the public interface for analysis, scoring and steering."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from topoviz.arrays import Array
from topoviz.data import (
    PUBLIC_DATASETS,
    Question,
    QuestionLike,
    is_available,
    load_dataset,
    to_question,
    to_questions,
)
from topoviz.data.conversation import MessageLike
from topoviz.detection.features import FeatureMaps
from topoviz.detection.specs import Detector
from topoviz.errors import Remedy, TopovizError
from topoviz.llm import load_model
from topoviz.llm.prompt import validate_question
from topoviz.llm.validation import validate_finite, validate_integer, validate_token_limits
from topoviz.progress import ProgressCallback, ignore_progress
from topoviz.steering import (
    METHOD_SPECS,
    GenerationRequest,
    Method,
    SteeringArtifacts,
    SteeringQuery,
    build_request,
    get_default_hyperparameters,
    get_unavailable_reason,
)
from topoviz.steering.judge import Judge
from topoviz.steering.requests import can_borrow_vector, equalize_norms
from topoviz.steering.responses import collect_responses, stream_responses
from topoviz.steering.validation import to_string_list
from topoviz.study import repository
from topoviz.study.analysis import Analysis
from topoviz.study.analyzer import Analyzer
from topoviz.study.arguments import add_conversation
from topoviz.study.compatibility import find_mismatch
from topoviz.study.contents import Contents
from topoviz.study.dataframes import AnswerList, ScoreList, VerdictList
from topoviz.study.display import NotebookDisplay
from topoviz.study.features.extraction import extract_state_pairs
from topoviz.study.labelling import label_responses
from topoviz.study.redaction import redact_model_path, require_model_path
from topoviz.topology import Space

if TYPE_CHECKING:
    from topoviz.llm.model import LanguageModel

DEFAULT_METHODS = (Method.NONE.value, Method.GLOBAL.value, Method.LOCAL.value)
DEFAULT_NEW_TOKENS = 48


def load_study(
    name: str | Path = "default",
    *,
    model: object = None,
    tokenizer: object = None,
    device: str | None = None,
    dtype: str | None = None,
) -> Study:
    """Load a bundled or cached study by name, or any study by path.

    `model` overrides the stored location of its model, or is a loaded model with its `tokenizer`.
    `dtype` defaults to the one that the study was fitted with.
    """
    path = repository.find_study(name)
    return Study(path.stem, repository.read_contents(path), model, device, dtype, tokenizer)


class Study(NotebookDisplay):
    """Fitted detectors and steering artifacts. The first call that needs the model loads it."""

    def __init__(
        self,
        name: str,
        contents: Contents,
        model: object = None,
        device: str | None = None,
        dtype: str | None = None,
        tokenizer: object = None,
    ) -> None:
        self.name, self.contents, self.settings = name, contents, contents.settings
        self._model_override, self._device, self._dtype = model, device, dtype
        self._tokenizer = tokenizer

    def __repr__(self) -> str:
        model = redact_model_path(self.settings.model)  # a notebook stores this text
        return f"Study({self.name!r}, {model}, {len(self.contents.ids)} questions)"

    def with_contents(self, contents: Contents) -> Study:
        """Return a study with other `contents`, and the same name and model options."""
        return Study(
            self.name, contents, self._model_override, self._device, self._dtype, self._tokenizer
        )

    def save(self, name_or_path: str | Path, overwrite: bool = False, text: bool = True) -> Path:
        """Write the study, and return its path. `text=False` omits all questions and paths."""
        data = repository.encode_study(self.contents, text)
        return repository.write_study(data, repository.resolve_output_path(name_or_path), overwrite)

    def load_model(self, progress: ProgressCallback = ignore_progress) -> LanguageModel:
        """Load the model, and verify that it is the one that the study was fitted on."""
        settings, override = self.settings, self._model_override
        if not override:
            require_model_path(self.name, settings.model)
        name, revision = (override, None) if override else (settings.model, settings.revision)
        # A loaded model keeps its own dtype.
        dtype = self._dtype or (settings.dtype if isinstance(name, str | Path) else None)
        model = load_model(name, revision, self._device, dtype, progress, tokenizer=self._tokenizer)
        model = model.match_template_date(settings.template)
        if mismatch := find_mismatch(self.contents, model):
            raise TopovizError(
                f"The study {self.name} was fitted with {mismatch} than {model.name} has. "
                "Use the model that it was fitted on, or fit it again."
            )
        return model

    @cached_property
    def analyzer(self) -> Analyzer:
        contents, settings = self.contents, self.settings
        metric = contents.metric_space.metric if contents.metric_space else None
        maps = FeatureMaps(contents.projection, settings.layer, metric, contents.detectors.encoder)
        return Analyzer(settings.span, maps, contents.detectors, contents.scaler)

    @cached_property
    def questions(self) -> list[Question]:
        """The questions, with redacted text restored from the downloaded public datasets."""
        stored = self.contents.questions
        sources = {q.source for q in stored if not q.text and q.source in PUBLIC_DATASETS}
        public = {q.id: q for name in sources if is_available(name) for q in load_dataset(name)}
        return [
            replace(q, text=public[key].text, conversation=public[key].conversation)
            if not q.text and key in public
            else q
            for q, key in zip(stored, self.contents.ids, strict=True)
        ]

    def require_text(self) -> None:
        """Raise if any question's text is redacted and cannot be restored."""
        if source := next((q.source for q in self.questions if not q.text), None):
            hint = (
                f"{Remedy.DOWNLOAD_DATASET.format(source)}."
                if source in PUBLIC_DATASETS
                else "It was left out."
            )
            raise TopovizError(f"This needs the text of the questions from {source}. {hint}")

    @property
    def steering(self) -> SteeringArtifacts:
        if self.contents.steering is None:
            raise TopovizError(get_unavailable_reason(Method.GLOBAL, None))
        return self.contents.steering

    def evaluate(self) -> ScoreList:
        """Return every detector's and control's score on the test questions."""
        return ScoreList(score for task in self.contents.results.values() for score in task.scores)

    def analyze(
        self,
        question: QuestionLike,
        pca: bool = True,
        progress: ProgressCallback = ignore_progress,
        *,
        system: str = "",
        context: str = "",
        messages: Sequence[MessageLike] = (),
    ) -> Analysis:
        """Compute every layer's point cloud and barcode, and the verdict.

        With `pca=False`, the point clouds keep all dimensions of the hidden states.
        The `system` prompt, the earlier `messages` and the `context` passage precede the question.
        """
        question = add_conversation(to_question(question), system, context, messages)
        question = replace(question, text=validate_question(question.text))
        stored = [
            example
            for example in self.contents.examples
            if (example.question, example.conversation) == (question.text, question.conversation)
        ]
        if stored and pca:
            if self._model_override:  # it may not be the study's model, so verify it
                self.load_model(progress)
            analysis = stored[0]
        else:
            analysis = self.analyzer.analyze_question(self.load_model(progress), question, pca)
        model_name = redact_model_path(self.settings.model)
        return replace(analysis, model_name=model_name, span=self.settings.span)

    def compute_steered_clouds(self, request: GenerationRequest, space: str = Space.PAPER) -> Array:
        """Return the [layer, token, axis] point clouds under the request's intervention."""
        model = self.load_model()
        prompt = model.encode(
            request.question, self.settings.span, conversation=request.conversation
        )
        project = self.contents.get_space_map(space)
        return project(model.extract_steered_states(prompt, request.intervention))

    def score(
        self,
        questions: QuestionLike | Iterable[QuestionLike],
        detector: str = Detector.COMBINED.value,
        progress: ProgressCallback = ignore_progress,
    ) -> VerdictList:
        """Return a verdict for each question, in input order."""
        parsed, analyzer = to_questions(questions), self.analyzer
        analyzer.detectors.validate_name(detector)
        model = self.load_model(progress)
        pairs = extract_state_pairs(model, parsed, self.settings.span, progress)
        verdicts = {
            row: analyzer.predict_verdict(
                analyzer.maps.compute_features(states, normalized_states),
                analyzer.find_isolated_word(model, parsed[row], states),
                detector,
            )
            for row, states, normalized_states in pairs
        }
        return VerdictList([verdicts[row] for row in range(len(parsed))], parsed, questions)

    def plan(
        self,
        question: QuestionLike | Analysis | SteeringQuery,
        methods: str | Iterable[str] = DEFAULT_METHODS,
        *,
        alpha: float | None = None,
        k: int | None = None,
        equal_norms: bool = False,
        directions_from: Study | None = None,
    ) -> list[GenerationRequest]:
        """Build each method's generation request. `alpha` and `k` override its tuned values.

        With `equal_norms`, every plain steering vector is scaled to the norm of the first one.
        `directions_from` supplies the global and contrast vectors.
        """
        methods = to_string_list(methods, "method")
        self._validate_steering_arguments(methods, alpha, k)
        if not isinstance(question, Analysis | SteeringQuery):
            question = self.analyze(question)
        if isinstance(question, Analysis):
            analyzed = Question(question.question, conversation=question.conversation)
            question = self.analyzer.build_query(analyzed, question.features)
        artifacts = (
            self.borrow_vectors(directions_from) if directions_from else self.contents.steering
        )
        requests = []
        for method in methods:
            hyperparameters = None
            if artifacts and METHOD_SPECS[method].intervenes:
                default = get_default_hyperparameters(method, artifacts)
                hyperparameters = replace(
                    default,
                    alpha=default.alpha if alpha is None else alpha,
                    k=default.k and (k or default.k),
                )
            request = build_request(method, question, artifacts, hyperparameters)
            is_borrowed = request.intervention and can_borrow_vector(method, self.steering)
            if directions_from and is_borrowed:
                request = replace(request, vector_source=directions_from.name)
            requests.append(request)
        return equalize_norms(requests) if equal_norms else requests

    def borrow_vectors(self, other: Study) -> SteeringArtifacts:
        """Return this study's artifacts, with the global and contrast vectors of `other`."""
        artifacts, donor = self.steering, other.steering
        spaces = {(s.weights, s.span, s.layer) for s in (self.settings, other.settings)}
        if donor.examples.shortage_message or len(spaces) > 1 or not self._has_same_model(other):
            raise TopovizError(
                f"{self.name} cannot use the steering vectors of {other.name}: both need "
                "steering, and the same model, span and layer."
            )
        return replace(artifacts, overall=donor.overall, contrast=donor.contrast)

    def _has_same_model(self, other: Study) -> bool:
        settings, other_settings = self.settings, other.settings
        if settings.identity and other_settings.identity:
            return settings.identity == other_settings.identity
        if settings.revision and settings.revision == other_settings.revision:
            return True  # a Hub revision is immutable
        model = self.load_model().match_template_date(other_settings.template)
        return not find_mismatch(other.contents, model)

    def stream(
        self,
        plans: Sequence[GenerationRequest],
        max_new_tokens: int = DEFAULT_NEW_TOKENS,
        min_new_tokens: int = 0,
    ) -> Iterator[list[str]]:
        """Yield all partial responses after each token. Stop iterating to stop generating.

        `split_reasoning` separates a reasoning model's text into its reasoning and its answer.
        """
        texts = [""] * len(plans)
        for step in stream_responses(
            self.load_model(), plans, self.settings.span, max_new_tokens, min_new_tokens
        ):
            for row, (text, _) in step.items():
                texts[row] = text
            yield list(texts)

    def steer(
        self,
        question: QuestionLike | Iterable[QuestionLike],
        methods: str | Iterable[str] = DEFAULT_METHODS,
        max_new_tokens: int = DEFAULT_NEW_TOKENS,
        min_new_tokens: int = 0,
        *,
        system: str = "",
        context: str = "",
        messages: Sequence[MessageLike] = (),
        alpha: float | None = None,
        k: int | None = None,
        equal_norms: bool = False,
        directions_from: Study | None = None,
        judge: Judge | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> AnswerList:
        """Generate and judge an answer for each question and method.

        `system`, `context` and `messages` apply to every question. See `plan` for the options.
        """
        methods = to_string_list(methods, "method")
        self._validate_steering_arguments(methods, alpha, k)
        validate_token_limits(max_new_tokens, min_new_tokens)
        questions = [add_conversation(q, system, context, messages) for q in to_questions(question)]
        if isinstance(question, str):
            questions = [replace(questions[0], text=validate_question(question))]
        model, span = self.load_model(progress), self.settings.span
        pairs = extract_state_pairs(model, questions, span, progress)
        requests_by_row = {
            row: self.plan(
                self.analyzer.build_query(questions[row], features),
                methods,
                alpha=alpha,
                k=k,
                equal_norms=equal_norms,
                directions_from=directions_from,
            )
            for row, features in self.analyzer.iterate_features(pairs)
        }
        requests = [request for row in range(len(questions)) for request in requests_by_row[row]]
        responses = collect_responses(
            model, requests, span, progress, max_new_tokens, min_new_tokens
        )
        return AnswerList(label_responses(requests, responses, judge))

    def require_methods(self, methods: Iterable[str]) -> None:
        """Raise if a method is unknown, or needs an artifact that this study lacks."""
        for method in methods:
            if reason := get_unavailable_reason(method, self.contents.steering):
                raise TopovizError(reason)

    def _validate_steering_arguments(
        self, methods: Sequence[str], alpha: float | None, k: int | None
    ) -> None:
        self.require_methods(methods)
        if alpha is not None:
            validate_finite("alpha", alpha)
        if k is not None:
            validate_integer("k", k, 1)
