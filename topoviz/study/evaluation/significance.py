"""How far a study's scores can be trusted: paired tests, and the spread over seeds."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev

from topoviz.detection import Score
from topoviz.detection.paired import PairedTest, compute_paired_tests
from topoviz.detection.protocol import FitProtocol
from topoviz.llm import DEFAULT_MODEL
from topoviz.llm.validation import validate_integer
from topoviz.progress import ProgressCallback, ignore_progress
from topoviz.study.dataframes import RecordList
from topoviz.study.fitting.pipeline import fit_study, validate_sources
from topoviz.study.study import Study


@dataclass(frozen=True)
class SeedSummary:
    """One detector's mean scores over seeds. Each `_std` is a sample standard deviation."""

    task: str
    detector: str
    kind: str
    protocol: str
    seed_count: int
    n: float  # the mean number of test questions
    accuracy: float
    accuracy_std: float | None  # None for a single seed
    macro_f1: float
    macro_f1_std: float | None
    auroc: float | None  # None if any seed has none
    auroc_std: float | None
    accuracies: list[float]  # by seed


def compare_detectors(study: Study) -> RecordList[PairedTest]:
    """Return McNemar's test of each detector against the others and the baselines, by task."""
    results = study.contents.results.values()
    return RecordList(test for task in results for test in compute_paired_tests(task))


def evaluate_seeds(
    sources: str | Path | Iterable[str | Path],
    model: object = DEFAULT_MODEL,
    *,
    seed_count: int = 5,
    tokenizer: object = None,
    protocol: str = FitProtocol.STANDARD.value,
    span: str | None = None,
    layer: int | None = None,
    rank: int | None = None,
    prior: float = 0.5,
    columns: Mapping[str, str] | None = None,
    device: str | None = None,
    dtype: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> RecordList[SeedSummary]:
    """Fit the detectors with seeds 0 to `seed_count` − 1, and summarise their test scores.

    Each seed has its own splits of the same questions, whose hidden states are computed once.
    """
    seed_count = validate_integer("seed_count", seed_count, 2)
    sources = validate_sources(sources)  # a list, since an iterator would serve one seed only
    scores: list[Score] = []
    for seed in range(seed_count):
        scores += fit_study(
            sources,
            model,
            tokenizer=tokenizer,
            steering=False,
            protocol=protocol,
            span=span,
            layer=layer,
            rank=rank,
            prior=prior,
            seed=seed,
            columns=columns,
            device=device,
            dtype=dtype,
            progress=label_progress(progress, f"Seed {seed}"),
        ).evaluate()
    return summarize_seeds(scores, str(protocol))


def label_progress(progress: ProgressCallback, label: str) -> ProgressCallback:
    return lambda stage, done, total: progress(f"{label}: {stage}", done, total)


def summarize_seeds(scores: Iterable[Score], protocol: str) -> RecordList[SeedSummary]:
    """Summarise the `scores` of all seeds, by task and detector."""
    groups = defaultdict(list)
    for score in scores:
        groups[score.task, score.detector, score.kind].append(score)
    summaries = RecordList[SeedSummary]()
    for key, group in groups.items():
        accuracies = [score.accuracy for score in group]
        aurocs = [score.auroc for score in group if score.auroc is not None]
        auroc, auroc_std = compute_mean_std(aurocs) if len(aurocs) == len(group) else (None, None)
        summaries.append(
            SeedSummary(
                *key,
                protocol,
                len(group),
                fmean(score.n for score in group),
                *compute_mean_std(accuracies),
                *compute_mean_std([score.macro_f1 for score in group]),
                auroc,
                auroc_std,
                accuracies,
            )
        )
    return summaries


def compute_mean_std(values: Sequence[float]) -> tuple[float, float | None]:
    return fmean(values), stdev(values) if len(values) > 1 else None
