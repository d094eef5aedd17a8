"""The bundled questions: pairs of an ill-posed and a clear question of similar length."""

import csv
from dataclasses import replace
from pathlib import Path

from topoviz.data.benchmarks import read_json_lines
from topoviz.data.conversation import Conversation
from topoviz.data.question import CLEAR_SUBTYPE, Question

BUNDLED_DIRECTORY = Path(__file__).parent
CONTEXT_DATASET = "starter-context"
TEST_DATASET = "typed"  # has only a test split


def read_bundled_dataset(name: str) -> list[Question]:
    if name == CONTEXT_DATASET:
        return _read_context_pairs(name)
    questions = _read_question_pairs(name)
    return [replace(q, split="test") for q in questions] if name == TEST_DATASET else questions


def _read_question_pairs(name: str) -> list[Question]:
    with (BUNDLED_DIRECTORY / f"{name}.csv").open(encoding="utf-8-sig", newline="") as file:
        return [
            question
            for index, row in enumerate(csv.DictReader(file))
            for question in (
                Question(
                    row["question"],
                    ill_posed=True,
                    subtype=row["subtype"],
                    pair=f"{name}-{index}",
                    clarification=row.get("clarification", ""),
                    marked=row["marked"],
                ),
                Question(
                    row["partner"], ill_posed=False, subtype=CLEAR_SUBTYPE, pair=f"{name}-{index}"
                ),
            )
        ]


def _read_context_pairs(name: str) -> list[Question]:
    """Read each question under its `ill_posed` conversation, if any, and its `clear` one."""
    return [
        Question(
            row["question"],
            ill_posed=ill_posed,
            subtype=row["subtype"] if ill_posed else CLEAR_SUBTYPE,
            pair=f"{name}-{index}",
            marked=row["marked"] if ill_posed else "",
            conversation=Conversation.parse(**row[key]),
        )
        for index, row in enumerate(read_json_lines(BUNDLED_DIRECTORY / f"{name}.jsonl"))
        for key, ill_posed in (("ill_posed", True), ("clear", False))
        if key in row
    ]
