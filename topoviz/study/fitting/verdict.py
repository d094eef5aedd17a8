"""The verdict stage: train the token network, and test it on sources that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from tempfile import TemporaryFile

import numpy as np

from topoviz.arrays import Array
from topoviz.data import Question
from topoviz.detection import Features, Probe, Split, fit_probe
from topoviz.detection.encoder import TokenEncoder
from topoviz.detection.features import compute_summary_tokens
from topoviz.detection.probe import WIDE_C_GRID
from topoviz.detection.suffixes import build_suffixed_copies
from topoviz.detection.tasks import build_binary_task
from topoviz.detection.verdict import VerdictParts, assign_verdict_classes, blend_probes
from topoviz.study.features.source import build_normalized_question
from topoviz.study.fitting.context import FitContext


@dataclass(frozen=True, eq=False)
class TokenTable:
    """The summary tokens of the study's questions, followed by those of the suffixed copies."""

    questions: list[Question]
    tokens: list[Array]  # each is [token, feature], in float16

    def train_network(self, seed: int, omitted_source: str = "") -> tuple[TokenEncoder, Probe]:
        from topoviz.detection.encoder_training import train_encoder

        rows = [
            row
            for row, q in enumerate(self.questions)
            if q.split == "train" and q.source != omitted_source
        ]
        classes = assign_verdict_classes([self.questions[row] for row in rows])
        return train_encoder([self.tokens[row] for row in rows], classes, seed)

    def encode_rows(self, encoder: TokenEncoder, rows: Sequence[int]) -> Array:
        return np.array([encoder.encode_question(self.tokens[r].astype(np.float32)) for r in rows])


def build_token_table(context: FitContext) -> TokenTable:
    """Map the tokens from a temporary file, so that a large fit does not hold them in memory."""
    questions = [*context.questions, *build_suffixed_copies(context.questions)]
    token_counts = []
    with TemporaryFile() as file:
        for question in questions:
            states = context.state_source.get_states(build_normalized_question(question))
            file.write(compute_summary_tokens(states).astype(np.float16).tobytes())
            token_counts.append(states.shape[1])
            context.progress("Reading tokens", len(token_counts), len(questions))
        file.flush()
        table = np.asarray(np.memmap(file, np.float16, "r")).reshape(sum(token_counts), -1)
    return TokenTable(questions, np.split(table, np.cumsum(token_counts)[:-1]))


def fit_verdict_parts(features: Features, labels: Array, split: Split, head: Probe) -> VerdictParts:
    summary = fit_probe(features.summary, labels, split, WIDE_C_GRID)
    return VerdictParts(summary, fit_probe(features.shape, labels, split), head)


def predict_unseen_sources(
    context: FitContext, table: TokenTable, features: Features, parts: VerdictParts, prior: float
) -> Array | None:
    """Return [test question] probabilities, each from a verdict fitted without its source.

    These omit the trained metric, which has seen every source. Return None unless each source
    leaves both classes in the other sources' training and validation questions.
    """
    task = build_binary_task(context.questions)
    labels, split = task.labels, task.split
    sources = np.array([question.source for question in context.questions])
    splits = {
        name: Split(
            split.train[sources[split.train] != name],
            split.validation[sources[split.validation] != name],
            split.test[sources[split.test] == name],
        )
        for name in np.unique(sources[split.test]).tolist()
    }
    if any(len(set(labels[rows])) < 2 for s in splits.values() for rows in (s.train, s.validation)):
        return None
    probabilities = np.zeros(len(labels))
    for done, (name, held_out) in enumerate(splits.items()):
        context.progress("Leaving each source out", done, len(splits))
        encoder, head = table.train_network(context.seed, name)
        summary = fit_probe(features.summary, labels, held_out, [parts.summary.strength])
        rows = np.concatenate([held_out.validation, held_out.test])
        encoded = np.zeros_like(features.encoded)
        encoded[rows] = table.encode_rows(encoder, rows.tolist())
        inputs = replace(features, encoded=encoded)
        other_parts = VerdictParts(summary, parts.shape, head)
        probe = blend_probes(other_parts, inputs, labels, held_out.validation, prior, False)
        probabilities[held_out.test] = probe.predict_positive(inputs.combined[held_out.test])
    return probabilities[split.test]
