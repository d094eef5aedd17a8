"""The three public benchmarks as published, and their natural, unpaired variants."""

import json
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from topoviz.data.question import CLEAR_SUBTYPE, Question
from topoviz.data.splits import get_duplicate_key, sample_balanced, sort_by_hash

type _JsonValue = Any  # from `json.loads`; the caller reports a file with another schema

PAIR_COUNT = 1400  # the topology paper's 2,240 training and 560 test questions
CLAMBER_NATURAL_SIZE = 800
MAX_NATURAL_WORDS = 30  # longer questions are unlike typed input
SUBTYPE_BY_DIMENSION = {"geo": "where", "temp": "when"}


def read_ambigqa(directory: Path) -> list[Question]:
    """Pair each ambiguous question with the first wording of its first rewrite."""
    pairs = [
        (row["question"], rewrites[0]["qaPairs"][0]["question"].split("|")[0])
        for row in _read_ambigqa_rows(directory)
        if (
            rewrites := [
                annotation
                for annotation in row["annotations"]
                if annotation["type"] == "multipleQAs"
            ]
        )
    ]
    return _sample_paired(pairs, "ambiguous", PAIR_COUNT, seen_keys=set())


def read_ambigqa_natural(directory: Path) -> list[Question]:
    """Sample multiple-answer and single-answer questions on which the annotators agree."""
    rows = [
        (row["question"], {annotation["type"] for annotation in row["annotations"]})
        for row in _read_ambigqa_rows(directory)
    ]
    multiple_answer_texts = [
        text for text, annotation_types in rows if annotation_types == {"multipleQAs"}
    ]
    single_answer_texts = [
        text for text, annotation_types in rows if annotation_types == {"singleAnswer"}
    ]
    return _sample_unpaired(
        multiple_answer_texts, single_answer_texts, "ambiguous", PAIR_COUNT, seen_keys=set()
    )


def read_situatedqa(directory: Path) -> list[Question]:
    """Pair each question with one of its rewrites. Half depend on location and half on time."""
    seen_keys: set[str] = set()
    questions = []
    for dimension, subtype in SUBTYPE_BY_DIMENSION.items():
        pairs = [
            (row["question"], row["edited_question"])
            for row in _read_situatedqa_rows(directory, dimension)
            if row.get("date_type") != "orig"  # these do not depend on time at all
        ]
        questions += _sample_paired(pairs, subtype, PAIR_COUNT // 2, seen_keys)
    return questions


def read_situatedqa_natural(directory: Path) -> list[Question]:
    """Sample questions that depend on location or time, and questions that do not.

    A "no" applies only to its file's dimension, so each file is balanced separately, and a
    question that the other file labels dependent never counts as clear.
    """
    rows = {
        dimension: _read_situatedqa_rows(directory, dimension) for dimension in SUBTYPE_BY_DIMENSION
    }
    dependent = {
        dimension: [row["question"] for row in rows[dimension] if row["is_dependent"] == "yes"]
        for dimension in SUBTYPE_BY_DIMENSION
    }
    dependent_keys = {get_duplicate_key(text) for texts in dependent.values() for text in texts}
    seen_keys: set[str] = set()
    questions = []
    for dimension, subtype in SUBTYPE_BY_DIMENSION.items():
        texts = (row["question"] for row in rows[dimension] if row["is_dependent"] == "no")
        clear = [text for text in texts if get_duplicate_key(text) not in dependent_keys]
        questions += _sample_unpaired(
            dependent[dimension], clear, subtype, PAIR_COUNT // 2, seen_keys
        )
    return questions


def read_clamber(directory: Path) -> list[Question]:
    """Read every row. The subtype is the raw subclass, which does not imply ill-posedness."""
    # Each line is a JSON string that encodes the object. Its `context` is empty throughout.
    rows = map(json.loads, read_json_lines(directory / "clamber_benchmark.jsonl"))
    questions = [
        Question(
            row["question"].strip(),
            ill_posed=bool(row["require_clarification"]),
            subtype=row["subclass"],
            clarification=row["clarifying_question"].strip()
            if row["require_clarification"]
            else "",
        )
        for row in rows
    ]
    return sort_by_hash(questions, lambda q: q.text, "clamber")


def read_clamber_natural(directory: Path) -> list[Question]:
    """Sample short questions, whose subtype is the cause of their ill-posedness."""
    subtype_names = {"NK": "unknown entity"}
    questions_by_key = {
        get_duplicate_key(q.text): replace(
            q, subtype=subtype_names.get(q.subtype, q.subtype) if q.ill_posed else CLEAR_SUBTYPE
        )
        for q in read_clamber(directory)
        if q.subtype != "ICL" and len(q.text.split()) <= MAX_NATURAL_WORDS
    }
    return sample_balanced(list(questions_by_key.values()), CLAMBER_NATURAL_SIZE)


def _sample_paired(
    pairs: Iterable[tuple[str, str]], subtype: str, pair_count: int, seen_keys: set[str]
) -> list[Question]:
    selected_pairs = islice(
        (
            pair
            for pair in sort_by_hash(pairs, "\n".join, "pairs")
            if _add_if_unique(pair, seen_keys)
        ),
        pair_count,
    )
    return [
        question
        for index, (ill_posed, clear) in enumerate(selected_pairs)
        for question in (
            Question(ill_posed.strip(), True, subtype, pair=f"{subtype}-{index}"),
            Question(clear.strip(), False, CLEAR_SUBTYPE, pair=f"{subtype}-{index}"),
        )
    ]


def _sample_unpaired(
    ill_posed: Iterable[str],
    clear: Iterable[str],
    subtype: str,
    pair_count: int,
    seen_keys: set[str],
) -> list[Question]:
    texts_by_class = [
        (
            text.strip()
            for text in sort_by_hash(texts, str, "natural")
            if _add_if_unique([text], seen_keys)
        )
        for texts in (ill_posed, clear)
    ]
    # zip stops at the smaller class, which keeps the sample balanced.
    return [
        question
        for ill_posed_text, clear_text in islice(zip(*texts_by_class, strict=False), pair_count)
        for question in (
            Question(ill_posed_text, True, subtype),
            Question(clear_text, False, CLEAR_SUBTYPE),
        )
    ]


def _add_if_unique(texts: Iterable[str], seen_keys: set[str]) -> bool:
    """Add the texts' keys to `seen_keys` and return True if all are non-empty, distinct and new."""
    keys = [get_duplicate_key(text) for text in texts]
    is_unique = all(keys) and len(set(keys)) == len(keys) and seen_keys.isdisjoint(keys)
    if is_unique:
        seen_keys.update(keys)
    return is_unique


def _read_ambigqa_rows(directory: Path) -> list[_JsonValue]:
    return list(json.loads((directory / "train_light.json").read_bytes()))


def _read_situatedqa_rows(directory: Path, dimension: str) -> list[_JsonValue]:
    files = (directory / f"{dimension}.{split}.jsonl" for split in ("train", "dev"))
    return [row for file in files for row in read_json_lines(file)]


def read_json_lines(path: Path) -> list[_JsonValue]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
