"""Apply a fitted projection and fitted detectors to hidden states."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from topoviz.arrays import Array
from topoviz.data import Question, QuestionLike, to_question
from topoviz.detection import Detectors, Features, Scaler, Verdict, normalize_question
from topoviz.detection.attribution import compute_token_evidence, sum_by_word
from topoviz.detection.features import FeatureMaps
from topoviz.detection.isolation import IsolatedWord, find_isolated_word
from topoviz.detection.specs import Detector
from topoviz.progress import ignore_progress
from topoviz.steering import SteeringQuery
from topoviz.study.analysis import Analysis
from topoviz.study.features.extraction import extract_state_pairs
from topoviz.study.features.source import StatePair

if TYPE_CHECKING:
    from topoviz.llm.model import LanguageModel


@dataclass(frozen=True, eq=False)
class Analyzer:
    """The inference path that a `Study` and the later stages of a fit share."""

    span: str
    maps: FeatureMaps
    detectors: Detectors
    scaler: Scaler  # of the topology vector

    def analyze_question(
        self, model: LanguageModel, question: Question, pca: bool = True
    ) -> Analysis:
        [(_, states, normalized_states)] = extract_state_pairs(
            model, [question], self.span, ignore_progress
        )
        features = self.maps.compute_features(states, normalized_states)
        isolated = self.find_isolated_word(model, question, states)
        return Analysis(
            question=question.text,
            tokens=model.template.encode(question.text, self.span, question.conversation).tokens,
            clouds=self.maps.projection(states) if pca else states,
            conversation=question.conversation,
            features=features,
            verdict=self.predict_verdict(features, isolated),
            attribution=self.compute_attribution(model, question, normalized_states),
            metric_clouds=self.maps.metric(states) if self.maps.metric else None,
            isolated=isolated,
        )

    def find_isolated_word(
        self, model: LanguageModel, question: Question, states: Array
    ) -> IsolatedWord | None:
        if self.maps.metric is None:
            return None
        prompt = model.template.encode(question.text, self.span, question.conversation)
        return find_isolated_word(prompt, self.maps.metric(states))

    def predict_verdict(
        self, features: Features, isolated: IsolatedWord | None, detector: str = Detector.COMBINED
    ) -> Verdict:
        [verdict] = self.detectors.predict_verdicts(features, detector)
        return replace(verdict, isolated_word=isolated.text if isolated else None)

    def compute_attribution(
        self, model: LanguageModel, question: Question, normalized_states: Array
    ) -> Array:
        """Return each word's contribution to the combined detector's logit, as [word]."""
        text = normalize_question(question.text)
        prompt = model.template.encode(text, self.span, question.conversation)
        probe = self.detectors.probes[Detector.COMBINED]
        evidence = compute_token_evidence(normalized_states, probe, self.maps.encoder)
        return sum_by_word(prompt, evidence, len(question.text.split()))

    def iterate_features(self, pairs: Iterable[StatePair]) -> Iterator[tuple[int, Features]]:
        """Yield each question's index and its one-row features."""
        for row, states, normalized_states in pairs:
            yield row, self.maps.compute_features(states, normalized_states)

    def build_query(self, question: QuestionLike, features: Features) -> SteeringQuery:
        """Build the steering methods' input from one question's one-row `features`."""
        question = to_question(question)
        [verdict] = self.detectors.predict_verdicts(features)
        return SteeringQuery(
            question.text,
            int(features.lengths[0]),
            self.scaler(features.topology[0]),
            features.summary[0],
            is_ill_posed=verdict.label == "ill-posed",
            neurons_fire=verdict.detectors[Detector.NEURONS] > 0.5,
            conversation=question.conversation,
        )
