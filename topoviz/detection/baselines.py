"""Prompt baselines, in which the language model classifies the question itself."""

import re
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

import msgspec
import numpy as np

from topoviz.arrays import Array
from topoviz.data import Question, decode_text
from topoviz.detection.metrics import INVALID_CLASS
from topoviz.detection.tasks import BINARY_CLASSES, Task
from topoviz.errors import TopovizError
from topoviz.llm.template_messages import quote_question

BASELINE_NEW_TOKENS = {"zero-shot": 8, "few-shot": 8, "chain-of-thought": 48}
REWRITE_NEW_TOKENS = 28
INFO_GAIN_THRESHOLD = 0.5  # nats, as in the neuron paper
DEMONSTRATION_COUNT = 6
# The neuron paper's reply formats: a prompt's pattern -> those of a clear and an ill-posed reply.
BINARY_FORMATS = {
    r"clarifying question is": (r"\bthe answer is\b", r"\bclarifying question is\b"),
    r"\A(?=.*\btrue\b)(?=.*\bfalse\b).*(?:ambiguous|ill-posed)|ambiguous:\s*\Z": (
        r"(?:\A|ambiguous:)\W*false\b",
        r"(?:\A|ambiguous:)\W*true\b",
    ),
}
REWRITE_PREFIX = re.compile(r"\A\W*(?:rewritten|disambiguation)\**:\**", re.IGNORECASE)

type Generate = Callable[[list[str], int], list[str]]  # prompts, max_new_tokens -> replies
Prompts = TypedDict(
    "Prompts",
    {
        "task": str,
        "zero-shot": str,
        "few-shot": str,
        "chain-of-thought": str,
        "rewrite": str,
        "definitions": dict[str, str],
    },
)


def load_prompts(path: Path | None = None) -> Prompts:
    """Load the built-in prompts, overridden by the keys of the TOML file at `path`."""
    prompts = tomllib.loads(Path(__file__).with_name("prompts.toml").read_text("utf-8"))
    try:
        overrides = tomllib.loads(decode_text(path.read_bytes(), path.name)) if path else {}
        return msgspec.convert(prompts | overrides, Prompts)
    except (ValueError, msgspec.ValidationError) as error:
        raise TopovizError(f"{path} is not a TOML file of prompts: {error}") from error


def fill_template(template: str, **values: str) -> str:
    """Substitute {name} placeholders. Unlike `str.format`, leave other braces unchanged."""
    return re.sub(r"\{(\w+)\}", lambda match: values.get(match[1], match[0]), template)


def parse_class(reply: str, classes: Sequence[str]) -> int:
    """Return the index of the only class that the reply names, after "Class:" if present."""
    answer = re.split(r"(?i)class:", reply, maxsplit=1)[-1].strip().partition("\n")[0]
    matches = [
        index
        for index, name in enumerate(classes)
        if re.search(rf"(?i)(?<!\w)(?<!not ){re.escape(name)}(?!\w)", answer)
    ]
    return matches[0] if len(matches) == 1 else INVALID_CLASS


def parse_reply(reply: str, classes: Sequence[str], template: str) -> int:
    """Return the reply's class index, in the format that the prompt's `template` asks for."""
    for template_pattern, reply_patterns in BINARY_FORMATS.items():
        if re.search(template_pattern, template, re.IGNORECASE | re.DOTALL):
            answer = re.split(r"\n\s*(?:Q|Question):", reply)[0]  # without invented examples
            # A reply that both answers and asks counts as ill-posed.
            for name, pattern in reversed(list(zip(BINARY_CLASSES, reply_patterns, strict=True))):
                if re.search(pattern, answer, re.IGNORECASE):
                    return classes.index(name) if name in classes else INVALID_CLASS
            return INVALID_CLASS
    return parse_class(reply, classes)


def sample_demonstrations(task: Task, texts: Sequence[str]) -> list[tuple[str, int]]:
    """Sample (question, class index) pairs from the shorter half of each class's training rows."""
    generator, demonstrations = np.random.default_rng(0), []
    count_per_class = max(DEMONSTRATION_COUNT // len(task.classes), 1)
    for label in range(len(task.classes)):
        by_length = sorted((texts[r] for r in task.split.train if task.labels[r] == label), key=len)
        candidates = generator.permutation(by_length[: len(by_length) // 2 + 1])
        demonstrations += [(text, label) for text in candidates[:count_per_class]]
    return [demonstrations[index] for index in generator.permutation(len(demonstrations))]


def classify(
    style: str, task: Task, texts: Sequence[str], rows: Array, prompts: Prompts, ask: Generate
) -> Array:
    """Return the model's [row] class indices under a `style` of `BASELINE_NEW_TOKENS`."""
    classes, demonstrations = task.classes, sample_demonstrations(task, texts)
    definitions = [prompts["definitions"].get(name, f"its kind is {name}") for name in classes]
    class_list = "\n".join(map("{}: {}".format, classes, definitions, strict=True))
    placeholders = {
        "task": fill_template(prompts["task"], definitions=class_list),
        "examples": "\n\n".join(f"Question: {q}\nClass: {classes[c]}" for q, c in demonstrations),
        "reasoned_examples": "\n\n".join(
            f"Question: {q}\nReason: {definitions[c]}.\nClass: {classes[c]}"
            for q, c in demonstrations
        ),
    }
    template = str(prompts.get(style))
    messages = [fill_template(template, question=texts[row], **placeholders) for row in rows]
    replies = ask(messages, BASELINE_NEW_TOKENS[style])
    return np.array([parse_reply(reply, classes, template) for reply in replies])


def info_gain(
    questions: Sequence[Question],
    prompts: Prompts,
    ask: Generate,
    entropy: Callable[[Question], float],
) -> Array:
    """Return [question] classes: 1 if the model's rewrite lowers mean token entropy enough."""
    messages = [fill_template(prompts["rewrite"], question=quote_question(q)) for q in questions]
    replies = ask(messages, REWRITE_NEW_TOKENS)
    rewrites = [REWRITE_PREFIX.sub("", reply).strip().partition("\n")[0] for reply in replies]
    return np.array(
        [
            int(entropy(question) - entropy(replace(question, text=rewrite)) > INFO_GAIN_THRESHOLD)
            if rewrite
            else INVALID_CLASS
            for question, rewrite in zip(questions, rewrites, strict=True)
        ]
    )
