"""Time topoviz and the baseline in one run: python -m benchmarks.speed [PART]...

Parts: python, sweep (needs steering-vectors), cli, fit (needs AmbigQA), growth, browser.
"""

import os
import sys
from collections.abc import Callable
from functools import cache, partial
from itertools import chain, product
from pathlib import Path
from statistics import median
from subprocess import DEVNULL
from tempfile import TemporaryDirectory
from time import perf_counter, sleep
from timeit import repeat
from typing import TYPE_CHECKING
from unittest.mock import patch

import psutil

import topoviz
from benchmarks import browser
from topoviz.data import load_dataset, load_questions, to_csv
from topoviz.llm import DEFAULT_MODEL
from topoviz.steering.judge import load_judge
from topoviz.steering.responses import FIT_NEW_TOKENS, stream_responses
from topoviz.steering.specs import Method

if TYPE_CHECKING:
    from benchmarks.baseline import Baseline

SHORT_QUESTION = "Who won the final of the cup there?"  # nine tokens
UNNORMALIZED_QUESTION = "who won the final of the cup over there"
QUESTIONS = [question.text for question in load_dataset("starter")[::40]][:100]
LONG_QUESTION = " ".join(QUESTIONS[:95])
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def measure_seconds(function: Callable[[], object], run_count: int = 1) -> float:
    """Return the median duration of `run_count` calls."""
    return median(repeat(function, number=1, repeat=run_count))


def print_timing(label: str, seconds: float, baseline_seconds: float | None = None) -> None:
    line = f"{label:<64}{seconds:7.3g} s"
    if baseline_seconds:
        line += f"  baseline {baseline_seconds:7.3g} s  {baseline_seconds / seconds:.1f}×"
    print(line, flush=True)


@cache
def load_baseline() -> Baseline:
    from benchmarks.baseline import Baseline

    return Baseline(DEFAULT_MODEL)


def measure_command(label: str, *arguments: object, cache_directory: str | None = None) -> float:
    """Run `topoviz ARGUMENTS`, print its duration and peak memory, and return the duration."""
    environment = os.environ | ({"TOPOVIZ_CACHE": cache_directory} if cache_directory else {})
    command = [sys.executable, "-m", "topoviz.cli", *map(str, arguments)]
    start_time, peak_bytes = perf_counter(), 0
    process = psutil.Popen(command, env=environment, stdout=DEVNULL, stderr=DEVNULL)
    while process.poll() is None:  # polled, because a child inherits its parent's ru_maxrss
        peak_bytes = max(peak_bytes, process.memory_info().rss)
        sleep(0.01)
    if process.returncode:
        raise SystemExit(f"Exit code {process.returncode}: {' '.join(command)}")
    seconds = perf_counter() - start_time
    print_timing(f"{label} (peak {peak_bytes / 1e9:.2f} GB)", seconds)
    return seconds


def benchmark_python() -> None:
    print_timing("load_study", measure_seconds(topoviz.load_study, 3))
    study = topoviz.load_study()
    study.steer("Warm up.", max_new_tokens=1)

    def benchmark_analysis(question: str, run_count: int, label_suffix: str = "") -> None:
        print_timing(
            f"analyze, {len(study.analyze(question).tokens)} tokens{label_suffix}",
            measure_seconds(lambda: study.analyze(question).lifetimes, run_count),
            measure_seconds(lambda: load_baseline().analyze_question(question), run_count),
        )

    benchmark_analysis(SHORT_QUESTION, 9)
    benchmark_analysis(UNNORMALIZED_QUESTION, 9, ", lower case")
    benchmark_analysis(LONG_QUESTION, 1)
    print_timing(
        "steer, 3 × 48 tokens",
        measure_seconds(lambda: study.steer(SHORT_QUESTION, min_new_tokens=48), 3),
        measure_seconds(lambda: load_baseline().generate_steered_responses(SHORT_QUESTION, 48), 3),
    )
    seconds = measure_seconds(lambda: study.steer(LONG_QUESTION, min_new_tokens=48))
    print_timing("steer, the long question", seconds)
    seconds = measure_seconds(lambda: next(study.stream(study.plan(SHORT_QUESTION))), 5)
    print_timing("first token", seconds)
    print_timing("score, 100 questions", measure_seconds(lambda: study.score(QUESTIONS)))
    initial_bytes = psutil.Process().memory_info().rss
    prefixed_questions = [f"{prefix} {question}" for prefix in "AB" for question in QUESTIONS]
    seconds = measure_seconds(lambda: [study.analyze(text).tokens for text in prefixed_questions])
    growth_megabytes = (psutil.Process().memory_info().rss - initial_bytes) / 1e6
    print_timing(f"analyze, 200 questions (memory {growth_megabytes:+.0f} MB)", seconds)
    judge = load_judge()
    print_timing("judge, 100 responses", measure_seconds(lambda: judge.label(QUESTIONS, QUESTIONS)))


def benchmark_sweep() -> None:
    """Time per-question steering vectors. steering-vectors applies only one vector per batch."""
    import torch
    from steering_vectors import SteeringVector

    study = topoviz.load_study()
    ill_posed = [question.text for question in load_dataset("starter") if question.ill_posed]
    analyses = map(study.analyze, ill_posed[::300][:6])
    requests = [
        request
        for analysis, k, alpha in product(analyses, (5, 20), (1, 3))
        for request in study.plan(analysis, [Method.LOCAL], alpha=alpha, k=k)
    ]
    baseline = load_baseline()

    def run_topoviz() -> None:
        model = study.load_model()
        list(stream_responses(model, requests, "question", FIT_NEW_TOKENS, FIT_NEW_TOKENS))

    def run_baseline() -> None:
        for request in requests:
            if intervention := request.intervention:
                block_index = intervention.layers[0] - 1
                vector = SteeringVector({block_index: torch.tensor(intervention.vectors[0])})
                with vector.apply(baseline.model, multiplier=intervention.alpha):
                    baseline.generate_response(request.question, FIT_NEW_TOKENS)

    print_timing(
        f"sweep, {len(requests)} responses, against steering-vectors",
        measure_seconds(run_topoviz),
        measure_seconds(run_baseline),
    )


def benchmark_cli() -> None:
    with TemporaryDirectory() as directory:
        questions_path = Path(directory, "questions.txt")
        questions_path.write_text("\n".join(QUESTIONS), "utf-8")
        responses_path = Path(directory, "responses.csv")
        responses_path.write_bytes(
            to_csv({"question": text, "response": text} for text in QUESTIONS)
        )
        measure_command("topoviz --help", "--help")
        measure_command("topoviz evaluate", "evaluate")
        measure_command("topoviz judge, 100 responses", "judge", responses_path)
        measure_command("topoviz report, the study", "report", "--out", f"{directory}/study.html")
        measure_command("topoviz score, 100 questions", "score", questions_path)
        for size, question in ("short", SHORT_QUESTION), ("long", LONG_QUESTION):
            measure_command(f"topoviz analyze, {size}", "analyze", question)
            measure_command(f"topoviz steer, {size}", "steer", question)
            report_path = f"{directory}/{size}.html"
            measure_command(f"topoviz report, {size}", "report", question, "--out", report_path)


def benchmark_fit() -> None:
    source, label = "ambigqa:1000", "fit, 1,000 AmbigQA questions"
    with TemporaryDirectory() as directory:
        measure = partial(measure_command, cache_directory=directory)
        seconds = measure(f"{label}, cold", "fit", source, "--no-steering")
        measure(f"{label}, at another rank", "fit", source, "--no-steering", "--rank", 12)
    examples = [(question.text, bool(question.ill_posed)) for question in load_questions([source])]
    baseline = load_baseline()
    print_timing(label, seconds, measure_seconds(lambda: baseline.fit_detector(examples)))


def benchmark_growth() -> None:
    """Time studies of 3,000 and 30,000 prefixed starter questions, on `SMALL_MODEL`."""
    prefixes = ["Hey", "So", "Well", "Now", "Right", "Look", "Listen", "Sorry"]
    rows = [
        {
            "question": f"{prefix}, {question.text}",
            "pair": prefix + question.pair,
            "ill_posed": question.ill_posed,
            "subtype": question.subtype,
        }
        for prefix, question in product(prefixes, load_dataset("starter"))
    ]
    for row_count in 3_000, 30_000:
        with TemporaryDirectory() as directory:
            measure = partial(measure_command, cache_directory=directory)
            (path := Path(directory, "many.csv")).write_bytes(to_csv(rows[:row_count]))
            fit_options = "--model", SMALL_MODEL, "--no-steering"
            measure(f"fit, {row_count:,} questions", "fit", path, *fit_options)
            for command, *options in ["evaluate"], ["report", "--out", f"{directory}/many.html"]:
                measure(f"topoviz {command}", command, *options, "--study", "many")
            with patch.dict(os.environ, TOPOVIZ_CACHE=directory):
                print_timing("load_study", measure_seconds(lambda: topoviz.load_study("many")))
                for timing in browser.measure_controls("many", "layers", "detection", "atlas"):
                    print_timing(*timing)


def benchmark_browser() -> None:
    seconds = median(browser.measure_first_figure() for _ in range(5))
    print_timing("streamlit run to the first figure", seconds)
    for timing in chain(
        browser.measure_session(SHORT_QUESTION, LONG_QUESTION), browser.measure_controls("clamber")
    ):
        print_timing(*timing)


BENCHMARKS = {
    "cli": benchmark_cli,
    "browser": benchmark_browser,
    "growth": benchmark_growth,
    "fit": benchmark_fit,
    "python": benchmark_python,
    "sweep": benchmark_sweep,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[name]()
