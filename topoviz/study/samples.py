"""Sampled answers, and the rates of their labels."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from topoviz.stats import Rate
from topoviz.steering.labels import LABELS
from topoviz.study.analysis import Answer


@dataclass(frozen=True, kw_only=True)
class SampledAnswer(Answer):
    temperature: float
    seed: int
    sample: int  # from 0


def count_labels(answers: Iterable[Answer]) -> list[tuple[SampledAnswer, dict[str, Rate]]]:
    """Return the first sample and the label rates of each question and intervention.

    Questions are not pooled, since Wilson's interval needs independent, identically distributed
    samples. Greedy answers have no rates.
    """
    groups: dict[object, dict[tuple[int, int], SampledAnswer]] = defaultdict(dict)
    for a in answers:
        if isinstance(a, SampledAnswer):
            key = a.question, a.conversation, a.method, a.layer, a.alpha, a.norm, a.temperature
            groups[key][a.seed, a.sample] = a  # a repeated question repeats its samples
    results = []
    for group in groups.values():
        labels = [answer.label for answer in group.values()]
        rates = {label: Rate(labels.count(label), len(labels)) for label in (*LABELS, *labels)}
        results.append((next(iter(group.values())), rates))
    return results


def build_rate_rows(answers: Iterable[Answer]) -> list[dict[str, object]]:
    """Return a flat row for each question, intervention and label."""
    return [
        {"question": first.question, **first.conversation.to_dict(), "method": first.method}
        | {"layer": first.layer, "alpha": first.alpha, "temperature": first.temperature}
        | {"label": label, "count": rate.count, "n": rate.n, "rate": rate.value}
        | {"rate_low": rate.interval[0], "rate_high": rate.interval[1]}
        for first, rates in count_labels(answers)
        for label, rate in rates.items()
    ]
