"""The inputs that every stage of a fit, and a sweep, share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from topoviz.arrays import Array
from topoviz.data import PUBLIC_DATASETS, Question
from topoviz.detection.protocol import FitProtocol
from topoviz.progress import ProgressCallback
from topoviz.steering import GenerationRequest, Method
from topoviz.steering.judge import Judge
from topoviz.steering.responses import FIT_NEW_TOKENS, generate_responses
from topoviz.study.features.source import HiddenStateSource

if TYPE_CHECKING:
    from topoviz.llm.model import LanguageModel


@dataclass(frozen=True, eq=False)
class FitContext:
    questions: Sequence[Question]  # a row is an index into these
    model: LanguageModel
    state_source: HiddenStateSource
    span: str
    layer: int  # counted from 1
    seed: int
    progress: ProgressCallback
    protocol: str = FitProtocol.STANDARD.value

    def sample_rows(self, split: str, is_ill_posed: bool, count: int | None = None) -> list[int]:
        """Return a seeded sample of rows, with those of public datasets last."""
        questions = self.questions
        rows = [
            row
            for row, q in enumerate(questions)
            if (q.split, q.ill_posed) == (split, is_ill_posed)
        ]
        rows = [rows[index] for index in np.random.default_rng(self.seed).permutation(len(rows))]
        return sorted(rows, key=lambda row: questions[row].source in PUBLIC_DATASETS)[:count]

    def compute_mean_states(self, questions: Sequence[Question]) -> Array:
        """Return the hidden states averaged over tokens, as [question, layer, dim]."""
        self.state_source.prefetch(questions, self.progress)
        shape = len(questions), self.model.layer_count, self.model.hidden_size
        means = np.empty(shape, np.float32)
        for index, question in enumerate(questions):
            means[index] = self.state_source.get_states(question).mean(1)
        return means

    def generate_responses(
        self,
        requests: Sequence[GenerationRequest],
        stage: str,
        max_new_tokens: int = FIT_NEW_TOKENS,
    ) -> list[str]:
        return generate_responses(
            self.model, requests, self.span, self.progress, stage, max_new_tokens
        )

    def judge_unsteered(self, rows: Sequence[int], judge: Judge) -> tuple[list[str], list[str]]:
        """Return the unsteered responses to these questions, and their labels."""
        questions = [self.questions[row] for row in rows]
        requests = [
            GenerationRequest(q.text, Method.NONE, conversation=q.conversation) for q in questions
        ]
        responses = self.generate_responses(requests, "Answering unsteered")
        return responses, judge.label(questions, responses)
