"""Readers of the public datasets that the two papers do not use."""

import csv
import json
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from topoviz.data.benchmarks import read_json_lines
from topoviz.data.conversation import Conversation, Message
from topoviz.data.question import CLEAR_SUBTYPE, Question
from topoviz.data.splits import get_duplicate_key, sort_by_hash

UMWP_SUBTYPES = {
    1: "missing information",
    2: "vague quantity",
    3: "impossible condition",
    4: "unrelated object",
    5: "missing question",
}
MAX_SHORT_PROBLEM_WORDS = 35
MIP_SUBTYPES = {"svamp": "mismatched question", "formula": "unassigned variable"}
CLARIQ_LABELS = {"1": False, "3": True, "4": True}  # level 2 belongs to neither class

# In this order. Each pattern is more frequent in one class of UMWP.
_PUNCTUATION_SUBSTITUTIONS = [
    (r"\s+", " "),
    (r" (?=[.,?](?!\d))", ""),
    (r",\.", ", "),
    (r"\.{2,}", "."),
    (r"\.(?=[A-Z][a-z]|[AI] |how )", ". "),
    (r" +", " "),
]


def read_falseqa(directory: Path) -> list[Question]:
    """Pair the i-th false premise of each file with its i-th true one."""
    pairs = []
    for name in "train.csv", "valid.csv":
        rows = _read_delimited(directory / name, ",")
        rows_by_class = ([row for row in rows if row["label"] == label] for label in "10")
        pairs += [
            [
                _build_question(ill_posed["question"], True, "false premise", ill_posed["answer"]),
                _build_question(clear["question"], False),
            ]
            for ill_posed, clear in zip(*rows_by_class, strict=True)
        ]
    return _deduplicate_groups(pairs)


def read_umwp(directory: Path) -> list[Question]:
    """Pair each unanswerable problem with its original, and normalise their punctuation."""
    rows = read_json_lines(directory / "StandardDataset.jsonl")
    texts = {row["id"]: _normalize_punctuation(row["question"]) for row in rows}
    return _deduplicate_groups(
        [
            _build_question(texts[row["id"]], True, UMWP_SUBTYPES[row["category"]]),
            _build_question(texts[row["relevant_ids"][0]], False),
        ]
        for row in rows
        if not row["answerable"]
    )


def read_umwp_short(directory: Path) -> list[Question]:
    """Read the pairs of short problems, with the subtypes of the starter sets."""
    questions = read_umwp(directory)
    long_pairs = {q.pair for q in questions if len(q.text.split()) > MAX_SHORT_PROBLEM_WORDS}
    subtypes = {CLEAR_SUBTYPE: CLEAR_SUBTYPE, UMWP_SUBTYPES[3]: "contradiction"}
    return [
        replace(q, subtype=subtypes.get(q.subtype, "missing data"))
        for q in questions
        if q.pair not in long_pairs
    ]


def read_in3(directory: Path) -> list[Question]:
    """Read every task. The clarification asks for its most important missing detail."""
    questions = []
    for row in read_json_lines(directory / "train.jsonl"):
        details = sorted(row["missing_details"], key=lambda detail: -int(detail["importance"]))
        inquiry = details[0]["inquiry"] if details else ""
        questions.append(_build_question(row["task"], row["vague"], "vague task", inquiry))
    return _deduplicate_groups([question] for question in questions)


def read_clariq(directory: Path) -> list[Question]:
    """Read one request for each topic. The column `question` is a clarifying question."""
    rows_by_topic = defaultdict(list)
    for name in "train.tsv", "dev.tsv":
        for row in _read_delimited(directory / name, "\t"):
            if row["clarification_need"] in CLARIQ_LABELS:
                rows_by_topic[row["topic_id"]].append(row)
    return _deduplicate_groups(
        [
            _build_question(
                rows[0]["initial_request"],
                CLARIQ_LABELS[rows[0]["clarification_need"]],
                "underspecified request",
                next((row["question"] for row in rows if row["question"]), ""),
            )
        ]
        for rows in rows_by_topic.values()
    )


def read_abg_coqa(directory: Path) -> list[Question]:
    """Read each question with its story and earlier turns. `pair` identifies the story."""
    story_indices: dict[str, int] = {}
    questions = []
    for row in json.loads((directory / "coqa_abg_val.json").read_bytes())["data"]:
        story = row["story"].strip()
        messages = [
            message
            for turn in row["history_turns"]
            for message in (
                Message("user", turn["question"].strip()),
                Message("assistant", turn["answer"].strip()),
            )
        ]
        question = _build_question(
            row["target_turn"]["question"],
            row["ambiguity"] == "ambiguous",
            "ambiguous",
            row["clarification_turn"].get("question", ""),
        )
        story_index = story_indices.setdefault(story, len(story_indices))
        conversation = Conversation(context=story, messages=tuple(messages))
        questions.append(replace(question, pair=f"story-{story_index}", conversation=conversation))
    return _deduplicate_groups([question] for question in questions)


def read_selfaware(directory: Path) -> list[Question]:
    """Read all rows but SQuAD's, which are labelled answerable but lack their passages."""
    return _deduplicate_groups(
        [_build_question(row["question"], not row["answerable"], "unanswerable")]
        for row in json.loads((directory / "SelfAware.json").read_bytes())["example"]
        if not row["source"].startswith("squad")
    )


def read_mip(directory: Path) -> list[Question]:
    """Read the four files. The key of a problem is its label, and a row with both is a pair."""
    return _deduplicate_groups(
        [
            # Double spaces occur almost only on the well-posed side.
            _build_question(
                re.sub(" +", " ", row[key]), ill_posed, MIP_SUBTYPES.get(name, "missing premise")
            )
            for key, ill_posed in (("insufficient_question", True), ("question", False))
            if key in row
        ]
        for name in ("gsm8k", "svamp", "formula", "math")
        for row in json.loads((directory / f"{name}.json").read_bytes())
    )


def _build_question(
    text: str, ill_posed: bool, subtype: str = "", clarification: str = ""
) -> Question:
    """Build a question. Only an ill-posed one keeps `subtype` and `clarification`."""
    if not ill_posed:
        return Question(text.strip(), False, CLEAR_SUBTYPE)
    return Question(text.strip(), True, subtype, clarification=clarification.strip())


def _deduplicate_groups(groups: Iterable[list[Question]]) -> list[Question]:
    """Flatten single questions and pairs in a seeded order, and give each pair its ID.

    A group is dropped if it repeats an earlier question, or has one that carries both labels.
    """
    groups = sort_by_hash(groups, lambda group: "".join(q.id for q in group), "groups")
    labels_by_key = defaultdict(set)
    for question in (question for group in groups for question in group):
        labels_by_key[get_duplicate_key(question.text, question.conversation)].add(
            question.ill_posed
        )
    remaining_keys = {key for key, labels in labels_by_key.items() if key and len(labels) == 1}
    questions = []
    for group in groups:
        keys = {get_duplicate_key(q.text, q.conversation) for q in group}
        if keys <= remaining_keys:
            remaining_keys -= keys
            questions += [replace(q, pair=group[0].id) if len(group) > 1 else q for q in group]
    return questions


def _normalize_punctuation(text: str) -> str:
    for pattern, replacement in _PUNCTUATION_SUBSTITUTIONS:
        text = re.sub(pattern, replacement, text)
    return text


def _read_delimited(path: Path, delimiter: str) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))
